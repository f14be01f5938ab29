"""Running a learner for many seeds at once, a chunk of updates at a time."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, ArrayLike, Int

from jaxsafe.algorithms.learner import Learner, Report, TrainState
from jaxsafe.algorithms.placement import laid_out, spread

#: The most updates in a chunk.
CHUNK = 32


@partial(jax.jit, static_argnames="mesh")
def first_states(
    learner: Learner, seeds: Int[ArrayLike, " seeds"], mesh: Mesh | None = None
) -> TrainState:
    return spread(jax.vmap(lambda seed: learner.init(jax.random.key(seed)))(seeds), mesh)


@jax.jit
def update_all(learner: Learner, states: TrainState) -> tuple[TrainState, Report]:
    if len(states.updates) > 1:
        return jax.vmap(learner.update)(states)
    # On a CPU, jaxlib 0.10 miscompiles sums over outer products that have a leading axis of 1.
    return jax.tree.map(lambda x: x[None], learner.update(jax.tree.map(lambda x: x[0], states)))


@partial(jax.jit, static_argnames="mesh", donate_argnames="states")
def run_chunk(
    learner: Learner, states: TrainState, count: int, mesh: Mesh | None = None
) -> tuple[TrainState, Report]:
    """`count` updates, whose reports are the first rows of `[CHUNK, seeds, ...]`.

    `count` is traced, so chunks of any length are one program and give the same result.
    """

    def one_update(row: Array, loop: tuple[TrainState, Report]) -> tuple[TrainState, Report]:
        states, report = update_all(learner, loop[0])
        reports = jax.tree.map(lambda rows, new: rows.at[row].set(new), loop[1], report)
        return spread(states, mesh), reports

    shapes = update_all.eval_shape(learner, states)[1]
    blank = jax.tree.map(lambda x: jnp.zeros((CHUNK, *x.shape), x.dtype), shapes)
    states, reports = jax.lax.fori_loop(0, count, one_update, (states, blank))
    return spread(states, mesh), laid_out(reports, mesh)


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
