"""Rollouts and updates lower for GPUs and TPUs, with no host callback and no float64."""

import re
import warnings
from functools import partial

import jax
import jax.numpy as jnp
import pytest
from helpers import OPERATIONS, cases
from jax import export

import jaxsafe
import textenv
from jaxsafe.algorithms.on_policy.base import OnPolicy
from jaxsafe.algorithms.registry import LEARNERS


def assert_portable(function, *arguments):
    """`export` itself refuses callbacks, and calls into libraries that a platform lacks."""
    leaves, tree = jax.tree.flatten(arguments)
    flat = jax.jit(lambda *leaves: jax.tree.leaves(function(*tree.unflatten(leaves))))
    with warnings.catch_warnings():
        # JAX turns a request for float64 into float32, with this warning.
        warnings.filterwarnings("error", "Explicitly requested dtype")
        text = export.export(flat, platforms=["cuda", "tpu"])(*leaves).mlir_module()
    assert not re.search(r"[<x]f64>", text), "float64"
    assert not re.search(r"custom_call @\w*callback", text)


def assert_rollout_is_portable(env, params):
    play = partial(jaxsafe.rollout, env, num_envs=2, num_steps=3, info="costs")
    assert_portable(play, params, jaxsafe.random_policy(env, params), jax.random.key(0))


@pytest.mark.parametrize("env_id", cases(jaxsafe.list_envs(), {"CartPoleMod-v0", "UC-v1"}))
def test_rollouts(env_id):
    is_problem = hasattr(jaxsafe.make(env_id)[0], "horizon")
    for rules in ("published", "corrected")[: 1 + is_problem]:
        assert_rollout_is_portable(*jaxsafe.make(env_id, rules=rules))


@pytest.mark.parametrize("env_id", cases(OPERATIONS, {"GASU-v0"}))
def test_shields(env_id):
    env, params = jaxsafe.make(env_id, scenarios="synthetic")
    assert_rollout_is_portable(jaxsafe.shield(env), params)


def test_text_games():
    assert_rollout_is_portable(*textenv.to_jax("side-effects/easy/test/0"))


@pytest.mark.parametrize("algo", cases(LEARNERS, {"ppo-lag"}))
def test_updates(algo):
    takes_discrete = issubclass(LEARNERS[algo], OnPolicy)
    for env_id in ("SupplyChain-v0", "CartPole-v1")[: 1 + takes_discrete]:
        learner = jaxsafe.make_learner(*jaxsafe.make(env_id), algo)
        state = jax.eval_shape(learner.init, jax.random.key(0))
        assert_portable(lambda learner, state: learner.update(state), learner, state)


def test_the_check_finds_both_faults():
    with pytest.raises((NotImplementedError, ValueError), match="callback"):
        assert_portable(lambda x: jax.pure_callback(abs, x, x), jnp.ones(2))
    with jax.enable_x64(), pytest.raises(AssertionError, match="float64"):
        assert_portable(lambda x: x.astype(float) / 3, jnp.ones(2, jnp.float32))
    with pytest.raises(UserWarning, match="float64"):
        assert_portable(lambda x: x.astype(jnp.float64) / 3, jnp.ones(2, jnp.float32))
