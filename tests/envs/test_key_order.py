"""JSON objects have no order, so the order of an instance's keys decides nothing but layout."""

import json
from functools import partial

import jax
import numpy as np
import pytest
from helpers import KEY, OPERATIONS, assert_close, cases, replay
from instances import bundled, changed, reordered

import jaxsafe
from jaxsafe.solver.heuristics import heuristic_actions

slow = partial(pytest.param, marks=pytest.mark.slow)
NOISY = {"env_type": "stochastic-noniid", "demand_sigma": 0.02, "demand_spike_prob": 0.1}


def outcomes(env_id, keys, rules, *, solves=False, heuristic=True):
    """What the same random requests, given by name, lead to; and the rule's and the best return."""
    env, params = jaxsafe.make(env_id, keys, rules=rules)
    scenario = env.sample_scenario(KEY, params)
    draws = np.random.default_rng(0).uniform(-1, 1, (env.horizon, env.num_actions))
    scripts = {"random": draws[:, np.argsort(np.argsort(env.action_names))]}
    if rules == "published" and env_id in ("rtn-v0", "stn-v0"):
        # SafeOR-Gym serves competing tasks in file order, so one entry acts at a time.
        turn = np.arange(env.horizon)[:, None] % env.num_actions
        is_asked = np.argsort(np.argsort(env.action_names)) == turn
        forced = any(np.asarray(params.Vmin) > 0)
        scripts = {} if forced else {"random": np.where(is_asked, scripts["random"], -1)}
        heuristic &= not forced
    if rules == "published" and env_id == "Blending-simple":
        # It repairs blenders in file order too, which matters only to transfers.
        is_transfer = [name.startswith("transfer") for name in env.action_names]
        scripts["random"] = np.where(is_transfer, -1, scripts["random"])
    if heuristic:
        scripts["rule"] = heuristic_actions(env, params, scenario, env.horizon)
    found = {"names": sorted(env.observation_names + env.action_names)}
    first = np.asarray(env.reset_to(scenario, params)[0])
    found["first"] = first[np.argsort(env.observation_names)]
    play = jax.jit(partial(replay, env))
    for name, actions in scripts.items():
        played = jax.device_get(play(params, np.float32(actions), scenario))
        found[f"{name} obs"] = played.obs[:, np.argsort(env.observation_names)]
        found |= {f"{name} {x}": getattr(played, x) for x in ("reward", "cost", "served")}
    if solves:
        try:
            found["plan"] = jaxsafe.solve(env, params, scenario, time_limit=30, progress=False)
        except jaxsafe.Infeasible:
            found["plan"] = None
    return found


def assert_order_is_irrelevant(env_id, keys, rules, orders, **options):
    expected = outcomes(env_id, keys, rules, **options)
    names, plan = expected.pop("names"), expected.pop("plan", None)
    for order in orders:
        found = outcomes(env_id, reordered(keys, order), rules, **options)
        assert found["names"] == names
        for name, values in expected.items():
            noise = 1e-5 * max(np.abs(values).max(), 1)
            np.testing.assert_allclose(found[name], values, 1e-4, noise, err_msg=f"{order} {name}")
        assert (found.get("plan") is None) == (plan is None)
        if plan:
            assert found["plan"].value <= plan.bound + 1e-5 * abs(plan.bound)
            assert plan.value <= found["plan"].bound + 1e-5 * abs(plan.bound)
            assert found["plan"].value == pytest.approx(plan.value, rel=max(1e-3, plan.gap))


@pytest.mark.parametrize("env_id", cases(OPERATIONS, {"rtn-v0"}))
def test_random_play_of_a_generated_instance(env_id):
    keys = bundled(env_id, size=4, seed=1) | (NOISY if env_id == "Capacity-Expansion" else {})
    assert_order_is_irrelevant(env_id, keys, "corrected", [1], heuristic=False)


@pytest.mark.slow
@pytest.mark.parametrize("rules", ["published", "corrected"])
@pytest.mark.parametrize("env_id", OPERATIONS)
def test_the_rule_on_an_instance_with_two_digit_names(env_id, rules):
    keys = bundled(env_id, size=12, seed=2) | (NOISY if env_id == "Capacity-Expansion" else {})
    assert_order_is_irrelevant(env_id, keys, rules, ["sorted", "reversed", 2])


@pytest.mark.slow
@pytest.mark.parametrize("rules", ["published", "corrected"])
@pytest.mark.parametrize("env_id", OPERATIONS)
def test_the_optimum_of_the_bundled_instance(env_id, rules):
    assert_order_is_irrelevant(env_id, bundled(env_id), rules, [3], solves=True)


@pytest.mark.slow
@pytest.mark.parametrize("rules", ["published", "corrected"])
@pytest.mark.parametrize(
    "problem",
    [
        *("air_separation", "blending", "capacity_expansion", "grid_storage", "maintenance"),
        *("rtn", "stn", "supply_chain", "unit_commitment"),
    ],
)
def test_upstreams_files(reference, problem, rules):
    folder = reference / "or" / problem
    listed = json.loads((folder / "cases.json").read_text())
    for env_id, file in sorted({(case["env_id"], case["config"]) for case in listed}):
        keys = json.loads((folder / file).read_text())
        try:
            jaxsafe.make(env_id, keys, rules=rules)
        except jaxsafe.ConfigError:
            assert rules == "corrected"
        else:
            assert_order_is_irrelevant(env_id, keys, rules, [4])


@pytest.mark.parametrize(
    ("env_id", "ties"),
    [
        slow("Capacity-Expansion", {"gencap": 10, "generators": 7}),
        slow("Blending-simple", {"betaT_s": 2, "betaT_d": 20}),
        slow("stn-v0", {"Vmax": 20, "prod_dist": 1}),
    ],
)
def test_the_rule_breaks_ties_by_name(env_id, ties):
    keys = changed(bundled(env_id), {key: lambda _, x=x: x for key, x in ties.items()})
    assert_order_is_irrelevant(env_id, keys, "corrected", ["reversed"])


def test_the_layout_follows_the_file_so_that_stored_policies_keep_their_entries():
    env, _ = jaxsafe.make("rtn-v0", reordered(bundled("rtn-v0"), "reversed"))
    assert env.action_names == ("batch_refine_0", "batch_react_0", "batch_mix_0")
    env, _ = jaxsafe.make("ASU1", reordered(bundled("ASU1"), "reversed"))
    assert env.action_names == tuple(f"weight_{index}" for index in (4, 3, 2, 1, 0))


@pytest.mark.parametrize(
    ("series", "expected"),
    [
        ({"product_2": {"2": -4}, "product_1": {"3": -7, "1": -5}}, [[5, 0], [0, 4], [7, 0]]),
        ({"product_1": {"1": -7, "0": -5}}, [[5, 0], [7, 0]]),
        ({"product_2": {"week 2": -7, "week 1": -5}}, [[0, 5], [0, 7]]),
        ({"product_1": {"2025-10-1": -7}, "product_2": {"2025-9-30": -5}}, [[0, 5], [7, 0]]),
        ({"product_1": {"2026": -7, "2025": -5}}, [[5, 0], [7, 0]]),
    ],
)
def test_a_task_networks_demand_is_read_by_its_period(series, expected):
    assert_close(jaxsafe.make("rtn-v0", demand=series)[1].demand, expected)


@pytest.mark.parametrize(
    ("series", "message"),
    [
        ({"may": -1}, "'may' is no period"),
        ({"1": -1, "01": -2}, "names a period twice"),
        ({"7": -1}, "periods count from 1, but its first is 7"),
        ({"01/02/2025": -1}, "'01/02/2025' is no period"),
        ({"1": -1, "999999": -1}, "the limit is 100,000"),
        ({}, "names no period"),
    ],
)
def test_demand_that_names_no_clear_period_is_refused(series, message):
    with pytest.raises(jaxsafe.ConfigError, match=message):
        jaxsafe.make("rtn-v0", demand={"product_1": series})
