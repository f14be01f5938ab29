"""A MATPOWER case as an instance of Battery-v0."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from jaxsafe.conversion.converted import Converted
from jaxsafe.conversion.matpower import dispatch
from jaxsafe.conversion.matpower.network import (
    Lines,
    Network,
    Unit,
    corridors,
    counted,
    expense_notes,
    tidy,
)

#: A battery's power as a share of its bus's load, and the hours for which it holds that.
_BATTERY_SHARE, _BATTERY_HOURS = 0.1, 4
_EFFICIENCY = 0.95
#: The most slack at a bus, as a share of the largest load.
_SLACK_SHARE = 0.25
_FORECAST_HOURS = 6
_WEIGHTS = {
    **{"PhiPower": 1, "PhiCharge": 1, "PhiDischarge": 1, "PhiShed": 1, "PhiThetaAction": 100},
    **{"PhiBalance": 1, "PhiSOC": 40, "PhiTheta": 20, "PhiFlowRatio": 20, "PhiSlack": 1},
}


def grid_storage(network: Network, hours: int) -> Converted:
    night = peak = dispatch.required(dispatch.dispatch(network, 1), network)
    buses, price = network.buses, dispatch.scarcity_price(peak)
    # Units cannot stop here, and a surplus is a cost.
    for trough in dispatch.TROUGHS:
        if (flow := dispatch.dispatch(network, trough)) is not None:
            night = flow
            break
    shape = dispatch.daily_shape(hours, trough)
    widest = np.abs([peak.angles, night.angles]).max() + dispatch.angle_margin(peak, night)
    demand = np.outer(network.load, shape) + network.consumption[:, None]

    units = network.units + _infeeds(network)
    numbers, curves = [unit.number for unit in units], [_polynomial(unit) for unit in units]
    lines = _merged(network.lines)
    pairs = [[buses[start], buses[end]] for start, end in lines.ends]
    names = [f"({start},{end})" for start, end in pairs]
    angles = np.where(np.isinf(lines.angles), [-2 * widest, 2 * widest], lines.angles)
    rate = _BATTERY_SHARE * network.load
    config = {
        "time_periods": hours,
        "Buses": buses,
        "Generators": numbers,
        "TransmissionLines": pairs,
        "BusGeneratorLink": {str(unit.number): buses[unit.bus] for unit in units},
        "PowerDemandAtBus": {
            str(bus): _keyed(range(1, hours + 1), series)
            for bus, series in zip(buses, demand, strict=True)
        },
        "DemandForecastHorizon": min(_FORECAST_HOURS, hours),
        "LineSusceptance": _keyed(names, lines.susceptance),
        "LinePowerFlowLimit": _keyed(names, lines.rating),
        "LineLowerVoltageAngle": _keyed(names, angles[:, 0]),
        "LineUpperVoltageAngle": _keyed(names, angles[:, 1]),
        "GeneratorLowerLimit": _keyed(numbers, [unit.low for unit in units]),
        "GeneratorUpperLimit": _keyed(numbers, [unit.high for unit in units]),
        "LowerBatteryChargeRate": _keyed(buses, 0 * rate),
        "UpperBatteryChargeRate": _keyed(buses, rate),
        "LowerBatteryDischargeRate": _keyed(buses, 0 * rate),
        "UpperBatteryDischargeRate": _keyed(buses, rate),
        "BatteryInitialCharge": _keyed(buses, _BATTERY_HOURS * rate / 2),
        "BatteryLowLimit": _keyed(buses, 0 * rate),
        # The limit must be positive, even where nothing can be charged.
        "BatteryUpLimit": _keyed(buses, np.where(rate > 0, _BATTERY_HOURS * rate, 1)),
        "ChargeEfficiency": _EFFICIENCY,
        "CarryOverRate": 1,
        "PolynomialDegree": max(map(len, curves)),
        "GeneratorCost": {
            f"({number},{power})": term
            for number, curve in zip(numbers, curves, strict=True)
            for power, term in enumerate(tidy(curve.coef))
            if term
        },
        **{"Kls": 2 * price, "Kslack": price, "ThetaMax": tidy(widest)},
        **{"dmax_global": tidy(demand.max()), "smax": tidy(_SLACK_SHARE * demand.max())},
        **_WEIGHTS,
    }

    is_fitted = [isinstance(unit.curve, np.ndarray) for unit in units]
    left_out = counted(
        [
            (is_fitted, "Piecewise operating costs, each fitted with a parabola: {}."),
            (
                [bool(unit.start_cost or unit.stop_cost) for unit in units],
                "Generators' start-up and shut-down costs, as all of them always run: {}.",
            ),
            (
                [len(group) > 1 for group in corridors(network.lines).values()],
                "Sets of parallel branches, each merged into one line with the same limits: {}.",
            ),
        ]
    )
    assumed = [
        dispatch.shape_note(shape),
        *expense_notes(network),
        f"Each load has a battery of {_BATTERY_SHARE:.0%} of its peak for {_BATTERY_HOURS} hours, "
        f"which starts half full and keeps {_EFFICIENCY:.0%} each way.",
        *counted(
            [
                (network.infeed, "Negative loads are generators of fixed output: {}."),
                (
                    [unit.shift for unit in units],
                    "Units with a negative Pmin run from 0 up, beside a load: {}.",
                ),
            ]
        ),
        f"Slack costs {price:,.0f} a MWh, up to {config['smax']:.4g} MW a bus, and shed load "
        "twice that price.",
        f"Angles stay within {widest:.3g} rad: a quarter more than the cheapest flows need.",
    ]
    left_out = network.left_out + left_out + dispatch.shedding_notes(peak)
    return Converted(config, left_out, assumed + network.assumed)


def _keyed(keys: Iterable[object], values: Any) -> dict[str, float]:
    return dict(zip(map(str, keys), tidy(values), strict=True))


def _infeeds(network: Network) -> list[Unit]:
    """A generator for each negative load, numbered after the others."""
    buses, free = np.flatnonzero(network.infeed).tolist(), Polynomial([0])
    return [
        Unit(number, bus, network.infeed[bus], network.infeed[bus], 0, 0, 0, 0, free)
        for number, bus in enumerate(buses, network.units[-1].number + 1)
    ]


def _polynomial(unit: Unit) -> Polynomial:
    if isinstance(unit.curve, Polynomial):
        return unit.curve
    if len(unit.curve) == 1:
        return Polynomial(unit.curve[:, 1])
    power = np.linspace(unit.low, unit.high, 101)
    return Polynomial.fit(power, unit.expense(power), min(len(unit.curve) - 1, 2)).convert()


def _merged(lines: Lines) -> Lines:
    """One line for each pair of buses, which is full as soon as any of its branches is."""
    merged = []
    for ends, group in corridors(lines).items():
        each, ratings = np.abs(lines.susceptance[group]), lines.rating[group]
        total = lines.susceptance[group].sum()
        rating = abs(total) * (ratings[each > 0] / each[each > 0]).min() if total else ratings.sum()
        is_reversed = lines.ends[group, :1] != ends[0]
        angles = np.where(is_reversed, -lines.angles[group, ::-1], lines.angles[group])
        merged.append((ends, total, rating, (angles[:, 0].max(), angles[:, 1].min())))
    return Lines(*map(np.array, zip(*merged, strict=True)))
