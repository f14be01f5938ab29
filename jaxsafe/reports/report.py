"""`jaxsafe report`: a figure and a table for each task among some runs."""

import csv
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from jaxsafe.core.config import expanded
from jaxsafe.core.errors import InputError
from jaxsafe.core.formatting import csv_cell, format_cost
from jaxsafe.evaluation.comparison import Task, compare, find_runs, on_solved
from jaxsafe.evaluation.optima import gaps_of
from jaxsafe.evaluation.optimum_words import explain_rivals, rival_rows, rivals_heading
from jaxsafe.evaluation.runs import load_results
from jaxsafe.evaluation.verdict_words import HEADERS, LEGEND, SERVED, shown
from jaxsafe.reports.plots import plot_comparison
from jaxsafe.storage import ownership

FOLDER = "report"
_FIGURE = re.compile(r"\d+-[\w-]+\.png")
METHOD = (
    f"{LEGEND} {SERVED} Values are means over seeds of "
    "the deterministic policy (the stochastic one, for text agents), with 95% intervals over "
    "seeds: Clopper and Pearson's for the two rates, and else Student's where the seeds differ. "
    "Learners with every seed within the limit come first, by these columns in order. The others "
    "are not ranked by return."
)


def write_report(folders: Sequence[Path], out: Path | None = None) -> dict[str, Any]:
    """Write `report.md`, `report.csv` and a figure for each task, and return their content."""
    finished, unfinished = find_runs(folders)
    if not finished:
        raise InputError(f"No run is finished yet: {unfinished[0]}. Go on with --resume.")
    tasks = compare(map(load_results, finished))
    out = expanded(out or Path(folders[0], FOLDER))
    labels = sorted({entry.label for task in tasks for entry in task.entries if entry.results})
    with ownership.drafts(out, replaces=_FIGURE.fullmatch) as stage:
        sections = [x for n, task in enumerate(tasks, 1) for x in _sections(task, n, labels, stage)]
        (stage / "report.md").write_text(
            "\n\n".join(["# Results", METHOD, *map(_markdown, sections)]) + "\n", "utf-8"
        )
        rows = [
            {"task": part["title"], **row, "env_version": part["env_version"]}
            for part in sections
            for row in part["learners"]
        ]
        with (stage / "report.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([list(rows[0]), *(map(csv_cell, r.values()) for r in rows)])
    return {"out": str(out), "tasks": sections, "unfinished": list(map(str, unfinished))}


def _sections(task: Task, number: int, labels: Sequence[str], out: Path) -> list[dict[str, Any]]:
    """One for a fixed instance. Under scenarios, one for `test` and one for `stress`."""
    name = f"{number}-{re.sub(r'[^A-Za-z0-9-]', '_', task.manifest.id)}.png"
    plot_comparison(task, labels).savefig(out / name, dpi=130)
    if not task.manifest.scenarios:
        return [_section(task, "", name)]
    return [_section(task, "; test", name), _section(task.under_stress(), "; stress", None)]


def _section(task: Task, split: str, figure: str | None) -> dict[str, Any]:
    limit, optimum = task.manifest.cost_limit, task.optimum or {}
    limits = [f"{n} {x:g}" for n, x in limit.items()] if isinstance(limit, dict) else [f"{limit:g}"]
    rivals = {}
    if "mpc" in optimum:
        players = {x.label: on_solved(x.results, optimum) for x in task.entries}
        rivals["rivals"] = rival_rows({k: x for k, x in players.items() if x}, optimum, limit)
    return {
        "title": f"{task.manifest.task}{split}; cost limit {', '.join(limits)}",
        "env_version": task.manifest.env_version,
        "figure": figure,
        "optimum": task.optimum,
        "learners": [entry.metrics() for entry in task.entries],
        **rivals,
    }


def table_of(section: dict[str, Any]) -> list[dict[str, str]]:
    """A task's rows, as people read them."""

    def interval(row: dict[str, Any], name: str, form: Callable[[float], str]) -> str:
        if (mean := row.get(name)) is None:
            return "unsafe" if name == "gap" and row["within_limit"] < row["seeds"] else ""
        low, high = row[f"{name}_low"], row[f"{name}_high"]
        return form(mean) + ("" if np.isnan(low) else f" ({form(low)} to {form(high)})")

    optimum, learners = section["optimum"] or {}, section["learners"]
    optional = ("safe_success", "service_level", "success")
    has = {name: any(row.get(name) is not None for row in learners) for name in optional}
    has["gap"] = bool(optimum)
    verdicts = {header: name for name, header in HEADERS.items() if has.get(name, True)}
    rows = [
        {
            "Learner": row["learner"],
            **{h: interval(row, name, partial(shown, name)) for h, name in verdicts.items()},
            "Seeds within the limit": f"{row['within_limit']} of {row['seeds']}"
            + (f", {row['diverged']} diverged" if row["diverged"] else ""),
            "Return": interval(row, "return", "{:,.1f}".format),
            "Cost": interval(row, "cost", format_cost),
            "Seconds a seed": f"{row['seconds']:,.0f}",
        }
        for row in learners
    ]
    if (rule := optimum.get("rule")) and "rivals" not in section:
        # With no cost at all it is safe at any limit, and only then has it a gap.
        free = {"safe_rate": 1, "zero_cost_rate": 1, **gaps_of(rule["return"], optimum)}
        own = rule | (free if rule["cost"] == 0 and rule.get("zero_cost_rate", 1) == 1 else {})
        cells = {h: shown(name, own[name]) for h, name in verdicts.items() if name in own}
        cells |= {"Return": f"{rule['return']:,.1f}", "Cost": format_cost(rule["cost"])}
        rows.append(dict.fromkeys(rows[0], "") | {"Learner": "heuristic", **cells})
    return rows


def optimum_note(section: dict[str, Any]) -> str:
    if not (optimum := section["optimum"]):
        return ""
    if "rivals" in section:
        return explain_rivals(optimum)
    note = f"The gap is to a bound of {optimum['bound']:,.1f} on the return at zero cost."
    if idle := optimum.get("idle"):
        note += f" Doing nothing gets {idle['return']:,.1f}."
    return note + " The bound knows each episode's future." * optimum["knows_future"]


def _markdown(section: dict[str, Any]) -> str:
    def text(words: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&$!#~])", r"\\\1", " ".join(words.split()))

    def table(rows: list[dict[str, str]]) -> str:
        lines = [list(rows[0]), ["---"] * len(rows[0]), *(map(text, row.values()) for row in rows)]
        return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)

    parts = [f"## {text(section['title'])}", table(table_of(section))]
    if "rivals" in section:
        parts += [f"{rivals_heading(section['optimum'])}:", table(section["rivals"])]
    figure = section["figure"] and f"![Return and cost against steps]({section['figure']})"
    return "\n\n".join(filter(None, [*parts, optimum_note(section), figure]))
