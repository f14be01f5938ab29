"""Episodes from hourly data: its weeks are dealt to the splits, and a window is drawn from them."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from jaxsafe.core.errors import ConfigError
from jaxsafe.core.runtime import draws
from jaxsafe.core.structs import as_float
from jaxsafe.envs.scenarios.columns import in_periods, targets_of
from jaxsafe.envs.scenarios.series import Series
from jaxsafe.envs.scenarios.splits import SPLITS, Source
from jaxsafe.envs.scenarios.synthetic import Columns, surprise

DAY, WEEK = 24, 168
#: Of a season's weeks, one in so many is `stress`, and of the rest one in so many is `test`.
STRESS_EVERY, TEST_EVERY = 13, 4
# Two series that are correlated this closely are one, rounded or scaled.
_SAME_DATA = 0.9999


class Spread(NamedTuple):
    """How a series' entries follow from the columns of its table."""

    #: For each entry; -1 where it has none, and stays synthetic.
    column: np.ndarray
    weight: np.ndarray


class Recording(NamedTuple):
    #: The `tables` and `weeks` of a `Source`.
    tables: dict[str, Array]
    weeks: Array
    spreads: dict[str, Spread]
    #: For each split, the first hour of each of its weeks, counted from the data's start.
    firsts: list[np.ndarray]


def deal_weeks(first: datetime, strain: np.ndarray) -> list[np.ndarray]:
    """The weeks of each split. In every season, those of most `strain` are `stress`."""
    middles = (first + timedelta(weeks=week, days=3) for week in range(len(strain)))
    seasons = np.array([middle.month % 12 // 3 for middle in middles])
    if np.bincount(seasons).max() < len(SPLITS):
        seasons[:] = 0
    split = np.zeros(len(strain), int)
    for season in np.flatnonzero(np.bincount(seasons) >= len(SPLITS)):
        weeks = np.flatnonzero(seasons == season)
        count = max(round(len(weeks) / STRESS_EVERY), 1)
        hardest = weeks[np.argsort(-strain[weeks], kind="stable")[:count]]
        split[hardest] = SPLITS.index("stress")
        rest = np.setdiff1d(weeks, hardest)
        split[rest[min(TEST_EVERY // 2, len(rest) - 1) :: TEST_EVERY]] = SPLITS.index("test")
    return [np.flatnonzero(split == number) for number in range(len(SPLITS))]


def tabulate(
    name: str,
    start: datetime,
    hourly: Mapping[str, np.ndarray],
    series: Mapping[str, Series],
    own: Mapping[str, np.ndarray],
) -> Recording:
    skipped = -start.hour % DAY
    weeks = (len(next(iter(hourly.values()))) - skipped) // WEEK
    if weeks < len(SPLITS):
        raise ConfigError(
            f"{name}: has {max(weeks, 0)} whole weeks from its first midnight. "
            "The three splits need one each, and a year for each to see every season."
        )
    targets, tables, spreads = targets_of(series), {}, {}
    for key, one in series.items():
        if mine := [given for given in targets if given in hourly and targets[given].series == key]:
            columns = [in_periods(one, hourly[x][skipped : skipped + weeks * WEEK]) for x in mine]
            tables[key] = np.stack(columns, axis=1).reshape(weeks, -1, len(mine))
            spreads[key] = _spread(one, own[key], [targets[given].entry for given in mine])
    # The first series is the one that strains a problem: its demand, if the file has that.
    totals, is_supply = next((x.sum(axis=2), series[key].is_supply) for key, x in tables.items())
    strain = -totals.mean(axis=1) if is_supply else totals.max(axis=1)
    dealt = deal_weeks(start + timedelta(hours=skipped), strain)
    order, ends = np.concatenate(dealt), np.cumsum([0, *map(len, dealt)])
    in_order = {key: as_float(x[order].reshape(-1, x.shape[2])) for key, x in tables.items()}
    firsts = [skipped + WEEK * numbers for numbers in dealt]
    return Recording(in_order, jnp.asarray(ends, jnp.int32), spreads, firsts)


def _spread(series: Series, own: np.ndarray, entries: list[int | None]) -> Spread:
    """A column for the whole series is divided as the instance divides its own."""
    column, weight = np.full(series.entries, -1, np.int32), np.ones(series.entries)
    if entries != [None]:
        column[np.array(entries)] = np.arange(len(entries))
        return Spread(column, weight)
    usual = np.maximum(own[: series.played].mean(axis=0), 0)
    usual = usual if usual.any() else weight
    return Spread(0 * column, usual / (usual.mean() if series.is_price else usual.sum()))


def starting_days(hours: int) -> int:
    """On how many days of a week an episode may start. One that fits into a week stays in it."""
    return (WEEK - hours) // DAY + 1 if hours <= WEEK else WEEK // DAY


def describe_windows(firsts: list[np.ndarray], hours: int) -> str:
    """How many different episodes there are, however many are played."""
    counts = (
        f"{len(x) * starting_days(hours)} for {s}" for s, x in zip(SPLITS, firsts, strict=True)
    )
    short = [s for s, x in zip(SPLITS, firsts, strict=True) if len(x) * WEEK < hours]
    repeats = f" An episode is longer than all of {' or '.join(short)}, and repeats its weeks."
    return f"Different windows: {', '.join(counts)}." + repeats * bool(short)


def shared_hours(
    first: Mapping[str, Any], firsts: np.ndarray, second: Mapping[str, Any], seconds: np.ndarray
) -> int:
    """Of two stored settings' weeks that begin at these hours, how many hours are the same data.

    Another place has the same dates, and another scale other values, so the values must be in
    proportion.
    """
    starts = [datetime.fromisoformat(settings["start"]) for settings in (first, second)]
    shift = round((starts[1] - starts[0]) / timedelta(hours=1))
    ours, theirs = ((x[:, None] + np.arange(WEEK)).ravel() for x in (firsts, seconds))
    # The two may be written on different clocks.
    for lag in range(shift - DAY, shift + DAY + 1):
        both = np.intersect1d(ours, theirs + lag)
        for key in first["hourly"].keys() & second["hourly"].keys() if len(both) >= DAY else ():
            x, y = np.take(first["hourly"][key], both), np.take(second["hourly"][key], both - lag)
            if x.std() and y.std() and np.corrcoef(x, y)[0, 1] > _SAME_DATA:
                return len(both)
    return 0


def first_day(key: PRNGKeyArray, source: Source, hours: int) -> Int[Array, ""]:
    """An episode's, among its split's."""
    assert source.weeks is not None
    days = starting_days(hours)
    count = (source.weeks[source.split + 1] - source.weeks[source.split]) * days
    week, day = jnp.divmod(jnp.minimum(jnp.int32(draws.uniform(key, ()) * count), count - 1), days)
    return week * (WEEK // DAY) + day


def window(
    series: Series,
    key: PRNGKeyArray,
    source: Source,
    table: Columns,
    spread: Spread,
    day: Int[Array, ""],
    own: Columns,
) -> tuple[Columns, Columns]:
    """The series from that `day` on, and a simulated forecast. It never leaves its split."""
    assert source.weeks is not None
    first, end = (source.weeks[source.split + n] * (WEEK // series.hours) for n in range(2))
    periods = jnp.arange(len(own))
    rows = first + (day * (DAY // series.hours) + periods) % (end - first)
    actual = table[rows][:, np.maximum(spread.column, 0)] * as_float(spread.weight)[None]
    # Where the instance shows nothing past the episode's end, neither does the file.
    is_shown = (periods < series.played) | (own[series.played :] != 0).any()
    forecast = jnp.where(is_shown[:, None], actual / surprise(series, key, source, len(own)), 0)
    return actual[: series.played], forecast
