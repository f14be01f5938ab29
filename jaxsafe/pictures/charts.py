"""An episode as a column of panels, beside the optimal plan's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from jaxsafe.core.env import entry_names
from jaxsafe.core.errors import InputError
from jaxsafe.core.wrappers import core_of, has_hook
from jaxsafe.envs.panels import Episode, Gantt, Lines, Panel, Stack, bars_where, named
from jaxsafe.pictures.canvas import ANOMALY, VIOLATION
from jaxsafe.pictures.panels import Colours, Keys, draw_panel, height_of, shortened

# Up to this many sensors get a panel each, as their scales differ.
_MOST_APART = 4
_MOST_ENTRIES = 100
# In inches.
_COLUMN, _LEGEND, _LEGEND_LINE = 5.2, 2.6, 0.165


def _panels(env: Any, episode: Episode) -> list[Panel]:
    if not has_hook(env, "chart"):
        return _default_panels(env, episode)
    panels = env.chart(episode)
    if not isinstance(panels, list | tuple) or not all(isinstance(x, Panel) for x in panels):
        raise InputError(
            f"The chart of {env.name} must be a list of Lines, Stack and Gantt from "
            f"jaxsafe.envs.panels, not {panels!r:.60}."
        )
    return list(panels)


def _default_panels(env: Any, episode: Episode) -> list[Panel]:
    """What the policy observed, and what it did."""
    names, obs = entry_names(env, "observation"), episode.obs[:, :_MOST_ENTRIES]
    if len(names) != episode.obs.shape[1]:
        names = tuple(f"entry {n}" for n in range(obs.shape[1]))
    sensors = named(names[:_MOST_ENTRIES], obs)
    groups = [{k: x} for k, x in sensors.items()] if len(sensors) <= _MOST_APART else [sensors]
    panels: list[Panel] = [Lines("Observed", group) for group in groups]
    names = entry_names(env, "action")
    if hasattr(env.action_space(episode.params_at(0)), "n"):
        chosen = episode.action[:, None] == np.arange(len(names))
        return [*panels, Gantt("Action", names, ["chosen"], bars_where(chosen, 0))]
    actions = episode.action.reshape(episode.length, len(names))[:, :_MOST_ENTRIES]
    return [*panels, Lines("Action", named(names[:_MOST_ENTRIES], actions))]


def draw_chart(title: str, episodes: Mapping[str, Episode], span: int | None = None) -> Figure:
    """A column for each episode. Rows share their scale; `span` fixes the steps in view."""
    env = core_of(next(iter(episodes.values())).env)
    breached = (name for e in episodes.values() for name, cost in e.costs.items() if cost.any())
    constraints, colours = dict.fromkeys(breached), Colours()
    columns = [[*_panels(env, e), *_accounts(e, constraints)] for e in episodes.values()]
    if len({tuple(map(type, column)) for column in columns}) > 1:
        raise InputError(f"The chart of {env.name} must have the same panels for every episode.")
    lengths = [episode.length for episode in episodes.values()]
    rows = list(zip(*columns, strict=True))
    figure = Figure(layout="constrained")
    grid = figure.subplots(len(rows), len(columns), sharex=True, squeeze=False)
    heights = [_draw_row(*row, lengths, colours) for row in zip(grid, rows, strict=True)]
    if span is not None:  # The frames of a film must all have one size.
        heights = [1.9] * len(rows)
    grid[0, 0].get_gridspec().set_height_ratios(heights)
    figure.set_size_inches(_LEGEND + _COLUMN * len(columns), 1.5 + sum(heights))

    marks: Keys = {}
    for column, (label, episode) in zip(grid.T, episodes.items(), strict=True):
        ending = ", failed" if episode.failed else ""
        column[0].set_title(f"{label}: {episode.totals()}{ending}", size=10, parse_math=False)
        column[-1].set_xlabel(getattr(env, "step_name", "Step"), parse_math=False)
        for axes in column:
            marks |= _mark(axes, episode)
    grid[0, 0].set_xlim(0, span or max(lengths))
    grid[0, 0].xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    grid[-1, 0].set_ylim(0, None if any(e.cost.any() for e in episodes.values()) else 1)
    figure.align_ylabels()
    # Wrapping would measure the text as mathematics, unless its dollar signs are escaped.
    figure.suptitle(title.replace("$", r"\$"), size=11, wrap=True)
    if marks:
        figure.legend(marks.values(), marks, loc="outside lower center", ncols=2, frameon=False)
    return figure


def _accounts(episode: Episode, constraints: Mapping[str, Any]) -> list[Panel]:
    costs = {name: episode.costs.get(name, np.zeros(episode.length)) for name in constraints}
    earned = {"return so far": np.append(0, episode.reward.cumsum())}
    return [Lines("Return", earned), Stack("Cost", costs, height=1.2)]


def _draw_row(row: Any, panels: tuple[Panel, ...], lengths: list[int], colours: Colours) -> float:
    """Draw one panel of each episode, and return the height that they need."""
    keys: Keys = {}
    is_gantt = isinstance(panels[0], Gantt)
    is_shared = not is_gantt or len({tuple(getattr(panel, "rows", ())) for panel in panels}) == 1
    for axes, panel, steps in zip(row, panels, lengths, strict=True):
        if is_shared and axes is not row[0]:
            axes.sharey(row[0])
            axes.tick_params(labelleft=False)
        keys |= draw_panel(panel, axes, colours, steps)
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.2)
        axes.set_axisbelow(True)
    if not is_gantt:
        row[0].yaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    row[0].set_ylabel(panels[0].title, size=9, parse_math=False)
    if keys:
        legend = row[-1].legend(
            keys.values(),
            [""] * len(keys),
            loc="center left",
            bbox_to_anchor=(1.01, 0.5),
            **{"frameon": False, "fontsize": 8, "labelspacing": 0.3},
        )
        for text, name in zip(legend.get_texts(), keys, strict=True):
            text.set(text=shortened(name), parse_math=False)
    return max(_LEGEND_LINE * (len(keys) + 1), *map(height_of, panels))


def _mark(axes: Axes, episode: Episode) -> Keys:
    marks: Keys = {}
    # Tested this way round so that a NaN is marked.
    if unsafe := bars_where(~(episode.cost <= 0)[:, None], 0):
        spans = [(bar.start, bar.length) for bar in unsafe]
        style: dict[str, Any] = {
            "color": VIOLATION,
            "lw": 0,
            "transform": axes.get_xaxis_transform(),
        }
        limits = axes.dataLim.frozen()
        axes.broken_barh(spans, (0, 1), alpha=0.08, zorder=0, **style)
        marks["a step with a cost"] = axes.broken_barh(spans, (0.97, 0.03), zorder=3, **style)
        axes.dataLim.set(limits)
    if episode.onset is not None and episode.is_anomalous(episode.length):
        onset = axes.axvline(episode.onset, color=ANOMALY, lw=1.8, ls="--", zorder=4)
        marks[f"the anomaly begins, after step {episode.onset:,}"] = onset
    return marks
