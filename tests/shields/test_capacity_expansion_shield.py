"""Repairs of capacity expansion, worked out by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsafe

LINES = {"a_b": 1, "b_c": 2}


def network(regions="abc"):
    """Each region has room for 4 generators of 10. Lines carry 20, and b_c is the dearer."""
    config = {
        "gencap": {"gas": 10},
        "maxgen": {"gas": dict.fromkeys(regions, 4)},
        "tlcap": dict.fromkeys(LINES, 20),
        "installcost": {"generators": {"gas": 10}, "transmission": LINES},
        "demand": {region: {"1": 90 if region == "b" else 10} for region in regions},
        "action_sample": {"addgen": {"gas": dict.fromkeys(regions, 0)}, "powflow": LINES},
        "window_len": 1,
        "eps": 4,
    }
    env, params = jaxsafe.make("Capacity-Expansion", config)
    return env, params, jax.jit(env.repair)


@pytest.fixture(scope="module", params=["abc", "abcdefghij"])
def repaired(request):
    """The generators added in a, b and c, and the two flows."""
    _, params, repair = network(request.param)
    rest = [0] * (len(request.param) - 3)

    def call(demand, generators=(0, 0, 0), built=(0, 0), added=(0, 0, 0), flows=(0, 0)):
        obs = jnp.array([*generators, *rest, *built, *demand, *rest, 0], float)
        action = jnp.append(jnp.array([*added, *rest]) / 2 - 1, jnp.array(flows) / 20)
        action = np.asarray(repair(obs, action, params))
        return pytest.approx([*(action[:3] + 1) * 2, *action[-2:] * 20], abs=1e-3)

    return call


def test_a_region_builds_what_it_lacks_and_no_more_than_fits(repaired):
    assert repaired([11, 20, 0], generators=[0, 1, 3], added=[0, 0, 4]) == [2, 1, 1, 0, 0]


def test_a_full_region_imports_over_the_cheapest_line_past_the_dead_band(repaired):
    assert repaired([10, 41, 10]) == [2, 4, 1, 4, 0]


def test_a_line_that_is_built_comes_before_a_cheaper_one(repaired):
    assert repaired([10, 46, 10], built=[0, 1]) == [1, 4, 2, 0, -6]


def test_idle_generators_next_door_come_before_new_ones(repaired):
    assert repaired([10, 16, 0], generators=[2, 1, 0], built=[1, 0]) == [0, 0, 0, 6, 0]


def test_an_export_is_backed_by_generators_or_cut(repaired):
    assert repaired([28, 20, 0], flows=[20, 0]) == [4, 1, 0, 12, 0]


def test_a_region_beyond_help_shows_the_cost():
    env, params, _ = network()
    env, key = jaxsafe.shield(env), jax.random.key(0)
    info = jax.jit(env.step_env)(key, env.reset_env(key, params)[1], jnp.zeros(5), params)[-1]
    # Region b makes 40 and imports 40 of its 90.
    assert info["costs"]["demand"] == pytest.approx(10 * 10**2 + 10)
