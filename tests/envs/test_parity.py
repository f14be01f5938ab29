"""Every episode recorded from SafeOR-Gym replays under jit and vmap, in float32."""

import json
from functools import partial

import jax
import numpy as np
import pytest
from helpers import KEY, replay

import jaxsafe

# Each problem's (absolute, relative) tolerance.
TOLERANCES = {"unit_commitment": (1e-5, 1e-5), "supply_chain": (1e-3, 1e-5)}


def load_cases(folder):
    for case in json.loads((folder / "cases.json").read_text()):
        yield case, dict(np.load(folder / f"{case['case']}.npz"))


def with_prefix(recording, prefix):
    return {k.removeprefix(prefix): v for k, v in recording.items() if k.startswith(prefix)}


@pytest.mark.parametrize("problem", TOLERANCES)
def test_recordings_replay(reference, problem):
    folder = reference / "or" / problem
    atol, rtol = TOLERANCES[problem]
    replayed = set()
    for case, recording in load_cases(folder):
        env, params = jaxsafe.make(case["env_id"], config=folder / case["config"])
        batch = jax.jit(jax.vmap(partial(replay, env), (None, 0, 0)))
        played = batch(params, recording["actions"], with_prefix(recording, "exo__"))

        recorded_costs = with_prefix(recording, "cost__")
        assert set(env.cost_names) == set(recorded_costs)
        pairs = {
            name: (getattr(played, name), recording[name]) for name in ("obs", "reward", "cost")
        }
        pairs |= {name: (played.costs[name], recorded_costs[name]) for name in recorded_costs}
        for name, (found, recorded) in pairs.items():
            assert found.dtype == np.float32
            np.testing.assert_allclose(
                found, recorded, rtol, atol, err_msg=f"{case['case']} {name}"
            )
        np.testing.assert_array_equal(played.terminated, recording["terminated"])
        np.testing.assert_array_equal(played.truncated, recording["truncated"])
        assert env.observation_space(params).contains(played.obs)
        replayed.add(case["case"])
    assert replayed == {path.stem for path in folder.glob("*.npz")}


def test_supply_chain_seed_gives_upstreams_demand(reference):
    folder = reference / "or" / "supply_chain"
    env, params = jaxsafe.make("SupplyChain-v0", config=folder / "supply_chain_config.json")
    recorded = np.load(folder / "default.npz")["exo__demand"][0]
    np.testing.assert_allclose(env.sample_scenario(KEY, params)["demand"], recorded, rtol=1e-6)


def test_corrected_stock_costs_match_figures_worked_out_from_upstream(reference):
    folder = reference / "or" / "supply_chain"
    env, params = jaxsafe.make(
        "SupplyChain-v0", config=folder / "supply_chain_config.json", rules="corrected"
    )
    recording = np.load(folder / "default.npz")
    scenarios = {"demand": recording["exo__demand"]}
    played = jax.vmap(partial(replay, env, params))(recording["actions"], scenarios)
    all_zero, unbounded_plan, bounded_plan = 3, 9, 10
    assert played.costs["stock_negative"][all_zero].sum() == pytest.approx(346_100, abs=1)
    assert played.costs["stock_over_capacity"][all_zero].sum() == pytest.approx(901_574, abs=1)
    assert played.cost[unbounded_plan].sum() == pytest.approx(89_181, abs=1)
    assert played.cost[bounded_plan].sum() < 0.1


@pytest.mark.parametrize(("case", "expense"), [("v0_scaled", 139_419), ("v1_scaled", 248_264)])
def test_corrected_expense_of_the_optimal_plan(reference, case, expense):
    folder = reference / "or" / "unit_commitment"
    config = folder / "unit_commitment_scaled.json"
    env, params = jaxsafe.make(f"UC-{case[:2]}", config=config, rules="corrected")
    played = replay(env, params, np.load(folder / f"{case}.npz")["actions"][-1], {})
    assert played.reward.sum() == pytest.approx(-expense, abs=1)
    assert played.cost.sum() < 1e-3
