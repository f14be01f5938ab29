"""The unit-commitment config file, in SafeOR-Gym's format."""

from collections import Counter
from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, ValidationInfo, model_validator

from jaxsafe.core.config import (
    Config,
    Count,
    NonNegative,
    Number,
    PositiveCount,
    parsed_keys,
    require,
    require_length,
)
from jaxsafe.core.errors import suggestion
from jaxsafe.envs.operations.base import (
    MAX_ITEMS,
    MAX_OBSERVATION,
    Horizon,
    ItemCount,
    require_size,
)

_SECTIONS = ("common", "UC-v0", "UC-v1")
# Float32 counts exactly up to about 16 million.
_MOST_HOURS = 10_000_000
_PER_UNIT = (
    *("P_min", "P_max", "a", "b", "c", "UT", "DT", "RU", "RD", "SU", "SD"),
    *("hot_cost", "C_SD", "u0", "p0"),
)
#: The keys that SafeOR-Gym lacks, and that the published rules therefore refuse.
EXTENSIONS = (
    *("must_run", "penalty_factor_must_run", "fuel_points", "start_costs", "hours_off0"),
    *("renewables", "reserve_share", "reserves"),
)


def select_sections(env_id: str, data: dict[str, Any]) -> dict[str, Any]:
    """The section `common` overlaid by the id's own. A file with no sections is one flat one."""
    remedy = f"this is a pglib-uc file; make an instance of it with jaxsafe convert FILE {env_id}"
    require("thermal_generators" not in data, "thermal_generators", remedy)
    if not any(name in data for name in _SECTIONS):
        return data
    for name, section in data.items():
        require(name in _SECTIONS, name, f"unknown section. {suggestion(name, _SECTIONS)}")
        require(isinstance(section, Mapping), name, "must be an object, {...}")
    require(env_id in data, env_id, "this section is missing")
    return {**data.get("common", {}), **data[env_id]}


class UnitCommitmentConfig(Config):
    networked: ClassVar[bool]

    T: Horizon = 24
    """Hours in an episode."""
    num_gen: ItemCount
    """Number of generating units."""
    num_bus: ItemCount
    """Number of buses."""
    num_line: Count = Field(le=MAX_ITEMS)
    """Number of lines; 0 in UC-v0."""
    scale_action: bool = False
    """Whether actions are in [-1, 1] rather than in physical units."""
    P_min: list[NonNegative]
    """Least output of each running unit, MW."""
    P_max: list[NonNegative]
    """Greatest output of each unit, MW."""
    a: list[Number]
    """Quadratic term of each unit's hourly fuel expense a p² + b p + c."""
    b: list[Number]
    """Linear term of the fuel expense."""
    c: list[Number]
    """Constant term of the fuel expense."""
    fuel_points: list[list[tuple[NonNegative, Number]]] | None = None
    """Each unit's points [MW, expense per hour], joined by lines and added to a p² + b p + c.
    The first and last lines go on past their points; [] adds nothing. Corrected rules only."""
    must_run: list[Number] | None = None
    """Whether each unit has to be on in every hour: 0 or 1. Corrected rules only."""
    UT: list[Horizon]
    """Minimum up time of each unit, hours."""
    DT: list[Horizon]
    """Minimum down time of each unit, hours."""
    RU: list[NonNegative]
    """Most that each unit may ramp up in an hour, MW."""
    RD: list[NonNegative]
    """Most that each unit may ramp down in an hour, MW."""
    SU: list[NonNegative]
    """Most that each unit may produce in the hour that it starts, MW."""
    SD: list[NonNegative]
    """Most that each unit may produce in the hour before it stops, MW."""
    hot_cost: list[NonNegative]
    """Expense of starting each unit."""
    cold_cost: list[NonNegative] | None = None
    """Expense of a cold start. Corrected rules only; without it every start is hot."""
    cold_hrs: list[NonNegative] | None = None
    """A start is cold after more than DT + cold_hrs hours off. Goes with cold_cost."""
    start_costs: list[list[tuple[Horizon, NonNegative]]] | None = None
    """Each unit's steps [hours, expense]: what a start costs, in place of hot_cost, after at
    least so many hours off. Corrected rules only, and not with cold_cost."""
    C_SD: list[NonNegative]
    """Expense of stopping each unit."""
    C_LS: NonNegative
    """Price of a MW of load shed."""
    C_RP: NonNegative
    """Price of a MW of missing reserve."""
    R: NonNegative
    """Required spinning reserve, MW."""
    reserve_share: NonNegative | None = None
    """Reserve required on top of R, as a share of the hour's demand. Corrected rules only."""
    reserves: list[NonNegative] | None = None
    """Reserve required on top of R in each hour, MW. It wraps round. Corrected rules only."""
    penalty_factor_UT: NonNegative = 1.0
    """Weight of the cost min_up."""
    penalty_factor_DT: NonNegative = 1.0
    """Weight of the cost min_down."""
    penalty_factor_RampUp: NonNegative = 0.1
    """Weight of the cost ramp_up."""
    penalty_factor_RampDown: NonNegative = 0.1
    """Weight of the cost ramp_down."""
    penalty_factor_fmin: NonNegative = 0.1
    """Weight of the cost flow_min."""
    penalty_factor_fmax: NonNegative = 0.1
    """Weight of the cost flow_max."""
    penalty_factor_export: NonNegative = 0.1
    """Weight of the cost empty_export. Corrected rules only."""
    penalty_factor_must_run: NonNegative | None = None
    """Weight of the cost must_run; 1 if it is not given. Goes with must_run."""
    bus_gen: Annotated[dict[Count, list[Count]], parsed_keys]
    """The units at each bus, as {"0": [0, 1], "1": []}."""
    line_bus: Annotated[dict[Count, tuple[Count, Count]], parsed_keys] | None = None
    """The buses that each line runs from and to, as {"0": [0, 1]}. Needed with lines."""
    B: list[Number] | None = None
    """Susceptance of each line, MW/rad. Needed with lines."""
    F_min: list[Number] | None = None
    """Least flow on each line, MW. Needed with lines."""
    F_max: list[Number] | None = None
    """Greatest flow on each line, MW. Needed with lines."""
    Pi_min: list[Number] | None = None
    """Least angle at each bus, rad. Needed in UC-v1 with several buses."""
    Pi_max: list[Number] | None = None
    """Greatest angle at each bus, rad. Needed with Pi_min."""
    pi0: list[Number] | None = None
    """Angles shown at reset, rad. Needed with Pi_min."""
    forecast_length: PositiveCount = 8
    """Hours of demand in the observation."""
    model_type: Literal["deterministic", "normal"] = "deterministic"
    """Whether demand is read from a table ("deterministic") or drawn ("normal")."""
    deterministic_demand: list[list[Number]] | None = None
    """Demand in MW, a row for each hour and a column for each bus. The table wraps round."""
    renewables: list[list[NonNegative]] | None = None
    """Free power that may be used or curtailed, MW, a row for each hour and a column for each
    bus. The table wraps round. Corrected rules only."""
    loc: list[Number] | None = None
    """Mean demand at each bus under "normal", MW."""
    scale: list[NonNegative] | None = None
    """Standard deviation of demand at each bus under "normal", MW."""
    u0: list[Number]
    """Whether each unit is running at the start: 0 or 1."""
    p0: list[NonNegative]
    """Output of each unit at the start, MW."""
    no_change_before_0: bool = True
    """Whether each unit has been as in u0 throughout its history. If false, u0_seq is read."""
    u0_seq: Annotated[dict[Count, list[Number]], parsed_keys] | None = None
    """Each unit's last max(UT, DT) + 1 commitments, newest first, as {"0": [1, 1, 0]}."""
    hours_off0: list[Annotated[Count, Field(le=_MOST_HOURS)]] | None = None
    """Hours that each unit has been off at the start, for the price of its first start. Without
    it they count as far as the history goes. Corrected rules only."""
    gen_bus: Annotated[dict[Count, Count], parsed_keys] | None = None
    """Accepted, without effect: bus_gen places the units."""
    u0_prev: list[Number] | None = None
    """Accepted, without effect."""
    p0_prev: list[Number] | None = None
    """Accepted, without effect."""

    @property
    def history_lengths(self) -> list[int]:
        return [max(up, down) + 1 for up, down in zip(self.UT, self.DT, strict=True)]

    @property
    def extensions(self) -> list[str]:
        """Those of `EXTENSIONS` that this instance has."""
        return [key for key in EXTENSIONS if getattr(self, key) is not None]

    @property
    def initial_history(self) -> list[list[float]]:
        """Each unit's commitments before the episode, newest first."""
        if self.u0_seq and not self.no_change_before_0:
            return [self.u0_seq[unit] for unit in range(self.num_gen)]
        return [[float(on != 0)] * n for on, n in zip(self.u0, self.history_lengths, strict=True)]

    @model_validator(mode="after")
    def _check(self, info: ValidationInfo) -> Self:
        for key in _PER_UNIT:
            require_length(key, getattr(self, key), self.num_gen, "unit")
        self._check_ranges("P_min", "P_max")
        self._check_sizes()
        self._check_buses()
        self._check_lines()
        self._check_demand()
        self._check_history()
        rules = (info.context or {}).get("rules")
        if rules == "corrected":
            self._check_corrected()
        for key in self.extensions:
            require(rules != "published", key, "needs the corrected rules, as SafeOR-Gym lacks it")
        self._check_curves()
        self._check_rests()
        self._check_series()
        return self

    def _check_ranges(self, low_key: str, high_key: str) -> None:
        pairs = zip(getattr(self, low_key), getattr(self, high_key), strict=True)
        for index, (low, high) in enumerate(pairs):
            require(low <= high, f"{low_key}[{index}]", f"{low:g} is above {high_key}, {high:g}")

    def _check_sizes(self) -> None:
        window = self.forecast_length * self.num_bus
        entries = sum(self.history_lengths) + window * (1 if self.renewables is None else 2)
        require_size("UT, DT, forecast_length", "the observation", entries, MAX_OBSERVATION)
        if self.model_type == "normal":
            require_size("T, forecast_length", "an episode's forecasts", self.T * window)

    def _check_buses(self) -> None:
        _require_numbers("bus_gen", self.bus_gen, self.num_bus, "bus")
        placed = Counter(unit for units in self.bus_gen.values() for unit in units)
        _require_numbers("bus_gen", placed, self.num_gen, "unit")
        for unit, times in placed.items():
            require(times == 1, "bus_gen", f"unit {unit} is listed {times} times")
        angle_keys = ("Pi_min", "Pi_max", "pi0")
        if self.networked and (self.num_bus > 1 or any(getattr(self, k) for k in angle_keys)):
            for key in angle_keys:
                require_length(key, getattr(self, key), self.num_bus, "bus")
            self._check_ranges("Pi_min", "Pi_max")

    def _check_lines(self) -> None:
        lines = self.line_bus or {}
        require(self.networked or not self.num_line, "num_line", "UC-v0 has no lines; use UC-v1")
        if not self.num_line:
            return
        _require_numbers("line_bus", lines, self.num_line, "line")
        for line, ends in lines.items():
            key = f"line_bus[{line}]"
            require(max(ends) < self.num_bus, key, f"there is no bus {max(ends)}")
            require(ends[0] != ends[1], key, f"joins bus {ends[0]} to itself")
        for key in ("B", "F_min", "F_max"):
            require_length(key, getattr(self, key), self.num_line, "line")
        self._check_ranges("F_min", "F_max")

    def _check_demand(self) -> None:
        if self.model_type == "normal":
            require_length("loc", self.loc, self.num_bus, "bus")
            require_length("scale", self.scale, self.num_bus, "bus")
            return
        require(self.deterministic_demand is not None, "deterministic_demand", "is missing")
        self._check_table("deterministic_demand")

    def _check_table(self, key: str) -> None:
        table = getattr(self, key)
        require(
            len(table) >= self.forecast_length,
            key,
            f"has {len(table)} rows, fewer than forecast_length ({self.forecast_length})",
        )
        for hour, row in enumerate(table):
            require_length(f"{key}[{hour}]", row, self.num_bus, "bus")

    def _check_series(self) -> None:
        if self.renewables is not None:
            self._check_table("renewables")
        require(self.reserves != [], "reserves", "needs at least one hour")

    def _check_curves(self) -> None:
        for key, axis in (("fuel_points", "MW"), ("start_costs", "hours")):
            if (curves := getattr(self, key)) is None:
                continue
            require_length(key, curves, self.num_gen, "unit")
            require_size(key, "its table", self.num_gen * max(map(len, curves)))
            for unit, points in enumerate(curves):
                for (low, _), (high, _) in pairwise(points):
                    cause = f"the {axis} must rise, but {high:g} follows {low:g}"
                    require(low < high, f"{key}[{unit}]", cause)
        is_single = self.start_costs is None or self.cold_cost is None
        require(is_single, "start_costs", "cannot go with cold_cost; make that one of its steps")

    def _check_rests(self) -> None:
        """`must_run` and `hours_off0` must agree with the history."""
        rests = [[*history, 1].index(1) for history in self.initial_history]
        if self.must_run is None:
            is_unused = self.penalty_factor_must_run is None
            require(is_unused, "penalty_factor_must_run", "goes with must_run, which is missing")
        else:
            require_length("must_run", self.must_run, self.num_gen, "unit")
        for unit, must in enumerate(self.must_run or []):
            key = f"must_run[{unit}]"
            require(must in (0, 1), key, f"must be 0 or 1, but is {must:g}")
            is_resting = 0 < rests[unit] < self.DT[unit]
            require(not (must and is_resting), key, "the unit starts within its minimum down time")
        if self.hours_off0 is None:
            return
        is_used = self.start_costs is not None or self.cold_cost is not None
        require(is_used, "hours_off0", "goes with start_costs or cold_cost, which are missing")
        require_length("hours_off0", self.hours_off0, self.num_gen, "unit")
        for unit, length in enumerate(self.history_lengths):
            hours = self.hours_off0[unit]
            cause = f"is {hours}, but u0 or u0_seq shows {rests[unit]} hours off"
            require(min(hours, length) == rests[unit], f"hours_off0[{unit}]", cause)

    def _check_history(self) -> None:
        for unit, on in enumerate(self.u0):
            require(on in (0, 1), f"u0[{unit}]", f"must be 0 or 1, but is {on:g}")
        if self.no_change_before_0:
            return
        histories = self.u0_seq or {}
        _require_numbers("u0_seq", histories, self.num_gen, "unit")
        for unit, length in enumerate(self.history_lengths):
            require_length(f"u0_seq[{unit}]", histories[unit], length, "of max(UT, DT) + 1 hours")
            for on in histories[unit]:
                require(on in (0, 1), f"u0_seq[{unit}]", f"must hold 0 or 1, not {on:g}")

    def _check_corrected(self) -> None:
        if self.cold_cost is not None:
            require_length("cold_cost", self.cold_cost, self.num_gen, "unit")
            require_length("cold_hrs", self.cold_hrs, self.num_gen, "unit")
        for unit, history in enumerate(self.initial_history):
            most = self.P_max[unit] * history[0]
            cause = f"is above P_max, {most:g}" if history[0] else "must be 0, as the unit is off"
            require(self.p0[unit] <= most, f"p0[{unit}]", cause)


def _require_numbers(key: str, entries: Mapping[int, Any], count: int, item: str) -> None:
    """Refuse `entries` unless its keys are exactly 0 to count - 1."""
    for number in entries:
        require(number < count, key, f"there is no {item} {number}; the last is {count - 1}")
    for number in range(count):
        require(number in entries, key, f"{item} {number} is missing")


class SingleBusConfig(UnitCommitmentConfig):
    networked = False


class NetworkConfig(UnitCommitmentConfig):
    networked = True
