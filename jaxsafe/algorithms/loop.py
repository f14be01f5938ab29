"""Running a learner for many seeds at once, a chunk of updates at a time."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxsafe.algorithms.constraints import Limits
from jaxsafe.algorithms.ppo import PPO, Report, TrainState

CHUNK = 10


def chunks(
    learner: PPO, params: Any, limits: Limits, seeds: Sequence[int]
) -> Iterator[tuple[TrainState, Report]]:
    """After each chunk, every seed's state and its reports, which are `[updates, seeds, ...]`."""
    state = first_states(learner, params, limits, jnp.array(seeds, jnp.uint32))
    total = learner.settings.updates
    for done in range(0, total, CHUNK):
        count = min(CHUNK, total - done)
        state, reports = run_chunk(learner, state, params, limits, count)
        yield state, jax.tree.map(lambda rows, n=count: rows[:n], jax.device_get(reports))


@partial(jax.jit, static_argnames="learner")
def first_states(
    learner: PPO, params: Any, limits: Limits, seeds: Int[Array, " seeds"]
) -> TrainState:
    return jax.vmap(lambda seed: learner.init(jax.random.key(seed), params, limits))(seeds)


@partial(jax.jit, static_argnames="learner")
def run_chunk(
    learner: PPO, state: TrainState, params: Any, limits: Limits, count: int
) -> tuple[TrainState, Report]:
    # `count` is traced, so the last, shorter chunk does not compile again.
    update = jax.jit(jax.vmap(lambda state: learner.update(state, params, limits)))

    def one_update(row: Array, loop: tuple[TrainState, Report]) -> tuple[TrainState, Report]:
        state, report = update(loop[0])
        return state, jax.tree.map(lambda rows, new: rows.at[row].set(new), loop[1], report)

    shapes = update.eval_shape(state)[1]
    blank = jax.tree.map(lambda x: jnp.zeros((CHUNK, *x.shape), x.dtype), shapes)
    return jax.lax.fori_loop(0, count, one_update, (state, blank))
