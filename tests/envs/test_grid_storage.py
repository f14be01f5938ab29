"""Grid storage, in episodes small enough to work out by hand."""

import jax
import numpy as np
import pytest
from helpers import assert_close, play, replay
from instances import assert_only_the_second_is_charged
from recordings import assert_recordings_replay
from scipy.optimize import linprog

import jaxsafe

ID = "Battery-v0"


def both(value):
    return {"7": value, "2": value}


# Bus 7 has the generator and is the reference. One line runs from it to bus 2.
PAIR = {
    **{"time_periods": 3, "Buses": [7, 2], "Generators": [1], "BusGeneratorLink": {"1": 7}},
    "PowerDemandAtBus": {"7": {"1": 10, "2": 11, "3": 12, "4": 13}, "2": {"1": 5, "2": 6, "3": 7}},
    **{"TransmissionLines": [[7, 2]], "DemandForecastHorizon": 1},
    **{"LineSusceptance": {"(7, 2)": 40}, "LinePowerFlowLimit": {"(7,2)": 8}},
    **{"LineLowerVoltageAngle": {"(7,2)": -0.125}, "LineUpperVoltageAngle": {"(7,2)": 0.375}},
    **{"GeneratorLowerLimit": {"1": 0}, "GeneratorUpperLimit": {"1": 32}},
    **{"LowerBatteryChargeRate": both(0), "UpperBatteryChargeRate": both(16)},
    **{"LowerBatteryDischargeRate": both(0), "UpperBatteryDischargeRate": both(16)},
    **{"BatteryInitialCharge": both(4), "BatteryLowLimit": both(2), "BatteryUpLimit": both(8)},
    **{"ChargeEfficiency": 0.5, "CarryOverRate": 1, "PolynomialDegree": 3},
    "GeneratorCost": {"(1,0)": 3, "(1,2)": 0.5, "(1,3)": 99},
    **{"Kls": 30, "Kslack": 20, "ThetaMax": 0.5, "dmax_global": 16, "smax": 6},
    **{"PhiPower": 1, "PhiCharge": 2, "PhiDischarge": 3, "PhiShed": 4, "PhiThetaAction": 5},
    **{"PhiBalance": 6, "PhiSOC": 7, "PhiTheta": 8, "PhiFlowRatio": 9, "PhiSlack": 10},
}


def hour(power=10, charge=(0, 0), discharge=(0, 0), shed=(0, 0), angle=0):
    """The action for values in physical units; `angle` is that of bus 2."""
    return [power / 16 - 1, *np.array([*charge, *discharge, *shed]) / 8 - 1, 2 * angle]


def episode(hours, rules="published", **changes):
    return play(*jaxsafe.make(ID, PAIR, rules=rules, **changes), hours)


def fired(played):
    return {name: pytest.approx(cost.sum()) for name, cost in played.costs.items() if cost.any()}


HOURS = [hour(16, charge=(2, 0), angle=-0.125), hour(11, discharge=(0, 1)), hour(12, shed=(0, 9))]


def test_a_published_episode():
    played = episode(HOURS)
    # charge at 7 and 2, angle difference, loading, flow, slack at 7 and 2, demand at both, clock
    expected = [
        [0.5, 0.5, -0.5, 0, 0, 0, 0, 10, 5, 0],
        [0.625, 0.5, 0, 1, 5, 0, 10, 10, 5, 0],
        [0.625, 0.25, -0.5, 0, 0, 0, 5, 11, 6, 0.5],
        [0.625, 0.25, -0.5, 0, 0, 0, 0, 12, 7, 1],
    ]
    assert_close(played.obs, expected)
    assert_close(played.reward, [-131 - 20 * 10, -63.5 - 20 * 5, -75 - 30 * 7])
    assert fired(played) == {"balance": 6 * 9}
    assert played.terminated.tolist() == [False, False, True]


def test_a_corrected_episode_sends_power_downhill_and_shows_loading_and_the_coming_hour():
    played = episode(HOURS, "corrected")
    expected = [
        [0.5, 0.5, -0.5, 0, 0, 0, 0, 10, 5, 0],
        [0.625, 0.5, 0, 5 / 8, 5, 1, 0, 11, 6, 1 / 3],
        [0.625, 0.25, -0.5, 0, 0, 0, 5, 12, 7, 2 / 3],
        [0.625, 0.25, -0.5, 0, 0, 0, 0, 13, 0, 1],
    ]
    assert_close(played.obs, expected)
    assert_close(played.reward, [-131 - 20, -63.5 - 20 * 5, -75 - 30 * 7])
    assert not played.cost.any()


def test_batteries_are_endless_only_under_published_rules():
    hours = [hour(22, charge=(12, 0), discharge=(0, 5))]
    assert fired(episode(hours)) == {}
    # One battery ends at 10, which is 2 too high; the other at -6, which is 8 too low.
    assert fired(episode(hours, "corrected")) == {"soc": 7 * (2 + 8) / 8}


def test_corrected_rules_charge_lines_and_slack():
    # Bus 2 sends 10 to bus 7, and has to buy that on top of its own demand.
    played = episode([hour(0, angle=0.25)], "corrected")
    assert fired(played) == {"angle_difference": 8 * 0.5, "flow_ratio": 9 * 0.25, "slack": 10 * 9}


def test_a_line_that_is_switched_off_carries_nothing_and_has_no_angle_limit():
    played = episode([hour(angle=0.5)], "corrected", DeEnergizedLines=[[7, 2]])
    assert_close(played.obs[1, 2:7], [-2.5, 0, 0, 0, 5])
    assert fired(played) == {}


def test_actions_out_of_range_are_charged_and_clipped():
    played = episode([hour(-1, charge=(18, 0), discharge=(0, -3), shed=(-4, 0), angle=0.75)])
    bounds = {"power_bound": 1, "charge_bound": 4, "discharge_bound": 9, "shed_bound": 16}
    assert fired(played) == bounds | {"angle_bound": 5 * 0.25, "balance": 6 * 15}
    assert_close(played.obs[1, [0, 1, 4, 5]], [1.5, 0.5, -20, 46])


def cheapest_plan(keys):
    """The actions of a linear program's answer, for an instance whose lists are in key order."""

    def values(key):
        return np.array(list(keys[key].values()), float)

    buses, lines, hours = len(keys["Buses"]), keys["TransmissionLines"], keys["time_periods"]
    one, none, each_hour = np.eye(buses), np.zeros((buses, buses)), np.eye(hours)
    live = [line not in keys["DeEnergizedLines"] for line in lines]
    across = np.array([one[i - 1] - one[j - 1] for i, j in lines])[live]
    susceptance = values("LineSusceptance")[live]
    most = np.minimum(
        values("LineUpperVoltageAngle")[live], values("LinePowerFlowLimit")[live] / susceptance
    )
    # Each hour's variables, by bus: power, charge, discharge, shed, angle, slack, energy.
    angle = np.r_[0, [keys["ThetaMax"]] * (buses - 1)]
    rates = [values(f"UpperBattery{way}Rate") for way in ("Charge", "Discharge")]
    shed, slack = (np.full(buses, keys[key]) for key in ("dmax_global", "smax"))
    low = np.r_[values("GeneratorLowerLimit"), np.zeros(3 * buses), -angle, 0 * slack]
    high = np.r_[values("GeneratorUpperLimit"), *rates, shed, angle, slack]
    limits = np.c_[np.r_[low, values("BatteryLowLimit")], np.r_[high, values("BatteryUpLimit")]]

    eta, retained = keys["ChargeEfficiency"], keys["CarryOverRate"]
    balance = np.c_[one, -one, one, one, -across.T * susceptance @ across, one, none]
    storage = np.kron(each_hour, np.c_[none, -eta * one, one / eta, none, none, none, one])
    storage -= retained * np.kron(np.eye(hours, k=-1), np.kron(np.eye(7)[6], one))
    opening = np.kron(each_hour[0], retained * values("BatteryInitialCharge"))
    demand = np.array([list(series.values()) for series in keys["PowerDemandAtBus"].values()])
    fuel = [keys["GeneratorCost"][f"({g},1)"] for g in keys["Generators"]]
    prices = np.r_[fuel, np.repeat([0, 0, keys["Kls"], 0, keys["Kslack"], 0], buses)]
    answer = linprog(
        np.tile(prices, hours),
        np.kron(each_hour, np.kron(np.eye(7)[4], np.r_[across, -across])),
        np.tile(most, 2 * hours),
        np.r_[np.kron(each_hour, balance), storage],
        np.r_[demand.T.ravel(), opening],
        np.tile(limits, (hours, 1)),
    )
    chosen = np.delete(np.arange(5 * buses), 4 * buses)
    values = answer.x.reshape(hours, -1)[:, chosen]
    standing = hours * sum(keys["GeneratorCost"][f"({g},0)"] for g in keys["Generators"])
    return 2 * (values - low[chosen]) / (high - low)[chosen] - 1, answer.fun + standing


@pytest.mark.parametrize(("size", "seed"), [(None, 0), (8, 1)])
def test_generated_instances_have_a_safe_plan_that_presses_on_the_limits(size, seed):
    keys = jaxsafe.generate(ID, size=size, seed=seed)["env_init_cfgs"]
    env, params = jaxsafe.make(ID, keys, rules="corrected")
    plan, expense = cheapest_plan(keys)
    idle = np.tile([0 if name.startswith("angle") else -1 for name in env.action_names], (24, 1))
    played = jax.vmap(lambda actions: replay(env, params, actions, {}))(np.stack([plan, idle]))
    (plan_return, idle_return), (plan_cost, idle_cost) = played.reward.sum(1), played.cost.sum(1)
    assert plan_cost < 0.01
    assert plan_return == pytest.approx(-expense, rel=1e-5)
    assert idle_cost > 10 * env.cost_limit
    assert idle_return < 2 * plan_return
    for block in ("soc", "loading"):
        entries = np.char.startswith(env.observation_names, block)
        assert np.abs(played.obs[0][:, entries]).max() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"time_periods": 1}, "time_periods: must be at least 2"),
        ({"time_periods": 4}, r"PowerDemandAtBus\[2\]: needs periods 1 to 4"),
        ({"TransmissionLines": []}, "TransmissionLines"),
        ({"TransmissionLines": [[7, 3]]}, "TransmissionLines: there is no bus 3"),
        ({"TransmissionLines": [[7, 7]]}, "joins bus 7 to itself"),
        ({"TransmissionLines": [[7, 2], [7, 2]]}, r"\(7,2\) is listed 2 times"),
        ({"LineSusceptance": {"(2,7)": 1}}, r"LineSusceptance: there is no line \(2,7\)"),
        ({"LineSusceptance": {"7-2": 1}}, "a pair is written"),
        ({"LineLowerVoltageAngle": {"(7,2)": 0.375}}, "is not below LineUpperVoltageAngle"),
        ({"BusGeneratorLink": {"1": 1}}, "BusGeneratorLink: there is no bus 1"),
        ({"GeneratorCost": {"(2,0)": 1}}, "GeneratorCost: there is no generator 2"),
        ({"GeneratorLowerLimit": {"1": 40}}, "40 is above GeneratorUpperLimit, 32"),
        ({"BatteryUpLimit": both(0)}, r"BatteryUpLimit\[7\]: should be greater than 0"),
        ({"BatteryInitialCharge": {"7": 1}}, "has no entry for bus 2"),
        ({"Kls": float("nan")}, "Kls: should be a finite number"),
        ({"PhiSoc": 1}, "Did you mean 'PhiSOC'"),
        ({"DemandForecastHorizon": 10**9}, "the limit is 200,000"),
    ],
)
def test_bad_instances_are_refused(changes, message):
    with pytest.raises(jaxsafe.ConfigError, match=message):
        jaxsafe.make(ID, PAIR | changes)


@pytest.mark.parametrize(
    "changes", [{"DeEnergizedLines": [[2, 7]]}, {"LinePowerFlowLimit": {"(7,2)": 0}}]
)
def test_corrected_rules_refuse_what_published_ones_ignore(changes):
    jaxsafe.make(ID, PAIR | changes, rules="published")
    with pytest.raises(jaxsafe.ConfigError, match=next(iter(changes))):
        jaxsafe.make(ID, PAIR | changes, rules="corrected")


def test_recordings_replay(reference):
    # Recorded from SafeOR-Gym's commit 1e061b1.
    folder = reference / "or" / "grid_storage"
    assert_recordings_replay(folder, atol=5e-6, rtol=1e-5, cost_atol=1e-2)


@pytest.mark.parametrize("rules", ["published", "corrected"])
def test_shed_load_and_power_from_nothing_are_not_served(rules):
    # Bus 2 sheds 3. Its battery can give 4 x 0.5 of the 6 asked. Bus 7 can buy 6 of its 12.
    hours = [hour(30, shed=(0, 3)), hour(11, discharge=(0, 6)), hour(0, shed=(0, 1))]
    played = episode(hours, rules)
    assert_close([played.served, played.demanded], [[10 + 2, 11 + 2, 6 + 6], [15, 17, 19]])


@pytest.mark.parametrize(
    "mistake",
    [
        {"power": 20.001},
        pytest.param({"discharge": (0, 1.001), "shed": (0, 0)}, marks=pytest.mark.slow),
        pytest.param({"shed": (0, 0.199)}, marks=pytest.mark.slow),
    ],
)
def test_an_exact_balance_is_free_and_a_small_miss_is_not_in_any_units(mistake):
    """A full line, a battery drained to its floor, and no slack allowed."""
    keys = PAIR | {"smax": 0, "LinePowerFlowLimit": {"(7,2)": 3.8}}
    exact = {"power": 20, "charge": (6.2, 0), "discharge": (0, 1), "shed": (0, 0.2)}
    exact["angle"] = -3.8 / 40
    assert_only_the_second_is_charged(ID, keys, [hour(**exact)], [hour(**exact | mistake)])


def test_an_unlimited_battery_still_pays_for_running_empty():
    played = episode([hour(discharge=(0, 5))], "corrected", BatteryUpLimit=both(1e12))
    # It holds 4 - 10, which is 8 below its floor. Its limit is cut to 4 x (55 x 4 + 4).
    assert_close(played.costs["soc"], [7 * 8 / 896])
