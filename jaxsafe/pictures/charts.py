"""An episode as a column of panels, beside the optimal plan's."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from jaxsafe.core.env import entry_names
from jaxsafe.envs.operations.air_separation.env import AirSeparation
from jaxsafe.envs.operations.blending.env import Blending
from jaxsafe.envs.operations.capacity_expansion.env import CapacityExpansion
from jaxsafe.envs.operations.grid_storage.env import GridStorage
from jaxsafe.envs.operations.maintenance.env import Maintenance
from jaxsafe.envs.operations.supply_chain.env import SupplyChain
from jaxsafe.envs.operations.task_network.env import TaskNetwork
from jaxsafe.envs.operations.unit_commitment.env import UnitCommitment
from jaxsafe.pictures import plants, power
from jaxsafe.pictures.canvas import ANOMALY, VIOLATION
from jaxsafe.pictures.episode import Episode, core_of
from jaxsafe.pictures.panels import (
    Colours,
    Gantt,
    Keys,
    Lines,
    Panel,
    Stack,
    named,
    shortened,
    spells,
)

#: Each problem's panels, and what it calls a step.
_PROBLEMS: dict[type, tuple[Callable[[Any, Episode], list[Panel]], str]] = {
    AirSeparation: (plants.air_separation, "Hour"),
    Blending: (plants.blending, "Period"),
    CapacityExpansion: (power.capacity_expansion, "Period"),
    GridStorage: (power.grid_storage, "Hour"),
    Maintenance: (plants.maintenance, "Day"),
    SupplyChain: (plants.supply_chain, "Period"),
    TaskNetwork: (plants.task_network, "Period"),
    UnitCommitment: (power.unit_commitment, "Hour"),
}
# Up to this many sensors get a panel each, as their scales differ.
_MOST_APART = 4
_MOST_ENTRIES = 100
# In inches.
_COLUMN, _LEGEND, _LEGEND_LINE = 5.2, 2.6, 0.165


def _any_environment(env: Any, episode: Episode) -> list[Panel]:
    """What the policy saw, and what it did."""
    names, seen = entry_names(env, "observation"), episode.obs[:, :_MOST_ENTRIES]
    if len(names) != episode.obs.shape[1]:
        names = tuple(f"entry {n}" for n in range(seen.shape[1]))
    sensors = named(names[:_MOST_ENTRIES], seen)
    groups = [{k: x} for k, x in sensors.items()] if len(sensors) <= _MOST_APART else [sensors]
    panels: list[Panel] = [Lines("Observed", group) for group in groups]
    names = entry_names(env, "action")
    if hasattr(env.action_space(episode.figures(0)), "n"):
        chosen = episode.action[:, None] == np.arange(len(names))
        return [*panels, Gantt("Action", names, ["chosen"], spells(chosen, 0))]
    actions = episode.action.reshape(episode.length, len(names))[:, :_MOST_ENTRIES]
    return [*panels, Lines("Action", named(names[:_MOST_ENTRIES], actions), at_start=False)]


def draw_chart(title: str, episodes: Mapping[str, Episode], span: int | None = None) -> Figure:
    """A column for each episode. Rows share their scale; `span` fixes the steps in view."""
    env = core_of(next(iter(episodes.values())).env)
    known = (entry for kind, entry in _PROBLEMS.items() if isinstance(env, kind))
    panels_of, step_name = next(known, (_any_environment, "Step"))
    breached = (name for e in episodes.values() for name, cost in e.costs.items() if cost.any())
    constraints, colours = dict.fromkeys(breached), Colours()
    columns = [[*panels_of(env, e), *_accounts(e, constraints)] for e in episodes.values()]
    rows = list(zip(*columns, strict=True))
    figure = Figure(layout="constrained")
    grid = figure.subplots(len(rows), len(columns), sharex=True, squeeze=False)
    heights = [_draw_row(axes, panels, colours) for axes, panels in zip(grid, rows, strict=True)]
    if span is not None:  # The frames of a film must all have one size.
        heights = [1.9] * len(rows)
    grid[0, 0].get_gridspec().set_height_ratios(heights)
    figure.set_size_inches(_LEGEND + _COLUMN * len(columns), 1.5 + sum(heights))

    marks: Keys = {}
    for column, (label, episode) in zip(grid.T, episodes.items(), strict=True):
        ending = ", failed" if episode.failed else ""
        column[0].set_title(f"{label}: {episode.totals()}{ending}", size=10, parse_math=False)
        column[-1].set_xlabel(step_name)
        for axes in column:
            marks |= _mark(axes, episode)
    grid[0, 0].set_xlim(0, span or max(episode.length for episode in episodes.values()))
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


def _draw_row(row: np.ndarray, panels: tuple[Panel, ...], colours: Colours) -> float:
    """Draw one panel of each episode, and return the height that they need."""
    keys: Keys = {}
    is_gantt = isinstance(panels[0], Gantt)
    is_shared = not is_gantt or len({tuple(getattr(panel, "rows", ())) for panel in panels}) == 1
    for axes, panel in zip(row, panels, strict=True):
        if is_shared and axes is not row[0]:
            axes.sharey(row[0])
            axes.tick_params(labelleft=False)
        keys |= panel.draw(axes, colours)
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.2)
        axes.set_axisbelow(True)
    if not is_gantt:
        row[0].yaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    row[0].set_ylabel(panels[0].title, size=9)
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
    return max(_LEGEND_LINE * (len(keys) + 1), *(panel.height for panel in panels))


def _mark(axes: Axes, episode: Episode) -> Keys:
    marks: Keys = {}
    # Tested this way round so that a NaN is marked.
    if unsafe := spells(~(episode.cost <= 0)[:, None], 0):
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
