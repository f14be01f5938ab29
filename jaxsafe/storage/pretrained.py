"""The bundled controllers of the anomaly benchmark: one `.npz` file for each task."""

from pathlib import Path
from typing import Any

import jax
from flax.traverse_util import flatten_dict, unflatten_dict

from jaxsafe.algorithms.components.actor import Actor, Architecture
from jaxsafe.algorithms.components.moments import Moments
from jaxsafe.anomalies.benchmark import nominal_id
from jaxsafe.core.errors import InputError, suggestion
from jaxsafe.core.structs import as_float
from jaxsafe.storage.archives import read_archive, write_archive

FOLDER = Path(__file__).with_name("controllers")
FORMAT_VERSION, MAX_BYTES = 1, 2**22


def pretrained_policy(env_id: str) -> Actor:
    """The bundled, trained policy of a task, to pass to `rollout`, `evaluate` or `detect`.

    There is one for CartPole, Acrobot, both landers and each robot. It is what `jaxsafe train ID`
    gave, so it suits the task's default parameters.

    Args:
        env_id: The task's id, or that of one of its variants, such as "HopperMod-v2".
    """
    if not isinstance(env_id, str):
        raise InputError(f'pretrained_policy takes an id such as "Hopper", not {env_id!r:.60}.')
    files = {path.stem: path for path in sorted(FOLDER.glob("*.npz"))}
    if (path := files.get(nominal_id(env_id))) is None:
        raise InputError(f"{env_id} has no pretrained policy. {suggestion(env_id, files)}")
    about, flat = read_archive(path, "a controller", FORMAT_VERSION, MAX_BYTES)
    arrays = unflatten_dict(jax.tree.map(as_float, flat), sep="/")
    shapes: dict[str, Any] = {
        name: tuple(x) if isinstance(x, list) else x for name, x in about["architecture"].items()
    }
    normaliser = Moments(**arrays["normaliser"])
    return Actor(arrays["weights"], normaliser, arrays.get("bounds"), Architecture(**shapes), None)


def save_pretrained(env_id: str, actor: Actor, command: str) -> None:
    """Make `actor` the bundled controller of a task."""
    arrays: dict[str, Any] = {"weights": actor.weights, "normaliser": vars(actor.normaliser)}
    if actor.bounds is not None:
        arrays["bounds"] = actor.bounds
    about = {"command": command, "architecture": actor.architecture._asdict()}
    write_archive(FOLDER / f"{env_id}.npz", FORMAT_VERSION, about, flatten_dict(arrays, sep="/"))
