"""Finding the header and the rows of data in a CSV file, among titles, units and totals."""

import csv
import io
import itertools
import os
import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from jaxsafe.core.config import MAX_FILE_BYTES, read_csv_text
from jaxsafe.core.errors import ConfigError, suggestion
from jaxsafe.envs.scenarios.hourly_csv.spellings import NUMBER, STAMP, TIME_HEADER, UNIX, words

MAX_LINES = 500_000
MAX_COLUMNS = 2_000
MAX_CELLS = 10_000_000
#: The rows from which the layout is worked out.
SAMPLE = 200
# The comma is last, as it is also found in the numbers of files with another separator.
_SEPARATORS = "\t;|,"
_UNIT = re.compile(r"|[\[(].*[\])]|(?:in )?(?:[kmg]?(?:wh?|var?)|.*/.*|°.|\W|p\.?u\.?|eur|usd)")
_TOTAL = re.compile(r"\W*(?:grand )?(?:totals?|sum|summe|gesamt|mean|average|avg|min|max|count)\b")


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        """The text in a column, with plain single spaces."""
        return " ".join(self.cells[column].split()) if column < len(self.cells) else ""

    @property
    def texts(self) -> list[str]:
        return [self.cell(column) for column in range(len(self.cells))]

    @property
    def width(self) -> int:
        """The number of cells up to the last one that is filled."""
        return max(column for column, text in enumerate(self.cells) if text.strip()) + 1

    @property
    def has_number(self) -> bool:
        return any(NUMBER.fullmatch(text) and not STAMP.fullmatch(text) for text in self.texts)


@dataclass(frozen=True)
class Table:
    path: str
    separator: str
    headers: list[str]
    rows: list[Row]

    def column(self, index: int, most: int | None = None) -> list[str]:
        return [row.cell(index) for row in self.rows[:most]]

    def index(self, header: str) -> int:
        found = [index for index, name in enumerate(self.headers) if name == header.strip()]
        if not found:
            hint = suggestion(header, filter(None, self.headers))
            raise ConfigError(f"{self.path}: has no column {header!r}. {hint}")
        if len(found) > 1:
            raise ConfigError(f"{self.path}: has {len(found)} columns {header!r}. Rename them.")
        return found[0]

    def error(self, row: int, problem: str) -> ConfigError:
        return ConfigError(f"{self.path}: line {self.rows[row].line}: {problem}")


def read_table(path: str | os.PathLike[str]) -> Table:
    name, text = os.fspath(path), read_csv_text(path, MAX_FILE_BYTES)
    if max(text.count("\n"), text.count("\r")) > MAX_LINES:
        raise ConfigError(f"{path}: is past the limit of {MAX_LINES:,} lines.")
    declared = re.match(r'"?sep=(.)"?[,;\t]*(?=[\r\n])', text, re.IGNORECASE)
    text = text[declared.end() :] if declared else text
    for separator in declared[1] if declared else _SEPARATORS:
        if text.count(separator) > MAX_CELLS:
            raise ConfigError(f"{name}: is past the limit of {MAX_CELLS:,} cells.")
        sample = _rows(name, text, separator, SAMPLE) if separator in text else []
        if found := _longest_dated_run(sample):
            break
    else:
        raise ConfigError(
            f"{name}: has no rows with a date and a value. It needs a header and a row for each "
            "hour, such as 2024-01-31 13:00,250.5, with commas, semicolons, tabs or | between. "
            "If a spreadsheet wrote dates as numbers like 45322.5, format them as dates."
        )
    first, column = found
    header = _header(name, sample[:first], sample[first], column)
    rows = [
        row
        for row in _rows(name, text, separator)
        if row.line > header.line and row.cells != header.cells
    ]
    while _is_units(rows[0], column):
        del rows[0]
    while len(rows) > 1 and _is_footer(rows[-1], column):
        rows.pop()
    table = Table(name, separator, [text.strip() for text in header.cells[: header.width]], rows)
    _check_widths(table)
    return table


def _rows(path: str, text: str, separator: str, most: int | None = None) -> list[Row]:
    """The rows that are not blank, each with the line on which it starts."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    rows: list[Row] = []
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                rows.append(Row(line, cells))
                if len(cells) > MAX_COLUMNS and rows[-1].width > MAX_COLUMNS:
                    raise ConfigError(
                        f"{path}: line {line}: is past the limit of {MAX_COLUMNS:,} columns."
                    )
                if separator in cells[-1] and cells[-1].endswith(("\n", "\r")):
                    raise csv.Error
            if len(rows) == most:
                break
            line = reader.line_num + 1
    except csv.Error:
        raise ConfigError(
            f'{path}: line {line}: a cell does not end. Close or remove its quote (").'
        ) from None
    return rows


def _dated_column(row: Row) -> int | None:
    """Where a row of data has its date, or the year of a date in several cells."""
    texts = row.texts
    if row.width < 2 or "year" in map(str.lower, texts):
        return None
    patterns = [STAMP, UNIX]
    if sum(text.isdigit() for text in texts) >= 4:
        patterns.append(re.compile(r"(?:19|20)\d\d"))
    for pattern in patterns:
        for column, text in enumerate(texts):
            if pattern.fullmatch(text):
                return column
    return None


def _longest_dated_run(rows: list[Row]) -> tuple[int, int] | None:
    """The first row and the date's column of the data, as a title may hold a date too."""
    columns = [_dated_column(row) for row in rows]
    runs = itertools.groupby(range(len(rows)), lambda index: columns[index] is not None)
    run = max((list(run) for is_dated, run in runs if is_dated), key=len, default=None)
    if run is None:
        return None
    return run[0], Counter(columns[index] or 0 for index in run).most_common(1)[0][0]


def _header(path: str, above: list[Row], first: Row, column: int) -> Row:
    def names_time(row: Row) -> bool:
        return bool(TIME_HEADER.search(words(row.cell(column))))

    wide = [
        row
        for row in above
        if row.width >= max(2, first.width / 2) and not STAMP.fullmatch(row.cell(column))
    ]
    if not wide:
        raise ConfigError(
            f"{path}: line {first.line}: the data has no header. Add a row above it that names "
            "each column."
        )
    # A row with numbers is more likely data with a broken date, and units lie below the names.
    named = [row for row in wide if names_time(row) or not row.has_number] or wide
    header = named.pop()
    while named and _is_units(header, column) and names_time(named[-1]) >= names_time(header):
        header = named.pop()
    header = next(row for row in above if row.cells == header.cells)
    for row in above:
        if row.line < header.line and _dated_column(row) == column and row.has_number:
            raise ConfigError(
                f"{path}: line {header.line}: {header.cell(column)!r:.60} is no date, but there "
                f"is data above it, on line {row.line}. Keep one header, with all data below it."
            )
    return header


def _is_units(row: Row, column: int) -> bool:
    others = [text.lower() for index, text in enumerate(row.texts) if index != column]
    if row.has_number or row.cell(column)[:1].isdigit() or any(map(STAMP.fullmatch, row.texts)):
        return False
    return 2 * sum(bool(_UNIT.fullmatch(text)) for text in others) > len(others)


def _is_footer(row: Row, column: int) -> bool:
    """Whether a last row is a total or a note, and not data whose date is broken."""
    if STAMP.fullmatch(row.cell(column)) or UNIX.fullmatch(row.cell(column)):
        return False
    if any(_TOTAL.match(text.lower()) for text in row.texts):
        return True
    return not row.has_number and not re.match(r"\d+[-/.]\d", row.cell(column))


def _check_widths(table: Table) -> None:
    """Refuse a row whose cells may have slipped into the wrong columns."""
    width = len(table.headers)
    # Some programs leave out the empty cells at the end of a row.
    is_last_filled = sum(map(bool, table.column(width - 1))) > 0.9 * len(table.rows)
    for index, row in enumerate(table.rows):
        if len(row.cells) > width and row.width > width:
            raise table.error(
                index,
                f"has {row.width} cells, but the header names {width}. Name every column, and "
                f"put quotes round a cell that holds {table.separator!r}.",
            )
        if len(row.cells) < width and is_last_filled:
            raise table.error(
                index,
                f"{table.separator.join(row.cells)!r:.60} has {len(row.cells)} of the header's "
                f"{width} cells. Complete the row, or delete it if it is not data.",
            )
