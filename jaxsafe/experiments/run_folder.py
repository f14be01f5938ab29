"""Run folders. Each file is written whole or not at all, and `summary.json` comes last."""

import csv
import json
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxsafe.algorithms.actor import Actor
from jaxsafe.algorithms.catalogue import LEARNERS
from jaxsafe.algorithms.constraints import Limits
from jaxsafe.core.config import expanded, read_json, validate
from jaxsafe.core.errors import ConfigError, InputError
from jaxsafe.experiments import snapshots
from jaxsafe.experiments.checkpoints import load_actors, save_actors
from jaxsafe.experiments.files import replacing, write_json, writing
from jaxsafe.experiments.manifest import FORMAT_VERSION, Manifest
from jaxsafe.experiments.plots import plot_progress
from jaxsafe.experiments.runs import Run, seed_policy

MANIFEST = "run.json"
SUMMARY = "summary.json"
PROGRESS = "progress.csv"
POLICY = "checkpoints/policy"
#: The games of a text agent's run.
GAMES = "checkpoints/games"
#: Where an overwritten run waits until the new one is finished.
REPLACED = "replaced-run"
#: What goes with an overwritten run. Everything else in its folder is the user's, and stays.
_RESULTS = re.compile(
    rf"run\.json|summary\.json|progress\.(csv|png)|evaluation((-\w+)*-[0-9a-f]{{8}})?\.json"
    r"|audit(-[0-9a-f]{8})?\.(json|html)|detection(-[0-9a-f]{8})?(\.json|-[a-z_]+\.npz)"
    r"|episode((-\w+)*-[0-9a-f]{8})?\.(png|gif|html)"
    rf"|tensorboard|{REPLACED}|checkpoints(/policy|/training|/games)?"
)

Folder = str | os.PathLike[str]


def result_name(name: str, options: Mapping[str, object]) -> str:
    """A name that only the same options share, so that no other result is lost. None is unset."""
    given = {option: value for option, value in options.items() if value is not None}
    digest = zlib.crc32(json.dumps(given, sort_keys=True, default=repr).encode())
    return f"{name}-{digest:08x}" if given else name


def is_finished(folder: Folder) -> bool:
    return (expanded(folder) / SUMMARY).is_file()


def begin(folder: Folder, manifest: Manifest, *, overwrite: bool, resume: bool) -> None:
    """Make a run's folder in one step, or check that the one to resume holds the same run."""
    path = expanded(folder).resolve()
    with writing(path):
        if Path.cwd().is_relative_to(path):
            raise InputError(f"{folder} holds the working directory. Name a folder of its own.")
        if path.exists() and not (path.is_dir() and not any(path.iterdir())):
            if resume:
                _require_same(read_manifest(folder), manifest, folder)
                return
            _require_replaceable(folder, overwrite)
        path.parent.mkdir(parents=True, exist_ok=True)
        workspace = Path(tempfile.mkdtemp(prefix=f".{path.name}.", dir=path.parent))
        draft = workspace / "run"
        try:
            draft.mkdir()
            write_json(draft / MANIFEST, manifest.stored())
        except BaseException:
            shutil.rmtree(workspace)
            raise
        if overwrite and path.exists():
            old = path.rename(draft / REPLACED)
            for kept in [*old.glob("*"), *old.glob("checkpoints/*")]:
                if not _RESULTS.fullmatch((name := kept.relative_to(old)).as_posix()):
                    (draft / name).parent.mkdir(exist_ok=True)
                    kept.rename(draft / name)
        draft.rename(path)
        workspace.rmdir()


def _require_replaceable(folder: Folder, overwrite: bool) -> None:
    try:
        read_manifest(folder)
    except InputError:
        raise InputError(f"{folder} exists and is no run folder. Name another.") from None
    if not overwrite:
        go_on = "" if is_finished(folder) else " It is unfinished; --resume goes on with it."
        raise InputError(
            f"{folder} already holds a run. Name another folder, or replace it with "
            f"--overwrite (overwrite=True in Python).{go_on}"
        )


def _require_same(stored: Manifest, asked: Manifest, folder: Folder) -> None:
    then, now = (json.loads(json.dumps(manifest.stored())) for manifest in (stored, asked))
    if stored.id == asked.id and stored.rules and asked.rules and stored.rules != asked.rules:
        raise InputError(
            f"{folder} began under {stored.rules} rules, not {asked.rules}. Resume it with "
            f'--rules {stored.rules} (rules="{stored.rules}" in Python), or name another folder.'
        )
    for key in ("id", "rules", "algo", "seeds", "cost_limit", "wrappers", "training_faults"):
        _require_equal(key, then[key], now[key], folder)
    if stored.algo in LEARNERS and not stored.reads_text:
        # A setting that came after the run began has a default that changes nothing.
        fields = LEARNERS[stored.algo].Settings.model_fields
        later = fields.keys() - then["settings"].keys()
        then["settings"] |= {name: fields[name].default for name in later}
    for key in ("instance", "changed_params", "settings"):
        old, new = then[key] or {}, now[key] or {}
        for name in old | new:
            _require_equal(f"{key}.{name}", old.get(name), new.get(name), folder)
    _require_equal("params_digest", then["params_digest"], now["params_digest"], folder)


def _require_equal(key: str, then: object, now: object, folder: Folder) -> None:
    if then != now:
        raise InputError(
            f"{folder} holds another run: its {key} is {then!s:.60}, not {now!s:.60}. "
            "Resume it with the command that began it, or name another folder."
        )


def finish(folder: Folder, run: Run) -> None:
    """Write the policy and the results. Only then are the training's checkpoints let go."""
    path = expanded(folder)
    with writing(path):
        if not run.manifest.reads_text:
            shutil.rmtree(path / POLICY, ignore_errors=True)
            save_actors(path / POLICY, run.actors)
        with replacing(path / "progress.png") as draft:
            plot_progress(run).savefig(draft, format="png", dpi=130)
        write_json(path / SUMMARY, run.summary)
    for spent in (snapshots.FOLDER, REPLACED):
        shutil.rmtree(path / spent, ignore_errors=True)


def write_progress(folder: Path, progress: dict[str, np.ndarray]) -> None:
    # A user's constraint name only ever follows a prefix, so no cell can start a formula.
    cells = (np.where(np.isnan(x), "", x.astype(str)).ravel() for x in progress.values())
    with (
        replacing(folder / PROGRESS) as draft,
        draft.open("w", newline="", encoding="utf-8") as file,
    ):
        csv.writer(file).writerows([list(progress), *zip(*cells, strict=True)])


def _read_progress(path: Path, seeds: int) -> dict[str, np.ndarray]:
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            names, *rows = filter(None, csv.reader(file))
        table = np.array([[float(cell or "nan") for cell in row] for row in rows])
        progress = dict(zip(names, table.T.reshape(len(names), seeds, -1), strict=True))
        for name in {"return", "cost", "seed", "steps", "episodes"} - set(names):
            raise ValueError(f"it has no column {name!r}")
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"{path}: cannot be read as a run's progress: {error}.") from None
    return progress | {name: progress[name].astype(int) for name in ("seed", "steps", "episodes")}


def load_run(folder: Folder) -> Run:
    """A finished run, as `train` returned it."""
    manifest, path = read_manifest(folder), expanded(folder)
    actors: Any = None if manifest.reads_text else read_actors(folder, manifest)
    summary = read_json(path / SUMMARY)
    if not isinstance(summary.get("seeds"), list) or len(summary["seeds"]) != len(manifest.seeds):
        raise ConfigError(f"{path / SUMMARY}: seeds: must list a result for each seed of the run.")
    for result in (result for result in summary["seeds"] if "diverged" not in result):
        # JSON holds the infinite cost of an episode that was not finite as null.
        costs = result.get("costs", {})
        for figures, name in [(result, "cost"), *((costs, name) for name in costs)]:
            figures[name] = np.inf if figures[name] is None else figures[name]
    return Run(manifest, actors, _read_progress(path / PROGRESS, len(manifest.seeds)), summary)


def read_manifest(folder: Folder) -> Manifest:
    path = expanded(folder) / MANIFEST
    if not path.is_file():
        cause = f"it has no {MANIFEST}" if path.parent.exists() else "it does not exist"
        raise InputError(f"{folder} is no run folder: {cause}.")
    data = read_json(path)
    if (found := data.get("format_version")) != FORMAT_VERSION:
        raise ConfigError(
            f"{path}: format_version is {found!r}, but this jaxsafe reads {FORMAT_VERSION}. "
            "A run from a newer release needs that release."
        )
    return validate(Manifest, data, str(path))


def read_actors(folder: Folder, manifest: Manifest) -> Actor:
    """Every seed's policy, stacked on a leading axis."""
    if not is_finished(folder):
        raise InputError(f"{folder} is unfinished. Give the command that began it, with --resume.")
    path, architecture = expanded(folder) / POLICY, manifest.require_policies()
    actors = load_actors(path, architecture, Limits.of(manifest.cost_limit))
    if actors.normaliser.mean.shape != (len(manifest.seeds), architecture.inputs):
        raise InputError(f"{path}: the checkpoint is not of the run that {MANIFEST} describes.")
    return actors


def load_policy(folder: Folder, seed: int | None = None) -> Actor:
    """The deterministic policy of one of a run's seeds, by default the first.

    It normalises its own observations and acts inside the action space. Pass it to `rollout` or
    `evaluate`, or call it as `policy(key, obs)`.
    """
    manifest = read_manifest(folder)
    return seed_policy(manifest, read_actors(folder, manifest), seed)
