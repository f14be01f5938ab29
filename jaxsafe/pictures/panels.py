"""The parts that charts are made of. Step t fills the span from t - 1 to t."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch

# Red and orange are kept for violations and anomalies.
PALETTE = (
    *("#3b75af", "#59a14f", "#8e6bb8", "#e3c13b", "#4fb8c4"),
    *("#9c755f", "#e58ac0", "#1f3d63", "#a9c95a", "#8c8c8c"),
)
MOST_SERIES = len(PALETTE)
MOST_ROWS = 30
_LONGEST_NAME = 28

Series = Mapping[str, np.ndarray]
#: What a panel adds to its row's legend.
Keys = dict[str, Any]


class Colours:
    """Gives a name the same colour in every panel of a chart, as far as the palette allows."""

    def __init__(self) -> None:
        self._given: dict[str, str] = {}

    def of(self, names: Iterable[str]) -> dict[str, str]:
        """Distinct colours for up to `MOST_SERIES` names."""
        chosen: dict[str, str] = {}
        for name in sorted(names, key=lambda name: name not in self._given):
            wishes = (self._given.get(name), *PALETTE)
            chosen[name] = next(c for c in wishes if c and c not in chosen.values())
        self._given = chosen | self._given
        return chosen


def named(names: Iterable[Any], columns: np.ndarray, form: str = "{}") -> dict[str, np.ndarray]:
    """The columns of `[steps, names]`, by label."""
    return {form.format(name): column for name, column in zip(names, columns.T, strict=True)}


def piled(machines: Series, extras: Series) -> Series:
    """The extras on top, unless a stack would then merge them with the last of many machines."""
    fits = len(machines) + len(extras) <= MOST_SERIES
    return {**machines, **extras} if fits else {**extras, **machines}


def shortened(name: str) -> str:
    name = " ".join(name.split())
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


def finite(values: Any) -> np.ndarray:
    return np.where(np.isfinite(values), values, np.nan)


def _steps(axes: Axes, values: np.ndarray, **style: Any) -> Any:
    held = np.append(finite(values), finite(values[-1:]))
    return axes.plot(np.arange(len(held)), held, drawstyle="steps-post", **style)[0]


@dataclass(frozen=True)
class Stack:
    """Amounts in each step, piled up from zero, under the lines that they should meet."""

    title: str
    series: Series
    lines: Series = field(default_factory=dict)
    height: float = 1.9

    def draw(self, axes: Axes, colours: Colours) -> Keys:
        series, keys = list(self.series.items()), {}
        if len(series) > MOST_SERIES:
            rest = series[MOST_SERIES - 1 :]
            total = np.sum([values for _, values in rest], axis=0)
            series[MOST_SERIES - 1 :] = [(f"{len(rest):,} more", total)]
        above = below = np.zeros(1)
        palette = colours.of(name for name, _ in series)
        for name, values in series:
            colour = palette[name]
            values = np.nan_to_num(np.append(values, values[-1:]), posinf=0, neginf=0)
            base = np.where(values < 0, below, above)
            above, below = above + values.clip(min=0), below + values.clip(max=0)
            edges = np.arange(len(values))
            keys[name] = axes.fill_between(edges, base, base + values, step="post", fc=colour, lw=0)
        for style, (name, values) in zip(("-", ":"), self.lines.items(), strict=False):
            keys[name] = _steps(axes, values, color="black", lw=1.3, ls=style)
        return keys


@dataclass(frozen=True)
class Lines:
    """Levels, such as stocks. With `at_start` they begin with their value before the first step."""

    title: str
    series: Series
    #: For some series, the limits in each step, drawn dotted in its colour.
    limits: Mapping[str, Sequence[np.ndarray]] = field(default_factory=dict)
    #: Limits that all series share.
    levels: Sequence[float] = ()
    at_start: bool = True
    height = 1.45

    def draw(self, axes: Axes, colours: Colours) -> Keys:
        keys: Keys = {}
        crowd = len(self.series) - (MOST_SERIES - 1) if len(self.series) > MOST_SERIES else 0
        palette = colours.of(list(self.series)[: len(self.series) - crowd])
        for name, values in self.series.items():
            is_named, colour = name in palette, palette.get(name, "#bbbbbb")
            style: dict[str, Any] = {"color": colour, "lw": 1.5}
            if not is_named:
                style |= {"lw": 0.5, "zorder": 1.5}
            if self.at_start:
                (line,) = axes.plot(finite(values), **style)
            else:
                line = _steps(axes, values, **style)
            keys[name if is_named else f"{crowd:,} more"] = line
            for limit in self.limits.get(name, ()) if is_named else ():
                _steps(axes, limit, color=colour, lw=1, ls=":", scaley=False)
        dotted = [axes.axhline(level, color="black", lw=0.9, ls=":") for level in self.levels]
        if dotted or self.limits:
            keys["limit"] = axes.plot([], [], color="black", lw=0.9, ls=":")[0]
        return keys


class Bar(NamedTuple):
    row: int
    start: float
    length: float
    #: Its place in the chart's `kinds`.
    kind: int
    #: The share of the row's height that it takes.
    fill: float = 1.0


def spells(flags: np.ndarray, kind: int) -> list[Bar]:
    """A bar for each unbroken run of true values in the columns of `[steps, rows]`."""
    edges = np.diff(flags.T.astype(int), prepend=0, append=0)
    starts, ends = np.argwhere(edges > 0).tolist(), np.argwhere(edges < 0).tolist()
    return [
        Bar(row, start, end - start, kind)
        for (row, start), (_, end) in zip(starts, ends, strict=True)
    ]


@dataclass(frozen=True)
class Gantt:
    """What each machine does, and when."""

    title: str
    rows: Sequence[str]
    kinds: Sequence[str]
    bars: Sequence[Bar]

    @property
    def height(self) -> float:
        return max(1.1, 0.4 + 0.19 * min(len(self.rows), MOST_ROWS))

    def draw(self, axes: Axes, colours: Colours) -> Keys:
        bars, shown = [bar for bar in self.bars if bar.row < MOST_ROWS], self.rows[:MOST_ROWS]
        outlines = [
            [
                (x, y - 0.4 * fill),
                (x + dx, y - 0.4 * fill),
                (x + dx, y + 0.4 * fill),
                (x, y + 0.4 * fill),
            ]
            for y, x, dx, _, fill in bars
        ]
        kinds = self.kinds[: MOST_SERIES - 1]
        more = [f"{len(self.kinds) - len(kinds):,} more"] * (len(self.kinds) > len(kinds))
        palette = colours.of(labels := [*kinds, *more])
        faces = [palette[labels[min(bar.kind, len(kinds))]] for bar in bars]
        axes.add_collection(PolyCollection(outlines, fc=faces, ec="white", lw=0.6, zorder=2))
        axes.set_yticks(range(len(shown)), map(shortened, shown), parse_math=False)
        axes.set_ylim(len(shown) - 0.5, -0.5)
        keys = {label: Patch(color=palette[label]) for label in labels}
        if hidden := len(self.rows) - len(shown):
            keys[f"{hidden:,} more rows not shown"] = Patch(visible=False)
        return keys


Panel = Stack | Lines | Gantt
