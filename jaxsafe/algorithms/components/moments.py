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
# A feature has stopped varying once its mean is within this many spreads of its one value.
_FADED = 1e-3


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
        new = type(self)(self.mean + weight * shift, within + between, batches)
        # A spread that faded for ever would turn the least error of that sensor into a shout.
        fading = jnp.maximum(_FADED * new.spread, _RESOLUTION * jnp.abs(new.mean))
        is_still = (rows == rows[0]).all(axis=0) & (jnp.abs(rows[0] - new.mean) <= fading)
        return new.replace(
            variance=jnp.where(is_still, 0, new.variance),
            mean=jnp.where(is_still, rows[0], new.mean),
        )

    def normalise(self, value: Float[Array, "... features"]) -> Float[Array, "... features"]:
        # A feature that does not vary says nothing, but a NaN must still show.
        return jnp.clip(divide(value - self.mean, self.spread) + 0 * value, -_CLIP, _CLIP)

    @property
    def spread(self) -> Float[Array, " features"]:
        least = jnp.where(self.variance == 0, 0, _RESOLUTION * jnp.abs(self.mean))
        return jnp.maximum(jnp.sqrt(self.variance), least)

    @property
    def root_mean_square(self) -> Float[Array, " features"]:
        return jnp.sqrt(self.variance + self.mean**2)
