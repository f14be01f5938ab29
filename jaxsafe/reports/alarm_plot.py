"""A log's alarms: the evidence, and the readings of the sensors that they suspect."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxsafe.core.formatting import counted

_MOST_SENSORS, _MOST_EPISODES, _MOST_POINTS, _LONGEST_NAME = 4, 100, 20_000, 24


class Trace(NamedTuple):
    """A log's episodes, end to end."""

    readings: np.ndarray
    sensors: list[str]
    #: The least and the most of 99% of each sensor's nominal readings.
    band: np.ndarray
    #: The row at which each episode begins.
    firsts: np.ndarray
    level: np.ndarray
    threshold: float
    #: Each alarm's first and last row, and the sensor that it suspects or -1.
    spans: list[tuple[int, int, int]]


def plot_alarms(name: str, trace: Trace) -> Figure:
    """The most suspected sensors get a panel each; if there is none, the first ones do."""
    suspected = Counter[int]()
    for first, last, sensor in trace.spans:
        suspected[sensor] += last - first + 1
    shown = [x for x, _ in suspected.most_common() if x >= 0] or range(len(trace.sensors))
    shown = shown[:_MOST_SENSORS]
    figure = Figure(figsize=(11, 2.6 + 1.6 * len(shown)), layout="constrained")
    top, *panels = figure.subplots(1 + len(shown), sharex=True)
    figure.suptitle(f"{name}: {counted((len(trace.spans),), 'alarm')}", parse_math=False, wrap=True)

    ceiling = 2 * max(trace.threshold, 1)
    _line(top, np.clip(trace.level, 0, ceiling), "0.25")
    top.axhline(trace.threshold, color="C3", ls="--", lw=1, label="threshold")
    top.set(ylabel="Evidence", ylim=(0, ceiling), xlim=(0, len(trace.level)))
    _shade(top, trace.spans, "alarm")
    for axes, sensor in zip(panels, shown, strict=True):
        label = "99% of nominal readings" if axes is panels[0] else None
        axes.axhspan(*trace.band[:, sensor], color="C2", alpha=0.12, lw=0, label=label)
        _line(axes, trace.readings[:, sensor], "C0")
        axes.set_ylabel(trace.sensors[sensor][:_LONGEST_NAME], parse_math=False)
        _shade(axes, [span for span in trace.spans if span[2] == sensor], None)
    for axes in (top, *panels) if len(trace.firsts) <= _MOST_EPISODES else ():
        across = axes.get_xaxis_transform()
        axes.vlines(trace.firsts[1:], 0, 1, transform=across, color="0.8", lw=0.6, zorder=0)
    panels[-1].set_xlabel("Row" + ", with the episodes end to end" * (len(trace.firsts) > 1))
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def _line(axes: Axes, values: np.ndarray, colour: str) -> None:
    """A long series is drawn by the least and the most of each block, so no spike is lost."""
    rows, values = np.arange(len(values)), np.where(np.isfinite(values), values, np.nan)
    if (block := len(values) // _MOST_POINTS) > 1:
        ends = [extreme.reduceat(values, rows[::block]) for extreme in (np.fmin, np.fmax)]
        rows, values = np.repeat(rows[::block], 2), np.column_stack(ends).ravel()
    axes.plot(rows, values, color=colour, lw=0.7)


def _shade(axes: Axes, spans: Any, label: str | None) -> None:
    bars = [(first - 0.5, last - first + 1) for first, last, _ in spans]
    style: dict[str, Any] = {"color": "C3", "alpha": 0.25, "lw": 1.5, "label": label}
    axes.broken_barh(bars, (0, 1), transform=axes.get_xaxis_transform(), **style)
