"""Snapshots of a training under way: everything that `--resume` needs, in one `.npz` each."""

import itertools
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxsafe.algorithms.learner import Report, TrainState
from jaxsafe.core.errors import InputError
from jaxsafe.storage import ownership

FORMAT_VERSION = 1
FOLDER = "checkpoints/training"


class History(NamedTuple):
    """A row for each update so far."""

    reports: Report
    #: Since the start, compiling included, and spread evenly within each chunk.
    seconds: np.ndarray

    def then(self, later: "History") -> "History":
        return jax.tree.map(lambda *parts: np.concatenate(parts), self, later)


class Snapshot(NamedTuple):
    states: TrainState
    history: History


def _by_name(tree: Any) -> dict[str, Any]:
    return {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


class Snapshots:
    """A run folder's snapshots. The one before is deleted only once a newer two are whole."""

    def __init__(self, run_folder: Path) -> None:
        self._run_folder = run_folder
        self._last_sound: str | None = None

    def save(self, snapshot: Snapshot) -> None:
        stem = f"{FOLDER}/update-{len(snapshot.history.seconds):09d}"
        with ownership.editing(self._run_folder) as record:
            record.require_free([f"{FOLDER}/*"])
            # A damaged one cannot be told from one that the user has changed, so it stays.
            names = (f"{stem}{f'_{n}' if n else ''}.npz" for n in itertools.count())
            name = next(filter(record.is_free, names))
            with record.drafts() as stage:
                (stage / FOLDER).mkdir(parents=True)
                with (stage / name).open("wb") as file:
                    np.savez(file, format_version=FORMAT_VERSION, **_by_name(snapshot))
                    file.flush()
                    os.fsync(file.fileno())
            record.delete(set(record.names(FOLDER)) - {name, self._last_sound})
        self._last_sound = name

    def latest(self, like: Snapshot) -> Snapshot | None:
        """The newest of this run's that is whole. `like` has the shapes, and no rows of history."""
        problems = []
        for name in reversed(ownership.Record(self._run_folder).names(FOLDER)):
            if not (path := self._run_folder / name).exists():
                continue
            try:
                snapshot = _read(path, like)
            except Exception as error:  # A flipped bit can take any path through the zip reader.
                problems.append(f"{path} is damaged: {str(error).strip('.')}.")
                continue
            if problems:
                print(*problems, f"Going on from {path.name}.", file=sys.stderr)
            self._last_sound = name
            return snapshot
        if problems:
            advice = "There is no earlier checkpoint. Start again with --overwrite."
            raise InputError(" ".join([*problems, advice]))
        return None


def _read(path: Path, like: Snapshot) -> Snapshot:
    """A zip file checks each member's CRC as it is read."""
    with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
        if (found := stored["format_version"]) != FORMAT_VERSION:
            raise ValueError(f"format_version is {found}, but this jaxsafe reads {FORMAT_VERSION}")
        arrays = {name: stored[name] for name in _by_name(like)}
    for name, model in _by_name(like).items():
        rows = len(arrays[".history.seconds"]) if name.startswith(".history") else len(model)
        if (arrays[name].shape, arrays[name].dtype) != ((rows, *model.shape[1:]), model.dtype):
            raise ValueError(f"{name} does not fit this run")
    return jax.tree.unflatten(jax.tree.structure(like), list(arrays.values()))
