"""Named arrays in an `.npz` file, with a format version and a JSON text `about` them."""

import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from jaxsafe.core.config import expanded, parse_json
from jaxsafe.core.errors import InputError
from jaxsafe.storage.files import replacing, to_json


def write_archive(
    path: str | os.PathLike[str],
    version: int,
    about: dict[str, Any],
    arrays: Mapping[str, Any],
    *,
    compress: bool = True,
) -> None:
    with replacing(expanded(path)) as draft, draft.open("wb") as file:
        extras: dict[str, Any] = {"format_version": version, "about": to_json(about)}
        (np.savez_compressed if compress else np.savez)(
            file, allow_pickle=False, **extras, **arrays
        )
        file.flush()
        os.fsync(file.fileno())


def read_archive(
    path: str | os.PathLike[str], noun: str, version: int, max_bytes: float
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """What the file is about, and its other arrays."""
    arrays = read_arrays(path, noun, max_bytes)
    with _reading(path, noun):
        if not isinstance(about := parse_json(str(arrays.pop("about", "{}")), "about"), dict):
            raise ValueError("about: must hold one JSON object")
    if (found := np.asarray(arrays.pop("format_version", None)).tolist()) != version:
        raise InputError(f"{path}: format_version is {found}, but this jaxsafe reads {version}.")
    return about, arrays


def names_in(path: str | os.PathLike[str], noun: str) -> list[str]:
    """Without unpacking any."""
    with _reading(path, noun), zipfile.ZipFile(expanded(path)) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist()]


def read_arrays(path: str | os.PathLike[str], noun: str, max_bytes: float) -> dict[str, np.ndarray]:
    """The arrays of any `.npz` file that holds no pickle."""
    with _reading(path, noun):
        with zipfile.ZipFile(expanded(path)) as archive:
            if sum(member.file_size for member in archive.infolist()) > max_bytes:
                raise ValueError(f"it unpacks to more than the limit of {max_bytes:,} bytes")
        with np.load(expanded(path), allow_pickle=False) as stored:
            arrays = dict(stored)
        for name in (name for name, x in arrays.items() if not isinstance(x, np.ndarray)):
            raise ValueError(f"{name}: is no array")
    return arrays


@contextmanager
def _reading(path: object, noun: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # A flipped bit can take any path through the zip reader.
        cause = str(getattr(error, "strerror", None) or error).removesuffix(".")
        raise InputError(f"{path}: cannot be read as {noun}: {cause}.") from None
