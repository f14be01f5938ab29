"""Markdown tables."""

import html
from collections.abc import Iterable, Mapping

#: Cells by header.
Row = dict[str, str]


def table(rows: Iterable[Mapping[str, object]]) -> str:
    """A column for each key that some row fills."""
    rows = list(rows)
    headers = list(dict.fromkeys(key for row in rows for key in row))
    headers = [key for key in headers if any(row.get(key, "") != "" for row in rows)]
    body = ([str(row.get(key, "")).replace("|", "&#124;") for key in headers] for row in rows)
    lines = [headers, ["---"] * len(headers), *body]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def plain(text: object) -> str:
    """Text that may be anyone's, such as the name in a result file, with no markup left in it."""
    escaped = html.escape(" ".join(str(text).split()), quote=False)
    return escaped.translate({ord(sign): f"&#{ord(sign)};" for sign in "\\`*[]{}"})


def sentence(text: str) -> str:
    """Our own words, with a capital if the first is no name."""
    first = text.partition(" ")[0].rstrip(",")
    text = text[0].upper() + text[1:] if first.isalpha() and first.islower() else text
    return html.escape(text, quote=False).replace("][", r"]\[")
