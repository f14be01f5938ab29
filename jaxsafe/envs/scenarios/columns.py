"""Which columns of a file stand for which series, and in what units."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

import numpy as np

from jaxsafe.core.config import MAX_MAGNITUDE
from jaxsafe.core.errors import ConfigError, suggestion
from jaxsafe.envs.scenarios.series import Series
from jaxsafe.envs.scenarios.settings import MAX_VALUES, Settings

#: Without a `scale`, data whose mean is this many times off the instance's is in other units.
MOST_MISMATCH = 3
# The words of a header that name a series.
_WORDS = {"demand": {"demand", "load"}, "price": {"price", "prices", "lmp"}}
_WORDS["renewables"] = {"renewables", "renewable"}


class Target(NamedTuple):
    """A whole series, or one of its entries."""

    series: str
    entry: int | None


def targets_of(series: Mapping[str, Series]) -> dict[str, Target]:
    targets = {name: Target(name, None) for name in series}
    for name, one in series.items():
        targets |= {f"{name}_{x}": Target(name, n) for n, x in enumerate(one.labels or ())}
    return targets


def in_periods(series: Series, hourly: np.ndarray) -> np.ndarray:
    """Whole periods: the mean of a price, and the sum of an amount."""
    hours = hourly[: len(hourly) // series.hours * series.hours].reshape(-1, series.hours)
    return hours.mean(axis=1) if series.is_price else hours.sum(axis=1)


def read_hours(
    settings: Settings, series: Mapping[str, Series], own: Mapping[str, np.ndarray]
) -> tuple[datetime, dict[str, np.ndarray]]:
    """The first hour, and each target's values in the units of the instance's `own` series."""
    source, targets = settings.file or "scenarios", targets_of(series)
    for key in ("columns", "scale", "hourly"):
        for name in (name for name in getattr(settings, key) or () if name not in targets):
            raise ConfigError(
                f"{source}: {key}: there is no series {name!r}. {suggestion(name, targets)}"
            )
    if settings.file is None:
        assert settings.start is not None
        start, hours = settings.start, {k: np.array(x) for k, x in (settings.hourly or {}).items()}
        if len(set(map(len, hours.values()))) != 1:
            raise ConfigError("scenarios: hourly: needs one or more series, all of one length.")

        def place(key: str, hour: int) -> str:
            return f"hourly[{key}][{hour}]"
    else:
        from jaxsafe.envs.scenarios.hourly_file import read_hourly  # Loads pandas.

        options = settings.model_dump(include={"time_column", "timezone", "day_first", "decimal"})
        file = read_hourly(settings.file, **options)
        chosen = _chosen(source, settings.columns, file.columns, targets)
        start, hours = file.start, {key: file.values(column) for key, column in chosen.items()}

        def place(key: str, hour: int) -> str:
            return f"line {file.line(hour)}, column {chosen[key]!r}"

    if (count := sum(map(len, hours.values()))) > MAX_VALUES:
        raise ConfigError(f"{source}: has {count:,} values in use; the limit is {MAX_VALUES:,}.")
    for key in (key for key in settings.scale or () if key not in hours):
        raise ConfigError(f"{source}: scale: {key} has no column. In use: {', '.join(hours)}.")
    for key, values in hours.items():
        name, entry = targets[key]
        if entry is not None and name in hours:
            raise ConfigError(f"{source}: {name} and {key} both have a column. Keep one of them.")
        usual = _usual(series[name], own[name], entry)
        factor = _factor(source, key, settings, in_periods(series[name], values), usual)
        hours[key] = scaled = factor * values
        is_negative = (scaled < 0) & (not series[name].is_price)
        for hour in np.flatnonzero(is_negative | (np.abs(scaled) > MAX_MAGNITUDE))[:1]:
            cause = "cannot be negative" if is_negative[hour] else f"is past {MAX_MAGNITUDE:g}"
            raise ConfigError(f"{source}: {place(key, hour)}: {scaled[hour]:g}: {key} {cause}.")
    return start, hours


def _chosen(
    source: str,
    named: Mapping[str, str] | None,
    columns: tuple[str, ...],
    targets: Mapping[str, Target],
) -> dict[str, str]:
    """The columns that are named, or else those whose headers say what they are."""
    for column in (column for column in (named or {}).values() if column.strip() not in columns):
        raise ConfigError(f"{source}: has no column {column!r}. {suggestion(column, columns)}")
    if named:
        return {key: column.strip() for key, column in named.items()}
    by_spelling, found = {key.lower(): key for key in targets}, dict[str, list[str]]()
    for column in (column for column in columns if column.lower() in by_spelling):
        found.setdefault(by_spelling[column.lower()], []).append(column)
    unnamed = {t.series for t in targets.values()} - {targets[key].series for key in found}
    for column in (column for column in columns if column.lower() not in by_spelling):
        words = set(re.findall(r"[a-z]+", column.lower()))
        for name in (name for name in sorted(unnamed) if words & _WORDS.get(name, {name})):
            found.setdefault(name, []).append(column)
    remedy = 'Name it, as in --column {0}="{1}" (in Python, "columns": {{"{0}": "{1}"}}).'
    for key, rivals in found.items():
        if len(rivals) > 1:
            both = f"{rivals[0]!r} and {rivals[1]!r}"
            raise ConfigError(f"{source}: {both} could be {key}. {remedy.format(key, rivals[0])}")
    chosen = {key: column for key, (column,) in sorted(found.items())}
    if not chosen or len(set(chosen.values())) < len(chosen):
        names = [key for key, target in targets.items() if target.entry is None]
        raise ConfigError(
            f"{source}: it is not clear which column holds {' or '.join(names)}. "
            + remedy.format(names[0], columns[0] if columns else "Load")
        )
    return chosen


def _usual(series: Series, own: np.ndarray, entry: int | None) -> np.ndarray:
    """What the instance has for a target, in the periods that are played."""
    own = own[: series.played]
    if entry is not None:
        return own[:, entry]
    return own.mean(axis=1) if series.is_price else own.sum(axis=1)


def _factor(
    source: str, key: str, settings: Settings, given: np.ndarray, usual: np.ndarray
) -> float:
    scale = (settings.scale or {}).get(key)
    if isinstance(scale, float) or not len(given):
        return scale if isinstance(scale, float) else 1.0
    measure = np.max if scale == "peak" else np.mean
    found, wanted = float(measure(np.abs(given))), float(measure(np.abs(usual)))
    if scale is not None:
        if not (found and wanted):
            raise ConfigError(f"{source}: scale: {key} is 0 throughout, so give it a number.")
        return wanted / found
    if wanted and not wanted / MOST_MISMATCH <= found <= wanted * MOST_MISMATCH:
        raise ConfigError(
            f"{source}: {key} averages {found:,.4g} in a period, and the instance's {wanted:,.4g}. "
            f'Give a scale, as in --scale {key}=peak (in Python, "scale": {{"{key}": "peak"}}): '
            "peak, mean or a factor, such as 1 to take it as it is."
        )
    return 1.0
