"""Policies on disk, as Orbax checkpoints of plain arrays."""

import hashlib
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp

from jaxsafe.algorithms.actor import Actor, Architecture
from jaxsafe.algorithms.moments import Moments
from jaxsafe.core.config import read_json
from jaxsafe.core.errors import InputError
from jaxsafe.experiments.files import write_json

# Orbax reports damage late, from other threads, and under many types. Digests catch it first.
_DIGESTS = "sha256.json"


def save_actors(path: Path, actors: Actor) -> None:
    # NumPy arrays carry no device, so the checkpoint opens on any machine.
    arrays: dict[str, Any] = {"weights": actors.weights, "normaliser": vars(actors.normaliser)}
    if actors.bounds is not None:
        arrays["bounds"] = actors.bounds
    with ocp.PyTreeCheckpointer() as checkpointer:
        checkpointer.save(path.absolute(), jax.tree.map(np.asarray, arrays))
    # Orbax writes its absolute path into this marker, and run folders get shared.
    (path / "commit_success.txt").write_bytes(b"")
    write_json(path / _DIGESTS, _digests(path))


def load_actors(path: Path, architecture: Architecture) -> Actor:
    found = _digests(path)
    for name, digest in read_json(path / _DIGESTS).items():
        if found.get(name) != digest:
            raise InputError(f"{path / name}: this part of the checkpoint is missing or damaged.")
    with ocp.PyTreeCheckpointer() as checkpointer:
        arrays = jax.tree.map(jnp.asarray, checkpointer.restore(path.absolute()))
    normaliser = Moments(**arrays["normaliser"])
    return Actor(arrays["weights"], normaliser, arrays.get("bounds"), architecture)


def _digests(folder: Path) -> dict[str, str]:
    return {
        path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in sorted(folder.rglob("*"))
        if path.is_file()
    }
