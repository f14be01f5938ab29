"""Policies on disk, as Orbax checkpoints of plain arrays."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp

from jaxsafe.algorithms.components.actor import Actor, Architecture, BudgetedActor
from jaxsafe.algorithms.components.constraints import Limits
from jaxsafe.algorithms.components.moments import Moments
from jaxsafe.core.config import read_json
from jaxsafe.core.errors import InputError
from jaxsafe.storage.files import digest_of, write_json

# Orbax reports damage late, from other threads, and under many types. Digests catch it first.
_DIGESTS = "sha256.json"
#: The files of every checkpoint, and a file in each folder. The others have random names.
FIXED_NAMES = (
    *(_DIGESTS, "commit_success.txt", "_METADATA", "_CHECKPOINT_METADATA", "manifest.ocdbt"),
    *("d/*", "ocdbt.process_0/manifest.ocdbt", "ocdbt.process_0/d/*"),
)


def _checkpointer() -> ocp.Checkpointer:
    """One that works alone. Orbax would otherwise wait for the other hosts of a training."""
    own = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=own, active_processes={own})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def save_actors(path: Path, actors: Actor) -> None:
    # NumPy arrays carry no device, so the checkpoint opens on any machine.
    arrays: dict[str, Any] = {"weights": actors.weights, "normaliser": vars(actors.normaliser)}
    if actors.bounds is not None:
        arrays["bounds"] = actors.bounds
    # Orbax meets a full disk with logged tracebacks and a ValueError. So it writes where there is
    # most likely room, and a plain copy meets the run's own disk.
    with tempfile.TemporaryDirectory() as spare, _checkpointer() as checkpointer:
        draft = Path(spare, path.name)
        try:
            checkpointer.save(draft, jax.tree.map(np.asarray, arrays))
        except ValueError as error:
            raise InputError(f"{spare}: the policy cannot be written: {error}") from None
        for file in (file for file in draft.rglob("*") if file.is_file()):
            (copy := path / file.relative_to(draft)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    # Orbax writes its absolute path into this marker, and run folders get shared.
    (path / "commit_success.txt").write_bytes(b"")
    write_json(path / _DIGESTS, _digests(path))


def load_actors(path: Path, architecture: Architecture, limits: Limits) -> Actor:
    found = _digests(path)
    for name, digest in read_json(path / _DIGESTS).items():
        if found.get(name) != digest:
            raise InputError(f"{path / name}: this part of the checkpoint is missing or damaged.")
    with _checkpointer() as checkpointer:
        arrays = jax.tree.map(jnp.asarray, checkpointer.restore(path.absolute()))
    normaliser = Moments(**arrays["normaliser"])
    parts = (arrays["weights"], normaliser, arrays.get("bounds"), architecture)
    if not architecture.budgets:
        return Actor(*parts)
    for_each_seed = jnp.tile(limits.values, (len(normaliser.mean), 1))
    return BudgetedActor(*parts, limits.replace(values=for_each_seed))


def _digests(folder: Path) -> dict[str, str]:
    return {
        path.relative_to(folder).as_posix(): digest_of(path)
        for path in sorted(folder.rglob("*"))
        if path.is_file()
    }
