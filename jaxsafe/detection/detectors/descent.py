"""The gradient descent that fits the neural detectors."""

from collections.abc import Callable
from typing import Annotated

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray
from pydantic import Field

from jaxsafe.core.config import Positive, PositiveCount
from jaxsafe.core.structs import PyTree
from jaxsafe.detection.detector import DetectorSettings

#: Inputs are kept within this many standard deviations, so that no network overflows.
INPUT_RANGE = 10.0
_WARM_UP = 0.03
_MAX_GRAD_NORM = 1.0

Members = Annotated[PositiveCount, Field(le=64)]
Updates = Annotated[PositiveCount, Field(le=10**8)]
Batch = Annotated[PositiveCount, Field(le=2**16)]


class NetworkSettings(DetectorSettings):
    ensemble: Members = 3
    """Networks, each fitted from its own random start."""
    width: PositiveCount = Field(64, le=4_096)
    """Units in each layer."""
    updates: Updates = 4_000
    """Gradient steps for each network."""
    batch: Batch = 128
    """Samples in each gradient step."""
    learning_rate: Positive = 5e-3
    """Adam's highest rate. It falls to 0 along a cosine."""


def fit_ensemble(
    key: PRNGKeyArray,
    settings: NetworkSettings,
    init: Callable[[PRNGKeyArray], PyTree],
    loss: Callable[[PyTree, PRNGKeyArray, Array], Array],
) -> PyTree:
    """Each member's weights, on a leading axis. `loss(weights, key, update)` draws its batch."""
    warm_up = int(_WARM_UP * settings.updates)
    rate = optax.warmup_cosine_decay_schedule(0, settings.learning_rate, warm_up, settings.updates)
    optimiser = optax.chain(optax.clip_by_global_norm(_MAX_GRAD_NORM), optax.adam(rate))

    def member(key: PRNGKeyArray) -> PyTree:
        first_key, batch_key = jax.random.split(key)

        def one_update(update: Array, loop: tuple[PyTree, PyTree]) -> tuple[PyTree, PyTree]:
            weights, state = loop
            gradient = jax.grad(loss)(weights, jax.random.fold_in(batch_key, update), update)
            changes, state = optimiser.update(gradient, state)
            return optax.apply_updates(weights, changes), state

        weights = init(first_key)
        start = weights, optimiser.init(weights)
        return jax.lax.fori_loop(0, settings.updates, one_update, start)[0]

    # On a CPU, plain matrix products one member after another beat batched ones.
    return jax.lax.map(member, jax.random.split(key, settings.ensemble))


def each_member(apply: Callable[..., PyTree], *stacked: PyTree) -> PyTree:
    """`jax.vmap(apply)(*stacked)`, unrolled for the same reason."""
    count = len(jax.tree.leaves(stacked)[0])
    results = [apply(*jax.tree.map(lambda x, at=at: x[at], stacked)) for at in range(count)]
    return jax.tree.map(lambda *parts: jnp.stack(parts), *results)
