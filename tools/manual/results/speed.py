"""The tables of bench/run.py's results."""

from collections.abc import Iterator
from typing import Any

from manual.results.store import Record
from manual.tables import Row, plain

_OURS = ("jaxsafe", "textenv", "examples")
_MEAN = "Geometric mean"


def rounded(value: float) -> str:
    """Two digits, as a third is noise."""
    return f"{float(f'{value:.2g}'):,.12g}"


def beside_peers(record: Record, *parts: str) -> Iterator[Row]:
    for row in _rows(record, *parts):
        yield {
            "Task": _task(row),
            "Run": plain(row["variant"]),
            "Copies": f"{row['lanes']:,}",
            "Steps": rounded(row[_rate(record)]),
            "Peer": plain(row["peer"] or ""),
            "Ratio": rounded(row["ratio"]) if row["peer"] else "",
            "Compile, s": rounded(row["compile_seconds"]) if row["compile_seconds"] else "",
        }


def ratios(record: Record, part: str, rate_of: str | None = None) -> list[Row]:
    """A row for each task and a column for each variant. The variant `rate_of` leads."""
    tasks: dict[str, Row] = {}
    for row in sorted(_rows(record, part), key=lambda row: row["variant"] != rate_of):
        cells = tasks.setdefault(row["task"], {"Task": _task(row)})
        if row["variant"] == rate_of:
            cells["Steps"] = rounded(rate) if (rate := row[_rate(record)]) else ""
        cells[plain(row["variant"].removeprefix("corrected, "))] = rounded(row["ratio"])
    return list(tasks.values())


def launches(record: Record) -> Iterator[Row]:
    for row in record["launches"]:
        yield {
            "Task": _task(row),
            "Program": plain(row["program"]),
            "Kernels a step": f"{row['kernels_per_step']:.1f}",
            "Waits": f"{row['waits']:,} in {row['steps']:,} steps" if row["waits"] else "None",
        }


def headline(record: Record) -> dict[str, Any]:
    def span(part: str, peer: str = "", variant: str = "", mean: bool = False) -> str:
        found = [
            row["ratio"]
            for row in _rows(record, part)
            if peer in ("", row["peer"]) and variant in ("", row["variant"])
            if (row["task"] == _MEAN) is mean
        ]
        return " to ".join(dict.fromkeys(map(rounded, (min(found), max(found)))))

    return {
        "operations": span("operations", variant="corrected"),
        "mean": span("operations", variant="corrected", mean=True),
        "gymnax": span("control", "gymnax"),
        "brax": span("locomotion", "Brax"),
    }


def _rows(record: Record, *parts: str) -> list[Record]:
    """Ours. A peer's own row adds nothing to the ratio."""
    return [x for x in record["results"] if x["part"] in parts and x["library"] in _OURS]


def _rate(record: Record) -> str:
    return "steps_per_cpu_second" if record["device"] == "cpu" else "steps_per_second"


def _task(row: Record) -> str:
    return plain(row["task"])
