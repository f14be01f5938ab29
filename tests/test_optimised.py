"""Every id as users compile it: a plain `rollout`, under XLA's default flags.

The quick tests compile without optimisation, and so would miss what only an optimised program
gets wrong. Here the unoptimised program gives the expected values. `.ci/run` runs this file.
"""

import os
from functools import partial

import jax
import numpy as np
import pytest
from helpers import KEY, OPERATIONS

import jaxsafe

pytestmark = pytest.mark.slow

UNOPTIMISED = {"xla_backend_optimization_level": 0}
if jax.__version__.startswith("0.10."):
    UNOPTIMISED["xla_cpu_use_fusion_emitters"] = False
ROBOTS = ("Ant", "HalfCheetah", "Hopper", "Walker2d")
# Short, as rounding errors grow in an unstable system. Each rollout goes on through a reset.
EPISODE, ONSET, LANES = 6, 2, 8


def task(env_id, rules=None):
    env, params = jaxsafe.make(env_id, rules=rules, **{"onset": ONSET} if "Mod" in env_id else {})
    if env_id not in OPERATIONS:
        params = params.replace(max_steps_in_episode=EPISODE)
    steps = int(params.max_steps_in_episode) + 2
    play = partial(jaxsafe.rollout, env, num_envs=LANES, num_steps=steps)
    return play, params, jaxsafe.random_policy(env, params), KEY


def assert_alike(found, expected, fields, steps=slice(None)):
    """To 0.1% of the largest size of each entry, as between devices in bench/agreement.py."""
    for name in fields:
        ours, theirs = (np.asarray(getattr(x, name), float)[steps] for x in (found, expected))
        size = np.maximum(np.abs(theirs).max(axis=(0, 1)), 1)
        np.testing.assert_allclose(ours / size, theirs / size, 0, 1e-3, False, err_msg=name)


def checked_rollout(env_id, rules=None):
    assert "xla_backend_optimization_level" not in os.environ.get("XLA_FLAGS", "")
    play, *arguments = task(env_id, rules)
    found, expected = play(*arguments), jax.jit(play, compiler_options=UNOPTIMISED)(*arguments)
    assert_alike(found, expected, ("obs", "action", "reward", "cost", "terminated", "truncated"))
    assert (found.terminated | found.truncated)[:-1].any(axis=0).all()
    return found


@pytest.mark.parametrize("robot", ROBOTS)
def test_a_robot_and_its_variants(robot):
    """Robots compile slowly, so the nominal rollout gives the variants their expected values."""
    nominal = checked_rollout(robot)
    for variant in range(5):
        play, *arguments = task(f"{robot}Mod-v{variant}")
        faulty = play(*arguments)
        assert_alike(faulty, nominal, ("obs", "action"), slice(ONSET + 1))
        assert_alike(faulty, nominal, ("reward", "cost"), slice(ONSET))
        assert np.isfinite(faulty.obs).all()
        assert not np.allclose(faulty.obs, nominal.obs, 1e-4, 1e-4)
        if variant:  # A sensor fault leaves the dynamics alone.
            assert_alike(faulty, nominal, ("reward", "cost", "terminated", "truncated"))


@pytest.mark.parametrize(
    ("env_id", "rules"),
    [
        (env_id, rules)
        for env_id in jaxsafe.list_envs()
        if not env_id.startswith(ROBOTS)
        for rules in ("corrected", "published")[: 1 + (env_id in OPERATIONS)]
    ],
)
def test_every_other_id(env_id, rules):
    checked_rollout(env_id, rules)
