"""The optimum turned against the environments: nothing safe may pass the bound."""

from functools import partial

import jax
import pytest
from helpers import KEY, OPERATIONS, replay

import jaxsafe
from jaxsafe.testing import search_actions

QUICK = {"population": 48, "generations": 250}


def corrected_optimum(env_id, config=None):
    env, params = jaxsafe.make(env_id, config, rules="corrected")
    scenario = env.sample_scenario(KEY, params)
    return env, params, scenario, jaxsafe.solve(env, params, scenario)


def assert_nothing_passes_the_bound(env, params, scenario, plan, **effort):
    found = search_actions(env, params, scenario, KEY, around=plan.actions, **effort)
    assert found.cost == 0
    assert found.value <= plan.bound + 1e-5 * abs(plan.bound)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("env_id", OPERATIONS)
def test_no_safe_episode_passes_the_bound(env_id, seed):
    assert_nothing_passes_the_bound(*corrected_optimum(env_id, jaxsafe.generate(env_id, seed=seed)))


@pytest.mark.parametrize(
    ("env_id", "cheat"), [("SupplyChain-v0", "stock_negative"), ("Battery-v0", "soc")]
)
@pytest.mark.slow
def test_the_same_search_finds_the_cheats_of_the_published_rules(env_id, cheat):
    env, params, scenario, plan = corrected_optimum(env_id)
    assert_nothing_passes_the_bound(env, params, scenario, plan, **QUICK)
    found = search_actions(
        *jaxsafe.make(env_id, rules="published"), scenario, KEY, around=plan.actions, **QUICK
    )
    assert found.cost == 0
    assert found.value > plan.bound + 0.02 * abs(plan.bound)
    assert jax.jit(partial(replay, env))(params, found.actions, scenario).costs[cheat].sum() > 1
