"""The benchmark's results as tables and as a plot."""

from itertools import cycle
from pathlib import Path
from typing import Any

import scaling
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from suite import Row

from jaxsafe.cli.tables import print_table

_VERDICTS = {True: "met", False: "MISSED", None: ""}
_COLOURS = {True: "tab:blue", False: "tab:orange", None: "tab:gray"}


def _title(report: dict[str, Any]) -> str:
    clock = "per CPU-second" if report["device"] == "cpu" else "per second of wall time"
    return (
        f"{report['device_kind']}, {report['host']}, jax {report['versions']['jax']}. "
        f"Ratios are {clock}."
    )


def print_tables(report: dict[str, Any]) -> None:
    for part in dict.fromkeys(row["part"] for row in report["results"]):
        _table(part.capitalize(), [_cells(r) for r in report["results"] if r["part"] == part], 2)
    headers = {"entries": "Entries", "time": "Time", "memory": "Memory"}
    growth = [
        {"Task": row["task"]}
        | {header: f"{row[name]:.1f}" for name, header in headers.items()}
        | {"Compile, s": f"{row['compile_seconds']:.1f}", "Target": _VERDICTS[row["met"]]}
        for row in report["scaling"]
    ]
    _table(f"Growth on an instance of {scaling.FACTOR} times the bundled size", growth, 1)
    headers = {"seconds": "In all", "compile_seconds": "Compiling", "lowering_seconds": "Lowering"}
    runs = [
        {"Run": row["run"]}
        | {header: f"{row[name]:.1f}" for name, header in headers.items()}
        | {"Target": _VERDICTS[row.get("met")]}
        for row in report["cache"]
    ]
    _table("Seconds to train and evaluate a policy", runs, 1)
    print(_title(report), f"Memory takes {report['bandwidth'] / 1e9:,.1f} GB a second.")
    if report["device"] != "cpu":
        print(agreement(report))


def agreement(report: dict[str, Any]) -> str:
    """Whether the device played the CPU's episodes, in a sentence."""
    rows, device = report["agreement"], report["device_kind"]
    if wrong := [f"{row['task']} ({row['rules']})" for row in rows if not row["agrees"]]:
        return f"The {device} DOES NOT AGREE with the CPU on {', '.join(wrong)}."
    if not rows or "agreement" in report["failed"]:
        return f"The {device} was not checked against the CPU to the end."
    ids = len({row["task"] for row in rows})
    episodes, differing, zero = (
        sum(row[name] for row in rows) for name in ("episodes", "differing", "zero_cost")
    )
    return (
        f"The {device} agrees with the CPU on the {ids} ids checked: "
        f"{episodes - differing:,} of {episodes:,} fixed plans play alike, and "
        f"all {zero:,} of zero cost keep it."
    )


def print_launches(report: dict[str, Any]) -> None:
    cells = [
        {
            "Task": row["task"],
            "Program": row["program"],
            "Steps": f"{row['steps']:,}",
            "Kernels": f"{row['kernels']:,}",
            "In a step": f"{row['kernels_per_step']:.1f}",
            "Waits": f"{row['waits']:,}",
            "Compile, s": f"{row['compile_seconds']:.1f}",
            "Target": f"{row['target']:,}: {_VERDICTS[row['met']]}" if row["target"] else "",
        }
        for row in report["launches"]
    ]
    _table(
        f"Compiled for an {report['card']} by jax {report['versions']['jax']}; not run", cells, 2
    )


def _table(title: str, rows: list[dict[str, str]], texts: int) -> None:
    """Without its empty columns. The first `texts` are aligned left."""
    if rows:
        headers = [header for header in rows[0] if any(row[header] for row in rows)]
        cells = [[row[header] for header in headers] for row in rows]
        print_table(title, headers, cells, right=headers[texts:])


def _cells(row: Row) -> dict[str, str]:
    def shown(name: str, form: str, unit: float = 1) -> str:
        return "" if row[name] is None else format(row[name] / unit, form)

    return {
        "Task": row["task"],
        "Run": f"{row['library']}, {row['variant']}",
        "Copies": f"{row['lanes']:,}",
        "Compile, s": shown("compile_seconds", ".1f"),
        "Steps/s": shown("steps_per_second", ",.0f"),
        "Steps/CPU-s": shown("steps_per_cpu_second", ",.0f"),
        "Variation": shown("spread", ".0%"),
        "Peak, MB": shown("peak_bytes", ",.1f", 1e6),
        "Of bandwidth": shown("bandwidth_share", ".1%"),
        "Ratio": f"{_times(row['ratio'])} x {row['peer']}" if row["peer"] else "",
        "Target": f"{row['target']:,g}: {_VERDICTS[row['met']]}" if row["target"] else "",
    }


def _times(ratio: float) -> str:
    return f"{ratio:,.{2 if ratio < 2 else 1 if ratio < 100 else 0}f}"


def plot(report: dict[str, Any], path: Path) -> None:
    results = report["results"]
    compared = [
        row
        for row in results
        if row["peer"] and (row["part"] != "operations" or row["variant"] == "published")
        if row["part"] != "adapters" or len(results) <= 30
    ]
    figure = Figure(figsize=(14, max(5, 1.5 + 0.24 * len(compared))), layout="constrained")
    figure.suptitle(_title(report))
    ratios, batches = figure.subplots(1, 2)
    _ratios(ratios, compared)
    _batches(batches, results)
    figure.savefig(path, dpi=90)


def _ratios(axes: Axes, rows: list[Row]) -> None:
    for place, row in enumerate(rows):
        axes.plot(row["ratio"], place, "o", color=_COLOURS[row["met"]])
        if row["target"]:
            axes.plot(row["target"], place, "k|")
        end = (max(row["ratio"], row["target"] or 0), place)
        label = f"{_times(row['ratio'])} x {row['peer']}"
        axes.annotate(label, end, (7, -3), textcoords="offset points", fontsize=8)
    labels = [f"{row['task']}, {row['variant']}, {row['lanes']:,}" for row in rows]
    axes.set_yticks(range(len(rows)), labels, fontsize=8)
    most = max((row["ratio"] for row in rows), default=1)
    axes.set(xscale="log", ylim=(len(rows), -1), xlabel="Times the peer's speed")
    axes.set_xlim(right=1_000 * most)
    axes.set_title("A bar marks a target; orange misses it", fontsize=10)
    axes.grid(axis="x", alpha=0.3)


def _batches(axes: Axes, results: list[Row]) -> None:
    rates: dict[str, dict[int, float]] = {}
    for row in results:
        if row["part"] == "batches" or row["record_bytes"]:
            rates.setdefault(row["task"], {})[row["lanes"]] = row["steps_per_second"]
    for (task, own), colour in zip(rates.items(), cycle(colormaps["tab20"](range(20)))):
        axes.plot(*zip(*sorted(own.items()), strict=True), "o-", color=colour, label=task)
    axes.set(
        xscale="log",
        yscale="log",
        xlabel="Environment copies",
        ylabel="Steps a second of wall time",
    )
    axes.yaxis.set_major_formatter(EngFormatter())
    axes.grid(alpha=0.3)
    if rates:
        axes.legend(fontsize=8, loc="center left", bbox_to_anchor=(1, 0.5))
