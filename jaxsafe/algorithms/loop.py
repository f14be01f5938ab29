"""Running a learner for many seeds at once, a chunk of updates at a time."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, ArrayLike, Int

from jaxsafe.algorithms import contract
from jaxsafe.algorithms.learner import Learner
from jaxsafe.algorithms.metrics import Report
from jaxsafe.algorithms.placement import shard, shard_states
from jaxsafe.core.runtime.batching import without_batch_of_one
from jaxsafe.core.runtime.compiling import program
from jaxsafe.core.structs import PyTree

#: The most updates in a chunk.
CHUNK = 32


@program("mesh")
def first_states(
    learner: Learner, seeds: Int[ArrayLike, " seeds"], mesh: Mesh | None = None
) -> PyTree:
    states = jax.vmap(lambda seed: contract.first_state(learner, jax.random.key(seed)))(seeds)
    return shard_states(states, mesh)


@program()
def update_all(learner: Learner, states: PyTree) -> tuple[PyTree, Report]:
    return jax.vmap(partial(without_batch_of_one, type(learner)._reported_update, learner))(states)


@program("mesh", donate_argnames="states")
def one_update(learner: Learner, states: PyTree, mesh: Mesh | None = None) -> tuple[PyTree, Report]:
    states, report = update_all(learner, states)
    return shard_states(states, mesh), shard(report, mesh)


def run_chunk(
    learner: Learner, states: PyTree, count: int, mesh: Mesh | None = None
) -> tuple[PyTree, Report]:
    """`count` updates, and their reports on the host, as `[count, seeds, ...]`.

    All are queued before any result is read. In a compiled loop of that length, an accelerator
    would wait for the host after each.
    """
    reports = []
    for _ in range(count):
        states, report = one_update(learner, states, mesh)
        reports.append(report)
    return states, jax.tree.map(lambda *rows: np.stack(rows), *jax.device_get(reports))


@program()
def policy_arrays(learner: Learner, states: PyTree) -> list[Array]:
    return jax.vmap(partial(contract.policy_arrays, learner))(states)


@partial(jax.jit, static_argnames="mesh")
def gathered(tree: Any, mesh: Mesh | None = None) -> Any:
    """`tree` as plain arrays, whole on every host."""
    plain = jax.tree.map(lambda x: jax.random.key_data(x) if contract.is_key(x) else x, tree)
    return shard(plain, mesh)


@partial(jax.jit, static_argnames="mesh")
def restored(arrays: PyTree, like: PyTree, mesh: Mesh | None = None) -> PyTree:
    """The reverse of `gathered`."""

    def typed(array: Array, model: Array) -> Array:
        if not contract.is_key(model):
            return array
        return jax.random.wrap_key_data(array, impl=jax.random.key_impl(model))

    return shard_states(jax.tree.map(typed, arrays, like), mesh)


def mark_diverged(policies: PyTree, diverged: np.ndarray) -> PyTree:
    """With NaN for the floats of these seeds, so that they cannot pass for policies."""

    def marked(leaf: np.ndarray) -> np.ndarray:
        is_float = jnp.issubdtype(leaf.dtype, jnp.floating)
        return np.where(diverged, np.nan, leaf.T).T.astype(leaf.dtype) if is_float else leaf

    return jax.tree.map(marked, policies)


def policy_at(policies: PyTree, index: int) -> Any:
    """One seed's policy out of a stack, or None if it diverged."""
    policy = jax.tree.map(lambda leaf: leaf[index], policies)
    return None if any(np.isnan(leaf).any() for leaf in jax.tree.leaves(policy)) else policy
