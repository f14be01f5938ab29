"""results/: taking in a command's output, and reading back only what can be compared."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

import jaxsafe
from jaxsafe.algorithms.auto import choose
from jaxsafe.anomalies import levels
from jaxsafe.core.config import read_json
from jaxsafe.core.errors import InputError
from jaxsafe.core.evaluation import DEFAULT_EPISODES
from jaxsafe.core.registry import is_operations
from jaxsafe.evaluation.optima import usual_solves
from jaxsafe.robustness.benchmark import CASES, SEEDS
from jaxsafe.storage.files import write_json
from jaxsafe.storage.manifest import Manifest
from jaxsafe.storage.run_folder import read_manifest, require_finished
from manual import ROOT

FOLDER = ROOT / "results"
TEXT_TASK = {"games": "v2/easy/stated/test", "max_steps": 20, "rules": "corrected", "seed": 0}
#: Of every task, level and anomaly of the anomaly benchmark.
ALL_CASES = 263
#: How the names of the headline's rows begin.
AUTO = "auto ("

Record = dict[str, Any]


def add(source: Path, name: str | None, host: str | None, *, overwrite: bool) -> Path:
    """Copy the result in the folder `source`. `host` is for one that does not record its own."""
    if (source / CASES).is_file():
        cases = pd.read_csv(source / CASES)
        if name and cases["detector"].nunique() > 1:
            raise InputError(f"{source} has several detectors, so it takes no --name.")
        cases = cases.assign(detector=name) if name else cases
        _check_cases(cases, source)
        path = _free("anomalies", f"{_slug(*cases['detector'].unique())}.csv.gz", overwrite)
        cases.to_csv(path, index=False, compression={"method": "gzip", "mtime": 0})
        return path
    section, record = _read(source)
    record |= {"name": name or record["name"], "host": record.get("host") or host}
    if not record["host"]:
        raise InputError(f"{source} does not say what it ran on. Name the processor with --host.")
    _check(section, record, source)
    task = record.get("instance_name" if section == "text-training" else "id", "")
    write_json(path := _free(section, f"{_slug(task, record['name'])}.json", overwrite), record)
    return path


def records(section: str) -> list[Record]:
    found = {path: read_json(path) for path in sorted((FOLDER / section).glob("*.json"))}
    for path, record in found.items():
        _check(section, record, path)
    return list(found.values())


def cases() -> pd.DataFrame:
    found = {path: pd.read_csv(path) for path in sorted((FOLDER / "anomalies").glob("*.csv.gz"))}
    for path, own in found.items():
        _check_cases(own, path)
    every = pd.concat(found.values(), ignore_index=True)
    if every.duplicated(["task", "level", "anomaly", "seed", "detector"]).any():
        raise InputError(f"{FOLDER / 'anomalies'}: two files have a detector of the same name.")
    return every


def _read(source: Path) -> tuple[str, Record]:
    if (source / "run.json").is_file():
        require_finished(source)
        run = read_manifest(source)
        kept = {"env_version", "settings", "versions", "device", "host"}
        record = read_json(source / "summary.json") | run.model_dump(include=kept)
        return _section(run.id), record | {"name": _learner(run)}
    if (path := source / "evaluation.json").is_file():
        record = read_json(path)
        name = record.get("policy", record.get("algo")) + " + shield" * record.get("shield", False)
        return _section(record["id"]), record | {"name": name}
    for file, section, key in [
        ("results.json", "text", "agent"),
        ("benchmark.json", "speed", "host"),
        ("launches.json", "launches", "card"),
    ]:
        if (path := source / file).is_file():
            record = read_json(path)
            has_card = record.get("device", "cpu") != "cpu"
            return section, record | {"name": record["device_kind" if has_card else key]}
    raise InputError(
        f"{source} holds no result with default options. See docs/guides/add-a-result.md."
    )


def _learner(run: Manifest) -> str:
    """What `auto` would have picked is named after it."""
    is_plain = is_operations(run.id) and not (run.network or run.training_faults)
    if is_plain and choose(_task(run.id)[0], "auto", run.shield, None)[0] == run.algo:
        return f"{AUTO}{run.algo})" + " + shield" * run.shield
    return run.learner


def _section(env_id: str) -> str:
    if env_id == "textenv":
        return "text-training"
    return "operations" if is_operations(env_id) else "control"


def _check(section: str, record: Record, source: Path) -> None:
    for key, found, wanted in _demands(section, record):
        if found != wanted:
            raise InputError(f"{source}: {key} is {found!r}, but this table needs {wanted!r}.")


def _demands(section: str, record: Record) -> Iterator[tuple[str, Any, Any]]:
    wanted: Record = {}
    if section == "text":
        wanted = TEXT_TASK | {"admissible": True}
    elif section == "speed":
        wanted = {"failed": {}, "quick": False}
    elif section == "text-training":
        wanted = {"rules": "corrected"}
        yield "having test games", "test" in record, True
    elif section != "launches":
        env, params = _task(record["id"])
        wanted = {"env_version": env.version, "instance_name": env.spec.instance}
        wanted |= {"cost_limit": env.cost_limit, "episodes": DEFAULT_EPISODES}
        for key in ("changed_params", "wrappers", "evaluation_seed", "solver"):
            yield key, record.get(key) or None, None
        if section == "operations":
            wanted |= {"rules": "corrected", "scenarios": "synthetic", "split": "test"}
            yield "having the split stress", "stress" in record, True
            solved = record.get("optimum", {})
            count = solved.get("episodes", 0) + solved.get("infeasible_episodes", 0)
            yield "the number of solved episodes", count, usual_solves(params)
    yield from ((key, record.get(key), value) for key, value in wanted.items())


@cache
def _task(env_id: str) -> tuple[Any, Any]:
    return jaxsafe.make(env_id, scenarios="synthetic" if is_operations(env_id) else None)


def _check_cases(cases: pd.DataFrame, source: Path) -> None:
    if set(cases.groupby("detector").size()) != {ALL_CASES * SEEDS}:
        raise InputError(f"{source}: each detector needs all {ALL_CASES} cases on {SEEDS} seeds.")
    current = cases["task"].map(lambda env_id: _task(env_id)[0].version)
    if (cases["env_version"] != current).any():
        raise InputError(f"{source}: env_version is not that of the current environments.")
    if (cases["version"] != levels.stored()["version"]).any():
        raise InputError(f"{source}: version is not that of the current benchmark.")


def _slug(*words: str) -> str:
    return re.sub(r"[\W_]+", "-", " ".join(words).lower()).strip("-")[:100]


def _free(section: str, name: str, overwrite: bool) -> Path:
    if (path := FOLDER / section / name).exists() and not overwrite:
        raise InputError(f"{path} exists. Give another --name, or --overwrite.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
