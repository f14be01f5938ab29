"""Finding the columns that tell the time, and each way in which they can be read."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxsafe.core.errors import ConfigError
from jaxsafe.envs.scenarios.hourly_csv import spellings
from jaxsafe.envs.scenarios.hourly_csv.spellings import STAMP, TIME_OF_DAY, UNIX, words
from jaxsafe.envs.scenarios.hourly_csv.table import SAMPLE, Table

HOUR, DAY = 60, 1440
_UNAMBIGUOUS = ("%Y %m %d", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y")
#: The formats of a date by the value of `day_first`, with the year first under None.
_ORDERS = {True: ("%d %m %Y", "%d %m %y"), False: ("%m %d %Y", "%m %d %y"), None: ("%y %m %d",)}


class Stamps(NamedTuple):
    """The time of each row, as text."""

    columns: list[int]
    texts: list[str]
    #: The words of the columns' headers.
    header: str
    #: Whether the times are known to be the starts of their intervals.
    are_starts: bool = False


class Reading(NamedTuple):
    """The time of each row in minutes since 1970 on the file's clock, or NaN if it has none."""

    local: np.ndarray
    #: Minutes ahead of UTC, or NaN where the row does not say.
    offset: np.ndarray
    #: Whether the times are the ends of their intervals.
    are_ends: bool


def find_stamps(table: Table, time_column: str | None) -> Stamps:
    names = [words(header) for header in table.headers]
    chosen = None if time_column is None else table.index(time_column)
    dated = _columns_of(table, STAMP)
    if chosen is not None and chosen in dated + _columns_of(table, UNIX):
        dates = [chosen]
    elif not dated and {"year", "month", "day"} <= set(names):
        dates = [names.index(part) for part in ("year", "month", "day")]
    else:
        dates = [_date_column(table, names, dated or _columns_of(table, UNIX))]
    texts = ["-".join(parts) for parts in zip(*map(table.column, dates), strict=True)]
    if _tell_the_hour(texts):
        if chosen not in (None, *dates):
            raise table.error(
                0,
                f"{time_column}: {table.rows[0].cell(chosen or 0)!r:.60} is no date. "
                f"Set time_column to {table.headers[dates[0]]!r}, or leave it out.",
            )
        return Stamps(dates, texts, names[dates[0]])

    hours = _hour_column(table, names, dates) if chosen in (None, *dates) else chosen
    assert hours is not None
    minutes = [names.index("minute")] if "minute" in names else []
    clocks, are_starts = _times_of_day(table, hours, minutes, names[hours])
    # A spreadsheet writes a date as its midnight.
    days = [match["date"] if (match := STAMP.fullmatch(text)) else text for text in texts]
    texts = [f"{day} {clock or '?'}" for day, clock in zip(days, clocks, strict=True)]
    return Stamps([*dates, hours, *minutes], texts, names[hours], are_starts)


def _columns_of(table: Table, spelling: re.Pattern[str]) -> list[int]:
    """The columns in which most cells have this spelling."""
    samples = (table.column(index, SAMPLE) for index in range(len(table.headers)))
    return [
        index
        for index, texts in enumerate(samples)
        if 2 * sum(bool(spelling.fullmatch(text)) for text in texts) >= len(texts)
    ]


def _tell_the_hour(texts: list[str]) -> bool:
    sample = texts[: 2 * SAMPLE]
    clocks = {m.group("hour", "minute") for text in sample if (m := STAMP.fullmatch(text))}
    is_midnight = all(int(hour or 0) % 12 == int(minute or 0) == 0 for hour, minute in clocks)
    is_one_time = len(sample) == 1 and any(hour for hour, _ in clocks)
    return not is_midnight or is_one_time or any(map(UNIX.fullmatch, sample))


def _date_column(table: Table, names: list[str], columns: list[int]) -> int:
    if not columns:
        raise ConfigError(
            f"{table.path}: has no column of dates. Give it one, such as 2024-01-31 13:00, or "
            "the columns Year, Month, Day and Hour."
        )
    columns = [c for c in columns if _tell_the_hour(table.column(c, SAMPLE))] or columns
    columns = [c for c in columns if len(set(table.column(c, 2 * SAMPLE))) > 1] or columns
    columns = [c for c in columns if spellings.TIME_HEADER.search(names[c])] or columns
    return _only(table, names, columns)


def _hour_column(table: Table, names: list[str], dates: list[int]) -> int:
    columns = [column for column in _columns_of(table, TIME_OF_DAY) if column not in dates]
    clocks = [column for column in columns if ":" in table.rows[0].cell(column)]
    columns = clocks or [c for c in columns if spellings.HOUR_HEADER.search(names[c])]
    if not columns:
        raise table.error(
            0,
            f"{table.rows[0].cell(dates[0])!r:.60} has no time of day. Give a row for each hour, "
            "or set time_column to the column of hours.",
        )
    return _only(table, names, columns)


def _only(table: Table, names: list[str], columns: list[int]) -> int:
    """The one column among these, not counting the ends of intervals whose starts are given."""
    columns = [c for c in columns if not spellings.END_HEADER.search(names[c])] or columns
    if len(columns) > 1:
        listed = " or ".join(repr(table.headers[column]) for column in columns[:5])
        raise ConfigError(
            f"{table.path}: has several columns of times. Set time_column to {listed}."
        )
    return columns[0]


def _times_of_day(
    table: Table, column: int, minutes: list[int], name: str
) -> tuple[list[str], bool]:
    """Each row's time as on a clock, and whether these are known to be starts."""
    texts = table.column(column)
    matches = [TIME_OF_DAY.fullmatch(text) for text in texts]
    starts = [m["start"] + (m["zone"] or "") if m else "?" for m in matches]
    are_intervals = any(match and match["until"] for match in matches)
    if minutes:
        pairs = zip(starts, table.column(minutes[0]), strict=True)
        return [
            f"{hour}:{minute.rjust(2, '0' if minute else '?')}" for hour, minute in pairs
        ], False
    numbers = {int(start) for start in starts if start.isdigit()}
    if are_intervals or not numbers:
        return starts, are_intervals

    first = min(min(numbers), 1)
    count = max(numbers) + 1 - first
    periods = count if count in (48, 96, 288) and len(numbers) > 25 else 24
    is_said = re.search(r"period|interval", name) or spellings.END_HEADER.search(name)
    if first and spellings.START_HEADER.search(name) and count < periods:
        first = 0
    elif first and count < periods and not is_said:
        raise table.error(
            0,
            f"{table.headers[column]}: with no hour 0 or 24, {texts[0]!r} may be the start or the "
            "end of an hour. Name the column 'Hour beginning' or 'Hour ending'.",
        )
    clocks = []
    for row, start in enumerate(starts):
        if not start.isdigit() or int(start) - first >= periods:
            raise table.error(
                row,
                f"{table.headers[column]}: {texts[row]!r:.60} is not from {first} to "
                f"{periods - 1 + first}. Where clocks go back, repeat an hour's number.",
            )
        clocks.append("{:02}:{:02}".format(*divmod((int(start) - first) * DAY // periods, HOUR)))
    return clocks, True


def readings(stamps: Stamps, day_first: bool | None) -> list[Reading]:
    """The distinct ways to read the times, that with the fewest failures and least span first."""
    dates, clock, offset, are_intervals = _split(stamps.texts)
    if spellings.UTC_HEADER.search(stamps.header) and np.isnan(offset).all():
        offset = np.zeros_like(offset)
    is_said = bool(spellings.END_HEADER.search(stamps.header))
    is_said &= not spellings.START_HEADER.search(stamps.header)
    may_end = not (stamps.are_starts or are_intervals)

    found: list[Reading] = []
    codes, distinct = pd.factorize(np.array(dates, object))
    for order in _ORDERS if day_first is None else [day_first]:
        local = _midnights(list(distinct), _UNAMBIGUOUS + _ORDERS[order])[codes] + clock
        # Days that run up to 24:00 count their hours by the end.
        runs_to_24 = (clock == DAY).any() and clock[np.argsort(local)[0]] != DAY
        are_ends = may_end and (is_said or (runs_to_24 and not (clock == 0).any()))
        if not any(np.array_equal(local, other.local, equal_nan=True) for other in found):
            found.append(Reading(local, offset, bool(are_ends)))
    seconds = [float(m[1]) if (m := UNIX.fullmatch(text)) else np.nan for text in stamps.texts]
    found.append(Reading(np.round(np.divide(seconds, 60)), np.zeros_like(offset), is_said))
    return sorted(found, key=lambda r: (np.isnan(r.local).sum(), np.ptp(np.nan_to_num(r.local))))


def _split(texts: list[str]) -> tuple[list[str], np.ndarray, np.ndarray, bool]:
    """Each text's date, minute of the day and offset, and whether any text is an interval."""
    dates = [""] * len(texts)
    clock, offset = np.full((2, len(texts)), np.nan)
    are_intervals = has_offsets = has_local_times = False
    for row, match in enumerate(map(STAMP.fullmatch, texts)):
        if match is None:
            continue
        dates[row], hour = match["date"], int(match["hour"] or 0)
        if match["half"]:
            hour = hour % 12 + 12 * (match["half"] in "pP") if hour <= 12 else 99
        minute = round(HOUR * hour + int(match["minute"] or 0) + float(match["second"] or 0) / 60)
        clock[row] = minute if minute <= DAY else np.nan
        if match["sign"]:
            ahead = HOUR * int(match["hours"]) + int(match["minutes"] or 0)
            offset[row], has_offsets = ahead if match["sign"] == "+" else -ahead, True
        elif match["utc"]:
            offset[row] = 0
        else:
            has_local_times |= match.string.endswith("BST")
        are_intervals |= bool(match["until"])
    # Beside BST, GMT is the name of a local time.
    if has_local_times and not has_offsets:
        offset[:] = np.nan
    return dates, clock, offset, are_intervals


def _midnights(dates: list[str], formats: tuple[str, ...]) -> np.ndarray:
    def plain(date: str) -> str:
        date = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", date)
        parts = re.findall(r"\d+|[A-Za-z]{3,}", date)
        return " ".join(part if part.isdigit() else part[:3].title() for part in parts)

    texts = np.array([plain(date) for date in dates], object)
    minutes = np.full(len(dates), np.nan)
    for spelling in formats:
        left = np.isnan(minutes)
        days = pd.to_datetime(texts[left], format=spelling, errors="coerce")
        days = days.where((days.year >= 1900) & (days.year < 2200))
        minutes[left] = (days - pd.Timestamp(0)) / pd.Timedelta(minutes=1)
    return minutes
