"""Policies on disk, as Orbax checkpoints of plain arrays."""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp

from jaxsafe.algorithms.actor import Actor, Architecture
from jaxsafe.algorithms.moments import Moments
from jaxsafe.core.errors import InputError


def save_actors(path: Path, actors: Actor) -> None:
    # NumPy arrays carry no device, so the checkpoint opens on any machine.
    arrays: dict[str, Any] = {"weights": actors.weights, "normaliser": vars(actors.normaliser)}
    if actors.bounds is not None:
        arrays["bounds"] = actors.bounds
    with ocp.PyTreeCheckpointer() as checkpointer:
        checkpointer.save(path.absolute(), jax.tree.map(np.asarray, arrays))


def load_actors(path: Path, architecture: Architecture) -> Actor:
    try:
        with ocp.PyTreeCheckpointer() as checkpointer:
            arrays = jax.tree.map(jnp.asarray, checkpointer.restore(path.absolute()))
        normaliser = Moments(**arrays["normaliser"])
        return Actor(arrays["weights"], normaliser, arrays.get("bounds"), architecture)
    except Exception as error:  # Orbax and TensorStore report damage with many types.
        cause = str(error).partition("\n")[0][:200]
        raise InputError(f"{path}: the checkpoint is missing or damaged ({cause}).") from error
