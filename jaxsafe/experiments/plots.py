"""The plot of a run's return and cost."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, StrMethodFormatter

from jaxsafe.experiments.runs import Run

_MOST_SEEDS_IN_LEGEND = 8
# Costs that start this many times above their limit get a logarithmic axis.
_WIDE_RANGE = 30


def plot_progress(run: Run) -> Figure:
    """Return and cost against steps for each seed, with the limit and the deterministic result."""
    limit, results = run.manifest.cost_limit, run.summary["seeds"]
    limits = dict(limit) if isinstance(limit, Mapping) else {None: limit}
    figure = Figure(figsize=(5.2 * (1 + len(limits)), 4.2), layout="constrained")
    figure.suptitle(run.manifest.title, parse_math=False, wrap=True)
    returns, *panels = figure.subplots(1, 1 + len(limits))
    _draw(returns, run, "return", [result["return"] for result in results], "Episode return")

    for axes, (name, most) in zip(panels, limits.items(), strict=True):
        column = "cost" if name is None else f"cost/{name}"
        finals = [result["cost"] if name is None else result["costs"][name] for result in results]
        _draw(axes, run, column, finals, "Episode cost" + ("" if name is None else f": {name}"))
        axes.axhline(most, color="black", linestyle="--", linewidth=1)
        axes.annotate(
            f"limit {most:g}",
            (0.01, most),
            xycoords=("axes fraction", "data"),
            xytext=(0, 3),
            textcoords="offset points",
        )
        if np.nanmax(run.progress[column], initial=0) > _WIDE_RANGE * (most or 1):
            axes.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(most or 1)))
            axes.set_ylim(bottom=-0.1 * (most or 1))
            axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))

    returns.plot([], [], color="grey", label="sampled play, in training")
    returns.plot([], [], "D", color="grey", label="deterministic play, at the end")
    figure.legend(loc="outside lower center", ncols=5, frameon=False)
    return figure


def _draw(axes: Axes, run: Run, column: str, finals: list[float], label: str) -> None:
    seeds = run.manifest.seeds
    for seed, steps, values, final in zip(
        seeds, run.progress["steps"], run.progress[column], finals, strict=True
    ):
        named = column == "return" and len(seeds) <= _MOST_SEEDS_IN_LEGEND
        known = ~np.isnan(values)
        (line,) = axes.plot(
            steps[known], values[known], linewidth=1.2, label=f"seed {seed}" if named else None
        )
        axes.plot(steps[-1], final, "D", color=line.get_color(), mec="white", zorder=3)
    axes.set_xlabel("Environment steps")
    axes.set_ylabel(label, parse_math=False)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
