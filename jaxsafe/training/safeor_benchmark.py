"""SafeOR-Gym's benchmark protocol: a list of learners on one problem, an epoch for each update."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from jaxsafe.algorithms.registry import LEARNERS, canonical_name
from jaxsafe.core.env import Env
from jaxsafe.core.errors import TrainingDiverged
from jaxsafe.evaluation.runs import Run
from jaxsafe.storage.progress_table import write_progress
from jaxsafe.training.train import train

#: Those of `Benchmark_main.py`, and those of `main.py`.
BY_EPISODES = ("CPO", "DDPGLag", "OnCRPO", "P3O", "TRPOLag", "FOCOPS", "SACPID", "SACLag")
BY_STEPS = ("CPO", "TRPOLag", "P3O", "OnCRPO", "DDPGLag")

_OMNISAFE_NAMES = {
    "TotalEnvSteps": "steps",
    "Metrics/EpRet": "return",
    "Metrics/EpCost": "cost",
    "Metrics/EpLen": "length",
    "Metrics/LagrangeMultiplier": "multiplier",
    "Loss/Loss_pi": "policy_loss",
    "Train/Entropy": "entropy",
    "Train/KL": "approx_kl",
}


def epoch_settings(algo: str, horizon: int, steps_per_epoch: int, epochs: int) -> dict[str, Any]:
    """An epoch's episodes are played side by side, each in a lane."""
    lanes = max(steps_per_epoch // horizon, 1)
    steps = -(-steps_per_epoch // lanes)
    settings = {"num_envs": lanes, "rollout_steps": steps, "steps": lanes * steps * epochs}
    defaults: Any = LEARNERS[canonical_name(algo)].Settings()
    if hasattr(defaults, "gradient_steps"):
        return settings | {
            "gradient_steps": -(-defaults.gradient_steps * lanes * steps // defaults.batch_size)
        }
    if not hasattr(defaults, "minibatches"):
        return settings
    return settings | {"minibatches": int(np.clip(lanes * steps // 64, 1, defaults.minibatches))}


def omnisafe_columns(run: Run) -> dict[str, np.ndarray]:
    progress = run.progress
    columns = {
        theirs: progress[ours] for theirs, ours in _OMNISAFE_NAMES.items() if ours in progress
    }
    columns["Train/Epoch"] = progress["steps"] // progress["steps"][:, :1] - 1
    if run.seconds is not None:
        total = np.broadcast_to(run.seconds, progress["steps"].shape)
        epoch = np.diff(total, prepend=0)
        speed = progress["steps"][:, :1] / epoch
        columns |= {"Time/Total": total, "Time/Epoch": epoch, "Time/FPS": speed}
    return columns


def run_benchmark(
    env: Env,
    params: Any,
    algos: tuple[str, ...],
    steps_per_epoch: int,
    epochs: int,
    out: Path,
    **options: Any,
) -> dict[str, str]:
    """Train each learner into a folder of its name. Returns why any diverged."""
    failures = {}
    for number, algo in enumerate(algos, 1):
        print(f"Learner {number} of {len(algos)}: {algo}", file=sys.stderr)
        settings = epoch_settings(algo, env.horizon, steps_per_epoch, epochs)
        try:
            run = train(env, params, algo, out=out / algo, **options, **settings)
        except TrainingDiverged as error:
            failures[algo] = str(error)
            continue
        if (columns := omnisafe_columns(run)).keys() - run.progress.keys():
            write_progress(out / algo, run.progress | columns)
    return failures
