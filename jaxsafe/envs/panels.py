"""What an environment's `chart(episode)` returns: panels, as plain data. Nothing here draws.

Step t fills the span from t - 1 to t. A series has a value for each step.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from jaxsafe.envs.episode import Episode

__all__ = ["Bar", "Episode", "Gantt", "Lines", "Stack", "bars_where", "named"]

#: A panel names this many series, and sums up or counts the rest.
MOST_SERIES = 10

Series = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Stack:
    """A stacked chart of amounts in each step, with optional `lines` such as a demand."""

    title: str
    series: Series
    lines: Series = field(default_factory=dict)
    #: In inches.
    height: float = 1.9


@dataclass(frozen=True)
class Lines:
    """A line chart of levels, such as stocks. A series may have an extra, initial value."""

    title: str
    series: Series
    #: For some series, their limits, drawn dotted in their colour: numbers, or series.
    limits: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    #: Limits that all series share.
    levels: Sequence[float] = ()


class Bar(NamedTuple):
    """A bar of a `Gantt` chart. `row` and `kind` are indices into its `rows` and `kinds`."""

    row: int
    start: float
    length: float
    kind: int
    #: The share of the row's height that it takes.
    fill: float = 1.0


@dataclass(frozen=True)
class Gantt:
    """A chart of what each machine does, and when. `bars_where` makes the `bars`."""

    title: str
    rows: Sequence[str]
    kinds: Sequence[str]
    bars: Sequence[Bar]


Panel = Stack | Lines | Gantt


def named(names: Iterable[Any], columns: np.ndarray, form: str = "{}") -> dict[str, np.ndarray]:
    """The columns of `[steps, names]`, by label."""
    return {form.format(name): column for name, column in zip(names, columns.T, strict=True)}


def piled(machines: Series, extras: Series) -> Series:
    """The extras on top, unless a stack would then merge them with the last of many machines."""
    fits = len(machines) + len(extras) <= MOST_SERIES
    return {**machines, **extras} if fits else {**extras, **machines}


def bars_where(flags: np.ndarray, kind: int) -> list[Bar]:
    """A bar for each unbroken run of true values in the columns of `[steps, rows]`."""
    edges = np.diff(flags.T.astype(int), prepend=0, append=0)
    starts, ends = np.argwhere(edges > 0).tolist(), np.argwhere(edges < 0).tolist()
    return [
        Bar(row, start, end - start, kind)
        for (row, start), (_, end) in zip(starts, ends, strict=True)
    ]


def stocks(title: str, names: Sequence[str], stock: np.ndarray, *limits: np.ndarray) -> Lines:
    """The columns of `stock`, each under its own column of the `limits`."""
    bounds = {name: [limit[:, n] for limit in limits] for n, name in enumerate(names)}
    return Lines(title, named(names, stock), bounds)


def loading(title: str, lines: Iterable[str], flows: np.ndarray, limits: np.ndarray) -> Lines:
    """The flows on a network's lines, as shares of their limits."""
    return Lines(title, named(lines, flows / np.where(limits > 0, limits, np.nan)), levels=(-1, 1))
