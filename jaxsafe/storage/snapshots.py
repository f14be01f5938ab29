"""Snapshots of a training under way: everything that `--resume` needs, in one `.npz` each."""

import itertools
import math
import sys
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxsafe.algorithms.metrics import Report
from jaxsafe.core.errors import InputError
from jaxsafe.core.structs import PyTree
from jaxsafe.storage import ownership
from jaxsafe.storage.archives import read_archive, write_archive
from jaxsafe.storage.array_names import by_name, from_names

FORMAT_VERSION = 1
FOLDER = "checkpoints/training"
_STATES, _REPORTS, _SECONDS = ".states", ".history.reports", ".history.seconds"


class History(NamedTuple):
    """A row for each update so far."""

    reports: Report
    #: Since the start, compiling included, and spread evenly within each chunk.
    seconds: np.ndarray

    def then(self, later: "History") -> "History":
        return jax.tree.map(lambda *parts: np.concatenate(parts), self, later)


class Snapshot(NamedTuple):
    states: PyTree
    history: History


class Snapshots:
    """A run folder's snapshots. The one before is deleted only once a newer two are whole."""

    def __init__(self, run_folder: Path) -> None:
        self._run_folder = run_folder
        self._last_sound: str | None = None

    def save(self, snapshot: Snapshot) -> None:
        stem = f"{FOLDER}/update-{len(snapshot.history.seconds):09d}"
        with ownership.editing(self._run_folder) as record:
            record.require_free([f"{FOLDER}/*"])
            # A damaged one looks like one that the user has changed, so it stays.
            names = (f"{stem}{f'_{n}' if n else ''}.npz" for n in itertools.count())
            name = next(filter(record.is_free, names))
            with record.drafts() as stage:
                (stage / FOLDER).mkdir(parents=True)
                write_archive(stage / name, FORMAT_VERSION, {}, _arrays(snapshot), compress=False)
            record.delete(set(record.names(FOLDER)) - {name, self._last_sound})
        self._last_sound = name

    def latest(self, like: Snapshot) -> Snapshot | None:
        """The newest of this run's that is whole. `like` has the shapes, and no rows of history."""
        problems = []
        for name in reversed(ownership.Record(self._run_folder).names(FOLDER)):
            if not (path := self._run_folder / name).exists():
                continue
            try:
                arrays = read_archive(path, "a checkpoint", FORMAT_VERSION, math.inf)[1]
            except InputError as error:  # A zip file checks each member's CRC as it is read.
                problems.append(f"{path} is damaged: {str(error).removeprefix(f'{path}: ')}")
                continue
            try:
                snapshot = _snapshot(arrays, like)
            except ValueError as error:
                raise InputError(
                    f"{path} does not fit this learner and environment: {error}. Resume with the "
                    "code that began the run, or start again with --overwrite."
                ) from None
            if problems:
                print(*problems, f"Going on from {path.name}.", file=sys.stderr)
            self._last_sound = name
            return snapshot
        if problems:
            advice = "There is no earlier checkpoint. Start again with --overwrite."
            raise InputError(" ".join([*problems, advice]))
        return None


def _arrays(snapshot: Snapshot) -> dict[str, np.ndarray]:
    reports, seconds = snapshot.history
    return by_name(snapshot.states, _STATES) | by_name(reports, _REPORTS) | {_SECONDS: seconds}


def _snapshot(arrays: dict[str, np.ndarray], like: Snapshot) -> Snapshot:
    def stack(models: Any, prefix: str, rows: int) -> Any:
        row = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), models)
        return from_names(arrays, row, prefix, rows)

    seconds, seeds = arrays.get(_SECONDS, np.zeros(0)), len(jax.tree.leaves(like.states)[0])
    history = History(stack(like.history.reports, _REPORTS, len(seconds)), seconds)
    return Snapshot(stack(like.states, _STATES, seeds), history)
