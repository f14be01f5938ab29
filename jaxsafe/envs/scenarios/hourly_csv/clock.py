"""Putting rows in the order of real time, through clock changes, and grouping them by hour."""

import datetime
import zoneinfo
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxsafe.core.errors import ConfigError, suggestion
from jaxsafe.envs.scenarios.hourly_csv.spellings import NUMBER
from jaxsafe.envs.scenarios.hourly_csv.table import Table
from jaxsafe.envs.scenarios.hourly_csv.timestamps import HOUR, Reading, Stamps

_EPOCH = datetime.datetime(1970, 1, 1)


class _BadTime(ConfigError):
    row: int


class Hours(NamedTuple):
    start: datetime.datetime
    #: The table's rows, as [hour, part of the hour].
    rows: np.ndarray


def find_zone(name: str) -> zoneinfo.ZoneInfo:
    known = zoneinfo.available_timezones()
    if not isinstance(name, str) or name not in known:
        hint = suggestion(str(name), sorted(known))
        raise ConfigError(f"timezone: {name!r:.60} is no name such as 'Europe/Berlin'. {hint}")
    return zoneinfo.ZoneInfo(name)


def _time(minutes: float) -> datetime.datetime:
    return _EPOCH + datetime.timedelta(minutes=float(minutes))


def _span(minutes: float) -> str:
    count, unit = (minutes / HOUR, "hour") if minutes % HOUR == 0 else (minutes, "minute")
    return f"{count:g} {unit}{'' if count == 1 else 's'}"


class Timeline:
    """One reading of a table's times, which `hours` holds to be regular."""

    def __init__(self, table: Table, stamps: Stamps, reading: Reading) -> None:
        self.table, self.stamps, self.reading = table, stamps, reading
        for row in np.flatnonzero(np.isnan(reading.local)).tolist():
            raise self._error(
                row,
                "is no date and time, or not in the order of day and month that the other rows "
                "or day_first give. Write it as 2024-01-31 13:00, or delete the row.",
            )
        self.is_naive = bool(np.isnan(reading.offset).all())
        for row in np.flatnonzero(np.isnan(reading.offset) & (not self.is_naive)).tolist():
            raise self._error(row, "has no UTC offset, but other rows do. Add it.")
        times = reading.local - np.nan_to_num(reading.offset)
        is_newest_first = np.sign(np.diff(times)).sum() < 0
        self.rows = np.arange(len(reading.local))[:: -1 if is_newest_first else 1]
        steps, counts = np.unique(np.diff(np.unique(times)), return_counts=True)
        self.step = int(steps[counts.argmax()]) if len(steps) else HOUR

    def hours(self, zone: zoneinfo.ZoneInfo | None) -> Hours:
        local, lag = self.reading.local[self.rows], self.step * self.reading.are_ends
        if not self.is_naive:
            hours = self._group(self.rows, local - self.reading.offset[self.rows], local - lag)
            if zone:
                offset = datetime.timedelta(minutes=float(self.reading.offset[hours.rows[0, 0]]))
                there = hours.start.replace(tzinfo=datetime.timezone(offset)).astimezone(zone)
                return hours._replace(start=there.replace(tzinfo=None))
            return hours
        # Where clocks change, an hour's end is written by the old clock or by the new one.
        labels = [local - lag, local] if lag else [local]
        errors = []
        for label, candidate in self._clocks(labels, zone):
            try:
                kept, instants = self._instants(label, candidate)
            except _BadTime as error:
                # A zone that was only tried is not the file's, and has nothing to report.
                errors += [error] if zone else []
                continue
            try:
                return self._group(self.rows[kept], instants, (local - lag)[kept])
            except _BadTime as error:
                errors.append(error)
        # The clock that explains the most rows finds the real fault.
        raise max(errors, key=lambda error: self.reading.local[error.row])

    def _clocks(
        self, labels: list[np.ndarray], zone: zoneinfo.ZoneInfo | None
    ) -> Iterator[tuple[np.ndarray, zoneinfo.ZoneInfo | None]]:
        """`zone`, or else a fixed clock and each zone that changes at the first irregular row."""
        if zone:
            yield from ((label, zone) for label in labels)
            return
        yield labels[0], None
        ordered = np.sort(labels[-1])
        jumps = np.flatnonzero(np.diff(ordered) != self.step)
        if not len(jumps):
            return
        before, after = (_time(ordered[jumps[0]] + hours * HOUR) for hours in (-3, 3))
        ends = _time(ordered[0]), _time(ordered[-1])
        weeks = list(pd.date_range(*ends, freq="7D").to_pydatetime())
        seen = set()
        for candidate in map(zoneinfo.ZoneInfo, sorted(zoneinfo.available_timezones())):
            if candidate.utcoffset(before) == candidate.utcoffset(after):
                continue
            rules = tuple(map(candidate.utcoffset, [*weeks, before, after]))
            if rules not in seen:
                seen.add(rules)
                yield from ((label, candidate) for label in labels)

    def _instants(
        self, local: np.ndarray, zone: zoneinfo.ZoneInfo | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Which rows are real times, and those in minutes of UTC."""
        if zone is None:
            return np.ones(len(local), bool), local
        times = pd.DatetimeIndex(local.astype(np.int64).astype("datetime64[m]"))
        aware = times.tz_localize(zone, ambiguous=~times.duplicated(), nonexistent="NaT")
        kept = ~aware.isna()
        # Some exports keep an empty row for the hour that the clocks skip.
        for row, minutes in zip(self.rows[~kept], local[~kept], strict=True):
            cells = enumerate(self.table.rows[row].texts)
            if any(NUMBER.fullmatch(text) for at, text in cells if at not in self.stamps.columns):
                raise self._error(
                    row,
                    f"does not exist on the clock of {zone.key}, which skips "
                    f"{_time(minutes):%H:%M}. Delete the row. If the file's clock never changes, "
                    "leave timezone out and give each hour one row.",
                )
        since = aware[kept] - pd.Timestamp(0, tz="UTC")
        instants = np.asarray(since / pd.Timedelta(minutes=1))
        is_in_order = (np.diff(instants) >= 0).all() or (np.diff(local) >= 0).all()
        for row in self.rows[times.duplicated() & (not is_in_order)]:
            raise self._error(row, "comes twice, and the rows are not in order. Sort them by time.")
        return kept, instants

    def _group(self, rows: np.ndarray, instants: np.ndarray, starts: np.ndarray) -> Hours:
        order = np.argsort(instants, kind="stable")
        rows, starts, steps = rows[order], starts[order], np.diff(instants[order])
        if not len(rows):
            raise self._error(0, "is in an hour that the clocks skip. Give a row for each hour.")
        for index in np.flatnonzero(steps != min(self.step, HOUR))[:1]:
            raise self._irregular(rows[index], rows[index + 1], steps[index])
        if HOUR % self.step:
            raise self._irregular(rows[0], rows[-1], self.step)
        parts = HOUR // self.step
        if parts > 1 and (starts[0] % HOUR or len(rows) % parts):
            raise self._error(
                rows[0 if starts[0] % HOUR else -1],
                f"is in an hour that lacks some of its {parts} rows. Complete or delete that hour. "
                "If times are the ends of their intervals, put the word 'end' in their header.",
            )
        return Hours(_time(starts[0]), rows.reshape(-1, parts))

    def _irregular(self, earlier: int, row: int, minutes: float) -> ConfigError:
        other = f"{self.stamps.texts[earlier]!r:.60} on line {self.table.rows[earlier].line}"
        if minutes == 0:
            cause = f"repeats {other}. Keep one row for each time, with a column for each series."
        elif HOUR % self.step or minutes % self.step:
            cause = (
                f"is {_span(minutes)} after {other}. Rows must be evenly spaced, by an hour or a "
                "whole part of one."
            )
        else:
            cause = (
                f"follows {other} with a gap of {_span(minutes - self.step)}. Add the missing "
                "rows; an hour that clocks repeat needs both."
            )
        return self._error(row, cause)

    def _error(self, row: int, problem: str) -> ConfigError:
        text = self.stamps.texts[row]
        error = _BadTime(*self.table.error(row, f"the time {text!r:.60} {problem}").args)
        error.row = row
        return error
