"""Running means and variances, which make learning blind to the units of any signal."""

from typing import Self

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from jaxsafe.core.structs import as_float

# A normalised observation is kept within this many standard deviations.
_CLIP = 5.0
# Variation below this share of a value's size is rounding error.
_RESOLUTION = 1e-5
# A feature has stopped varying once its mean is within this many stds of its one value.
_CONSTANT_WITHIN = 1e-3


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

    def update(self, batch: Float[Array, "... features"], window: int = 20) -> Self:
        """Take in a batch. All weigh alike, until those past the last `window` begin to decay."""
        rows = batch.reshape(-1, len(self.mean))
        batches = jnp.minimum(self.batches + 1, window)
        weight, shift = 1 / batches, rows.mean(axis=0) - self.mean
        within = (1 - weight) * self.variance + weight * rows.var(axis=0)
        between = weight * (1 - weight) * shift**2
        new = type(self)(self.mean + weight * shift, within + between, batches)
        # A std that decayed for ever would amplify the least error of that sensor without end.
        tolerance = jnp.maximum(_CONSTANT_WITHIN * new.std, _RESOLUTION * jnp.abs(new.mean))
        is_constant = (rows == rows[0]).all(axis=0) & (jnp.abs(rows[0] - new.mean) <= tolerance)
        return new.replace(
            variance=jnp.where(is_constant, 0, new.variance),
            mean=jnp.where(is_constant, rows[0], new.mean),
        )

    def normalise(self, value: Float[Array, "... features"]) -> Float[Array, "... features"]:
        # A feature that does not vary says nothing, but a NaN must still show.
        return jnp.clip(divide(value - self.mean, self.std) + 0 * value, -_CLIP, _CLIP)

    @property
    def std(self) -> Float[Array, " features"]:
        least = jnp.where(self.variance == 0, 0, _RESOLUTION * jnp.abs(self.mean))
        return jnp.maximum(jnp.sqrt(self.variance), least)

    @property
    def root_mean_square(self) -> Float[Array, " features"]:
        return jnp.sqrt(self.variance + self.mean**2)
