"""The names under which the arrays of a training state or a policy are stored.

A name belongs to the format, and stays when the attribute behind it is renamed. What is not ours
to name goes by its path: a dict's keys, an environment's state, and a user's own classes.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np
import optax

from jaxsafe.algorithms.actor_critic import TrainState
from jaxsafe.algorithms.components.actor import Actor, BudgetedActor, Choice
from jaxsafe.algorithms.components.constraints import Limits
from jaxsafe.algorithms.components.experience import Collector, Episodes, Lanes
from jaxsafe.algorithms.components.moments import Moments
from jaxsafe.algorithms.components.multipliers import Dual
from jaxsafe.algorithms.metrics import Report
from jaxsafe.algorithms.model_based.base import ModelBasedState
from jaxsafe.algorithms.model_based.policy import SwitchingPolicy
from jaxsafe.algorithms.off_policy.base import Targets
from jaxsafe.algorithms.off_policy.replay import Replay, Transitions
from jaxsafe.core.rollout import Carry
from jaxsafe.core.structs import PyTree


def _fields(*alike: str, **renamed: str) -> dict[str, str]:
    return {name: name for name in alike} | renamed


#: For each class, the attribute behind each stored name. To rename one, write `stored="new"`.
FIELDS: dict[type, dict[str, str]] = {
    TrainState: _fields(
        "actor", "critic", "optimisers", "dual", "collector", "key", "updates", "extra"
    ),
    Actor: _fields("weights", "normaliser", "bounds"),
    BudgetedActor: _fields("weights", "normaliser", "bounds", "limits"),
    ModelBasedState: _fields("policy", "optimiser", "dual", "sizes", "key", "updates", "skips"),
    SwitchingPolicy: _fields("weights", "normaliser", "ranges", "constants"),
    Limits: _fields("values"),
    Moments: _fields("mean", "variance", "batches"),
    optax.ScaleByAdamState: _fields("count", "mu", "nu"),
    Dual: _fields(
        "multipliers",
        "integral",
        smoothed_breach="smoothed_violation",
        spell="saturation",
        owed="debt",
    ),
    Collector: _fields("carry", "totals", "discounted", "scale", "episode_costs", "length"),
    Lanes: _fields("carry", "totals", "key"),
    Carry: _fields("obs", "state", "memory", "episode", "step"),
    Choice: _fields("sample", "log_prob"),
    Replay: _fields("rows", "filled", "position"),
    Transitions: _fields("obs", "sample", "signals", "next_obs", "terminated"),
    Targets: _fields("critic", own="auxiliary"),
    Report: _fields("episodes", "multipliers", "losses", "finite_experience", "finite_weights"),
    Episodes: _fields("ended", "length", "returns", "cost", "limited_costs"),
}


def _walk(tree: PyTree, prefix: str) -> Iterator[tuple[str, Any]]:
    for path, node in jax.tree.leaves_with_path(tree, lambda node: type(node) in FIELDS):
        name = prefix + jax.tree_util.keystr(path)
        if type(node) not in FIELDS:
            yield name, node
        for stored, attribute in FIELDS.get(type(node), {}).items():
            yield from _walk(getattr(node, attribute), f"{name}.{stored}")


def by_name(tree: PyTree, prefix: str) -> dict[str, Any]:
    """Every leaf by its stored name, in the order of `jax.tree.leaves`."""
    leaves, structure = jax.tree.flatten(tree)
    names = {
        i: name for name, i in _walk(jax.tree.unflatten(structure, range(len(leaves))), prefix)
    }
    return {names[index]: leaf for index, leaf in enumerate(leaves)}


def from_names(arrays: Mapping[str, np.ndarray], like: PyTree, prefix: str, rows: int) -> PyTree:
    """The reverse of `by_name`, for a stack of `rows` trees that each have the shapes of `like`.

    Raises:
        ValueError: An array is missing, left over, or of another shape or type.
    """
    models, leaves = by_name(like, prefix), []
    for name in (name for name in arrays if name.startswith(prefix) and name not in models):
        raise ValueError(f"{name} is stored, and has no place")
    for name, model in models.items():
        if (array := arrays.get(name)) is None:
            raise ValueError(f"{name} is not stored")
        if array.dtype.kind == "V" and array.itemsize == model.dtype.itemsize:
            array = array.view(model.dtype)  # NumPy's files do not name types such as bfloat16.
        if (array.shape, array.dtype) != (shape := (rows, *model.shape), model.dtype):
            found = f"{array.dtype}{list(array.shape)}"
            raise ValueError(f"{name} is stored as {found}, not {model.dtype}{list(shape)}")
        leaves.append(array)
    return jax.tree.unflatten(jax.tree.structure(like), leaves)
