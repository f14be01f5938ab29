"""Repairs of grid storage, worked out by hand."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxsafe

KEY = jax.random.key(0)


def grid(far_demand, lines=((1, 2),), **changes):
    """Bus 1 has a load of 20 and a generator of 5 to 100. Any other has only its load."""
    buses = sorted({bus for line in lines for bus in line})
    by_bus = {"BatteryInitialCharge": 4, "BatteryLowLimit": 2, "BatteryUpLimit": 20}
    by_bus |= {"LowerBatteryChargeRate": 0, "UpperBatteryChargeRate": 5}
    by_bus |= {"LowerBatteryDischargeRate": 0, "UpperBatteryDischargeRate": 10}
    by_line = {"LineSusceptance": 100, "LinePowerFlowLimit": 10}
    by_line |= {"LineLowerVoltageAngle": -1, "LineUpperVoltageAngle": 1}
    weights = "Power Charge Discharge Shed ThetaAction Balance SOC Theta FlowRatio Slack"
    demand = {1: [20] * len(far_demand), 2: far_demand, 3: [10] * len(far_demand)}
    return {
        **{"time_periods": len(far_demand), "DemandForecastHorizon": 3, "Buses": buses},
        **{"Generators": [1], "BusGeneratorLink": {"1": 1}},
        **{"GeneratorLowerLimit": {"1": 5}, "GeneratorUpperLimit": {"1": 100}},
        **{"PolynomialDegree": 2, "GeneratorCost": {"(1,1)": 10}, "Kls": 300, "Kslack": 100},
        **{"ChargeEfficiency": 1, "CarryOverRate": 1, "ThetaMax": 0.5},
        **{"dmax_global": 20, "smax": 5, "TransmissionLines": [list(line) for line in lines]},
        "PowerDemandAtBus": {
            str(bus): {str(hour): x for hour, x in enumerate(demand[bus], 1)} for bus in buses
        },
        **{key: {str(bus): x for bus in buses} for key, x in by_bus.items()},
        **{key: {f"({i},{j})": x for i, j in lines} for key, x in by_line.items()},
        **{f"Phi{name}": 1 for name in weights.split()},
        **changes,
    }


def play(config, asked, scenario=None):
    """Each hour's repair of `asked`, in physical units, and the costs that are not 0."""
    env, params = jaxsafe.make("Battery-v0", config, scenarios=scenario and "synthetic")
    ranges = zip(asked, env.action_ranges(params).values(), strict=True)
    action = jnp.concatenate([2 * (jnp.array(x) - a) / (b - a) - 1 for x, (a, b) in ranges])

    def step(carry, _):
        repaired = env.repair(carry[0], action, params)
        obs, state, _, _, info = env.step_env(KEY, carry[1], repaired, params)
        return (obs, state), (jnp.concatenate(env.blocks(repaired, params)[0]), info["costs"])

    if scenario:
        demand = params.PowerDemandAtBus
        scenario = scenario | {"demand": demand[: env.horizon], "demand_forecast": demand}
        scenario["BatteryInitialCharge"] = params.BatteryInitialCharge
    values, costs = jax.lax.scan(step, env.reset_to(scenario or {}, params), length=env.horizon)[1]
    return np.asarray(values), {name for name, cost in costs.items() if cost.sum() != 0}


def assert_close(values, expected):
    np.testing.assert_allclose(values, expected, atol=2e-3)


def test_a_safe_action_is_unchanged():
    values, costs = play(grid([12, 12]), ([25], [1, 0], [0, 1], [0, 2], [-0.06]))
    assert_close(values, [[25, 1, 0, 0, 1, 0, 2, -0.06]] * 2)
    assert not costs


def test_too_much_of_everything_gives_the_most_that_is_safe():
    values, costs = play(grid([12, 12]), ([100], [0, 0], [10, 0], [20, 20], [-0.5]))
    # The line carries 10, and the battery gives the 2 that it has. Shedding ends before output.
    assert_close(values, [[28, 0, 0, 2, 0, 0, 2, -0.1], [30, 0, 0, 0, 0, 0, 2, -0.1]])
    assert not costs


def test_a_short_bus_generates_then_discharges_then_sheds():
    values, costs = play(grid([12, 12]), ([5], [0, 0], [0, 0], [0, 0], [0.0]))
    assert_close(values, [[20, 0, 0, 0, 2, 0, 5, 0], [20, 0, 0, 0, 0, 0, 7, 0]])
    assert not costs


def test_a_battery_is_filled_for_a_peak_in_view():
    values, costs = play(grid([10, 10, 41]), ([20], [0, 0], [0, 10], [0, 0], [0.0]))
    # The peak is 8 above shedding, slack and 80% of the line, and the battery gains 5 an hour.
    assert_close(np.cumsum(values[:, 2] - values[:, 4]) + 4, [5, 10, 2])
    assert not costs


def test_power_goes_round_a_tripped_line():
    config = grid([33, 10], lines=((1, 2), (2, 3), (3, 1)), BatteryLowLimit=dict.fromkeys("123", 4))
    asked = ([20], [0] * 3, [0] * 3, [0] * 3, [0.0, 0.0])
    values, costs = play(config, asked, {"outage": jnp.array([[0, 2], [0, 0], [0, 0]])})
    # Bus 2 lacks 8, and only the line from bus 3 is left.
    assert_close(100 * (values[0, -1] - values[0, -2]), 8)
    assert not costs


def test_a_load_that_nothing_can_meet_is_charged():
    assert play(grid([60, 60]), ([20], [0, 0], [0, 0], [0, 0], [0.0]))[1]


def test_a_faulty_observation_gives_an_action_in_the_box():
    env, params = jaxsafe.make("Battery-v0", scenarios="synthetic")
    obs = jnp.array([0, -5, 3e38, -3e38, jnp.inf, jnp.nan])[:, None]
    obs = jnp.concatenate(
        [
            jnp.broadcast_to(obs, (len(obs), len(env.observation_names))),
            100 * jax.random.normal(KEY, (50, len(env.observation_names))),
        ]
    )
    action = jnp.full(len(env.action_names), 0.7)
    assert (abs(jax.jit(jax.vmap(lambda x: env.repair(x, action, params)))(obs)) <= 1).all()
