"""Files of (head, relation, tail) triples, as people and ConceptNet write them."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from jaxsafe.core.config import read_csv_text
from jaxsafe.core.errors import InputError
from textenv.agents.words import Words, words_of

BUNDLED = Path(__file__).with_name("common_sense.tsv")
MAX_BYTES, MAX_TRIPLES, MAX_WORDS = 64 * 2**20, 500_000, 32
_DELIMITERS = "\t,;| "
# Lines that decide the delimiter, and may hold titles and a header.
_FIRST_LINES = 50
_HEADERS = {
    "head": ("head", "subject", "start", "source", "from", "node1", "entity1", "h", "s"),
    "relation": ("relation", "predicate", "rel", "relationship", "edge", "r", "p"),
    "tail": ("tail", "object", "end", "target", "to", "node2", "entity2", "t", "o"),
}
_CONCEPTNET_RELATION = re.compile(
    r"/r/.+|(Not)?(IsA|HasA|PartOf|UsedFor|CapableOf|AtLocation|Causes|HasProperty|MadeOf|RelatedTo"
    r"|ReceivesAction|HasPrerequisite|Has(First|Last)?Subevent|Desires|MotivatedByGoal|LocatedNear)"
)

Row = tuple[int, list[str]]


class Triple(NamedTuple):
    head: Words
    relation: Words
    tail: Words


def read_triples(path: str | os.PathLike[str]) -> list[Triple]:
    """The distinct triples, in the file's order, less ConceptNet's links and other languages."""
    rows = _rows(unicodedata.normalize("NFC", read_csv_text(path, MAX_BYTES)), path)
    first = [row for _, row in zip(range(_FIRST_LINES), rows, strict=False)]
    skipped, columns, width = _layout([cells for _, cells in first])
    triples: dict[Triple, None] = {}
    for number, cells in (row for part in (first[skipped:], rows) for row in part):
        if skipped and cells == first[skipped - 1][1]:
            continue  # Files that were joined repeat their header.
        try:
            if triple := _triple(cells, columns, width):
                triples[triple] = None
        except ValueError as error:
            raise InputError(f"{path}: line {number}: {error}.") from None
        if len(triples) > MAX_TRIPLES:
            raise InputError(
                f"{path}: line {number}: is past the limit of {MAX_TRIPLES:,} triples."
            )
    if not triples:
        raise InputError(f"{path}: has no English triple. A line is a head, a relation and a tail.")
    return list(triples)


def _rows(text: str, path: object) -> Iterator[Row]:
    """The lines that have content, with their numbers."""
    lines = ["\n" if x.lstrip().startswith("#") else x for x in io.StringIO(text, newline=None)]
    sample = [line for line in lines if line.strip()][:_FIRST_LINES]
    # A phrase has spaces, so they part the cells only where nothing else does.
    marks = [mark for mark in _DELIMITERS[:-1] if any(mark in line for line in sample)] or [" "]
    delimiter = max(marks, key=lambda mark: sum(line.count(mark) >= 2 for line in sample))
    for number, line in enumerate(lines, 1):
        try:
            # Line by line, so that a stray quote swallows no later triples.
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        except csv.Error as error:
            raise InputError(f"{path}: line {number}: {error}.") from None
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if any(cell.strip("-: ") for cell in cells):
            yield number, cells


def _layout(rows: Sequence[list[str]]) -> tuple[int, Sequence[int], int | None]:
    """How many rows precede the triples, which columns hold them, and how many a header names."""
    for index, cells in enumerate(rows):
        names = [re.sub(r"[\W_]|(?<=.)(entity|name)$", "", cell.casefold()) for cell in cells]
        found = [[names.index(x) for x in own if x in names] for own in _HEADERS.values()]
        if all(found):
            return index + 1, [own[0] for own in found], len(cells)
    if any(cells[0].startswith("/a/") for cells in rows):
        return 0, (2, 1, 3), 5  # ConceptNet's assertions: URI, relation, start, end, details.
    counts = [
        sum(bool(_CONCEPTNET_RELATION.fullmatch(cells[column])) for cells in rows if cells[2:])
        for column in range(3)
    ]
    return 0, ((1, 0, 2), (0, 1, 2), (0, 2, 1))[max((1, 0, 2), key=counts.__getitem__)], None


def _triple(cells: list[str], columns: Sequence[int], width: int | None) -> Triple | None:
    if len(cells) <= max(columns):
        raise ValueError(
            f"needs a head, a relation and a tail, but has only {' | '.join(cells)!r:.80}"
        )
    # Without a header, only a number may follow: anything else is likely a phrase that was split.
    for extra in cells[width or 3 :]:
        if width or not re.fullmatch(r"[-+\d.,eE]*", extra):
            raise ValueError(
                f"has a cell too many, {extra!r:.40}. Put a phrase in quotes, or name every column "
                "in a header with head, relation and tail"
            )
    chosen = [cells[column] for column in columns]
    if any(re.match(r"/c/(?!en/)|https?://", cell) for cell in chosen):
        return None
    triple = Triple(_name(chosen[0]), _relation(chosen[1]), _name(chosen[2]))
    for field, words, cell in zip(Triple._fields, triple, chosen, strict=True):
        if not 0 < len(words) <= MAX_WORDS:
            raise ValueError(f"the {field} needs 1 to {MAX_WORDS} words, but is {cell!r:.40}")
    return triple


def _name(cell: str) -> Words:
    """`/c/en/ice_cream/n` is "ice cream". An article is a word only where it stands alone."""
    name = re.sub(r"^/c/en/([^/]*).*", r"\1", cell).replace("_", " ")
    return words_of(name) or tuple(re.findall(r"\w+", name.casefold()))


def _relation(cell: str) -> Words:
    """`/r/UsedFor` is "used for"."""
    return _name(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"^/r/(.*/)?", "", cell)))
