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
_MOST_NAMED = 6
# The words of a header that name a series.
_WORDS = {"demand": {"demand", "load"}, "price": {"price", "prices", "lmp"}}
_WORDS["renewables"] = {"renewables", "renewable"}
# Any other word may change the meaning, as in "Load forecast" or "Non-renewable".
_HARMLESS = {"total", "system", "actual", "hourly", "electricity", "spot", "per", "h", "eur", "usd"}
_HARMLESS |= {"gbp", "kw", "mw", "gw", "kwh", "mwh", "gwh"}


class Target(NamedTuple):
    """A whole series, or one of its entries."""

    series: str
    entry: int | None


class Hours(NamedTuple):
    start: datetime
    #: By target, in the instance's units.
    values: dict[str, np.ndarray]
    #: Where each series came from, in words.
    origins: list[str]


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
) -> Hours:
    """The settings' data, with the instance's `own` series to scale it to."""
    source, targets = settings.file or "scenarios", targets_of(series)
    for key in ("columns", "scale", "hourly"):
        for name in (name for name in getattr(settings, key) or () if name not in targets):
            raise ConfigError(
                f"{source}: {key}: there is no series {name!r}. {suggestion(name, targets)}"
            )
    if settings.file is None:
        assert settings.start is not None
        start, hours = settings.start, {k: np.array(x) for k, x in (settings.hourly or {}).items()}
        chosen = {key: key for key in hours}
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
    origins = []
    for key, values in hours.items():
        name, entry = targets[key]
        if entry is not None and name in hours:
            raise ConfigError(f"{source}: {name} and {key} both have a column. Keep one of them.")
        usual = _usual(series[name], own[name], entry)
        factor = _factor(source, key, settings, in_periods(series[name], values), usual)
        hours[key] = scaled = factor * values
        origins.append(f"{key} is {chosen[key]!r}" + f" times {factor:.4g}" * (factor != 1))
        is_negative = (scaled < 0) & (not series[name].is_price)
        for hour in np.flatnonzero(is_negative | (np.abs(scaled) > MAX_MAGNITUDE))[:1]:
            cause = "cannot be negative" if is_negative[hour] else f"is past {MAX_MAGNITUDE:g}"
            raise ConfigError(f"{source}: {place(key, hour)}: {scaled[hour]:g}: {key} {cause}.")
    if len(origins) > _MOST_NAMED:
        origins[_MOST_NAMED:] = [f"{len(origins) - _MOST_NAMED} more entries have a column"]
    for name, one in series.items():
        given = sum(targets[key].series == name for key in hours)
        if name not in hours and given < one.entries:
            origins.append("the rest of " * (given > 0) + f"{name} is synthetic")
    return Hours(start, hours, origins)


def _chosen(
    source: str,
    named: Mapping[str, str] | None,
    columns: tuple[str, ...],
    targets: Mapping[str, Target],
) -> dict[str, str]:
    """The columns that are named, and for other series those whose headers say what they are.

    A series that is named with an empty header stays synthetic.
    """
    named = {key: column.strip() for key, column in (named or {}).items()}
    for column in (column for column in named.values() if column and column not in columns):
        raise ConfigError(f"{source}: has no column {column!r}. {suggestion(column, columns)}")
    settled, found = {targets[key].series for key in named}, dict[str, list[str]]()
    by_spelling = {key.lower(): key for key, x in targets.items() if x.series not in settled}
    others = [column for column in columns if column not in named.values()]
    for column in (column for column in others if column.lower() in by_spelling):
        found.setdefault(by_spelling[column.lower()], []).append(column)
    left = {x.series for x in targets.values()} - settled - {targets[key].series for key in found}
    remedy = 'Name it, as in --column {0}="{1}" (in Python, "columns": {{"{0}": "{1}"}})'
    for name in sorted(left):
        own = _WORDS.get(name, {name})
        words = {column: set(re.findall(r"[a-z]+", column.lower())) for column in others}
        if not (rivals := [column for column in others if words[column] & own]):
            continue
        if len(rivals) > 1 or not words[rivals[0]] <= own | _HARMLESS:
            raise ConfigError(
                f"{source}: {' or '.join(map(repr, rivals[:3]))} could be {name}. "
                f"{remedy.format(name, rivals[0])}, or give an empty name to keep it synthetic."
            )
        found[name] = rivals
    for key in (key for key, rivals in found.items() if len(rivals) > 1):
        raise ConfigError(f"{source}: two columns are {key}. {remedy.format(key, found[key][0])}.")
    chosen = {key: column for key, (column,) in found.items()} | named
    if not any(chosen.values()):
        names = [key for key, target in targets.items() if target.entry is None]
        raise ConfigError(
            f"{source}: it is not clear which column holds {' or '.join(names)}. "
            f"{remedy.format(names[0], columns[0] if columns else 'Load')}."
        )
    return {key: column for key, column in sorted(chosen.items()) if column}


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
