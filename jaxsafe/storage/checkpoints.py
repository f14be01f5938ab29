"""A run's policies on disk: actors as an Orbax checkpoint, and any others as an archive."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
from flax import linen as nn

from jaxsafe.algorithms import contract
from jaxsafe.algorithms.actor_critic import ActorCritic
from jaxsafe.algorithms.components.actor import Actor, BudgetedActor
from jaxsafe.algorithms.components.constraints import Limits
from jaxsafe.algorithms.components.moments import Moments
from jaxsafe.algorithms.components.torso import Fingerprint
from jaxsafe.algorithms.learner import Learner
from jaxsafe.algorithms.loop import policy_at
from jaxsafe.algorithms.model_based.base import ModelBased
from jaxsafe.algorithms.registry import LEARNERS, NETWORKS, make_learner
from jaxsafe.core.config import read_json
from jaxsafe.core.errors import InputError
from jaxsafe.core.shield import bare, shielded_policy
from jaxsafe.core.structs import PyTree, as_float
from jaxsafe.storage.archives import read_archive, write_archive
from jaxsafe.storage.array_names import FIELDS, by_name, from_names
from jaxsafe.storage.files import digest_of, write_json
from jaxsafe.storage.manifest import Manifest

#: Of the archive.
FORMAT_VERSION, MAX_BYTES = 1, 64 * 2**30
_OWN, _PROBES = "policies.npz", 64
# Orbax reports damage late, from other threads, and under many types. Digests catch it first.
_DIGESTS = "sha256.json"
#: The files that a checkpoint can have, and a file in each folder. The others have random names.
FIXED_NAMES = (
    *(_OWN, _DIGESTS, "commit_success.txt", "_METADATA", "_CHECKPOINT_METADATA", "manifest.ocdbt"),
    *("d/*", "ocdbt.process_0/manifest.ocdbt", "ocdbt.process_0/d/*"),
)


def _checkpointer() -> ocp.Checkpointer:
    """One that works alone. Orbax would otherwise wait for the other hosts of a training."""
    own = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=own, active_processes={own})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def save_policies(path: Path, learner: Learner, policies: PyTree) -> None:
    policies = bare(policies)
    if isinstance(learner, ActorCritic):
        _save_actors(path, policies)
        return
    path.mkdir(parents=True)
    arrays = by_name(policies, "policy") | by_name(_probe(learner, policies), "actions")
    write_archive(path / _OWN, FORMAT_VERSION, {}, arrays)


def load_policies(
    path: Path, manifest: Manifest, network: nn.Module | None, task: tuple[Any, Any]
) -> PyTree:
    """Every seed's policy, stacked. `task` is a user's `(env, params)`, or a pair of None."""
    manifest.require_policies()
    torso = _torso(path, manifest, network)
    if manifest.own_policy:
        _require_registered(path, manifest)
    if manifest.own_policy or manifest.shield:
        task = _task(manifest, *task)
    if manifest.own_policy:
        policies = _load_own(path / _OWN, manifest, *task)
    else:
        policies = _load_actors(path, manifest, torso)
    return shielded_policy(*task, policies) if manifest.shield else policies


def _task(manifest: Manifest, env: Any, params: Any) -> tuple[Any, Any]:
    if env is None:
        return manifest.rebuild("Pass them to load_policy or load_run as env= and params=.")
    if params is None:
        raise InputError("env= needs its params=.")
    return env, params


def seed_policy(manifest: Manifest, policies: PyTree, seed: int | None) -> Any:
    manifest.require_policies()
    seed = manifest.require_seed(seed)
    if (policy := policy_at(policies, manifest.seeds.index(seed))) is None:
        raise InputError(f"Seed {seed} of this run diverged, so it has no policy. Name another.")
    return policy


def _torso(path: Path, manifest: Manifest, given: nn.Module | None) -> nn.Module | None:
    """The run's module: the one given, or else any registered one that is equal to it."""
    if (stored := manifest.network) is None:
        if given is not None:
            raise InputError(f"{path}: this run was trained without network=, so pass none.")
        return None
    features = manifest.require_policies().features
    if given is not None:
        if not stored.matches(found := Fingerprint.of(given, features)):
            raise InputError(f"{path}: {stored.mismatch(found)}")
        return given
    for network in NETWORKS.values():
        with suppress(InputError):  # It may be for other observations.
            if stored.matches(Fingerprint.of(network, features)):
                return network
    raise InputError(
        f"{path}: these weights are for your network {stored.name}, and no registered algorithm "
        f"has an equal one. Pass network={stored.name}(...) to load_policy or load_run. For a "
        f'command, call jaxsafe.register_algorithm("NAME", "ppo", network={stored.name}(...)) in '
        "a file, and add --import FILE.py."
    )


def _require_registered(path: Path, manifest: Manifest) -> None:
    if manifest.algo not in LEARNERS:
        raise InputError(
            f"{path}: these policies are of your algorithm {manifest.algo!r}, which is not "
            "registered. Call jaxsafe.register_algorithm first, or add --import FILE.py."
        )


def _load_own(path: Path, manifest: Manifest, env: Any, params: Any) -> PyTree:
    """The registered learner gives the policy's class, and the file its arrays."""
    arrays = read_archive(path, "policies", FORMAT_VERSION, MAX_BYTES)[1]
    try:
        settings: dict[str, Any] = manifest.settings | {"cost_limit": manifest.cost_limit}
        learner, seeds = make_learner(env, params, manifest.algo, **settings), len(manifest.seeds)
        if isinstance(learner, ModelBased):  # Ours open in either precision.
            arrays = {
                k: np.asarray(as_float(x)) if x.dtype.kind == "f" else x for k, x in arrays.items()
            }
        policies = from_names(arrays, contract.policy_shapes(learner), "policy", seeds)
        actions = _probe(learner, policies := jax.tree.map(jnp.asarray, policies))
        stored = from_names(arrays, jax.tree.map(lambda x: x[0], actions), "actions", seeds)
        if not jax.tree.all(jax.tree.map(_agree, actions, stored)):
            raise ValueError("with these weights, its policy takes other actions than it did")
    except ValueError as error:
        precision = ", with jax_enable_x64 as it was then" * ("float64" in str(error))
        raise InputError(
            f"{path} does not fit the {manifest.algo!r} that is registered now: "
            f"{str(error).removesuffix('.')}. Register the code that trained it{precision}."
        ) from None
    return policies


def _probe(learner: Learner, policies: PyTree) -> PyTree:
    """Each seed's actions on fixed observations, which show a change in the policy's code."""
    draws = np.random.RandomState(0)  # Its stream, unlike JAX's, is the same in every release.

    def rows(like: jax.ShapeDtypeStruct) -> np.ndarray:
        shape, is_float = (_PROBES, *like.shape), jnp.issubdtype(like.dtype, jnp.floating)
        return (draws.normal(size=shape) if is_float else np.ones(shape)).astype(like.dtype)

    obs = jax.tree.map(rows, contract.observation_shapes(learner))
    act = jax.vmap(contract.first_action, (None, None, 0))
    with jax.default_matmul_precision("highest"):
        return jax.device_get(
            jax.jit(jax.vmap(act, (0, None, None)))(policies, jax.random.key(0), obs)
        )


def _agree(found: np.ndarray, stored: np.ndarray) -> bool:
    """Another device rounds otherwise, which can also tip a few discrete choices."""
    found, stored = (x.astype(float).reshape(len(x) * _PROBES, -1) for x in (found, stored))
    size = np.abs(np.nan_to_num(stored)).max(axis=0)
    is_close = np.isclose(found, stored, rtol=0, atol=0.01 * size, equal_nan=True)
    return bool(is_close.all(axis=1).mean() >= 0.95)


def _save_actors(path: Path, actors: Actor) -> None:
    # NumPy arrays carry no device, so the checkpoint opens on any machine.
    normaliser = {name: getattr(actors.normaliser, x) for name, x in FIELDS[Moments].items()}
    arrays: dict[str, Any] = {"weights": actors.weights, "normaliser": normaliser}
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


def _load_actors(path: Path, manifest: Manifest, torso: nn.Module | None) -> Actor:
    found, architecture = _digests(path), manifest.require_policies()
    for name, digest in read_json(path / _DIGESTS).items():
        if found.get(name) != digest:
            raise InputError(f"{path / name}: this part of the checkpoint is missing or damaged.")
    with _checkpointer() as checkpointer:
        arrays = jax.tree.map(jnp.asarray, checkpointer.restore(path.absolute()))
    normaliser = Moments(**{x: arrays["normaliser"][name] for name, x in FIELDS[Moments].items()})
    if normaliser.mean.shape != (len(manifest.seeds), architecture.inputs):
        raise InputError(f"{path}: the checkpoint is not of the run that run.json describes.")
    parts = (arrays["weights"], normaliser, arrays.get("bounds"), architecture, torso)
    if not architecture.budgets:
        return Actor(*parts)
    limits = Limits.of(manifest.cost_limit)
    for_each_seed = jnp.tile(limits.values, (len(normaliser.mean), 1))
    return BudgetedActor(*parts, limits.replace(values=for_each_seed))


def _digests(folder: Path) -> dict[str, str]:
    return {
        path.relative_to(folder).as_posix(): digest_of(path)
        for path in sorted(folder.rglob("*"))
        if path.is_file()
    }
