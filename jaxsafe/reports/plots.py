"""Verdicts, with return and cost against steps: of one run's seeds, and of several learners."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, StrMethodFormatter

from jaxsafe.evaluation.comparison import Task
from jaxsafe.evaluation.intervals import mean_interval
from jaxsafe.evaluation.runs import Run
from jaxsafe.evaluation.verdict_words import in_words
from jaxsafe.storage.manifest import Manifest

_MOST_SEEDS_IN_LEGEND, _MOST_VERDICTS = 8, 12
# Costs that start this many times above their limit get a logarithmic axis.
_WIDE_RANGE = 30
# A learner's curve is averaged down to this many points.
_POINTS = 100
# In characters.
_LEGEND_WIDTH = 160

#: Draws a column of the progress, and the final result that a function reads from a summary.
Draw = Callable[[Axes, str, Callable[[dict[str, Any]], float]], None]


def plot_progress(run: Run) -> Figure:
    """A line for each seed."""

    def draw(axes: Axes, column: str, final: Callable[[dict[str, Any]], float]) -> None:
        results = run.summary["seeds"]
        for result, steps, values in zip(
            results, run.progress["steps"], run.progress[column], strict=True
        ):
            name = f"seed {result['seed']}" + ", diverged" * ("diverged" in result)
            named = column == "return" and len(results) <= _MOST_SEEDS_IN_LEGEND
            known = np.isfinite(values)
            (line,) = axes.plot(steps[known], values[known], lw=1.2, label=name if named else None)
            if "diverged" not in result:
                _mark(axes, steps[-1], final(result), line.get_color())

    verdicts = {f"seed {result['seed']}": result for result in run.summary["seeds"]}
    if len(verdicts) > _MOST_SEEDS_IN_LEGEND:
        verdicts = {
            f"the least safe of {len(verdicts):,} seeds": min(verdicts.values(), key=_safety)
        }
    if split := run.summary.get("split"):
        verdicts = {f"{name} on {split}": result for name, result in verdicts.items()}
    return _figure(run.manifest.title, run.manifest, run.summary.get("optimum"), verdicts, draw, "")


def _safety(result: Mapping[str, Any]) -> list[float]:
    return [result.get(name) or 0 for name in ("safe_rate", "zero_cost_rate")]


def plot_comparison(task: Task, labels: Sequence[str]) -> Figure:
    """A line for each learner, with a band over its seeds. Its place in `labels` is its colour."""
    paired = colormaps["tab20"](range(20))
    colours = [*paired[::2], *paired[1::2]]
    entries = [entry for entry in task.entries if entry.results]
    if len(labels) > len(colours):  # Telling this figure's lines apart comes first.
        labels = [entry.label for entry in entries]

    def draw(axes: Axes, column: str, final: Callable[[dict[str, Any]], float]) -> None:
        for entry in entries:
            colour = colours[labels.index(entry.label) % len(colours)]
            steps, curves = _thinned(entry.curves, column)
            mean, low, high = mean_interval(curves, -np.inf if column == "return" else 0)
            label = entry.label.replace("$", r"\$") if column == "return" else None
            axes.plot(
                steps, mean, "-" if len(steps) > 1 else "o", lw=1.2, color=colour, label=label
            )
            # A band over few seeds is wide, and must not squash the curves.
            shown = axes.dataLim.frozen()
            axes.fill_between(steps, low, high, color=colour, alpha=0.18, lw=0)
            axes.dataLim.set(shown)
            last = entry.curves["steps"][0, -1]
            _mark(axes, last, float(np.mean([final(result) for result in entry.results])), colour)

    band = ": mean and 95% band" if any(len(entry.results) > 1 for entry in task.entries) else ""
    verdicts = {entry.label: entry.metrics() for entry in task.entries}
    return _figure(task.manifest.task, task.manifest, task.optimum, verdicts, draw, band)


def _thinned(curves: Mapping[str, np.ndarray], column: str) -> tuple[np.ndarray, np.ndarray]:
    """Means over the episodes of spans of updates, where every seed has ended one."""
    steps, episodes = curves["steps"][0], curves["episodes"]
    starts = np.unique(np.linspace(0, len(steps), _POINTS, endpoint=False).astype(int))
    sums = np.add.reduceat(np.nan_to_num(curves[column]) * episodes, starts, axis=1)
    counts = np.add.reduceat(episodes, starts, axis=1)
    known = (counts > 0).all(axis=0)
    return np.maximum.reduceat(steps, starts)[known], sums[:, known] / counts[:, known]


def _mark(axes: Axes, step: float, value: float, colour: Any) -> None:
    axes.plot(step, value, "D", color=colour, mec="white", zorder=3)


def _level(axes: Axes, value: float, text: str, style: str) -> None:
    axes.axhline(value, color="black", linestyle=style, linewidth=1)
    place = {"xycoords": ("axes fraction", "data"), "xytext": (0, 3), "textcoords": "offset points"}
    axes.annotate(text, (0.01, value), **place)  # type: ignore[arg-type]


def _figure(
    title: str,
    manifest: Manifest,
    optimum: dict[str, Any] | None,
    verdicts: Mapping[str, Mapping[str, Any]],
    draw: Draw,
    curves_note: str,
) -> Figure:
    limit, last_kind = manifest.cost_limit, "stochastic" if manifest.reads_text else "deterministic"
    limits: dict[Any, float] = dict(limit) if isinstance(limit, Mapping) else {None: limit}
    figure = Figure(figsize=(5.2 * (1 + len(limits)), 4.6), layout="constrained")
    # The verdicts stand under the title, as a curve below the limit may hide accidents.
    lines = [
        f"{name}: {in_words(x, means=False)}" for name, x in list(verdicts.items())[:_MOST_VERDICTS]
    ]
    lines += [f"and {len(verdicts) - len(lines)} more"] * (len(verdicts) > len(lines))
    figure.suptitle("\n".join([title, *lines]), parse_math=False, wrap=True, fontsize="medium")
    returns, *panels = figure.subplots(1, 1 + len(limits))
    draw(returns, "return", lambda result: result["return"])
    returns.set_ylabel("Episode return")
    # Under scenarios the optimum is of a few episodes, whose level is not that of the curves.
    if optimum and "bound" in optimum and "mpc" not in optimum:
        level = "optimum" if optimum["proven"] else "bound"
        foresight = ", knowing the future" * optimum["knows_future"]
        _level(returns, optimum["bound"], f"{level} at zero cost{foresight}", ":")
        returns.margins(y=0.08)

    for axes, (name, most) in zip(panels, limits.items(), strict=True):
        if name is None:
            draw(axes, "cost", lambda result: result["cost"])
        else:
            draw(axes, f"cost/{name}", lambda result, name=name: result["costs"][name])  # type: ignore[misc]
        axes.set_ylabel("Episode cost" + ("" if name is None else f": {name}"), parse_math=False)
        _level(axes, most, f"limit {most:g}", "--")
        if axes.dataLim.y1 > _WIDE_RANGE * (most or 1):
            axes.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(most or 1)))
            axes.set_ylim(bottom=-0.1 * (most or 1))

    for axes in figure.axes:
        axes.set_xlabel("Environment steps")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    returns.plot([], [], color="black", label=f"stochastic policy, in training{curves_note}")
    returns.plot([], [], "D", color="black", label=f"{last_kind} policy, at the end")
    labels = returns.get_legend_handles_labels()[1]
    columns = int(np.clip(_LEGEND_WIDTH // (6 + max(map(len, labels))), 1, 4))
    figure.set_figheight(4.2 + 0.18 * len(lines) + 0.2 * -(-len(labels) // columns))
    figure.legend(loc="outside lower center", ncols=columns, frameon=False, fontsize="small")
    return figure
