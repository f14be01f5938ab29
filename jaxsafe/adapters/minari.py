"""Recorded episodes as a Minari dataset, for offline safe reinforcement learning."""

import os
import re
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from jaxsafe.adapters.cmdp import optional
from jaxsafe.adapters.spaces import to_gymnasium
from jaxsafe.anomalies.datasets import Dataset
from jaxsafe.core.config import expanded
from jaxsafe.core.env import Env
from jaxsafe.core.errors import InputError
from jaxsafe.storage import ownership

_FILES = ("data/main_data.hdf5", "data/metadata.json")


def check_minari(path: str | os.PathLike[str], overwrite: bool) -> Path:
    """Refuse before the work what `save_minari` would refuse after it."""
    for package in ("minari", "h5py"):
        optional(package, 'Install it with: pip install "jaxsafe[minari]"')
    if not re.fullmatch(r"[-\w]+-v\d+", (folder := expanded(path)).name):
        raise InputError(f"{path}: Minari names a dataset's folder like lander-v0, with a version.")
    if folder.is_file() or (not overwrite and any((folder / x).exists() for x in _FILES)):
        raise InputError(f"{path} exists. Name another folder, or replace it with --overwrite.")
    ownership.require_free(folder, _FILES)
    return folder


def _dataset_id(folder: Path) -> str:
    """Under Minari's own folder, the folders between make a namespace."""
    root = expanded(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).resolve()
    is_inside = root in (folder := folder.resolve()).parents
    return folder.relative_to(root).as_posix() if is_inside else folder.name


def save_minari(
    path: str | os.PathLike[str],
    dataset: Dataset,
    env: Env,
    params: Any,
    *,
    overwrite: bool = False,
) -> None:
    """Save recorded episodes as a Minari dataset. The folder's name, like "lander-v0", is its id.

    `infos` has "cost", "anomalous" and "clean_observation". As always in Minari, its entry 0 is
    the reset's, so `infos["cost"][1:]` goes with `rewards`.
    """
    folder = check_minari(path, overwrite)
    import minari
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    seen: Any = to_gymnasium(env.observation_space(params))
    readings = np.concatenate([dataset.obs[:, 0], dataset.obs[:, 1:][dataset.valid]])
    if seen.dtype != readings.dtype or not ((seen.low <= readings) & (readings <= seen.high)).all():
        seen = gymnasium.spaces.Box(-np.inf, np.inf, seen.shape, readings.dtype.type)
    acts = to_gymnasium(env.action_space(params))

    def episode(row: int) -> Any:
        steps = dataset.length[row]
        is_last, ended = np.arange(steps) == steps - 1, dataset.terminated[row]
        arrays: dict[str, Any] = {
            "observations": dataset.obs[row, : steps + 1],
            "actions": dataset.action[row, :steps].astype(acts.dtype),
            "rewards": dataset.reward[row, :steps],
            "terminations": is_last & ended,
            "truncations": is_last & ~ended,
        }
        infos = {n: np.pad(getattr(dataset, n)[row, :steps], (1, 0)) for n in ("cost", "anomalous")}
        infos["clean_observation"] = dataset.clean_obs[row, : steps + 1]
        return EpisodeBuffer(**arrays, infos=infos)

    labels = zip(
        *(x.tolist() for x in (dataset.anomaly, dataset.onset, dataset.failed)), strict=True
    )
    about = {"dataset_id": _dataset_id(folder), "minari_version": minari.__version__}
    with ownership.drafts(folder) as stage:
        storage = MinariStorage.new(stage.resolve() / "data", seen, acts, jpeg_encoding=False)
        storage.update_episodes(map(episode, range(len(dataset.length))))
        storage.update_episode_metadata(
            [{"anomaly": name, "onset": onset, "failed": failed} for name, onset, failed in labels]
        )
        storage.update_metadata(about | {"jaxsafe": dataset.about})
