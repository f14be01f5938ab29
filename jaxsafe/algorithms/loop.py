"""Running a learner for many seeds at once, a chunk of updates at a time."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, ArrayLike, Int

from jaxsafe.algorithms.learner import Learner, Report, TrainState
from jaxsafe.algorithms.placement import laid_out, spread
from jaxsafe.core.runtime.compiling import program

#: The most updates in a chunk.
CHUNK = 32


@program("mesh")
def first_states(
    learner: Learner, seeds: Int[ArrayLike, " seeds"], mesh: Mesh | None = None
) -> TrainState:
    return spread(jax.vmap(lambda seed: learner.init(jax.random.key(seed)))(seeds), mesh)


@program()
def update_all(learner: Learner, states: TrainState) -> tuple[TrainState, Report]:
    return jax.vmap(learner.update)(states)


@program("mesh", donate_argnames="states")
def one_update(
    learner: Learner, states: TrainState, mesh: Mesh | None = None
) -> tuple[TrainState, Report]:
    states, report = update_all(learner, states)
    return spread(states, mesh), laid_out(report, mesh)


def run_chunk(
    learner: Learner, states: TrainState, count: int, mesh: Mesh | None = None
) -> tuple[TrainState, Report]:
    """`count` updates, and their reports on the host, as `[count, seeds, ...]`.

    All are queued before any result is read. In a compiled loop of that length, an accelerator
    would wait for the host after each.
    """
    reports = []
    for _ in range(count):
        states, report = one_update(learner, states, mesh)
        reports.append(report)
    return states, jax.tree.map(lambda *rows: np.stack(rows), *jax.device_get(reports))


def _is_key(leaf: Any) -> bool:
    return bool(jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key))


@partial(jax.jit, static_argnames="mesh")
def gathered(tree: Any, mesh: Mesh | None = None) -> Any:
    """`tree` as plain arrays, whole on every host."""
    plain = jax.tree.map(lambda x: jax.random.key_data(x) if _is_key(x) else x, tree)
    return laid_out(plain, mesh)


@partial(jax.jit, static_argnames="mesh")
def restored(arrays: TrainState, like: TrainState, mesh: Mesh | None = None) -> TrainState:
    """The reverse of `gathered`."""

    def typed(array: Array, model: Array) -> Array:
        if not _is_key(model):
            return array
        return jax.random.wrap_key_data(array, impl=jax.random.key_impl(model))

    return spread(jax.tree.map(typed, arrays, like), mesh)
