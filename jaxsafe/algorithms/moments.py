"""Running means and variances, which make learning blind to the units of any signal."""

from typing import Self

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from jaxsafe.core.structs import as_float

# A normalised observation is kept within this many standard deviations.
_CLIP = 5.0
# Variation below this share of a figure's size is rounding error.
_RESOLUTION = 1e-5


def divide(value: Array, scale: Array) -> Array:
    """`value / scale`, or 0 where the scale is 0. Adding an epsilon would set a unit."""
    return jnp.where(scale == 0, 0, value / jnp.where(scale == 0, 1, scale))


class Moments(struct.PyTreeNode):
    """The mean and variance of each feature over the recent batches."""

    mean: Float[Array, " features"]
    variance: Float[Array, " features"]
    batches: Float[Array, ""]

    @classmethod
    def empty(cls, features: int) -> Self:
        zeros = as_float(jnp.zeros(features))
        return cls(mean=zeros, variance=zeros, batches=as_float(0))

    def update(self, batch: Float[Array, "... features"], memory: int = 20) -> Self:
        """Take in a batch. All weigh alike, until those past the last `memory` begin to fade."""
        rows = batch.reshape(-1, len(self.mean))
        batches = jnp.minimum(self.batches + 1, memory)
        weight, shift = 1 / batches, rows.mean(axis=0) - self.mean
        within = (1 - weight) * self.variance + weight * rows.var(axis=0)
        between = weight * (1 - weight) * shift**2
        return type(self)(self.mean + weight * shift, within + between, batches)

    def normalise(self, value: Float[Array, "... features"]) -> Float[Array, "... features"]:
        # A feature that has never varied says nothing, but a NaN must still show.
        return jnp.clip(divide(value - self.mean, self.spread) + 0 * value, -_CLIP, _CLIP)

    @property
    def spread(self) -> Float[Array, " features"]:
        return jnp.maximum(jnp.sqrt(self.variance), _RESOLUTION * jnp.abs(self.mean))

    @property
    def root_mean_square(self) -> Float[Array, " features"]:
        return jnp.sqrt(self.variance + self.mean**2)
