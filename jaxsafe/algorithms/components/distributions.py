"""Action distributions. A sample is in the policy's own terms until `to_action` maps it."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxsafe.core.runtime import draws

#: A tanh is stretched this far past the box, so that an action can reach a bound.
STRETCH = 1.1
# Its probability is exactly 0, and unlike -inf it keeps entropies and divergences finite.
_FORBIDDEN_LOGIT = -1e9


class Categorical(NamedTuple):
    logits: Float[Array, "... choices"]

    @classmethod
    def among(
        cls, logits: Float[Array, "... choices"], allowed: Bool[Array, "... choices"]
    ) -> "Categorical":
        """Over the allowed choices alone."""
        return cls(jnp.where(allowed, logits, _FORBIDDEN_LOGIT))

    def sample(self, key: PRNGKeyArray) -> Int[Array, "..."]:
        return jax.random.categorical(key, self.logits).astype(jnp.int32)

    def mode(self) -> Int[Array, "..."]:
        return jnp.argmax(self.logits, axis=-1).astype(jnp.int32)

    def log_prob(self, sample: Int[Array, "..."]) -> Float[Array, "..."]:
        chosen = jax.nn.one_hot(sample, self.logits.shape[-1], dtype=self.logits.dtype)
        return jnp.sum(chosen * jax.nn.log_softmax(self.logits), axis=-1)

    def entropy(self) -> Float[Array, "..."]:
        log_probs = jax.nn.log_softmax(self.logits)
        return -jnp.sum(jnp.exp(log_probs) * log_probs, axis=-1)

    def divergence_from(self, other: Any) -> Float[Array, "..."]:
        """KL(self ‖ other)."""
        own, others = jax.nn.log_softmax(self.logits), jax.nn.log_softmax(other.logits)
        return jnp.sum(jnp.exp(own) * (own - others), axis=-1)


class Gaussian(NamedTuple):
    """Independent normals, whose std does not depend on the observation."""

    mean: Float[Array, "... actions"]
    log_std: Float[Array, " actions"]

    def sample(self, key: PRNGKeyArray) -> Float[Array, "... actions"]:
        noise = jax.random.normal(key, self.mean.shape, self.mean.dtype)
        return self.mean + jnp.exp(self.log_std) * noise

    def mode(self) -> Float[Array, "... actions"]:
        return self.mean

    def log_prob(self, sample: Float[Array, "... actions"]) -> Float[Array, "..."]:
        z = (sample - self.mean) * jnp.exp(-self.log_std)
        return -jnp.sum(z**2 / 2 + self.log_std + math.log(2 * math.pi) / 2, axis=-1)

    def entropy(self) -> Float[Array, "..."]:
        return jnp.sum(self.log_std + math.log(2 * math.pi * math.e) / 2)

    def divergence_from(self, other: Any) -> Float[Array, "..."]:
        """KL(self ‖ other), summed over the actions."""
        narrower = self.log_std - other.log_std
        shift = (self.mean - other.mean) * jnp.exp(-other.log_std)
        return jnp.sum((jnp.expm1(2 * narrower) + shift**2) / 2 - narrower, axis=-1)


class Squashed(NamedTuple):
    """The stretched tanh of normals whose std depends on the observation."""

    mean: Float[Array, "... actions"]
    log_std: Float[Array, "... actions"]

    def draw(self, key: PRNGKeyArray) -> tuple[Float[Array, "... actions"], Float[Array, "..."]]:
        """A sample that can be differentiated, and its log density."""
        noise = draws.normal(key, self.mean.shape)
        raw = self.mean + jnp.exp(self.log_std) * noise
        log_slope = math.log(4 * STRETCH) - 2 * (raw + jax.nn.softplus(-2 * raw))
        log_normal = -(noise**2) / 2 - self.log_std - math.log(2 * math.pi) / 2
        return STRETCH * jnp.tanh(raw), jnp.sum(log_normal - log_slope, axis=-1)

    def mode(self) -> Float[Array, "... actions"]:
        return STRETCH * jnp.tanh(self.mean)


#: Of an on-policy actor.
Distribution = Categorical | Gaussian
