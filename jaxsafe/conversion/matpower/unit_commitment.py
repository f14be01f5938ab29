"""A MATPOWER case as an instance of UC-v1."""

from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from jaxsafe.conversion.converted import Converted
from jaxsafe.conversion.matpower import dispatch
from jaxsafe.conversion.matpower.network import Network, Unit, counted, expense_notes, tidy

_LEAST_HOURS = 3
_RAMP_SHARE = 0.5
_RESERVE_SHARE = 0.03
_LEAST_SHED_PRICE = 1000.0
_FORECAST_HOURS = 8
_POINTS = 21


def unit_commitment(network: Network, hours: int) -> Converted:
    units, lines, buses = network.units, network.lines, len(network.buses)
    shape = dispatch.daily_shape(hours, dispatch.TROUGHS[0])
    peak, night = (
        dispatch.required(dispatch.dispatch(network, share, may_spill=True), network)
        for share in (1, shape.min())
    )
    price = max(dispatch.scarcity_price(peak), _LEAST_SHED_PRICE)
    # The first hour lies between those two, and so does a flow that serves it.
    weight = (shape[0] - shape.min()) / (np.ptp(shape) or 1)
    # With 0 in every range, a policy can always stop all flows.
    angles = np.stack([peak.angles, night.angles, np.zeros(buses)])
    margin = dispatch.angle_margin(peak, night) * (np.arange(buses) > 0)
    low, high = np.array([(unit.low, unit.high) for unit in units]).T
    ramps = np.array([min(unit.ramp, unit.high) or _RAMP_SHARE * unit.high for unit in units])
    bus_gen: dict[str, list[int]] = {str(bus): [] for bus in range(buses)}
    for index, unit in enumerate(units):
        bus_gen[str(unit.bus)].append(index)

    config = {
        **{"T": hours, "num_gen": len(units), "num_bus": buses, "num_line": len(lines.ends)},
        "scale_action": True,
        **{"P_min": tidy(low), "P_max": tidy(high)},
        **_fuel(units),
        **{key: [_LEAST_HOURS] * len(units) for key in ("UT", "DT")},
        **{key: tidy(ramps) for key in ("RU", "RD")},
        **{key: tidy(np.maximum(ramps, low)) for key in ("SU", "SD")},
        "hot_cost": tidy([unit.start_cost for unit in units]),
        "C_SD": tidy([unit.stop_cost for unit in units]),
        **{"C_LS": price, "C_RP": price / 10, "R": 0, "reserve_share": _RESERVE_SHARE},
        "bus_gen": bus_gen,
        "line_bus": {str(line): ends for line, ends in enumerate(lines.ends.tolist())},
        "B": tidy(lines.susceptance),
        "F_min": tidy(lines.flow_range[:, 0]),
        "F_max": tidy(lines.flow_range[:, 1]),
        "Pi_min": tidy(angles.min(axis=0) - margin),
        "Pi_max": tidy(angles.max(axis=0) + margin),
        "pi0": tidy(night.angles + weight * (peak.angles - night.angles)),
        "forecast_length": min(_FORECAST_HOURS, hours),
        "deterministic_demand": tidy(
            np.outer(shape, network.load) + network.consumption - network.infeed
        ),
        "u0": [1] * len(units),
        "p0": tidy(np.clip(night.power + weight * (peak.power - night.power), low, high)),
    }
    consumers = [int(unit.shift > 0) for unit in units]
    if any(consumers):
        config["must_run"] = consumers
    is_sampled = [isinstance(u.curve, Polynomial) and u.curve.degree() > 2 for u in units]
    left_out = [
        *counted(
            [(is_sampled, f"Operating costs past quadratic, sampled at {_POINTS} points: {{}}.")]
        ),
        *dispatch.shedding_notes(peak),
    ]
    ramp_note = f"Units with no ramp_30 ramp by {_RAMP_SHARE:.0%} of their capacity an hour: {{}}."
    assumed = [
        dispatch.shape_note(shape),
        *expense_notes(network),
        f"Every unit starts on, and stays on or off for at least {_LEAST_HOURS} hours.",
        *counted(
            [
                ([not unit.ramp for unit in units], ramp_note),
                (network.infeed, "Negative loads are the same in every hour: {}."),
                (consumers, "Units with a negative Pmin must run, from 0 up, beside a load: {}."),
            ]
        ),
        f"Shed load costs {price:,.0f} a MWh. Reserve is {_RESERVE_SHARE:.0%} of the load, and "
        f"costs {price / 10:,.0f} a MW where it is missing.",
        f"Each angle's range is that of the cheapest flows, and {margin.max():.3g} rad either way.",
    ]
    return Converted(config, network.left_out + left_out, assumed + network.assumed)


def _fuel(units: list[Unit]) -> dict[str, Any]:
    terms, points = np.zeros((len(units), 3)), []
    for index, unit in enumerate(units):
        if isinstance(unit.curve, np.ndarray):
            power = unit.curve[:, 0]
        elif unit.curve.degree() > 2:
            power = np.unique(np.linspace(unit.low, unit.high, _POINTS))
        else:
            power = np.zeros(0)
            terms[index, : len(unit.curve)] = unit.curve.coef
        points.append(tidy(np.stack([power, unit.expense(power)], axis=1)))
    fuel = dict(zip("abc", tidy(terms.T[::-1]), strict=True))
    return fuel | ({"fuel_points": points} if any(points) else {})
