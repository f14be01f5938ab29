"""A day for a case that has one hour of load, and rough optimal power flows to size its ranges."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog
from scipy.sparse.csgraph import connected_components

from jaxsafe.conversion.matpower.network import Network, Unit
from jaxsafe.core.errors import ConfigError

#: The night's load as a share of the peak: the first that the units' least outputs allow.
TROUGHS = (0.6, 0.7, 0.8, 0.9, 1.0)
PEAK_HOUR = 18
#: The room that an angle has beyond the flows that were solved, as a share of the largest angle.
ANGLE_MARGIN = 0.25
_LEAST_ANGLE = 1e-3
_PIECES = 6
_SHED_OVER_FUEL = 100
_SECONDS = 120


class Flow(NamedTuple):
    power: np.ndarray
    angles: np.ndarray
    shed: float
    #: The highest price of a MWh, from any unit or at any bus.
    dearest: float


def daily_shape(hours: int, trough: float) -> np.ndarray:
    """Each hour's load from midnight, as a share of the largest among them."""
    wave = np.cos(2 * np.pi * (np.arange(hours) - PEAK_HOUR) / 24)
    shape = (1 + trough + (1 - trough) * wave) / 2
    return shape / shape.max()


def shape_note(shape: np.ndarray) -> str:
    return (
        f"The case's load is the peak of {len(shape)} hours from midnight: a daily cosine that "
        f"falls to {shape.min():.0%} of it."
    )


def shedding_notes(peak: Flow) -> list[str]:
    note = f"At the peak, {peak.shed:.4g} MW of load cannot be served in the DC network."
    return [note] if peak.shed else []


def _pieces(unit: Unit) -> tuple[np.ndarray, np.ndarray]:
    """The widths and slopes of chords along a unit's expense."""
    if isinstance(unit.curve, np.ndarray):
        points = unit.curve[:, 0]
    else:
        points = np.unique(
            np.linspace(unit.low, unit.high, 2 + _PIECES * (unit.curve.degree() > 1))
        )
    return np.diff(points), np.diff(unit.expense(points)) / np.diff(points)


def scarcity_price(peak: Flow) -> float:
    """Twice the dearest power, to two figures, so that serving a load always beats dropping it."""
    return float(f"{2 * peak.dearest:.2g}")


def angle_margin(*flows: Flow) -> float:
    return max(ANGLE_MARGIN * max(np.abs(flow.angles).max() for flow in flows), _LEAST_ANGLE)


def dispatch(
    network: Network, share: float, *, may_spill: bool = False, obeys_angles: bool = True
) -> Flow | None:
    """The cheapest flow with all units on at a share of the load, or None for too much supply."""
    lines, units, buses = network.lines, network.units, len(network.buses)
    count = len(lines.ends)
    widths, slopes = zip(*map(_pieces, units), strict=True)
    owner = np.repeat(np.arange(len(units)), [len(own) for own in widths])
    homes, lows = np.array([unit.bus for unit in units]), np.array([unit.low for unit in units])

    def at(places: np.ndarray) -> sparse.coo_array:
        entries = np.ones(len(places)), (places, np.arange(len(places)))
        return sparse.coo_array(entries, shape=(buses, len(places)))

    leaving, each_bus = at(lines.ends[:, 0]) - at(lines.ends[:, 1]), sparse.eye_array(buses)
    load = share * network.load
    fixed = network.infeed + np.bincount(homes, lows, buses)
    # Angles are solved in units that give a typical line a susceptance of 1.
    stiffness = np.median(np.abs(lines.susceptance)) or 1
    law = sparse.diags_array(obeys_angles * lines.susceptance / stiffness) @ leaving.T
    is_free = np.ones(buses, bool)
    islands = connected_components(abs(leaving) @ abs(leaving).T, directed=False)[1]
    is_free[np.unique(islands, return_index=True)[1]] = False
    widest = np.where(is_free, np.inf, 0)
    flow_range = lines.flow_range.T if obeys_angles else (-lines.rating, lines.rating)

    # The variables: chords, load shed, power spilt, flows and angles.
    matrix = sparse.block_array(
        [
            [at(homes[owner]), each_bus, -each_bus, -leaving, None],
            [None, None, None, obeys_angles * sparse.eye_array(count), -law],
        ]
    )
    lower = [np.zeros(len(owner) + 2 * buses), flow_range[0], -widest]
    upper = [*widths, load, may_spill * fixed, flow_range[1], widest]
    dearest = max(own.max(initial=1) for own in slopes)
    price = _SHED_OVER_FUEL * dearest
    result = linprog(
        np.concatenate([*slopes, np.full(buses, price), np.zeros(2 * buses + count)]),
        A_eq=matrix,
        b_eq=np.concatenate([load + network.consumption - fixed, np.zeros(count)]),
        bounds=np.stack([np.concatenate(lower), np.concatenate(upper)], axis=1),
        options={"time_limit": _SECONDS},
    )
    if result.status == 1:
        raise ConfigError(f"{network.source}: its power flow is past the limit of {_SECONDS} s.")
    if not result.success:
        return None
    chords, shed = np.split(result.x, [len(owner), len(owner) + buses])[:2]
    power = lows + np.bincount(owner, chords, len(units))
    dearest = np.clip(result.eqlin.marginals[:buses].max(), dearest, price)
    return Flow(power, result.x[-buses:] / stiffness, round(float(shed.sum()), 4), dearest)


def required(flow: Flow | None, network: Network) -> Flow:
    if flow is None:
        raise ConfigError(
            f"{network.source}: has no DC power flow within its limits, even with load shed. "
            "Lower the generators' Pmin, or widen the branches' rateA, angmin and angmax."
        )
    return flow
