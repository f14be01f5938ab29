"""Drawing a chart's panels with Matplotlib."""

from collections.abc import Iterable, Mapping
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch

from jaxsafe.core.errors import InputError
from jaxsafe.envs.panels import MOST_SERIES, Gantt, Lines, Panel, Stack

# Red and orange are left for violations and anomalies.
PALETTE = (
    *("#3b75af", "#59a14f", "#8e6bb8", "#e3c13b", "#4fb8c4"),
    *("#9c755f", "#e58ac0", "#1f3d63", "#a9c95a", "#8c8c8c"),
)
MOST_ROWS = 30
_LONGEST_NAME = 28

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


def shortened(name: str) -> str:
    name = " ".join(name.split())
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


def finite(values: Any) -> np.ndarray:
    return np.where(np.isfinite(values), values, np.nan)


def _steps(axes: Axes, values: np.ndarray, **style: Any) -> Any:
    held = np.append(finite(values), finite(values[-1:]))
    return axes.plot(np.arange(len(held)), held, drawstyle="steps-post", **style)[0]


def draw_panel(panel: Panel, axes: Axes, colours: Colours, steps: int) -> Keys:
    if isinstance(panel, Gantt):
        return _gantt(panel, axes, colours)
    if isinstance(panel, Stack):
        return _stack(panel, axes, colours, steps)
    return _lines(panel, axes, colours, steps)


def height_of(panel: Panel) -> float:
    """In inches."""
    if isinstance(panel, Gantt):
        return max(1.1, 0.4 + 0.19 * min(len(panel.rows), MOST_ROWS))
    return panel.height if isinstance(panel, Stack) else 1.45


def _checked(panel: Panel, series: Mapping[str, Any], *lengths: int) -> dict[str, np.ndarray]:
    arrays = {str(name): np.asarray(values, float) for name, values in series.items()}
    for name, values in arrays.items():
        if values.ndim != 1 or len(values) not in lengths:
            raise InputError(
                f"In the panel {panel.title!r}, {name!r} has the shape {values.shape}, but needs "
                f"{' or '.join(map(str, lengths))} values for an episode of {lengths[0]} steps."
            )
    return arrays


def _stack(panel: Stack, axes: Axes, colours: Colours, steps: int) -> Keys:
    series, keys = list(_checked(panel, panel.series, steps).items()), {}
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
    lines = _checked(panel, panel.lines, steps)
    for style, (name, values) in zip(cycle(("-", ":", "--", "-.")), lines.items()):
        keys[name] = _steps(axes, values, color="black", lw=1.3, ls=style)
    return keys


def _lines(panel: Lines, axes: Axes, colours: Colours, steps: int) -> Keys:
    keys: Keys = {}
    series = _checked(panel, panel.series, steps, steps + 1)
    crowd = len(series) - (MOST_SERIES - 1) if len(series) > MOST_SERIES else 0
    palette = colours.of(list(series)[: len(series) - crowd])
    for name, values in series.items():
        is_named, colour = name in palette, palette.get(name, "#bbbbbb")
        style: dict[str, Any] = {"color": colour, "lw": 1.5}
        if not is_named:
            style |= {"lw": 0.5, "zorder": 1.5}
        if len(values) > steps:
            (line,) = axes.plot(finite(values), **style)
        else:
            line = _steps(axes, values, **style)
        keys[name if is_named else f"{crowd:,} more"] = line
        for limit in panel.limits.get(name, ()) if is_named else ():
            held = _checked(panel, {name: limit if np.ndim(limit) else [limit] * steps}, steps)
            _steps(axes, held[name], color=colour, lw=1, ls=":", scaley=False)
    dotted = [axes.axhline(level, color="black", lw=0.9, ls=":") for level in panel.levels]
    if dotted or panel.limits:
        keys["limit"] = axes.plot([], [], color="black", lw=0.9, ls=":")[0]
    return keys


def _gantt(panel: Gantt, axes: Axes, colours: Colours) -> Keys:
    bars, shown = [bar for bar in panel.bars if bar.row < MOST_ROWS], panel.rows[:MOST_ROWS]
    outlines = [
        [
            (x, y - 0.4 * fill),
            (x + dx, y - 0.4 * fill),
            (x + dx, y + 0.4 * fill),
            (x, y + 0.4 * fill),
        ]
        for y, x, dx, _, fill in bars
    ]
    kinds = panel.kinds[: MOST_SERIES - 1]
    more = [f"{len(panel.kinds) - len(kinds):,} more"] * (len(panel.kinds) > len(kinds))
    palette = colours.of(labels := [*kinds, *more])
    faces = [palette[labels[min(bar.kind, len(kinds))]] for bar in bars]
    axes.add_collection(PolyCollection(outlines, fc=faces, ec="white", lw=0.6, zorder=2))
    axes.set_yticks(range(len(shown)), map(shortened, shown), parse_math=False)
    axes.set_ylim(len(shown) - 0.5, -0.5)
    keys = {label: Patch(color=palette[label]) for label in labels}
    if hidden := len(panel.rows) - len(shown):
        keys[f"{hidden:,} more rows not shown"] = Patch(visible=False)
    return keys
