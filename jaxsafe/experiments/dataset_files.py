"""Datasets as `.npz` files, which hold no pickle."""

import json
import os
import zipfile
import zlib
from dataclasses import fields
from typing import Any

import numpy as np

from jaxsafe.anomalies.datasets import MAX_ENTRIES, Dataset
from jaxsafe.core.config import expanded
from jaxsafe.core.errors import InputError
from jaxsafe.experiments.files import replacing, to_json

FORMAT_VERSION = 1
#: Unpacked. The largest dataset that `record` makes is well under this.
MAX_BYTES = 40 * MAX_ENTRIES


def save_dataset(path: str | os.PathLike[str], dataset: Dataset) -> None:
    """Write or replace a dataset's file in one step."""
    with replacing(expanded(path)) as draft, draft.open("wb") as file:
        extras: dict[str, Any] = {"format_version": FORMAT_VERSION, "about": to_json(dataset.about)}
        np.savez_compressed(file, allow_pickle=False, **extras, **dataset.arrays)


def load_dataset(path: str | os.PathLike[str]) -> Dataset:
    """Read what `save_dataset` or `jaxsafe record` wrote."""
    try:
        with zipfile.ZipFile(expanded(path)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to more than the limit of {MAX_BYTES:,} bytes")
        with np.load(expanded(path), allow_pickle=False) as stored:
            arrays = dict(stored)
        about = json.loads(str(arrays.get("about", "{}")))
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot be read as a dataset: {cause}.") from None
    if (found := np.asarray(arrays.get("format_version")).tolist()) != FORMAT_VERSION:
        raise InputError(
            f"{path}: format_version is {found}, but this jaxsafe reads {FORMAT_VERSION}."
        )

    names = [field.name for field in fields(Dataset) if field.name != "about"]
    if missing := [name for name in names if name not in arrays]:
        raise InputError(f"{path}: lacks {', '.join(missing)}.")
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
