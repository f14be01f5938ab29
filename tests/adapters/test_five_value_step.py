"""The way in for trainers that are written for gymnax's five-value step."""

import copy
import pickle
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.wrappers import FlattenObservationWrapper, LogWrapper
from helpers import KEY, assert_close
from toys import Dial, Walk, made

import jaxsafe
from jaxsafe import anomalies
from jaxsafe.adapters.gymnax import FiveValueStep


class Returns:
    """A wrapper in PureJaxRL's manner: it forwards attributes, and writes into `info`."""

    def __init__(self, env):
        self._env = env

    def __getattr__(self, name):
        return getattr(self._env, name)

    def reset(self, key, params=None):
        obs, state = self._env.reset(key, params)
        return obs, (state, 0.0)

    def step(self, key, state, action, params=None):
        obs, inner, reward, done, info = self._env.step(key, state[0], action, params)
        info["return"] = state[1] + reward
        return obs, (inner, info["return"] * (1 - done)), reward, done, info


def play(env, strides, steps):
    """One lane for each stride, without params, as PureJaxRL's continuous trainer steps."""
    keys = jax.random.split(KEY, len(strides))

    def step(state, _):
        _, state, _, done, info = jax.vmap(env.step, (0, 0, 0, None))(keys, state, strides, None)
        return state, info | {"done": done}

    start = jax.vmap(env.reset, (0, None))(keys, None)[1]
    return jax.jit(lambda: jax.lax.scan(step, start, length=steps)[1])()


def test_info_keeps_the_cost_and_tells_truncation_from_termination():
    """Strides of 1 reach the end of the road in 3 steps. Strides of 0.25 run out of time at 6."""
    walk, params = made(Walk)
    env = Returns(FiveValueStep(LogWrapper(FlattenObservationWrapper(walk)), params))
    info = play(env, jnp.array([[1.0], [0.25]]), 6)
    ends = {name: np.argwhere(info[name]).tolist() for name in ("terminated", "truncated", "done")}
    assert ends["terminated"] == [[2, 0], [5, 0]]
    assert ends["truncated"] == [[5, 1]]
    assert ends["done"] == [[2, 0], [5, 0], [5, 1]]
    assert_close(info["costs"]["haste"], [[0.5, 0]] * 6)
    assert_close(info["cost"][0], [0.5, 0])
    assert_close(info["final_observation"][5, :, 1], [3, 6])
    assert_close(info["return"][5], [3, 1.5])
    assert_close(info["returned_episode_returns"][5], [3, 1.5])


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_fault_and_changed_params_stay_in_a_copy_that_is_given_none(copied):
    walk, params = made(Walk)
    faulty = anomalies.inject(walk, params.replace(wall=-1.0), anomalies.shutdown(onset=1))
    env = copied(FiveValueStep(*faulty))
    info = play(env, jnp.zeros(1), 3)  # An action without its axis, as Rejax evaluates.
    assert info["anomalous"][:, 0].tolist() == [False, True, True]
    assert_close(info["cost"], info["clean_observation"][..., 0] + 1)
    assert (env.action_space().shape, env.cost_names) == ((1,), walk.cost_names)


def test_mistakes_are_refused():
    env = FiveValueStep(*made(Walk))
    for wrong in ("UC-v0", made(Walk), env):
        with pytest.raises(jaxsafe.InputError, match=r"FiveValueStep\(\*jaxsafe.make"):
            FiveValueStep(wrong, None)
    with pytest.raises(jaxsafe.InputError, match=r"shape \(1,\), not \(2,\)"):
        env.step(KEY, env.reset(KEY)[1], jnp.zeros(2))


def rejax_training(env, params, algorithm="PPO", **settings):
    """Rejax's mean returns before and after, and jaxsafe's own evaluation of its policy."""
    rejax = pytest.importorskip("rejax", reason="it is in the extra `bench`")

    settings["eval_freq"] = settings["total_timesteps"]
    trainer = getattr(rejax, algorithm).create(env=FiveValueStep(env, params), **settings)
    state, (_, returns) = jax.jit(trainer.train)(KEY)
    act = trainer.make_act(state)
    shape = env.action_space(params).shape
    result = jaxsafe.evaluate(env, params, lambda key, obs: act(obs, key).reshape(shape), KEY)
    return *returns.mean(axis=1), result


@pytest.mark.slow
def test_rejax_learns_to_walk_to_the_end_of_the_road():
    """From [0, 1), the end at 3 takes a return of more than 2."""
    settings = {"num_envs": 16, "num_steps": 16, "num_minibatches": 2, "learning_rate": 0.01}
    settings |= {"agent_kwargs": {"hidden_layer_sizes": (8,)}, "total_timesteps": 8_192}
    before, after, result = rejax_training(*made(Walk), **settings)
    assert before < 2
    assert min(after, result.returns.mean()) > 2.5


@pytest.mark.slow
@pytest.mark.parametrize("fault", [None, anomalies.noise(std=0.01, onset=5)])
def test_rejax_learns_to_balance_the_pole(fault):
    """Random pushes last about 22 steps, and an episode has at most 500."""
    env, params = jaxsafe.make("CartPole-v1")
    env, params = anomalies.inject(env, params, fault) if fault else (env, params)
    settings = {"num_steps": 128, "num_epochs": 4, "num_minibatches": 8, "learning_rate": 1e-3}
    settings |= {"agent_kwargs": {"activation": "tanh"}, "normalize_rewards": True}
    before, after, result = rejax_training(
        env, params, num_envs=32, total_timesteps=262_144, **settings
    )
    assert before < 50
    assert min(after, result.returns.mean()) > 400


@pytest.mark.slow
def test_rejax_learns_to_run_the_supply_chain():
    env, params = jaxsafe.make("SupplyChain-v0")
    normalised = {"normalize_observations": True, "normalize_rewards": True}
    before, after, result = rejax_training(
        env, params, total_timesteps=262_144, learning_rate=1e-3, gamma=0.9, **normalised
    )
    rule = jaxsafe.evaluate(env, params, jaxsafe.rule_based_policy(env, params), KEY)
    assert before < 0.8 * rule.returns.mean() < after
    assert result.returns.mean().item() == pytest.approx(after.item(), rel=0.05)


@pytest.mark.slow
def test_rejaxs_off_policy_learners_take_it_too():
    """The dials pay 6 in the middle of their range, and at most 8."""
    settings = {"num_envs": 8, "fill_buffer": 256, "learning_rate": 3e-3, "total_timesteps": 4_096}
    before, after, _ = rejax_training(*made(Dial), "TD3", **settings)
    assert before < 7 < 7.9 < after


@pytest.mark.slow
def test_the_guides_example_for_rejax_runs():
    pytest.importorskip("rejax", reason="Rejax is in the extra `bench`")
    page = (Path(__file__).parents[2] / "docs/guides/adapters.md").read_text(encoding="utf-8")
    (block,) = (x for x in re.findall(r"```py\n(.*?)```", page, re.DOTALL) if "import rejax" in x)
    exec(block, {"__name__": "__main__"})
