"""A replay buffer that holds the latest whole batches, in the environment's own units."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxsafe.algorithms.components.experience import Experience


class Transitions(NamedTuple):
    obs: Array
    sample: Float[Array, "... actions"]
    signals: Float[Array, "... signals"]
    #: Before any reset.
    next_obs: Array
    terminated: Bool[Array, "..."]

    @classmethod
    def of(cls, batch: Experience) -> "Transitions":
        parts = (batch.obs, batch.choice.sample, batch.signals, batch.next_obs, batch.terminated)
        return cls(*(part.reshape(-1, *part.shape[2:]) for part in parts))


class Replay(struct.PyTreeNode):
    rows: Transitions
    #: How many rows hold a transition, and where the next batch goes.
    filled: Int[Array, ""]
    position: Int[Array, ""]

    @classmethod
    def empty(cls, batch: Transitions, batches: int) -> Self:
        """Room for this many batches of the shapes of `batch`."""
        rows = jax.tree.map(lambda x: jnp.zeros((batches * len(x), *x.shape[1:]), x.dtype), batch)
        return cls(rows, jnp.int32(0), jnp.int32(0))

    def add(self, batch: Transitions) -> Self:
        def write(rows: Array, new: Array) -> Array:
            return jax.lax.dynamic_update_slice_in_dim(rows, new, self.position, 0)

        end, capacity = self.position + len(batch.obs), len(self.rows.obs)
        rows = jax.tree.map(write, self.rows, batch)
        return type(self)(rows, jnp.maximum(self.filled, end), end % capacity)

    def draw(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Int[Array, "..."]:
        """Row numbers, uniform over those that are filled."""
        return jax.random.randint(key, shape, 0, self.filled, jnp.int32)

    def take(self, numbers: Int[Array, " rows"]) -> Transitions:
        return jax.tree.map(lambda rows: rows[numbers], self.rows)
