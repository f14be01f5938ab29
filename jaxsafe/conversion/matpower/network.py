"""A MATPOWER case as a DC network: what is in service, in MW and radians."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from jaxsafe.conversion.matpower.case_file import CaseFile
from jaxsafe.core.config import MAX_MAGNITUDE
from jaxsafe.core.errors import ConfigError
from jaxsafe.envs.operations.base import MAX_ITEMS

# MATPOWER's columns and codes, with columns counted from 0.
BUS_I, BUS_TYPE, PD, GS = 0, 1, 2, 4
GEN_BUS, GEN_STATUS, PMAX, PMIN, RAMP_30 = 0, 7, 8, 9, 18
F_BUS, T_BUS, BR_R, BR_X, RATE_A, TAP, SHIFT, BR_STATUS, ANGMIN, ANGMAX = (
    0,
    1,
    2,
    3,
    5,
    8,
    9,
    10,
    11,
    12,
)
MODEL, STARTUP, SHUTDOWN, NCOST, COST = range(5)
DC_STATUS = 2
REFERENCE, ISOLATED = 3, 4
PIECEWISE, POLYNOMIAL = 1, 2

_DEFAULT_PRICE = 20
_MOST_COEFFICIENTS = 16


class Unit(NamedTuple):
    """A generator. One that can consume is shifted up to start at 0, with a load beside it."""

    #: Its row in mpc.gen, from 1.
    number: int
    bus: int
    low: float
    high: float
    #: How far its range and its expense are shifted, which is the most that it consumes.
    shift: float
    #: MW in an hour, or 0 if the case does not say.
    ramp: float
    start_cost: float
    stop_cost: float
    #: The hourly expense: a polynomial, or points [MW, expense] from `low` to `high`.
    curve: Polynomial | np.ndarray

    def expense(self, power: np.ndarray) -> np.ndarray:
        if isinstance(self.curve, Polynomial):
            return self.curve(power)
        return np.interp(power, *self.curve.T)


class Lines(NamedTuple):
    #: [line, 2], as places in the list of buses.
    ends: np.ndarray
    susceptance: np.ndarray
    rating: np.ndarray
    #: [line, 2], the least and greatest angle of the first end less the second; may be infinite.
    angles: np.ndarray

    @property
    def flow_range(self) -> np.ndarray:
        """[line, 2], the flows that both the rating and the angles allow."""
        finite = np.clip(self.angles, -MAX_MAGNITUDE, MAX_MAGNITUDE)
        flows = np.sort(self.susceptance[:, None] * finite, axis=1)
        return np.clip(flows, -self.rating[:, None], self.rating[:, None])


@dataclass(frozen=True)
class Network:
    source: str
    #: The numbers of the buses, with the reference first.
    buses: list[int]
    #: The positive load at each bus, and the power that a negative load feeds in.
    load: np.ndarray
    infeed: np.ndarray
    units: list[Unit]
    lines: Lines
    has_expenses: bool
    left_out: list[str]
    assumed: list[str]

    @property
    def consumption(self) -> np.ndarray:
        """The load at each bus that makes up for the shifts of its units."""
        shifts = [unit.shift for unit in self.units]
        return np.bincount([unit.bus for unit in self.units], shifts, len(self.buses))


def counted(notes: Iterable[tuple[object, str]]) -> list[str]:
    """The sentences whose flags are not all false, with the count in place of {}."""
    counts = ((np.count_nonzero(np.asarray(flags)), text) for flags, text in notes)
    return [text.format(count) for count, text in counts if count]


def network_of(case: CaseFile, source: str) -> Network:
    tables = case.tables
    _check(tables, source)
    bus, gen, branch = tables["bus"], tables["gen"], tables["branch"]
    is_isolated = bus[:, BUS_TYPE] == ISOLATED
    bus = bus[~is_isolated]
    bus = bus[np.argsort(bus[:, BUS_TYPE] != REFERENCE, kind="stable")]
    place = {int(number): index for index, number in enumerate(bus[:, BUS_I])}
    is_running = (gen[:, GEN_STATUS] > 0) & np.isin(gen[:, GEN_BUS], bus[:, BUS_I])
    is_condenser = is_running & (gen[:, PMAX] == 0) & (gen[:, PMIN] == 0)
    is_live = (branch[:, BR_STATUS] > 0) & np.isin(branch[:, :2], bus[:, BUS_I]).all(axis=1)
    is_loop = is_live & (branch[:, F_BUS] == branch[:, T_BUS])
    rows, is_line = np.flatnonzero(is_running & ~is_condenser), is_live & ~is_loop
    for count, items in ((len(bus), "buses"), (is_line.sum(), "branches"), (len(rows), "units")):
        if not 0 < count <= MAX_ITEMS:
            raise ConfigError(
                f"{source}: has {count:,} {items} in service; from 1 to {MAX_ITEMS:,} are allowed."
            )
    _refuse(is_running & (gen[:, PMIN] > gen[:, PMAX]), source, "gen", "Pmin is above Pmax")
    has_no_impedance = is_line & ~branch[:, [BR_R, BR_X]].any(axis=1)
    _refuse(has_no_impedance, source, "branch", "r and x are both 0. Merge its buses, or give it x")
    load = bus[:, PD] + bus[:, GS]
    if load.max() <= 0:
        raise ConfigError(f"{source}: has no load.")

    ample = np.abs(load).sum() - gen[rows, PMIN].clip(max=0).sum()
    units = [_unit(tables, row, place, ample, source) for row in rows.tolist()]
    branch = branch[is_line]
    dc_lines = tables.get("dcline", np.zeros((0, 3)))[:, DC_STATUS] > 0
    left_out = [
        "Reactive power, voltages and losses: the network is a DC one.",
        *counted(
            [
                (is_isolated, "Isolated buses, with their loads: {}."),
                (~is_running, "Generators out of service: {}."),
                (is_condenser, "Generators of no capacity, such as synchronous condensers: {}."),
                (~is_live, "Branches out of service: {}."),
                (is_loop, "Branches from a bus to itself: {}."),
                (~np.isin(branch[:, TAP], (0, 1)), "Tap ratios, taken as 1: {}."),
                (branch[:, SHIFT], "Phase shifts, taken as 0: {}."),
                (bus[:, GS], "Shunt conductances, which count as load at nominal voltage: {}."),
                (dc_lines, "DC lines, with the power that they carry: {}."),
            ]
        ),
    ]
    if case.unread:
        left_out.append(f"The fields {', '.join(f'mpc.{name}' for name in case.unread)}.")
    assumed = counted(
        [
            (branch[:, RATE_A] == 0, "Branches with no rating may carry twice the load: {}."),
            (np.isinf(gen[rows, PMAX]), "Generators with no limit may supply the whole load: {}."),
        ]
    )
    lines = _lines(branch, place, tables["baseMVA"][0, 0], 2 * ample)
    loads = load.clip(min=0), (-load).clip(min=0)
    return Network(
        source, list(place), *loads, units, lines, "gencost" in tables, left_out, assumed
    )


def _refuse(is_wrong: np.ndarray | np.bool, source: str, table: str, cause: str) -> None:
    if is_wrong.any():
        raise ConfigError(f"{source}: mpc.{table}, row {is_wrong.argmax() + 1}: {cause}.")


def _check(tables: dict[str, np.ndarray], source: str) -> None:
    bounded: dict[str, Any] = {
        "baseMVA": [0],
        "bus": [BUS_I, PD, GS],
        "gen": [PMIN],
        "branch": [BR_R, BR_X],
        "gencost": slice(None),
    }
    for name in bounded.keys() & tables.keys():
        is_vast = (np.abs(tables[name][:, bounded[name]]) > MAX_MAGNITUDE).any(axis=1)
        _refuse(is_vast, source, name, f"a number is past the limit of {MAX_MAGNITUDE:g}")
    _refuse(tables["baseMVA"][:, 0] <= 0, source, "baseMVA", "must be above 0")
    numbers = tables["bus"][:, BUS_I]
    _refuse((numbers < 0) | (numbers % 1 != 0), source, "bus", "its number is not a whole one")
    is_repeat = np.ones(len(numbers), bool)
    is_repeat[np.unique(numbers, return_index=True)[1]] = False
    _refuse(is_repeat, source, "bus", "its number is that of an earlier bus")
    for name, columns in (("gen", [GEN_BUS]), ("branch", [F_BUS, T_BUS])):
        is_unknown = ~np.isin(tables[name][:, columns], numbers).all(axis=1)
        _refuse(is_unknown, source, name, "its bus is not in mpc.bus")
    _refuse(tables["branch"][:, RATE_A] < 0, source, "branch", "rateA is negative")
    if "gencost" not in tables:
        return
    costs, units = tables["gencost"], len(tables["gen"])
    if len(costs) not in (units, 2 * units):
        raise ConfigError(f"{source}: mpc.gencost has {len(costs)} rows for {units} generators.")
    model, count = costs[:, MODEL], costs[:, NCOST]
    _refuse(~np.isin(model, (PIECEWISE, POLYNOMIAL)), source, "gencost", "the model is not 1 or 2")
    is_short = count * np.where(model == PIECEWISE, 2, 1) > np.isfinite(costs[:, COST:]).sum(axis=1)
    is_short |= (count < 0) | (count % 1 != 0)
    _refuse(is_short, source, "gencost", "n does not match the entries that follow it")
    is_long = (model == POLYNOMIAL) & (count > _MOST_COEFFICIENTS)
    _refuse(is_long, source, "gencost", f"has over {_MOST_COEFFICIENTS} coefficients")


def _unit(
    tables: dict[str, np.ndarray], row: int, place: dict[int, int], ample: float, source: str
) -> Unit:
    gen = tables["gen"][row]
    default = np.array([POLYNOMIAL, 0, 0, 2, _DEFAULT_PRICE, 0])
    cost = tables["gencost"][row] if "gencost" in tables else default
    shift, count = max(-gen[PMIN], 0), int(cost[NCOST])
    low, high = gen[PMIN] + shift, (ample if np.isinf(gen[PMAX]) else gen[PMAX]) + shift
    curve: Polynomial | np.ndarray
    if cost[MODEL] == POLYNOMIAL:
        curve = Polynomial([*cost[COST : COST + count][::-1], 0])(Polynomial([-shift, 1])).trim()
    else:
        power, expense = cost[COST : COST + 2 * count].reshape(-1, 2).T
        if count < 2 or (np.diff(power) <= 0).any():
            raise ConfigError(
                f"{source}: mpc.gencost, row {row + 1}: needs two or more points of rising MW."
            )
        # The first and last pieces go on past their points.
        power = power + shift
        kept = np.unique(np.clip([low, *power, high], low, high))
        piece = np.searchsorted(power[1:-1], kept)
        slopes = np.diff(expense) / np.diff(power)
        curve = np.stack([kept, expense[piece] + slopes[piece] * (kept - power[piece])], axis=1)
    ramp = 2 * gen[RAMP_30] if len(gen) > RAMP_30 else 0
    bus = place[int(gen[GEN_BUS])]
    return Unit(int(row) + 1, bus, low, high, shift, ramp, cost[STARTUP], cost[SHUTDOWN], curve)


def _lines(branch: np.ndarray, place: dict[int, int], base: float, ample: float) -> Lines:
    ends = np.array([[place[int(bus)] for bus in row] for row in branch[:, :2]])
    r, x, rating = branch[:, [BR_R, BR_X, RATE_A]].T
    degrees = branch[:, ANGMIN : ANGMAX + 1] if branch.shape[1] > ANGMAX else np.zeros(ends.shape)
    is_free = (np.abs(degrees) >= 360) | ~degrees.any(axis=1, keepdims=True)
    angles = np.where(is_free, [-np.inf, np.inf], np.radians(degrees))
    rating = np.where((rating == 0) | np.isinf(rating), ample, rating)
    return Lines(ends, base * x / (r**2 + x**2), rating, angles)


def expense_notes(network: Network) -> list[str]:
    """What is assumed for a case without `gencost`."""
    note = f"The case has no operating costs, so every generator's is {_DEFAULT_PRICE} a MWh."
    return [] if network.has_expenses else [note]


def corridors(lines: Lines) -> dict[tuple[int, int], list[int]]:
    """The lines between each pair of buses, which is written as the first of them has it."""
    groups: dict[tuple[int, int], list[int]] = {}
    for line, (start, end) in enumerate(lines.ends.tolist()):
        groups.setdefault((end, start) if (end, start) in groups else (start, end), []).append(line)
    return groups


def tidy(values: Any) -> Any:
    """Python's numbers, in lists of the same shape, with no more digits than float32 uses."""
    return np.vectorize(lambda x: float(f"{x:.8g}") + 0.0, otypes=[float])(values).tolist()
