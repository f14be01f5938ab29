"""The time course of an anomaly: how fast it grows, and whether it comes and goes."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxsafe.core.runtime import draws
from jaxsafe.core.structs import as_float


class Course(NamedTuple):
    #: Steps from the onset to the full strength, or the full share; 0 for at once.
    growth: Float[Array, ""]
    #: The share of the steps on which an intermittent anomaly acts.
    share: Float[Array, ""]
    #: The mean length of its bursts; 0 if it is not intermittent.
    burst: Float[Array, ""]

    @classmethod
    def abrupt(cls) -> Self:
        return cls(as_float(0), as_float(1), as_float(0))

    def grown(self, elapsed: Array) -> Float[Array, ""]:
        return jnp.clip(elapsed / jnp.maximum(self.growth, 1), 0, 1)

    def next_burst(self, key: PRNGKeyArray, is_on: Array, elapsed: Array) -> Bool[Array, ""]:
        """One step of a Markov chain. Drawing its state anew keeps the share, at any pace."""
        share, (pace, lot) = self.share * self.grown(elapsed), draws.uniform(key, (2,))
        is_drawn = (pace * self.burst * (1 - share) < 1) | (self.burst <= 1) | (elapsed <= 1)
        return jnp.where(is_drawn, lot < share, is_on)

    def weight(self, is_on: Array, elapsed: Array) -> Float[Array, ""]:
        """How much of the anomaly acts at a step, from 0 to 1."""
        return jnp.where(self.burst > 0, is_on, self.grown(elapsed))


def blended(sound: Array, faulty: Array, weight: Array) -> Array:
    """Exactly `sound` at a weight of 0, and exactly `faulty` at 1."""
    if weight.dtype == bool:
        return jnp.where(weight, faulty, sound)
    between = jnp.where(jnp.isinf(sound), sound, sound + weight * (faulty - sound))
    return jnp.where(weight >= 1, faulty, jnp.where(weight > 0, between, sound))
