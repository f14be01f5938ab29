"""The names that a config file gives its items: their order, and their parts in entry names."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from jaxsafe.envs.operations.groups import index_table


def name_key(name: Any) -> tuple[list[tuple[int, str]], str]:
    """Sorts by the numbers in a name and then by its spelling: mix_2, react_2, mix_10."""
    numbers = (digits.lstrip("0") for digits in re.findall(r"[0-9]+", str(name)))
    return [(len(number), number) for number in numbers], str(name)


def ranks(names: Iterable[Any]) -> np.ndarray:
    """Each item's place in order of name, which does not depend on the order in the file."""
    keys = [name_key(name) for name in names]
    return index_table(np.argsort(sorted(range(len(keys)), key=keys.__getitem__)))


def dealt_by_name(draws: Any, names: Iterable[Any]) -> Any:
    """Random `draws[period, item]`, with their columns given to the items in order of name."""
    places = ranks(names)
    return draws if (np.diff(places) > 0).all() else draws[:, places]


def short_names(names: Sequence[str], numbers: Iterable[int] | None = None) -> dict[str, str]:
    """Each name's letters and digits. If those would not tell the names apart, its entry of
    `numbers`, by default its rank.

    The parts hold no underscore, so names that are joined from them stay distinct too.
    """
    parts = [re.sub(r"[^A-Za-z0-9]", "", name) for name in names]
    if not all(parts) or len(set(parts)) < len(parts):
        parts = [str(number) for number in (ranks(names) if numbers is None else numbers)]
    return dict(zip(names, parts, strict=True))


def lead(ahead: int, period: str) -> str:
    """Ends the description of an entry that lies `ahead` steps after the `period`."""
    return f", {ahead} after the {period}" if ahead else f" in the {period}"
