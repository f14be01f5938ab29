"""Comparing finished runs: grouped by task, pooled over seeds, with intervals."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxsafe.core.config import expanded
from jaxsafe.core.errors import InputError
from jaxsafe.evaluation.intervals import mean_interval, rate_interval
from jaxsafe.evaluation.runs import Run
from jaxsafe.storage import run_folder
from jaxsafe.storage.manifest import Manifest

_RANGES = {"cost": (0, np.inf)} | dict.fromkeys(
    ("service_level", "success", "safe_success"), (0, 1)
)


@dataclass(frozen=True)
class Entry:
    """One learner with one choice of settings, on one task: the sound seeds of all its runs."""

    label: str
    results: list[dict[str, Any]]
    #: Columns of `progress.csv`, each `[seeds, updates]`.
    curves: dict[str, np.ndarray]
    diverged: int
    #: Of training, compiling included, for each seed.
    seconds: float
    #: Under scenarios, the results of those seeds on the split `stress`.
    stress: list[dict[str, Any]] = field(default_factory=list)

    def metrics(self) -> dict[str, Any]:
        seeds = [*self.results, *[{"diverged": True}] * self.diverged]
        return {"learner": self.label, **metrics_of(seeds), "seconds": self.seconds}


def metrics_of(seeds: list[dict[str, Any]]) -> dict[str, Any]:
    """Means over seeds, with intervals. There is a gap only if every seed is within the limit."""
    results = [seed for seed in seeds if "diverged" not in seed]
    diverged = len(seeds) - len(results)

    def estimate(name: str) -> dict[str, float | None]:
        values, is_rate = [result.get(name) for result in results], name.endswith("rate")
        # A seed that diverged plays no episode safely, and has no gap.
        values += [0] * diverged * is_rate + [None] * diverged * name.endswith("gap")
        found: Iterable[Any] = [None] * 3
        if values and None not in values:
            samples, ends = np.array(values, float), _RANGES.get(name, ())
            found = map(float, rate_interval(samples) if is_rate else mean_interval(samples, *ends))
        return dict(zip((name, f"{name}_low", f"{name}_high"), found, strict=True))

    row: dict[str, Any] = {}
    if any("safe_success" in result for result in results):
        row |= estimate("safe_success")
    for name in ("safe_rate", "zero_cost_rate", "gap", "service_level", "success"):
        row |= estimate(name)
    within = sum(result["within_limit"] for result in results)
    row |= {"seeds": len(seeds), "diverged": diverged, "within_limit": within}
    return row | estimate("cost") | estimate("return") | estimate("scaled_gap")


def on_solved(results: list[dict[str, Any]], optimum: dict[str, Any]) -> dict[str, Any] | None:
    """The mean over the seeds that were compared on the episodes of this optimum."""
    means = [x["on_solved"] for x in results if "on_solved" in x]
    means = [x for x in means if x["episodes"] == optimum["episodes"]]
    return jax.tree.map(lambda *seeds: float(np.mean(seeds)), *means) if means else None


@dataclass(frozen=True)
class Task:
    manifest: Manifest
    optimum: dict[str, Any] | None
    #: Those within the limit first, by their verdicts in order; the others never by return.
    entries: list[Entry]
    stress_optimum: dict[str, Any] | None = None

    def under_stress(self) -> "Task":
        entries = [replace(entry, results=entry.stress) for entry in self.entries]
        return Task(self.manifest, self.stress_optimum, entries)


def find_runs(folders: Iterable[Path]) -> tuple[list[Path], list[Path]]:
    """The finished and the unfinished runs in and under `folders`."""

    def within(folder: Path) -> Iterator[Path]:
        if (folder / run_folder.MANIFEST).is_file():
            yield folder.resolve()
            return
        for child in sorted(folder.iterdir()):
            if child.is_dir() and not child.name.startswith(".") and not child.is_symlink():
                yield from within(child)

    found: list[Path] = []
    for folder in map(expanded, folders):
        if not folder.is_dir():
            raise InputError(f"{folder} is no folder.")
        if not (runs := list(within(folder))):
            raise InputError(f"{folder} holds no run.")
        found += runs
    found = list(dict.fromkeys(found))
    finished = [folder for folder in found if run_folder.is_finished(folder)]
    return finished, [folder for folder in found if folder not in finished]


def compare(runs: Iterable[Run]) -> list[Task]:
    keys = ("id", "env_version", "changed_params", "wrappers", "params_digest", "cost_limit")
    tasks = _grouped(runs, "effective_rules", "effective_instance", "scenarios", *keys)
    return [_task(same_task) for same_task in tasks]


def _grouped(runs: Iterable[Run], *keys: str) -> list[list[Run]]:
    groups: dict[str, list[Run]] = {}
    for run in runs:
        identity = json.dumps([getattr(run.manifest, key) for key in keys], sort_keys=True)
        groups.setdefault(identity, []).append(run)
    return list(groups.values())


def _by_network(runs: list[Run]) -> list[list[Run]]:
    """Modules of one name can differ, and their seeds must not be pooled."""
    groups: list[list[Run]] = []
    for run in runs:
        own = run.manifest.network
        equal = (group for group in groups if not own or own.matches(group[0].manifest.network))
        if group := next(equal, None):
            group.append(run)
        else:
            groups.append([run])
    return groups


def _method(manifest: Manifest) -> tuple[str, str | None]:
    return manifest.algo, manifest.network.name if manifest.network else None


def _task(runs: list[Run]) -> Task:
    groups = _grouped(runs, "learner", "settings")
    entries = [
        _entry(same, runs, f" ({number})" * (len(networks) > 1))
        for networks in map(_by_network, groups)
        for number, same in enumerate(networks, 1)
    ]

    def rank(entry: Entry) -> tuple[float, ...]:
        row = entry.metrics()
        safety = -(row["safe_rate"] or 0), -(row["zero_cost_rate"] or 0)
        if row["within_limit"] < row["seeds"]:
            cost = row["cost"] if entry.results else np.inf
            return 1 - row["within_limit"] / row["seeds"], *safety, cost
        return 0, *safety, np.inf if row["gap"] is None else row["gap"], -row["return"]

    optimum = _fullest_optimum(run.summary for run in runs)
    stress = _fullest_optimum(run.summary.get("stress", {}) for run in runs)
    return Task(runs[0].manifest, optimum, sorted(entries, key=rank), stress)


def _fullest_optimum(results: Iterable[dict[str, Any]]) -> dict[str, Any] | None:
    optima = [found["optimum"] for found in results if "bound" in found.get("optimum", {})]
    return max(optima, key=lambda found: (found["episodes"], "rule" in found), default=None)


def _entry(runs: list[Run], rivals: list[Run], suffix: str) -> Entry:
    own = runs[0].manifest
    others = [
        rival.manifest.settings for rival in rivals if _method(rival.manifest) == _method(own)
    ]
    differing = {
        k: v for k, v in own.settings.items() if any(other.get(k) != v for other in others)
    }
    label = (
        " ".join([own.learner, *(f"{name}={value}" for name, value in differing.items())]) + suffix
    )
    # A seed that was run twice is one sample, not two.
    by_seed = {
        result["seed"]: (result, {name: column[row] for name, column in run.progress.items()})
        for run in runs
        for row, result in enumerate(run.summary["seeds"])
    }
    seconds = sum(run.summary["seconds"] for run in runs)
    seconds /= sum(len(run.summary["seeds"]) for run in runs)
    if not (sound := [pair for pair in by_seed.values() if "diverged" not in pair[0]]):
        return Entry(label, [], {}, len(by_seed), seconds)
    results, rows = zip(*sound, strict=True)
    curves = {
        name: np.stack([row[name] for row in rows])
        for name in rows[0]
        if all(name in row for row in rows)
    }
    stressed = (x for run in runs for x in run.summary.get("stress", {}).get("seeds", ()))
    stress = {result["seed"]: result for result in stressed if "diverged" not in result}
    diverged = len(by_seed) - len(results)
    return Entry(label, list(results), curves, diverged, seconds, list(stress.values()))
