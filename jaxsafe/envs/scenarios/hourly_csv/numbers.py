"""Reading a column of numbers, with a decimal point or a decimal comma."""

import re

import numpy as np

from jaxsafe.core.config import MAX_MAGNITUDE
from jaxsafe.envs.scenarios.hourly_csv.spellings import NUMBER
from jaxsafe.envs.scenarios.hourly_csv.table import SAMPLE, Table

MARKS = {".": "point", ",": "comma"}
_OTHER = {".": ",", ",": "."}
_PLAIN = str.maketrans({"\u2212": "-", "\u2019": "'", "$": None, "€": None, "£": None})
_SPELLING = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other} ']\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][-+]?\d+)?",
        re.ASCII,
    )
    for mark, other in _OTHER.items()
}


def read_numbers(table: Table, column: int, rows: np.ndarray, decimal: str | None) -> np.ndarray:
    """The numbers that a column has in `rows`."""
    header, texts = table.headers[column], [table.rows[row].cell(column) for row in rows]
    readings = {mark: _parse(texts, mark) for mark in decimal or MARKS}
    mark = min(readings, key=lambda mark: np.isnan(readings[mark]).sum())
    values = readings[mark]
    for index in np.flatnonzero(~(np.abs(values) <= MAX_MAGNITUDE)).tolist():
        raise table.error(rows[index], f"{header}: {_problem(texts[index], mark, decimal)}")

    other = readings.get(_OTHER[mark], values)
    if np.isnan(other).any() or (other == values).all():
        return values
    shown = _marks_shown(table)
    if len(shown) == 1:
        return readings[shown.pop()]
    # With commas between cells, a point in every number is a fixed count of decimals.
    if table.separator == "," and not shown and all("." in text for text in texts):
        return readings["."]
    index = int(np.argmax(other != values))
    raise table.error(
        rows[index],
        f"{header}: {texts[index]!r} may be {values[index]:g} or {other[index]:g}. "
        'Set decimal to "." or ",".',
    )


def _parse(texts: list[str], mark: str) -> np.ndarray:
    """NaN stands for a text that is no number with this decimal mark."""
    digits = str.maketrans({mark: ".", _OTHER[mark]: None, " ": None, "'": None})
    plain, fits = map(_plain, texts), _SPELLING[mark].fullmatch
    return np.array([float(text.translate(digits)) if fits(text) else np.nan for text in plain])


def _plain(text: str) -> str:
    """`text` with no currency sign, and with -5 for an accountant's (5) or 5-."""
    text = text.translate(_PLAIN).strip()
    if text.startswith("(") and text.endswith(")"):
        return f"-{text[1:-1]}"
    return f"-{text[:-1]}" if text.endswith("-") else text


def _marks_shown(table: Table) -> set[str]:
    """The decimal marks of the columns that can be read in only one way."""
    shown = set()
    for column in range(len(table.headers)):
        texts = table.column(column, SAMPLE)
        fitting = [mark for mark in MARKS if not np.isnan(_parse(texts, mark)).any()]
        if len(fitting) == 1:
            shown.add(fitting[0])
    return shown


def _problem(text: str, mark: str, decimal: str | None) -> str:
    if not text:
        return "the cell is empty. Fill it in."
    if not np.isnan(_parse([text], mark)[0]):
        return f"{text!r:.60} is past the limit of {MAX_MAGNITUDE:g} on any number. Correct it."
    if NUMBER.fullmatch(text):
        reason = f"decimal is {mark!r}" if decimal else "the rest of the column has"
        return f"{text!r:.60} is no number with a decimal {MARKS[mark]}, as {reason}. Correct it."
    return f"{text!r:.60} is not a finite number. Write a plain number, with no unit."
