"""The anomaly benchmark: every task, level and anomaly under the pretrained policies."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import pandas as pd

from jaxsafe import anomalies
from jaxsafe.anomalies import levels as graded
from jaxsafe.anomalies.benchmark import TASKS
from jaxsafe.anomalies.datasets import NOMINAL_NAME
from jaxsafe.core.config import expanded
from jaxsafe.core.errors import InputError, suggestion, whole_number
from jaxsafe.core.registry import make
from jaxsafe.evaluation.results import evaluation_key
from jaxsafe.reports import benchmark_table
from jaxsafe.reports.status import counting
from jaxsafe.robustness.detect import detect, detect_levels
from jaxsafe.robustness.scoring import Chosen, Detectors, detector_settings
from jaxsafe.storage import ownership
from jaxsafe.storage.machine import machine
from jaxsafe.storage.pretrained import pretrained_policy

#: The level of Danesh and Fern's presets.
PAPER = "paper"
LEVELS = (PAPER, *graded.GROWTH)
GROUPS = {"classic": graded.CLASSIC, "robots": graded.ROBOTS}
SEEDS, MOST_SEEDS = 3, 100
CASES, TABLE = "cases.csv", "table.md"
_METRICS = ("detection_rate", "detection_delay", "matched_auroc", "culprit_rate")


@dataclass(frozen=True, repr=False)
class AnomalyBenchmark:
    """What `anomaly_benchmark` found. Print it for the table."""

    #: A row for each task, level, anomaly, seed and detector.
    cases: pd.DataFrame

    @property
    def table(self) -> pd.DataFrame:
        """The means by level and detector."""
        return benchmark_table.summary(self.cases)

    def __repr__(self) -> str:
        return benchmark_table.markdown(self.cases)


def anomaly_benchmark(
    detectors: Detectors | None = None,
    *,
    tasks: Sequence[str] = (),
    levels: Sequence[str] = (),
    seeds: int = SEEDS,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> AnomalyBenchmark:
    """Score detectors on the fixed benchmark. Each case is what `jaxsafe detect` gives for it.

    Args:
        detectors: As for `detect`. By default all that are registered.
        tasks: Ids, "classic" or "robots". By default all eight; the robots need the extra `brax`.
        levels: "paper", for Danesh and Fern's presets, "easy", "medium" or "hard". By default all.
        seeds: How many, from 0. Each draws its own episodes and fits.
        out: A folder for `cases.csv` and `table.md`, which are brought up to date after each task.
        progress: Show progress on standard error.
    """
    settings, count = detector_settings(detectors), whole_number("seeds", seeds, most=MOST_SEEDS)
    levels = _named("level", levels, {x: [x] for x in LEVELS})
    ids = _named("task", tasks, GROUPS | {x: [x] for x in graded.SETTINGS})
    plan = {x: own for x in ids if (own := [n for n in levels if n != PAPER or x in TASKS])}
    if not plan:
        raise InputError(f"Danesh and Fern have no presets for {ids[0]}. Name another level.")
    made = {env_id: make(env_id) for env_id in plan}  # A missing extra shows before any work.
    folder = None if out is None else expanded(out)
    if folder is not None:
        if any(os.path.lexists(folder / name) for name in (CASES, TABLE)) or folder.is_file():
            raise InputError(f"{out} already holds results or is a file. Name another folder.")
        ownership.require_free(folder, [CASES, TABLE])

    rows: list[dict[str, Any]] = []
    fits = sum(len({name == PAPER for name in own}) for own in plan.values())
    with counting(count * fits, progress) as begin:
        for env_id, own in plan.items():
            if rows:  # The last task's programs hold hundreds of MB, and fit no other.
                jax.clear_caches()
            for seed in range(count):
                for level, report in _reports(env_id, made[env_id], own, settings, seed, begin):
                    rows += _rows({"task": env_id, "level": level, "seed": seed}, report)
            found = AnomalyBenchmark(pd.DataFrame(rows))
            if folder is not None:
                with ownership.drafts(folder) as stage:
                    found.cases.to_csv(stage / CASES, index=False, float_format="%.6g")
                    (stage / TABLE).write_text(f"{found}\n", encoding="utf-8")
    return found


def _named(noun: str, names: Sequence[str], known: dict[str, Any]) -> list[str]:
    """What the names stand for, each once and in the benchmark's order."""
    names = [names] if isinstance(names, str) else names or list(known)
    for name in (name for name in names if name not in known):
        raise InputError(f"The benchmark has no {noun} {name!r}. {suggestion(str(name), known)}")
    return [x for x in known if any(x in known[name] for name in names)]


def _reports(
    env_id: str,
    task: tuple[Any, Any],
    levels: list[str],
    settings: Chosen,
    seed: int,
    begin: Callable[[str], None],
) -> Iterator[tuple[str, dict[str, Any]]]:
    played = *task, pretrained_policy(env_id), evaluation_key(seed)
    if PAPER in levels:
        begin(f"{env_id}, seed {seed}, {PAPER}")
        yield PAPER, detect(*played, detectors=settings, progress=False).report
    if names := [name for name in levels if name != PAPER]:
        begin(f"{env_id}, seed {seed}, {', '.join(names)}")
        chosen = [anomalies.level(env_id, name) for name in names]
        found = detect_levels(*played, settings, chosen, begin=lambda name: None)
        yield from zip(names, (each.report for each in found), strict=True)


def _rows(case: dict[str, Any], report: dict[str, Any]) -> Iterable[dict[str, Any]]:
    outcomes = report["outcomes"]
    usual = {f"{NOMINAL_NAME}_{name}": x for name, x in outcomes[NOMINAL_NAME].items()}
    versions = {"version": graded.stored()["version"], "env_version": report["env_version"]}
    made_with = machine()
    versions |= {name: made_with["versions"][name] for name in ("jaxsafe", "jax")}
    versions |= {name: made_with[name] for name in ("device", "host")}
    for detector, settings in report["detectors"].items():
        for anomaly in report["matched_auroc"][detector]:
            yield {
                **case,
                "anomaly": anomaly,
                "detector": detector,
                **{metric: report[metric][detector][anomaly] for metric in _METRICS},
                "false_alarm_rate": report["false_alarm_rate"][detector],
                **outcomes[anomaly],
                **usual,
                **{name: settings[name] for name in ("half_life", "over_sensors")},
                **versions,
            }
