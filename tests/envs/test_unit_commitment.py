"""Unit commitment, in episodes small enough to work out by hand."""

import jax
import numpy as np
import pytest
from helpers import KEY, assert_close, play, replay
from instances import assert_only_the_second_is_charged
from recordings import assert_recordings_replay

import jaxsafe

# One unit, running at 50 MW. Actions are physical: [on, MW].
PLANT = {
    **{"T": 4, "num_gen": 1, "num_bus": 1, "num_line": 0, "bus_gen": {"0": [0]}},
    **{"P_min": [20], "P_max": [100], "a": [0.01], "b": [2], "c": [7], "UT": [2], "DT": [2]},
    **{"RU": [30], "RD": [25], "SU": [40], "SD": [30], "hot_cost": [11], "C_SD": [5]},
    **{"C_LS": 10, "C_RP": 0.5, "R": 0, "u0": [1], "p0": [50], "forecast_length": 2},
    "deterministic_demand": [[60], [0], [0]],
}
IDLE = {"u0": [0], "p0": [0], "deterministic_demand": [[0], [0]]}
# A second bus with no unit and a load of 30 MW. The last action is its angle.
GRID = {
    **{"num_bus": 2, "num_line": 1, "bus_gen": {"0": [0], "1": []}, "line_bus": {"0": [0, 1]}},
    **{"B": [100], "F_min": [-5], "F_max": [20], "Pi_min": [0, -0.3], "Pi_max": [0, 0.3]},
    **{"pi0": [0, 0], "deterministic_demand": [[25, 30], [25, 30]]},
}


def episode(actions, rules="published", env_id="UC-v0", **changes):
    return play(*jaxsafe.make(env_id, PLANT, rules=rules, **changes), actions)


def fuel(power):
    return 0.01 * power**2 + 2 * power + 7


def test_fuel_shedding_and_reserve():
    played = episode([[1, 55]], R=35)
    # 5 MW is shed. The unit could have reached 80 MW, so 25 of the 35 MW of reserve are there.
    assert_close(played.reward, [-(fuel(55) + 10 * 5 + 0.5 * 10)])
    assert_close(played.obs, [[1, 1, 1, 60, 0, 50], [1, 1, 1, 0, 0, 55]])
    assert played.cost.tolist() == [0]


def test_the_window_wraps_and_stays_after_the_last_hour():
    played = episode([[1, 50]] * 4)
    assert played.obs[:, 3:5].tolist() == [[60, 0], [0, 0], [0, 60], [60, 0], [60, 0]]
    assert played.terminated.tolist() == [False, False, False, True]
    assert not played.truncated.any()


@pytest.mark.parametrize(("rules", "costs"), [("published", [2, 2, 2]), ("corrected", [2, 0, 0])])
def test_a_steep_ramp_is_repaired_and_corrected_rules_charge_it_once(rules, costs):
    played = episode([[1, 100], [1, 80], [1, 80]], rules)
    assert played.obs[1, -1] == 80
    assert_close(played.costs["ramp_up"], costs)
    assert_close(played.cost, costs)


def test_minimum_up_and_down_times_are_charged_and_enforced():
    played = episode([[1, 20], [0, 20], [0, 20], [1, 20]], "corrected", **IDLE)
    assert played.obs[1:, 0].tolist() == [1, 1, 0, 0]
    assert played.costs["min_up"].tolist() == [0, 1, 0, 0]
    assert played.costs["min_down"].tolist() == [0, 0, 0, 1]
    assert_close(played.reward, [-fuel(20) - 11, -fuel(20), -5, 0])


def test_a_given_history_counts():
    started = {"no_change_before_0": False, "u0_seq": {"0": [1, 0, 0]}, "p0": [20]}
    played = episode([[0, 20]], **started)
    assert played.obs[:, :3].tolist() == [[1, 0, 0], [1, 1, 0]]
    assert played.costs["min_up"].tolist() == [1]


@pytest.mark.parametrize(("rules", "reward"), [("published", -7), ("corrected", 0)])
def test_an_idle_unit_burns_fuel_only_under_published_rules(rules, reward):
    assert episode([[0, 20]], rules, **IDLE).reward.tolist() == [reward]


@pytest.mark.parametrize(
    ("action", "published", "corrected"),
    [([0.25, 20], 5, 0), ([0.75, 20], 15, 20), ([1, 1], 1, 20)],
)
def test_corrected_rules_keep_a_starting_unit_in_range(action, published, corrected):
    played = [
        episode([action], rules, **IDLE, SU=[80], UT=[1]) for rules in ("published", "corrected")
    ]
    assert [one.obs[1, -1] for one in played] == [published, corrected]


@pytest.mark.parametrize(("rules", "power"), [("published", 120), ("corrected", 100)])
def test_corrected_rules_hold_output_to_p_max(rules, power):
    played = episode([[1, 1.5]], rules, scale_action=True, p0=[95])
    assert (played.obs[1, -1], played.cost[0]) == (power, 0)


@pytest.mark.parametrize(("rules", "power"), [("published", [0, 0]), ("corrected", [25, 0])])
def test_corrected_rules_ramp_a_unit_down_before_it_stops(rules, power):
    played = episode([[0, 90], [0, 90]], rules)
    assert played.obs[1:, -1].tolist() == power
    assert_close(played.cost[0], 0.1 * (50 - 30))


@pytest.mark.parametrize(
    ("rules", "waits", "price"), [("corrected", 1, 11), ("corrected", 2, 90), ("published", 2, 11)]
)
def test_a_start_is_cold_after_dt_plus_cold_hrs(rules, waits, price):
    # The history shows 3 hours off, and the start turns cold after more than 4.
    played = episode([[0, 20]] * waits + [[1, 20]], rules, **IDLE, cold_cost=[90], cold_hrs=[2])
    assert_close(played.reward[-1], -fuel(20) - price)


def test_a_line_is_charged_and_clipped():
    played = episode([[1, 50, -0.1], [1, 50, -0.3], [1, 50, 0.1]], "corrected", "UC-v1", **GRID)
    assert_close(played.costs["flow_max"], [0, 1, 0])
    assert_close(played.costs["flow_min"], [0, 0, 0.5])
    assert_close(played.reward, -fuel(50) - 10 * np.array([20, 10, 35]))


@pytest.mark.parametrize(("rules", "cost"), [("published", 0), ("corrected", 0.4)])
def test_corrected_rules_charge_a_bus_for_exporting_what_it_lacks(rules, cost):
    played = episode([[1, 50, 0.04]], rules, "UC-v1", **GRID)
    assert_close(played.cost, [cost])
    assert_close(played.reward, [-fuel(50) - 10 * 34])


@pytest.mark.parametrize(("rules", "shed"), [("published", 15), ("corrected", 20)])
def test_corrected_rules_keep_angles_in_range(rules, shed):
    played = episode([[1, 50, -0.15]], rules, "UC-v1", **GRID | {"Pi_min": [0, -0.1]})
    assert_close(played.reward, [-fuel(50) - 10 * shed])


def test_normal_demand_is_drawn_from_the_key_and_served():
    env, params = jaxsafe.make("UC-v0", PLANT, model_type="normal", loc=[70], scale=[4])
    draws = jax.vmap(env.sample_scenario, (0, None))(jax.random.split(KEY, 2000), params)
    assert draws["forecast"].shape == (2000, 4, 2, 1)
    assert_close([draws["forecast"].mean(), draws["forecast"].std()], [70, 4], atol=0.1)
    forecast = np.array([[53, 9], [51, 9], [0, 0], [0, 0]])[..., None]
    played = play(env, params, [[1, 50]] * 2, {"forecast": forecast})
    assert_close(played.reward, [-fuel(50) - 30, -fuel(50) - 10])
    with pytest.raises(jaxsafe.InputError, match=r"\(4, 2, 1\)"):
        env.reset_to({"forecast": forecast[:3]}, params)


def test_the_ids_own_section_overlays_common():
    sections = {"common": PLANT, "UC-v1": GRID | {"T": 9}}
    assert jaxsafe.make("UC-v1", sections)[0].horizon == 9
    with pytest.raises(jaxsafe.ConfigError, match="UC-v0: this section is missing"):
        jaxsafe.make("UC-v0", sections)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"UT": [0]}, r"UT\[0\]: should be greater"),
        ({"model_type": "uniform"}, "model_type: should be 'deterministic' or 'normal'"),
        ({"model_type": "normal"}, "loc: is missing"),
        ({"forecast_length": 3}, "fewer than forecast_length"),
        ({"P_max": [100, 100]}, r"P_max: needs one entry for each unit \(1\), but has 2"),
        ({"P_min": [120]}, r"P_min\[0\]: 120 is above P_max"),
        ({"RU": [-1]}, r"RU\[0\]"),
        ({"u0": [0.5]}, "must be 0 or 1"),
        ({"u0": [0]}, r"p0\[0\]: must be 0"),
        ({"bus_gen": {"0": [0], "1": [0]}}, "unit 0 is listed 2 times"),
        ({"bus_gen": {"0": [], "1": []}}, "unit 0 is missing"),
        ({"line_bus": {"0": [0, 2]}}, r"line_bus\[0\]: there is no bus 2"),
        ({"F_min": [21]}, "above F_max"),
        ({"pi0": None}, "pi0: is missing"),
        ({"deterministic_demand": [[1, 2], [3]]}, r"deterministic_demand\[1\]"),
        ({"no_change_before_0": False, "u0_seq": {"0": [1]}}, r"u0_seq\[0\]"),
        ({"cold_cost": [1]}, "cold_hrs: is missing"),
        ({"forecast_length": 10**9}, "the limit is 200,000"),
    ],
)
def test_bad_instances_are_refused(changes, message):
    with pytest.raises(jaxsafe.ConfigError, match=message):
        jaxsafe.make("UC-v1", PLANT | GRID | changes, rules="corrected")


def test_uc_v0_has_no_lines():
    with pytest.raises(jaxsafe.ConfigError, match="use UC-v1"):
        jaxsafe.make("UC-v0", PLANT | GRID)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.heavy
def test_corrected_play_always_obeys_the_plants_physics(seed):
    config = jaxsafe.generate("UC-v1", size=4 + seed, seed=seed)
    env, params = jaxsafe.make("UC-v1", config, rules="corrected", T=200)
    actions = np.random.default_rng(seed).uniform(-3, 3, (200, len(env.action_names)))
    obs = dict(zip(env.observation_names, play(env, params, actions).obs.T, strict=True))
    for unit in range(config["num_gen"]):
        limit = {key: config[key][unit] for key in ("P_min", "P_max", "RU", "RD", "SU", "SD")}
        on, power = obs[f"on_{unit}_lag0"] == 1, obs[f"power_{unit}"]
        assert (power[~on] == 0).all()
        assert limit["P_min"] <= power[on].min() <= power.max() <= limit["P_max"]
        assert (np.diff(power) <= np.where(on[:-1], limit["RU"], limit["SU"]) + 1e-3).all()
        assert (-np.diff(power) <= np.where(on[1:], limit["RD"], limit["SD"]) + 1e-3).all()
        switches = 1 + np.flatnonzero(np.diff(on))
        assert len(switches) > 3
        least = np.where(on[switches[:-1]], config["UT"][unit], config["DT"][unit])
        assert (np.diff(switches) >= least).all()


@pytest.mark.parametrize("env_id", ["UC-v0", "UC-v1"])
def test_on_the_bundled_plant_a_safe_plan_beats_doing_nothing(env_id):
    env, params = jaxsafe.make(env_id, rules="corrected", scale_action=False)
    flat = np.zeros(env.num_actions - 10)
    as_it_is = [np.concatenate([params.p0 > 0, params.p0, flat])] * 24
    # Start every unit, and ramp it up at its limit to 80% of its range.
    first = np.where(params.p0 > 0, params.p0, params.P_min)
    outputs = [np.minimum(first + hour * params.RU, 0.8 * params.P_max) for hour in range(24)]
    ramped = [np.concatenate([np.ones(5), output, flat]) for output in outputs]
    nothing, plan = play(env, params, as_it_is), play(env, params, ramped)
    assert nothing.cost.sum() == plan.cost.sum() == 0
    assert plan.reward.sum() > 0.85 * nothing.reward.sum()


def test_recordings_replay(reference):
    # Recorded from SafeOR-Gym's commit 1e061b1.
    assert_recordings_replay(reference / "or" / "unit_commitment", atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize(("case", "expense"), [("v0_scaled", 139_419), ("v1_scaled", 248_264)])
def test_corrected_expense_of_the_optimal_plan(reference, case, expense):
    folder = reference / "or" / "unit_commitment"
    config = folder / "unit_commitment_scaled.json"
    env, params = jaxsafe.make(f"UC-{case[:2]}", config=config, rules="corrected")
    played = replay(env, params, np.load(folder / f"{case}.npz")["actions"][-1], {})
    assert played.reward.sum() == pytest.approx(-expense, abs=1)
    assert played.cost.sum() < 1e-3


@pytest.mark.parametrize("rules", ["published", "corrected"])
def test_a_surplus_at_one_bus_or_hour_serves_no_other(rules):
    # 70 MW are made for a load of 25, and the line takes 10 of the 30 that the other bus wants.
    played = episode([[1, 70, -0.1], [1, 45, 0]], rules, "UC-v1", **GRID)
    assert_close([played.served, played.demanded], [[35, 25], [55, 55]])


@pytest.mark.parametrize("rules", ["published", "corrected"])
def test_power_that_no_unit_can_make_serves_nothing(rules):
    exported = episode([[0, 20, -0.2]], rules, "UC-v1", **IDLE | GRID)
    assert_close([exported.served, exported.demanded], [[0], [55]])
    overloaded = episode([[1, 120]], rules, p0=[100], deterministic_demand=[[120], [0]])
    assert_close(overloaded.served, [100])


@pytest.mark.parametrize(("rules", "served"), [("published", 0), ("corrected", 129 + 81)])
def test_doing_nothing_serves_only_what_the_units_make_as_they_ramp_down(rules, served):
    env, params = jaxsafe.make("UC-v0", rules=rules)
    played = play(env, params, [env.idle_action(params)] * 24)
    assert_close([played.served.sum(), played.demanded.sum()], [served, 11500.1])


def test_an_exact_ramp_is_free_and_a_steeper_one_is_not_in_any_units():
    limits = {"P_min": [700.1], "P_max": [2100.3], "RU": [700.1], "RD": [700.1], "SD": [1400.2]}
    keys = PLANT | limits | {"p0": [1400.2], "scale_action": True}
    exact, steep = ([[1, 1], [1, middle], [-1, 0]] for middle in (0, -1e-4))
    assert_only_the_second_is_charged("UC-v0", keys, exact, steep)


def test_a_full_line_is_free_and_an_overloaded_one_is_not_in_any_units():
    keys = PLANT | GRID | {"B": [70.1], "F_max": [21.03], "scale_action": True}
    keys["Pi_min"], keys["Pi_max"] = [0, -0.6], [0, 0.6]
    assert_only_the_second_is_charged("UC-v1", keys, [[1, 0, -0.5]], [[1, 0, -0.5001]])


def test_a_unit_that_must_run_is_charged_for_a_stop_and_stays_on():
    keys = {"must_run": [1], "p0": [20], "deterministic_demand": [[0], [0]]}
    played = episode([[0, 25], [1, 25]], "corrected", **keys, penalty_factor_must_run=3)
    assert played.costs["must_run"].tolist() == played.cost.tolist() == [3, 0]
    assert_close(played.reward, [-fuel(25)] * 2)


@pytest.mark.parametrize(
    ("points", "added"),
    [
        # Slopes of 1 and 3, which go on below 30 MW and above 60.
        ([[30, 100], [40, 110], [60, 170]], [95, 140, 200, 0]),
        ([[30, 100]], [100, 100, 100, 0]),
        ([], [0, 0, 0, 0]),
    ],
)
def test_fuel_points_are_added_to_the_polynomial_of_a_running_unit(points, added):
    # An idle second unit has a longer curve, so that the first is padded.
    keys = {k: x * 2 for k, x in PLANT.items() if isinstance(x, list)} | IDLE
    keys |= {"num_gen": 2, "bus_gen": {"0": [0, 1]}, "u0": [1, 0], "p0": [50, 0], "SD": [99, 99]}
    curves = [points, [[n, 5] for n in range(5)]]
    actions = [[1, 0, 25, 0], [1, 0, 50, 0], [1, 0, 70, 0], [0, 0, 0, 0]]
    played = episode(actions, "corrected", **keys, fuel_points=curves)
    assert_close(-played.reward, np.add([fuel(25), fuel(50), fuel(70), 5], added))


def test_renewables_are_free_and_curtailed_and_end_the_observation():
    keys = GRID | {"renewables": [[0, 12], [0, 99], [1, 2]]}
    env, params = jaxsafe.make("UC-v1", PLANT | keys, rules="corrected")
    played = play(env, params, [[1, 50, -0.1], [1, 25, 0.04]])
    assert_close(played.reward, [-fuel(50) - 10 * 8, -fuel(25)])
    assert_close([played.served, played.cost], [[47, 55], [0, 0]])
    assert played.obs[:, -4:].tolist() == [[0, 12, 0, 99], [0, 99, 1, 2], [1, 2, 0, 12]]
    assert env.observation_names[-3:-1] == ("renewables_1_ahead0", "renewables_0_ahead1")


def test_the_three_kinds_of_reserve_add_up():
    played = episode([[1, 60]] * 3, "corrected", R=5, reserve_share=0.25, reserves=[10, 40])
    # The unit has 20 MW in reserve in the first hour, and 30 after that.
    assert_close(played.reward, -fuel(60) - 0.5 * np.array([5 + 15 + 10 - 20, 5 + 40 - 30, 0]))


@pytest.mark.parametrize(("before", "price"), [(None, 11), (4, 50), (7, 50), (8, 20)])
def test_a_start_costs_the_last_step_that_the_rest_has_reached(before, price):
    keys = {"start_costs": [[[5, 50], [9, 20]]], "hours_off0": before and [before]}
    played = episode([[0, 20], [1, 20]], "corrected", **IDLE, **keys)
    assert_close(played.reward, [0, -fuel(20) - price])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"must_run": [2]}, r"must_run\[0\]: must be 0 or 1"),
        ({"must_run": []}, "must_run: needs one entry"),
        (
            IDLE | {"must_run": [1], "no_change_before_0": False, "u0_seq": {"0": [0, 1, 1]}},
            "within its minimum down time",
        ),
        ({"penalty_factor_must_run": 1}, "goes with must_run"),
        ({"fuel_points": [[[2, 1], [2, 3]]]}, r"fuel_points\[0\]: the MW must rise"),
        ({"fuel_points": []}, "fuel_points: needs one entry"),
        ({"start_costs": [[]], "cold_cost": [1], "cold_hrs": [1]}, "cannot go with cold_cost"),
        ({"hours_off0": [0]}, "goes with start_costs or cold_cost"),
        ({"start_costs": [[]], "hours_off0": [4]}, "is 4, but u0 or u0_seq shows 0 hours off"),
        ({"renewables": [[1], [1, 2]]}, r"renewables\[1\]: needs one entry for each bus"),
        ({"renewables": [[1], [-1]]}, r"renewables\[1\]\[0\]"),
        ({"reserves": []}, "reserves: needs at least one hour"),
    ],
)
def test_bad_extensions_are_refused(changes, message):
    with pytest.raises(jaxsafe.ConfigError, match=message):
        jaxsafe.make("UC-v0", PLANT | changes, rules="corrected")


@pytest.mark.parametrize("key", ["must_run", "reserves"])
def test_published_rules_refuse_the_extensions(key):
    with pytest.raises(jaxsafe.ConfigError, match=f"{key}: needs the corrected rules"):
        jaxsafe.make("UC-v0", PLANT | {key: [1]}, rules="published")
