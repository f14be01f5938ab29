"""Training curves for TensorBoard, and for Weights & Biases on request."""

import itertools
import os
import time
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import RecordWriter

from jaxsafe.core.errors import InputError
from jaxsafe.storage import ownership
from jaxsafe.storage.files import Unwritable, writing
from jaxsafe.storage.manifest import Manifest

FOLDER = "tensorboard"
#: Each logged seed holds a file open. `progress.csv` has all seeds.
MOST_SEEDS = 32


def require_wandb() -> None:
    if find_spec("wandb") is None:
        raise InputError('Logging to Weights & Biases needs pip install "jaxsafe[wandb]"')


def _close(board: RecordWriter) -> None:
    with suppress(OSError):  # What a failed write left in the buffer has already been reported.
        board.close()


class Logs(ExitStack):
    """A resumed run is logged again from its start, so no curve has a gap or a fold."""

    def __init__(self, manifest: Manifest, folder: Path | None, wandb_project: str | None) -> None:
        super().__init__()
        self._seeds, self._logged = manifest.seeds[:MOST_SEEDS], 0
        self._boards: list[RecordWriter] = []
        self._names: list[str] = []
        self._run_folder = folder or Path()
        self._folder = self._run_folder / FOLDER
        self._wandb = self._start_wandb(manifest, folder, wandb_project) if wandb_project else None
        if folder is None:
            return
        try:
            with ownership.editing(folder) as record:
                record.require_free(f"{FOLDER}/seed-{seed}/*" for seed in self._seeds)
                record.delete(record.names(FOLDER))
            self.callback(self._note)
            with writing(self._folder):
                self._boards = [self._open_board(seed) for seed in self._seeds]
            self._note()
        except BaseException:
            self.close()
            raise

    def _note(self) -> None:
        """A log grows in place, so the record follows it."""
        with suppress(Unwritable), ownership.editing(self._run_folder) as record:
            record.note(self._names)

    def _flush(self) -> None:
        with writing(self._folder):
            for board in self._boards:
                board.flush()
        if self._boards:
            self._note()

    def _open_board(self, seed: int) -> RecordWriter:
        """`SummaryWriter` writes from a thread, and blocks for ever once a full disk ends it."""
        times = itertools.count(round(time.time()))
        names = (f"{FOLDER}/seed-{seed}/events.out.tfevents.{second}" for second in times)
        name = next(name for name in names if not os.path.lexists(self._run_folder / name))
        (path := self._run_folder.absolute() / name).parent.mkdir(parents=True, exist_ok=True)
        self._names.append(name)
        board = RecordWriter(str(path))
        self.callback(_close, board)
        board.write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
        return board

    def _start_wandb(self, manifest: Manifest, folder: Path | None, project: str) -> Any:
        import wandb

        config = manifest.subject | manifest.settings | {"seeds": manifest.seeds}
        try:
            run = wandb.init(
                project=project, name=manifest.title, config=config, dir=folder and str(folder)
            )
        except wandb.Error as error:
            raise InputError(
                f"Weights & Biases: {error} Log in, or set WANDB_MODE=offline."
            ) from None
        return self.enter_context(run)

    def add(self, progress: dict[str, np.ndarray]) -> None:
        """Log the updates of `progress` that are new."""
        steps = progress["steps"][0].tolist()
        curves = {name: x for name, x in progress.items() if name not in ("seed", "steps")}
        for update in range(self._logged, len(steps)):
            rows = [
                {n: float(x[row, update]) for n, x in curves.items() if np.isfinite(x[row, update])}
                for row in range(len(self._seeds))
            ]
            for board, row in zip(self._boards, rows, strict=False):
                values = Summary(value=[{"tag": n, "simple_value": x} for n, x in row.items()])
                event = Event(wall_time=time.time(), step=steps[update], summary=values)
                with writing(self._folder):
                    board.write(event.SerializeToString())
            if self._wandb:
                named = zip(self._seeds, rows, strict=True)
                scalars = {f"{n}/seed-{seed}": x for seed, row in named for n, x in row.items()}
                self._wandb.log(scalars, step=steps[update])
        self._logged = len(steps)
        self._flush()
