"""Reading a CSV file of hourly data, as grid operators and spreadsheets export it."""

import datetime
import os
import re

import numpy as np

from jaxsafe.core.errors import ConfigError
from jaxsafe.envs.scenarios.hourly_csv.clock import Hours, Timeline, find_zone
from jaxsafe.envs.scenarios.hourly_csv.numbers import MARKS, read_numbers
from jaxsafe.envs.scenarios.hourly_csv.table import Table, read_table
from jaxsafe.envs.scenarios.hourly_csv.timestamps import Stamps, find_stamps, readings


def _is_energy(header: str) -> bool:
    """As in "Load (MWh)", but not "EUR/MWh", "MWh/h" or a price."""
    words = re.findall(r"[a-z]+|[/$€£]", header.lower())
    is_rate = not {"/", "per", "price", "$", "€", "£", "eur", "usd", "gbp"}.isdisjoint(words)
    return not is_rate and not {"wh", "kwh", "mwh", "gwh", "twh"}.isdisjoint(words)


class HourlyFile:
    """A file's columns over consecutive real hours. A column is parsed only when asked for."""

    def __init__(self, table: Table, stamps: Stamps, hours: Hours, decimal: str | None) -> None:
        #: The first hour, naive, on the file's own clock.
        self.start: datetime.datetime = hours.start
        #: The headers of the columns other than the time, in the file's order.
        self.columns: tuple[str, ...] = tuple(
            header
            for index, header in enumerate(table.headers)
            if header and index not in stamps.columns
        )
        self._table, self._rows, self._decimal = table, hours.rows, decimal

    def values(self, column: str) -> np.ndarray:
        """A float64 for each hour: the mean of its rows, or their sum if they are energy."""
        index = self._table.index(column)
        numbers = read_numbers(self._table, index, self._rows.ravel(), self._decimal)
        parts = numbers.reshape(self._rows.shape)
        return parts.sum(axis=1) if _is_energy(column) else parts.mean(axis=1)

    def line(self, hour: int) -> int:
        """The number of the line on which an hour starts."""
        return self._table.rows[self._rows[hour, 0]].line


def read_hourly(
    path: str | os.PathLike[str],
    *,
    time_column: str | None = None,
    timezone: str | None = None,
    day_first: bool | None = None,
    decimal: str | None = None,
) -> HourlyFile:
    """The file at `path`, or a `ConfigError` if it has a gap or could be read in two ways.

    The keywords settle what the file leaves open: which column has the time, the zone of its
    clock and of `start`, whether 01/02 is in February, and whether "." or "," starts the decimals.
    """
    if decimal not in (None, *MARKS):
        raise ConfigError(f'decimal: must be "." or ",", not {decimal!r:.60}.')
    if day_first not in (None, True, False):
        raise ConfigError(f"day_first: must be true or false, not {day_first!r:.60}.")
    zone = None if timezone is None else find_zone(timezone)
    table = read_table(path)
    stamps = find_stamps(table, time_column)
    regular, errors = [], []
    for reading in readings(stamps, day_first):
        try:
            regular.append(Timeline(table, stamps, reading).hours(zone))
        except ConfigError as error:
            errors.append(str(error))
    if not regular:
        raise ConfigError(errors[0])
    if len(regular) > 1:
        row = regular[0].rows[0, 0]
        dates = " or ".join(f"{hours.start:%d %B %Y}".lstrip("0") for hours in regular)
        raise table.error(
            row,
            f"the time {stamps.texts[row]!r:.60} may be on {dates}. Set day_first to true or "
            "false, or write dates as 2024-01-31.",
        )
    return HourlyFile(table, stamps, regular[0], decimal)
