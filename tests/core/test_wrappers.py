"""`with_cost`."""

import gymnax
import jax.numpy as jnp
import pytest
from gymnax.environments.classic_control import Pendulum
from gymnax.wrappers import LogWrapper
from helpers import KEY, assert_close
from toys import Walk, made, stride

import jaxsafe

ENV, PARAMS = made(Walk)


def beyond_one(state, action, next_state, params):
    return next_state.position - 1.5


def test_the_cost_sees_the_state_before_the_reset_and_slack_is_free():
    env = jaxsafe.with_cost(ENV, "far", beyond_one)
    assert env.cost_names == ("past_wall", "haste", "far")
    assert ENV.cost_names == ("past_wall", "haste")
    traj = jaxsafe.rollout(env, PARAMS, stride(1.0), KEY, num_envs=9, num_steps=3, info=["costs"])
    expected = jnp.maximum(traj.obs[..., 0] + 1 - 1.5, 0)
    assert (expected == 0).any()
    assert_close(traj.info["costs"]["far"], expected)
    assert_close(traj.cost, sum(traj.info["costs"].values()))
    assert (traj.reward == 1).all()


def test_a_nan_cost_is_not_safe():
    env = jaxsafe.with_cost(ENV, "root", lambda state, *_: jnp.sqrt(-state.position))
    assert jnp.isinf(jaxsafe.evaluate(env, PARAMS, stride(0.0), KEY, episodes=2).cost).all()


def test_a_gymnax_environment_becomes_a_constrained_one():
    env, params = gymnax.make("Pendulum-v1")
    env = jaxsafe.with_cost(env, "effort", lambda state, action, *_: jnp.abs(action[0]) > 1)
    assert jaxsafe.evaluate(env, params, stride(1.5), KEY, episodes=1).cost[0] == 200
    jaxsafe.testing.check_env(env, params)


@pytest.mark.parametrize("info", [{"cost": 1.0}, {"costs": {"heat": 1.0}}])
def test_a_plain_environments_own_cost_is_never_lost(info):
    class Heated(Pendulum):
        def step_env(self, *arguments):
            return (*super().step_env(*arguments)[:4], info)

    plain = Heated()
    params = plain.default_params.replace(max_steps_in_episode=5)
    added = jaxsafe.with_cost(plain, "one", lambda *_: 1)
    assert added.cost_names == (*info.get("costs", info), "one")
    for env, cost in [(plain, 5), (LogWrapper(plain), 5), (added, 10)]:
        assert jaxsafe.evaluate(env, params, stride(0.0), KEY, episodes=1).cost[0] == cost
        assert jaxsafe.evaluate(env, params, stride(jnp.nan), KEY, episodes=1).cost[0] == jnp.inf


def test_scenarios_pass_through():
    env, params = jaxsafe.make("SupplyChain-v0", T=4)
    env = jaxsafe.with_cost(env, "busy", lambda state, action, after, params: after.sales[0] > 2)
    demand = jnp.array([[[1.0], [3], [2], [5]]])
    policy = jaxsafe.random_policy(env, params)
    result = jaxsafe.evaluate(env, params, policy, KEY, scenarios={"demand": demand})
    assert result.costs["busy"].tolist() == [2]


def test_mistakes_are_named():
    with pytest.raises(jaxsafe.InputError, match="already has a constraint named 'haste'"):
        jaxsafe.with_cost(ENV, "haste", beyond_one)
    with pytest.raises(jaxsafe.InputError, match="gymnax's wrappers last"):
        jaxsafe.with_cost(LogWrapper(ENV), "far", beyond_one)
    env = jaxsafe.with_cost(ENV, "each", lambda state, action, *_: action)
    with pytest.raises(jaxsafe.InputError, match="'each' must be a scalar"):
        jaxsafe.evaluate(env, PARAMS, stride(0.0), KEY)
