"""A CSV file as a frame of cells, whose index is their line, and its columns as numbers."""

import csv
import io
import itertools
import os
import re
import warnings
from collections import Counter

import numpy as np
import pandas as pd

from jaxsafe.core.config import read_csv_text
from jaxsafe.core.errors import InputError

MAX_BYTES, MAX_COLUMNS, MAX_CELLS = 2**28, 2_000, 5 * 10**7
# The lines from which the layout is worked out.
_SAMPLE = 100
# The comma is last, as it is also found in the numbers of files with another separator.
_SEPARATORS = "\t;|,"
_NUMBER = re.compile(r"[-+\u2212]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_DATA = re.compile(r"[-+\u2212]?[.,]?\d|nan$")
_TOTAL = re.compile(r"\W*(grand )?(totals?|sum|mean|average|avg|min|max|count)\W*")
_THOUSANDS = r"[-+]?[1-9]\d{0,2},\d{3}"
_MISSING = ("", "nan", "na", "n/a", "#n/a", "null", "none")
_FLAGS = {"true": "1", "false": "0", "yes": "1", "no": "0"}


def read_cells(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Titles, empty rows, repeats of the header, and totals or notes at the end are left out."""
    text = read_csv_text(path, MAX_BYTES)
    separator, line, headers = _layout(path, text)
    if len(headers) > MAX_COLUMNS:
        raise InputError(f"{path}: is past the limit of {MAX_COLUMNS:,} columns.")
    if len(headers) * max(text.count("\n"), text.count("\r")) > MAX_CELLS:
        raise InputError(f"{path}: is past the limit of {MAX_CELLS:,} cells.")
    for name in (name for name, count in Counter(headers).items() if name and count > 1):
        raise InputError(f"{path}: line {line}: has two columns {name!r:.60}. Rename one.")
    form = {"sep": separator, "skipinitialspace": True, "skip_blank_lines": False}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            columns = {"names": range(len(headers)), "index_col": False}
            columns |= {"keep_default_na": False, "na_values": [""]}
            frame = pd.read_csv(io.StringIO(text, newline=None), skiprows=line, **form, **columns)
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise InputError(
            f"{path}: a row has more cells than the header, or an open quote: {str(error).strip()}"
        ) from None
    frame.columns, frame.index = headers, frame.index + line + 1
    named = [at for at, name in enumerate(headers) if name]
    is_header = np.all([frame.iloc[:, at] == headers[at] for at in named[-2:]], axis=0)
    frame = frame[~is_header].dropna(how="all")
    while len(frame) > 1 and _is_footer(frame.iloc[-1], frame.iloc[-2]):
        frame = frame.iloc[:-1]
    # A first column without a header is the row number that pandas and R write.
    for at in (at for at, name in enumerate(headers) if at and not name):
        if frame.iloc[:, at].notna().any():
            raise InputError(f"{path}: line {line}: column {at + 1} has no header. Name it.")
    frame = frame.loc[:, frame.columns != ""]
    frame.attrs["separator"] = separator
    return frame


def _is_footer(row: pd.Series, above: pd.Series) -> bool:
    first, other = (str(x.dropna().iloc[0]).lower() for x in (row, above))
    is_total = _TOTAL.fullmatch(first) and first != other
    return bool(is_total or (row.count() == 1 < len(row) and not _DATA.match(first)))


def _layout(path: object, text: str) -> tuple[str, int, list[str]]:
    """The separator, and the header's line and cells."""
    lines = list(itertools.islice(io.StringIO(text[: 2**22], newline=None), _SAMPLE))
    for separator in _SEPARATORS:
        try:
            rows = [[x.strip() for x in next(csv.reader([x], delimiter=separator))] for x in lines]
        except csv.Error as error:
            raise InputError(f"{path}: is no CSV file: {error}.") from None
        counts = [sum(map(bool, row)) for row in rows]
        filled = sorted(filter(None, counts)) or [0]
        if (usual := filled[len(filled) // 2]) > 1:
            break
    full = [at for at, count in enumerate(counts) if count and 2 * count > usual]
    first = next((at for at in full if any(map(_NUMBER.fullmatch, rows[at]))), None)
    if first is None:
        raise InputError(
            f"{path}: has no rows of numbers. It needs a header and then a row for each step, with "
            "commas, semicolons, tabs or | between the cells."
        )
    if not (above := [at for at in full if at < first]):
        raise InputError(
            f"{path}: line {first + 1}: the data has no header. Add a row above it that gives "
            "each column a name, and no mere number."
        )
    # A second row of text, such as units, is then reported as a cell that is no number.
    at = max(above, key=lambda at: counts[at])
    return separator, at + 1, [rows[at][0].lstrip("# "), *rows[at][1:]]


def as_texts(frame: pd.DataFrame, names: list[str]) -> np.ndarray:
    parts = (frame[name].convert_dtypes().astype("string").fillna("").str.strip() for name in names)
    return np.array([" ".join(cells) for cells in zip(*parts, strict=True)])


def as_numbers(path: object, frame: pd.DataFrame, name: str, hint: str = "") -> np.ndarray:
    """With NaN for an empty cell. A decimal comma is read where commas do not part the cells."""
    column = frame[name]
    if column.dtype.kind in "fiub":
        return column.to_numpy(float)
    texts = (
        column.astype("string")
        .fillna("")
        .astype(str)
        .str.strip()
        .str.lower()
        .str.replace("\u2212", "-")
    )
    texts = texts.replace(_FLAGS)
    if frame.attrs["separator"] != "," and not texts.str.contains(".", regex=False).any():
        has_comma, is_grouped = texts.str.contains(","), texts.str.fullmatch(_THOUSANDS)
        is_whole = ~has_comma & ~texts.isin(_MISSING)
        if has_comma.equals(is_grouped) and has_comma.any() and is_whole.any():
            line = has_comma.idxmax()
            raise InputError(
                f"{path}: line {line}: {name}: the comma in {texts[line]} may mark decimals or "
                "thousands. Save the numbers without thousands separators, or with decimal points."
            )
        texts = texts.str.replace(",", ".")
    numbers = pd.to_numeric(texts, errors="coerce").to_numpy(float)
    for line in frame.index[np.isnan(numbers) & ~texts.isin(_MISSING)][:1]:
        raise InputError(
            f"{path}: line {line}: {name}: {column[line]!r:.60} is no plain number. Correct it, or "
            f"delete the row if it is not data.{hint}"
        )
    return numbers
