"""Training curves for TensorBoard, and for Weights & Biases on request."""

import shutil
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from tensorboardX import SummaryWriter

from jaxsafe.core.errors import InputError
from jaxsafe.experiments.files import writing
from jaxsafe.experiments.manifest import Manifest

FOLDER = "tensorboard"
#: Each logged seed holds a file and a thread. `progress.csv` has all seeds.
MOST_SEEDS = 32


def require_wandb() -> None:
    if find_spec("wandb") is None:
        raise InputError('Logging to Weights & Biases needs pip install "jaxsafe[wandb]"')


class Logs(ExitStack):
    """A resumed run is logged again from its start, so no curve has a gap or a fold."""

    def __init__(self, manifest: Manifest, folder: Path | None, wandb_project: str | None) -> None:
        super().__init__()
        self._seeds, self._logged = manifest.seeds[:MOST_SEEDS], 0
        self._boards: list[SummaryWriter] = []
        self._wandb = self._start_wandb(manifest, folder, wandb_project) if wandb_project else None
        if folder is not None:
            with writing(folder / FOLDER):
                shutil.rmtree(folder / FOLDER, ignore_errors=True)
                paths = (folder / FOLDER / f"seed-{seed}" for seed in self._seeds)
                self._boards = [self.enter_context(SummaryWriter(str(path))) for path in paths]

    def _start_wandb(self, manifest: Manifest, folder: Path | None, project: str) -> Any:
        import wandb

        config = manifest.subject | manifest.settings | {"seeds": manifest.seeds}
        try:
            run = wandb.init(project=project, name=manifest.title, config=config, dir=folder)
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
                for name, value in row.items():
                    board.add_scalar(name, value, steps[update])
            if self._wandb:
                named = zip(self._seeds, rows, strict=True)
                figures = {f"{n}/seed-{seed}": x for seed, row in named for n, x in row.items()}
                self._wandb.log(figures, step=steps[update])
        self._logged = len(steps)
        for board in self._boards:
            board.flush()
