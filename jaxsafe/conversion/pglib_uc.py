"""Unit-commitment instances from the JSON files of pglib-uc."""

from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from math import isclose
from typing import Annotated, Any, Literal, Self

import numpy as np
import pydantic
from pydantic import Field, model_validator

from jaxsafe.conversion.converted import Converted
from jaxsafe.core.config import Count, NonNegative, Number, require, require_length, validate
from jaxsafe.core.errors import ConfigError, InputError
from jaxsafe.envs.operations.base import MAX_HORIZON, MAX_ITEMS, MAX_OBSERVATION, Horizon

_IDS = ("UC-v0", "UC-v1")
_FORECAST_HOURS = 12
# The usual value of lost load, unless a unit's power costs more than a fifth of that.
_SHED_PRICE, _SHED_OVER_FUEL = 10_000.0, 5
# Values this close, as a share of their size, differ only by the file's rounding.
_SAME = 1e-6
_NAMES_SHOWN = 3

_Hours = Annotated[Count, Field(le=MAX_HORIZON)]


class _Entry(pydantic.BaseModel):
    """Unknown keys are kept, to be reported."""

    model_config = pydantic.ConfigDict(extra="allow", frozen=True)


class _Point(_Entry):
    mw: NonNegative
    cost: Number


class _Start(_Entry):
    lag: _Hours
    cost: NonNegative


class _Thermal(_Entry):
    name: str | None = None
    must_run: Literal[0, 1]
    power_output_minimum: NonNegative
    power_output_maximum: NonNegative
    ramp_up_limit: NonNegative
    ramp_down_limit: NonNegative
    ramp_startup_limit: NonNegative
    ramp_shutdown_limit: NonNegative
    time_up_minimum: _Hours
    time_down_minimum: _Hours
    power_output_t0: NonNegative
    unit_on_t0: Literal[0, 1]
    time_up_t0: _Hours
    time_down_t0: _Hours
    startup: list[_Start] = Field(min_length=1)
    piecewise_production: list[_Point] = Field(min_length=1)

    @property
    def up_time(self) -> int:
        return max(self.time_up_minimum, 1)

    @property
    def down_time(self) -> int:
        return max(self.time_down_minimum, 1)

    @property
    def history_length(self) -> int:
        return max(self.up_time, self.down_time) + 1

    @property
    def hours_as_it_is(self) -> int:
        """How long the unit has been on, or off, at the start."""
        return self.time_up_t0 if self.unit_on_t0 else self.time_down_t0

    @property
    def history(self) -> list[int]:
        same = min(max(self.hours_as_it_is, 1), self.history_length)
        return [self.unit_on_t0] * same + [1 - self.unit_on_t0] * (self.history_length - same)

    def at_switch(self, limit: float, ramp: float) -> float:
        """The most output next to a start or stop. pglib-uc's ramps hold there too."""
        return min(limit, self.power_output_minimum + ramp, self.power_output_maximum)

    @model_validator(mode="after")
    def _check(self) -> Self:
        low, high = self.power_output_minimum, self.power_output_maximum
        require(low <= high, "power_output_minimum", f"{low:g} is above the maximum, {high:g}")
        first = self.power_output_t0 * self.unit_on_t0
        require(first <= high, "power_output_t0", f"{first:g} is above the maximum, {high:g}")
        outputs = [point.mw for point in self.piecewise_production]
        _require_rising("piecewise_production", "mw", outputs)
        _require_rising("startup", "lag", [start.lag for start in self.startup])
        require(
            isclose(outputs[0], low, rel_tol=_SAME) and isclose(outputs[-1], high, rel_tol=_SAME),
            "piecewise_production",
            f"runs from {outputs[0]:g} to {outputs[-1]:g} MW, not from {low:g} to {high:g}",
        )
        is_resting = not self.unit_on_t0 and max(self.time_down_t0, 1) < self.down_time
        cause = "is 1, but the unit starts within its minimum down time"
        require(not (self.must_run and is_resting), "must_run", cause)
        return self


class _Renewable(_Entry):
    name: str | None = None
    power_output_minimum: list[NonNegative]
    power_output_maximum: list[NonNegative]


class _File(_Entry):
    time_periods: Horizon
    demand: list[NonNegative]
    reserves: list[NonNegative]
    thermal_generators: dict[str, _Thermal] = Field(min_length=1, max_length=MAX_ITEMS)
    renewable_generators: dict[str, _Renewable] = {}

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_length("demand", self.demand, self.time_periods, "time period")
        require_length("reserves", self.reserves, self.time_periods, "time period")
        for name, plant in self.renewable_generators.items():
            key = f"renewable_generators[{name}]"
            lows, highs = plant.power_output_minimum, plant.power_output_maximum
            require_length(f"{key}[power_output_minimum]", lows, self.time_periods, "time period")
            require_length(f"{key}[power_output_maximum]", highs, self.time_periods, "time period")
            for hour, (low, high) in enumerate(zip(lows, highs, strict=True)):
                cause = f"{low:g} is above the maximum, {high:g}"
                require(low <= high, f"{key}[power_output_minimum][{hour}]", cause)
        return self


def _require_rising(key: str, field: str, values: list[Any]) -> None:
    for low, high in pairwise(values):
        require(low < high, key, f"{field} must rise, but {high:g} follows {low:g}")


def from_pglib_uc(data: Mapping[str, Any], source: str, env_id: str) -> Converted:
    """The config of `env_id`, on one bus, for the content of the pglib-uc file called `source`."""
    if env_id not in _IDS:
        raise InputError(
            f"{source}: a pglib-uc file converts to {' or '.join(_IDS)}, not {env_id}."
        )
    file = validate(_File, data, source)
    units = list(file.thermal_generators.values())
    if (entries := sum(unit.history_length for unit in units)) > MAX_OBSERVATION:
        raise ConfigError(
            f"{source}: time_up_minimum, time_down_minimum: the observation would have "
            f"{entries:,} entries; the limit is {MAX_OBSERVATION:,}."
        )
    config = _system(file) | _units(units) | _starts(units)
    assumed = [
        f"Load may be shed at {config['C_LS']:,.0f} per MWh (C_LS), and reserve may be missed at "
        f"{config['C_RP']:,.0f} (C_RP); pglib-uc allows neither.",
        f"The observation looks {config['forecast_length']} hours ahead (forecast_length), and "
        "past the last hour it wraps round to the first.",
    ]
    return Converted(config, [*_system_losses(file), *_unit_losses(file)], assumed)


def _system(file: _File) -> dict[str, Any]:
    units, plants = file.thermal_generators.values(), file.renewable_generators.values()
    tops = [unit.piecewise_production[-1] for unit in units]
    dearest = max((top.cost / top.mw for top in tops if top.mw), default=0)
    shed_price = max(_SHED_PRICE, float(np.ceil(_SHED_OVER_FUEL * dearest)))
    config = {
        **{"T": file.time_periods, "num_gen": len(units), "num_bus": 1, "num_line": 0},
        **{"scale_action": True, "forecast_length": min(_FORECAST_HOURS, file.time_periods)},
        **{"C_LS": shed_price, "C_RP": shed_price / 2, "R": 0.0, **_reserves(file)},
        "bus_gen": {"0": list(range(len(units)))},
        "deterministic_demand": [[load] for load in file.demand],
    }
    if plants:
        available = np.sum([plant.power_output_maximum for plant in plants], axis=0)
        config["renewables"] = available[:, None].tolist()
    return config


def _reserves(file: _File) -> dict[str, Any]:
    if not any(file.reserves):
        return {}
    share = float(f"{sum(file.reserves) / (sum(file.demand) or 1):.12g}")
    if np.allclose(np.multiply(share, file.demand), file.reserves, rtol=_SAME, atol=0):
        return {"reserve_share": share}
    return {"reserves": file.reserves}


def _units(units: list[_Thermal]) -> dict[str, Any]:
    config: dict[str, Any] = {
        "P_min": [x.power_output_minimum for x in units],
        "P_max": [x.power_output_maximum for x in units],
        **{key: [0.0] * len(units) for key in ("a", "b", "c", "C_SD")},
        "fuel_points": [
            [[point.mw, point.cost] for point in x.piecewise_production] for x in units
        ],
        "UT": [x.up_time for x in units],
        "DT": [x.down_time for x in units],
        "RU": [x.ramp_up_limit for x in units],
        "RD": [x.ramp_down_limit for x in units],
        "SU": [x.at_switch(x.ramp_startup_limit, x.ramp_up_limit) for x in units],
        "SD": [x.at_switch(x.ramp_shutdown_limit, x.ramp_down_limit) for x in units],
        "u0": [x.unit_on_t0 for x in units],
        "p0": [x.power_output_t0 * x.unit_on_t0 for x in units],
    }
    if any(x.must_run for x in units):
        config["must_run"] = [x.must_run for x in units]
    if any(x.hours_as_it_is < x.history_length for x in units):
        config["no_change_before_0"] = False
        config["u0_seq"] = {str(number): x.history for number, x in enumerate(units)}
    return config


def _starts(units: list[_Thermal]) -> dict[str, Any]:
    config: dict[str, Any] = {"hot_cost": [x.startup[0].cost for x in units]}
    if any(len(x.startup) > 1 for x in units):
        config["start_costs"] = [[[step.lag, step.cost] for step in x.startup[1:]] for x in units]
        config["hours_off0"] = [0 if x.unit_on_t0 else max(x.time_down_t0, 1) for x in units]
    return config


def _system_losses(file: _File) -> Iterator[str]:
    yield "pglib-uc has supply equal demand; here a surplus is dumped free of charge."
    yield "The units' names are dropped; they are numbered in the file's order."
    plants = file.renewable_generators.values()
    if len(plants) > 1:
        yield f"The {len(plants)} renewable generators are added up into one series."
    if bound := [
        name for name, x in file.renewable_generators.items() if any(x.power_output_minimum)
    ]:
        yield f"Renewables may be curtailed below their power_output_minimum {_some(bound)}."
    units = file.thermal_generators.values()
    groups: dict[str, Any] = {
        "the file": [file],
        "thermal_generators": units,
        "renewable_generators": plants,
        "startup": [start for unit in units for start in unit.startup],
        "piecewise_production": [point for unit in units for point in unit.piecewise_production],
    }
    for place, entries in groups.items():
        if keys := sorted({key for entry in entries for key in entry.model_extra}):
            yield f"Unknown keys of {place} are ignored: {', '.join(keys)}."


def _unit_losses(file: _File) -> Iterator[str]:
    differences: dict[str, Callable[[_Thermal], object]] = {
        "In its last hour before a stop, a unit's reserve counts in full; pglib-uc counts it only "
        "up to ramp_shutdown_limit": lambda x: (
            any(file.reserves) and not x.must_run and x.ramp_shutdown_limit < x.power_output_maximum
        ),
        "A production cost that is not convex is followed point by point; pglib-uc's model takes "
        "its convex hull": _is_not_convex,
        "A start is priced by the rest just before it; pglib-uc's model prices a second start in "
        "the first hours as if the unit had been off all along": lambda x: _can_restart_early(
            x, file.time_periods
        ),
        "A start is priced by the rest just before it, though a colder one is cheaper, which "
        "pglib-uc's model may choose": lambda x: any(
            a.cost > b.cost for a, b in pairwise(x.startup)
        ),
        "A start before the first lag costs the first category; pglib-uc's model may charge a "
        "colder one": lambda x: len(x.startup) > 1 and x.startup[0].lag > x.down_time,
        "A time_up_t0 or time_down_t0 of 0 for the state that a unit is in is taken as 1": (
            lambda x: x.hours_as_it_is == 0
        ),
        "The power_output_t0 of a unit that is off is taken as 0": (
            lambda x: x.power_output_t0 and not x.unit_on_t0
        ),
    }
    for difference, applies in differences.items():
        if names := [name for name, unit in file.thermal_generators.items() if applies(unit)]:
            yield f"{difference} {_some(names)}."


def _is_not_convex(unit: _Thermal) -> bool:
    slopes = [(b.cost - a.cost) / (b.mw - a.mw) for a, b in pairwise(unit.piecewise_production)]
    return any(later < first - _SAME * abs(first) for first, later in pairwise(slopes))


def _can_restart_early(unit: _Thermal, hours: int) -> bool:
    """Whether an idle unit can start, stop and start again before its coldest lag is over."""
    first_start = max(unit.down_time - unit.time_down_t0, 0) + 1
    second_start = first_start + unit.up_time + unit.down_time
    is_idle = not (unit.unit_on_t0 or unit.must_run)
    return (
        is_idle and len(unit.startup) > 1 and second_start <= min(unit.startup[-1].lag - 1, hours)
    )


def _some(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return f"({', '.join(names[:_NAMES_SHOWN])}{f' and {more:,} more' if more > 0 else ''})"
