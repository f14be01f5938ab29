"""Small tools that several test files share."""

from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsafe
from jaxsafe.core.registry import lookup

KEY = jax.random.key(0)
OPERATIONS = [env_id for env_id in jaxsafe.list_envs() if lookup(env_id).generator]


def cases(names, quick):
    """Parameters of a test, all but the `quick` ones marked slow."""
    return [pytest.param(name, marks=[pytest.mark.slow] * (name not in quick)) for name in names]


class Played(NamedTuple):
    """An episode; `obs` starts with the first observation and ends with the final one."""

    obs: np.ndarray
    reward: np.ndarray
    cost: np.ndarray
    costs: dict
    terminated: np.ndarray
    truncated: np.ndarray
    served: np.ndarray
    demanded: np.ndarray


def replay(env, params, actions, scenario):
    """Play `actions` through the public `step`, from the start of `scenario`."""

    def step(state, action):
        _, state, reward, terminated, truncated, info = env.step(KEY, state, action, params)
        played = (info["final_observation"], reward, info["cost"], info["costs"])
        return state, Played(*played, terminated, truncated, info["served"], info["demanded"])

    first, state = env.reset_to(scenario, params)
    _, played = jax.lax.scan(step, state, actions)
    return played._replace(obs=jnp.concatenate([first[None], played.obs]))


def play(env, params, actions, scenario=None):
    """`replay` for a script of actions written as lists."""
    scenario = env.sample_scenario(KEY, params) if scenario is None else scenario
    return jax.device_get(replay(env, params, jnp.array(actions, float), scenario))


def assert_close(found, expected, atol=1e-4, rtol=1e-5):
    np.testing.assert_allclose(found, expected, atol=atol, rtol=rtol)


def assert_same_trees(first, second):
    assert jax.tree.structure(first) == jax.tree.structure(second)
    jax.tree.map(np.testing.assert_array_equal, first, second)


def counting(fn):
    """`fn` with a `traces` list that grows each time Python runs it."""

    def counted(*args):
        counted.traces.append(None)
        return fn(*args)

    counted.traces = []
    return counted


@contextmanager
def as_on_an_accelerator():
    """Inside, the CPU runs what lowering would choose for a GPU or TPU."""
    jax.clear_caches()
    try:
        with mock.patch("jax.lax.platform_dependent", lambda *given, default, **_: default(*given)):
            yield
    finally:
        jax.clear_caches()
