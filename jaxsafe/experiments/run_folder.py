"""Run folders: written whole or not at all, and never over another unasked."""

import csv
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np

from jaxsafe.algorithms.actor import Actor
from jaxsafe.core.config import expanded, read_json, validate
from jaxsafe.core.errors import ConfigError, InputError
from jaxsafe.experiments.checkpoints import load_actors, save_actors
from jaxsafe.experiments.files import write_json, writing
from jaxsafe.experiments.manifest import FORMAT_VERSION, Manifest
from jaxsafe.experiments.plots import plot_progress
from jaxsafe.experiments.runs import Run, seed_policy

MANIFEST = "run.json"
POLICY = "checkpoints/policy"

Folder = str | os.PathLike[str]


def claim(folder: Folder, overwrite: bool) -> Path:
    """Check that a run can be written to `folder`, so that no training is spent in vain."""
    path = expanded(folder).resolve()
    with writing(path):
        if Path.cwd().is_relative_to(path):
            raise InputError(f"{folder} holds the working directory. Name a folder of its own.")
        if path.exists() and not (path.is_dir() and not any(path.iterdir())):
            if not _is_run(path):
                raise InputError(f"{folder} exists and is no run folder. Name another.")
            if not overwrite:
                raise InputError(
                    f"{folder} already holds a run. Name another folder, or replace it with "
                    "--overwrite (overwrite=True in Python)."
                )
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryDirectory(dir=path.parent).cleanup()
    return path


def _is_run(path: Path) -> bool:
    try:
        read_manifest(path)
    except InputError:
        return False
    return True


def save_run(run: Run, folder: Folder, *, overwrite: bool = False) -> None:
    """Write a run folder beside its place, and then move it there."""
    path = expanded(folder).resolve()
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        workspace = Path(tempfile.mkdtemp(prefix=f"{path.name}.unfinished-", dir=path.parent))
        draft = workspace / "run"
        try:
            _write_files(run, draft)
        except BaseException:
            shutil.rmtree(workspace)
            raise
        try:
            claim(folder, overwrite)
        except InputError as error:
            raise InputError(f"{error} This run is kept in {draft}.") from None
        replaced = path.rename(workspace / "replaced") if path.exists() else None
        draft.rename(path)
        for kept in replaced.iterdir() if replaced else ():
            # The user's own files stay; the old run's results go with it.
            if not (path / kept.name).exists() and not kept.match("evaluation*.json"):
                kept.rename(path / kept.name)
        shutil.rmtree(workspace)


def _write_files(run: Run, folder: Path) -> None:
    folder.mkdir()
    write_json(folder / MANIFEST, run.manifest.stored())
    write_json(folder / "summary.json", run.summary)
    _write_progress(folder / "progress.csv", run.progress)
    save_actors(folder / POLICY, run.actors)
    plot_progress(run).savefig(folder / "progress.png", dpi=130)


def _write_progress(path: Path, progress: dict[str, np.ndarray]) -> None:
    # A user's constraint name only ever follows a prefix, so no cell can start a formula.
    cells = (np.where(np.isnan(x), "", x.astype(str)).ravel() for x in progress.values())
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(progress), *zip(*cells, strict=True)])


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
    path = expanded(folder) / POLICY
    actors = load_actors(path, manifest.architecture)
    if actors.normaliser.mean.shape != (len(manifest.seeds), manifest.architecture.inputs):
        raise InputError(f"{path}: the checkpoint is not of the run that {MANIFEST} describes.")
    return actors


def load_policy(folder: Folder, seed: int | None = None) -> Actor:
    """The deterministic policy of one of a run's seeds, by default the first.

    It normalises its own observations and acts inside the action space. Pass it to `rollout` or
    `evaluate`, or call it as `policy(key, obs)`.
    """
    manifest = read_manifest(folder)
    return seed_policy(manifest, read_actors(folder, manifest), seed)
