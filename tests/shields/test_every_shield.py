"""What all shields promise, on bundled, generated and SafeOR-Gym's instances."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import targets
from helpers import OPERATIONS, cases
from shield_checks import (
    KEY,
    action_box,
    episode_keys,
    gradients,
    has_safe_plan,
    shielded_optimum,
    wild_play,
)

import jaxsafe
from jaxsafe.testing import search_actions

UNSEEN = {"scenarios": "synthetic", "split": "test"}
every_id = pytest.mark.parametrize("env_id", OPERATIONS)
both_days = pytest.mark.parametrize("days", [{}, UNSEEN], ids=["fixed", "test"])


def assert_holds(env, params, episodes=200):
    costs, second_move = wild_play(env, params, episodes)
    is_free = sum(costs.values()) == 0
    assert second_move[is_free].max() <= 2e-5
    if is_free.mean() < 0.99:  # Then the solver must prove that no repair existed.
        failed = episode_keys(KEY, is_free.shape)[~is_free]
        assert len(failed) <= 0.03 * is_free.size
        avoidable = sum(has_safe_plan(env, params, key) for key in failed)
        print(f"{len(failed)} episodes have a cost, and {avoidable} of them had a safe plan")
        assert avoidable <= 0.01 * is_free.size


@pytest.mark.heavy
@every_id
def test_wild_play_on_unseen_days(env_id):
    assert_holds(*jaxsafe.make(env_id, **UNSEEN), episodes=40)


@pytest.mark.slow
@every_id
@both_days
@pytest.mark.parametrize("size", [None, 7])
def test_wild_play_on_other_instances(env_id, days, size):
    config = size and jaxsafe.generate(env_id, size=size, seed=11)
    assert_holds(*jaxsafe.make(env_id, config, **days))


@pytest.mark.slow
@every_id
@both_days
def test_wild_play_on_safeor_gyms_files(env_id, days, reference):
    assert_holds(*jaxsafe.make(env_id, reference / "or" / targets.OPERATIONS[env_id].file, **days))


@pytest.mark.parametrize("env_id", cases(OPERATIONS, {"Blending-simple"}))
def test_the_search_finds_a_cost_only_without_the_shield(env_id):
    env, params = jaxsafe.make(env_id, **UNSEEN)
    scenario, size = env.sample_scenario(KEY, params), {"population": 64, "generations": 40}
    bare, shielded = (
        search_actions(x, params, scenario, KEY, most_cost=True, **size).cost
        for x in (env, jaxsafe.shield(env))
    )
    assert bare > 0
    assert shielded == 0


@pytest.mark.slow
@both_days
@pytest.mark.parametrize("env_id", [x for x in OPERATIONS if x != "SupplyChain-v0"])
def test_the_optimal_plan_passes(env_id, days):
    """The supply chain's own tests say why its plan may not."""
    lost, cost = shielded_optimum(*jaxsafe.make(env_id, **days), time_limit=20, gap=0.005)
    assert lost <= 0.01
    assert cost == 0


@pytest.mark.parametrize("env_id", cases(OPERATIONS, {"rtn-v0", "Blending-simple"}))
def test_faulty_readings_still_give_an_action(env_id):
    env, params = jaxsafe.make(env_id, **UNSEEN)
    obs, (low, high) = env.reset(KEY, params)[0], action_box(env, params)
    noise = jax.random.normal(KEY, (16, len(obs)))
    readings = jnp.concatenate([obs[None] * (1 + noise), 1e12 * noise, 0 * noise, -abs(noise)])
    asked = jax.random.uniform(KEY, (len(readings), len(low)), minval=-2, maxval=2)
    actions = jax.jit(jax.vmap(env.repair, (0, 0, None)))(readings, asked, params)
    assert np.all((low[None] <= actions) & (actions <= high[None]))


@pytest.mark.slow
@every_id
def test_gradients_are_finite(env_id):
    assert np.isfinite(gradients(*jaxsafe.make(env_id))).all()
