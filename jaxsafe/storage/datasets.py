"""Datasets as `.npz` files, which hold no pickle."""

import os
from dataclasses import fields

from jaxsafe.anomalies.datasets import MAX_ENTRIES, Dataset
from jaxsafe.core.errors import InputError
from jaxsafe.storage.archives import read_archive, write_archive

FORMAT_VERSION = 1
#: Unpacked. The largest dataset that `record` makes is well under this.
MAX_BYTES = 40 * MAX_ENTRIES


def save_dataset(path: str | os.PathLike[str], dataset: Dataset) -> None:
    """Write or replace a dataset's file in one step."""
    write_archive(path, FORMAT_VERSION, dataset.about, dataset.arrays)


def load_dataset(path: str | os.PathLike[str]) -> Dataset:
    """Read what `save_dataset` or `jaxsafe record` wrote."""
    about, arrays = read_archive(path, "a dataset", FORMAT_VERSION, MAX_BYTES)
    names = [field.name for field in fields(Dataset) if field.name != "about"]
    if missing := [name for name in names if name not in arrays]:
        raise InputError(f"{path}: lacks {', '.join(missing)}.")
    for name in names:
        kinds, wanted = ("U", "text") if name == "anomaly" else ("fiub", "numbers")
        if arrays[name].dtype.kind not in kinds:
            raise InputError(f"{path}: {name}: must hold {wanted}, not {arrays[name].dtype}.")
    if arrays["reward"].ndim != 2:
        raise InputError(
            f"{path}: reward: must be [episodes, steps], not {arrays['reward'].shape}."
        )
    (episodes, steps), sensors = arrays["reward"].shape, arrays["obs"].shape[2:]
    shapes = {
        **dict.fromkeys(names, (episodes,)),
        **dict.fromkeys(("obs", "clean_obs"), (episodes, steps + 1, *sensors)),
        **dict.fromkeys(("reward", "cost", "anomalous", "differs"), (episodes, steps)),
        "action": (episodes, steps, *arrays["action"].shape[2:]),
        "mask": (episodes, *sensors),
    }
    for name, shape in shapes.items():
        if arrays[name].shape != shape:
            raise InputError(f"{path}: {name}: has the shape {arrays[name].shape}, not {shape}.")
    return Dataset(**{name: arrays[name] for name in names}, about=about)
