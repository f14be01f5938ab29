"""Config entries that are keyed by label or by period, and the checks on their keys."""

import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainSerializer

from jaxsafe.core.config import Count, NonNegative, PositiveCount, parsed_keys, require
from jaxsafe.core.errors import suggestion

#: A value for each period, as {"1": 20.5, "2": 22}.
Series = Annotated[dict[PositiveCount, NonNegative], parsed_keys]


def label(entry: Any) -> str:
    """A key as a file bars_where it."""
    return entry if isinstance(entry, str) else str(entry).replace(" ", "")


def _parse_pair(key: Any) -> Any:
    if not isinstance(key, str):
        return key
    match = re.fullmatch(r"\s*\(\s*(\d+)\s*,\s*(\d+)\s*\)\s*", key)
    if match is None:
        raise ValueError('a pair is written "(i,j)", such as "(2,1)"')
    return int(match[1]), int(match[2])


#: Two numbers as one key, written "(2,1)".
Pair = Annotated[tuple[Count, Count], BeforeValidator(_parse_pair), PlainSerializer(label)]


def require_known(key: str, entries: Collection[Any], known: Collection[Any], item: str) -> None:
    """Inside a validator, refuse any of `entries` that is not `known`."""
    allowed = set(known)
    for entry in entries:
        if entry not in allowed:
            hint = suggestion(entry, known) if isinstance(entry, str) else ""
            require(False, key, f"there is no {item} {label(entry)}. {hint}".strip())


def require_each(key: str, entries: Mapping[Any, Any], known: Collection[Any], item: str) -> None:
    """Inside a validator, refuse `entries` unless its keys are exactly those `known`."""
    require_known(key, entries, known, item)
    for entry in known:
        require(entry in entries, key, f"has no entry for {item} {label(entry)}")


def require_periods(key: str, series: Mapping[int, Any], last: int, period: str = "period") -> None:
    """Inside a validator, refuse a series that lacks any of the periods 1 to `last`."""
    for number in range(1, last + 1):
        require(number in series, key, f"needs {period}s 1 to {last}, but has no {period} {number}")
