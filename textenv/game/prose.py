"""The interpreter's ways with words: lists, numbers, and descriptions with conditions in them."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

THE_END, YOU_LOST = "*** The End ***", "*** You lost! ***"
SCORE_SENTENCE = re.compile(r"\n?Your score (?:has just gone up|changed) by [a-z, -]+ points?\.")

_UNITS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen"),
    "nineteen",
)
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_QUOTE = re.compile(r"((?<=[^\W\d_])'(?=[^\W\d_])|(?<![^\]])'(?=s(?![^ \[])))|'")
_DIRECTIVE = re.compile(r"\[([^\[\]]*)\]")
_STEADY = re.compile(
    r"(else |otherwise )?if (?!.*\b((un)?visited|random|turns?|time|score)\b).+|otherwise|else"
    r"|end if|(line|paragraph) break|(a |the )?list of things .+"
)


class Unrenderable(Exception):
    """Says what only the interpreter can write."""


def in_words(number: int) -> str:
    if number < 0:
        return f"minus {in_words(-number)}"
    if number < 20:
        return _UNITS[number]
    if number < 100:
        return _TENS[number // 10 - 2] + f"-{_UNITS[number % 10]}" * bool(number % 10)
    size, name = (100, "hundred") if number < 1000 else (1000, "thousand")
    many, rest = divmod(number, size)
    tail = f"{' and' if rest < 100 else ''} {in_words(rest)}" if rest else ""
    return f"{in_words(many)} {name}{tail}"


def points(number: int) -> str:
    return f"{in_words(number)} point{'s' * (abs(number) > 1)}"


def score_sentence(change: int) -> str:
    return f"Your score {'has just gone up' if change > 0 else 'changed'} by {points(change)}."


def rescored(text: str, change: int) -> str:
    """`text`, announcing this change of score in place of its own."""
    lines = SCORE_SENTENCE.sub("", text).splitlines()
    if change and not text.endswith(YOU_LOST):
        lines.insert(len(lines) - text.endswith(THE_END), score_sentence(change))
    return "\n".join(lines)


def article(name: str) -> str:
    return "an" if name[:1].lower() in "aeiou" else "a"


def listed(items: Sequence[str]) -> str:
    if len(items) < 2:
        return items[0] if items else "nothing"
    return f"{', '.join(items[:-1])} and {items[-1]}"


def with_quotes(text: str) -> str:
    """Inform prints a single quote as a double one, unless it stands between two letters.

    An "'s" that opens a text, or follows a directive, stays as it is too.
    """
    return _QUOTE.sub(lambda match: match[1] or '"', text)


def tidy(text: str) -> str:
    """Without empty lines and repeated spaces."""
    while "  " in text:
        text = text.replace("  ", " ")
    return "\n".join(filter(None, map(str.strip, text.splitlines())))


def is_steady(text: str) -> bool:
    """Whether a description reads the same for as long as no thing moves or changes."""
    return all(map(_STEADY.fullmatch, _DIRECTIVE.findall(text)))


class Piece(NamedTuple):
    """The first text whose tests all pass. A text is a list of strings and functions."""

    options: list[tuple[list[Callable[[Any], bool]], list[Any]]]


def parse_template(
    text: str,
    test: Callable[[str], Callable[[Any], bool]],
    substitute: Callable[[str], Any],
) -> list[Piece]:
    """`test` and `substitute` read the conditions and the other directives in square brackets."""
    pieces, is_open = [Piece([([], [])])], False
    for index, part in enumerate(_DIRECTIVE.split(with_quotes(text))):
        branch = re.fullmatch(r"(else |otherwise )?if (.+)|otherwise|else|end if", part)
        if index % 2 == 0 or not branch:
            pieces[-1].options[-1][1].append(substitute(part) if index % 2 else part)
            continue
        if is_open == part.startswith("if "):
            raise Unrenderable(f"a description has [{part}] out of place")
        if part.startswith("if ") or part == "end if":
            pieces.append(Piece([]))
        is_open = part != "end if"
        pieces[-1].options.append(([*map(test, branch[2].split(" and "))] if branch[2] else [], []))
    return pieces


def render(pieces: list[Piece], scene: Any) -> str:
    written: list[str] = []
    for piece in pieces:
        for tests, parts in piece.options:
            for test in tests:
                if not test(scene):
                    break
            else:
                for part in parts:
                    written.append(part if isinstance(part, str) else part(scene))
                break
    return tidy("".join(written))
