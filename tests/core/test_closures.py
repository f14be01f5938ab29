"""A second call sees what a user's code reads now, and compiles only if that has changed."""

import dataclasses
import functools
import types

import flax.linen as nn
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from gymnax.environments.classic_control import CartPole
from gymnax.wrappers import LogWrapper
from helpers import KEY, assert_close, counting
from toys import Walk

import jaxsafe
from jaxsafe.core.runtime.compiling import revision_of

ENV = Walk()
PARAMS = ENV.default_params.replace(max_steps_in_episode=2)
STRIDE = 0.0


def by_cell():
    length = 0.0

    def change(value):
        nonlocal length
        length = value

    return lambda key, obs: jnp.full(1, length), change


def by_global():
    def helper():
        return [STRIDE for _ in range(1)]

    return lambda key, obs: jnp.array(helper()), lambda value: globals().update(STRIDE=value)


def by_numpy_in_place():
    weights = {"layers": [np.zeros(1)]}
    return lambda key, obs: jnp.asarray(weights["layers"][0]), weights["layers"][0].fill


def by_module():
    settings = types.ModuleType("settings")
    settings.gait = types.ModuleType("settings.gait")
    change = functools.partial(setattr, settings.gait, "stride")
    return lambda key, obs: jnp.full(1, settings.gait.stride), change


@dataclasses.dataclass(slots=True)
class Agent:
    weights: jax.Array

    def __call__(self, key, obs):
        return self.weights

    def learn(self, value):
        self.weights = jnp.full(1, value)


def by_object():
    return (agent := Agent(jnp.zeros(1))), agent.learn


def by_method_in_a_partial():
    agent = Agent(jnp.zeros(1))
    return functools.partial(agent.__call__), agent.learn


def by_object_with_memory():
    class Stateful:
        stride = 0.0

        def init(self, key):
            return ()

        def __call__(self, key, memory, obs):
            return jnp.full(1, self.stride), memory

    return Stateful(), functools.partial(setattr, Stateful, "stride")


def by_policy_class():
    inner, change = by_cell()

    class Delegate(jaxsafe.Policy):
        def __call__(self, key, memory, obs):
            return inner(key, obs), memory

    return Delegate(), change


def by_linen():
    network, held = nn.Dense(1), types.SimpleNamespace()

    def change(value):
        held.weights = {"params": {"kernel": jnp.zeros((2, 1)), "bias": jnp.full(1, value)}}

    return lambda key, obs: network.apply(held.weights, obs), change


def by_nnx():
    network = nnx.Linear(2, 1, kernel_init=nn.initializers.zeros, rngs=nnx.Rngs(0))

    def change(value):
        network.bias[...] = jnp.full(1, value)

    return lambda key, obs: network(obs), change


def by_branch():
    inner, change = by_cell()
    return lambda key, obs: jax.lax.cond(obs[1] < 9, inner, inner, key, obs), change


def by_jit():
    inner, change = by_cell()
    return jax.jit(inner), change


HOLDERS = [
    *(by_cell, by_global, by_numpy_in_place, by_module, by_object, by_method_in_a_partial),
    *(by_object_with_memory, by_policy_class, by_linen, by_nnx, by_branch, by_jit),
]


def evaluated(env, policy, params=PARAMS):
    return jaxsafe.evaluate(env, params, policy, KEY, episodes=1)


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_policy_plays_the_values_that_it_holds_now(holder):
    policy, change = holder()
    env = Walk()
    env.transition = counting(env.transition)
    for stride in (0.25, -0.5):
        change(stride)
        assert evaluated(env, policy).returns[0] == 2 * stride
        traces = len(env.transition.traces)
        assert evaluated(env, policy).returns[0] == 2 * stride
        assert len(env.transition.traces) == traces


def test_rollouts_see_new_values_from_python_and_under_vmap():
    policy, change = by_cell()

    def rewards(key):
        return jaxsafe.rollout(ENV, PARAMS, policy, key, num_steps=1).reward

    for stride in (0.25, -0.5):
        change(stride)
        assert rewards(KEY).item() == jax.vmap(rewards)(KEY[None]).item() == stride


@pytest.mark.parametrize("wraps_anew", [True, False])
def test_a_cost_sees_the_limit_of_this_round(wraps_anew):
    def hurry(state, action, next_state, params):
        return action[0] - limit

    def walk(key, obs):
        return jnp.full(1, 0.5)

    env = jaxsafe.with_cost(ENV, "hurry", hurry)
    for limit, cost in [(100.0, 0), (0.125, 0.375)]:  # noqa: B007
        env = jaxsafe.with_cost(ENV, "hurry", hurry) if wraps_anew else env
        assert evaluated(env, walk).costs["hurry"][0] == 2 * cost
        info = env.step(KEY, env.reset(KEY, PARAMS)[1], walk(KEY, None), PARAMS)[-1]
        assert info["costs"]["hurry"] == cost


def test_an_environment_sees_its_new_attributes_inside_gymnax_wrappers_too():
    class Shifted(CartPole):
        def reset_env(self, key, params):
            obs, state = super().reset_env(key, params)
            return obs.at[0].set(self.shift), state

    inner = Shifted()
    params, policy = inner.default_params, lambda key, obs: 0
    for env in (inner, LogWrapper(inner)):
        for inner.shift in (1.0, 2.0):
            assert (
                jaxsafe.rollout(env, params, policy, KEY, num_steps=1).obs[0, 0, 0] == inner.shift
            )


@pytest.mark.usefixtures("clean_registry")
def test_a_gymnasium_environment_sees_new_values_from_its_next_reset():
    tolled = jaxsafe.with_cost(ENV, "toll", counted := counting(lambda *_: toll))
    jaxsafe.register("Toll-v0", lambda: tolled)
    toll, traces = 0.0, []
    env = gymnasium.make("jaxsafe/Toll-v0")
    for toll in (1.0, 2.0, 2.0):
        env.reset(seed=0)
        assert env.step(np.zeros(1, np.float32))[-1]["costs"]["toll"] == toll
        traces.append(len(counted.traces))
    assert traces[1] == traces[2]


@pytest.mark.slow
def test_a_second_training_sees_the_new_cost():
    env = jaxsafe.with_cost(ENV, "toll", lambda *_: toll)
    tiny = {"steps": 8, "num_envs": 2, "rollout_steps": 4, "minibatches": 1, "hidden": [2]}
    for toll in (0.0, 50.0):
        run = jaxsafe.train(env, PARAMS, "ppo", episodes=2, progress=False, **tiny)
        assert run.summary["seeds"][0]["costs"]["toll"] == 2 * toll
        assert_close(run.progress["cost"], 2 * toll, atol=3)


def test_what_the_code_never_reads_is_no_change():
    env, _ = jaxsafe.make("CartPole-v1")
    network = jax.jit(jnp.tanh)

    log = []

    def policy(key, obs):
        jax.debug.callback(lambda seen: log.append(seen), obs)
        return network(obs.STRIDE) * env.cost_limit

    before = revision_of(policy)
    globals().update(STRIDE=7.0)
    network(jnp.zeros(3))
    log.append(1)
    assert revision_of(policy) == before
    env.cost_limit = 3
    assert revision_of(policy) != before
