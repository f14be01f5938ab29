"""What trust-region learners share: the natural gradient and line search of TRPO."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float

from jaxsafe.algorithms.actor_critic import Losses, TrainState
from jaxsafe.algorithms.components.actor import Actor
from jaxsafe.algorithms.components.moments import divide
from jaxsafe.algorithms.components.settings import OnPolicySettings, Size
from jaxsafe.algorithms.on_policy.base import (
    LinearisedConstraint,
    OnPolicy,
    Samples,
    with_predicted_cost,
)
from jaxsafe.core.config import NonNegative, Positive
from jaxsafe.core.runtime.loops import repeat_while

Vector = Float[Array, " weights"]
#: The rise of mean(ratio · advantage), for the reward and for each limited cost.
Gains = Float[Array, " signals"]

_BACKTRACK, _TRIES = 0.8, 15


class TrustRegionSettings(OnPolicySettings):
    max_kl: Positive = 0.02
    """Mean divergence that one update may cause, summed over the actions. It falls to 0."""
    damping: NonNegative = 0.1
    """Added to the diagonal of the Fisher matrix."""
    cg_steps: Size = 10
    """Iterations of conjugate gradients."""
    fisher_samples: Size = 1024
    """The most states on which the Fisher matrix is taken."""


def dot(first: Vector, second: Vector) -> Float[Array, ""]:
    """At full precision on every device."""
    return jnp.sum(first * second)


def conjugate_gradients(times: Callable[[Vector], Vector], target: Vector, steps: int) -> Vector:
    """Solve `times(x) = target`. Unlike JAX's own, it gives 0 for 0 and is never cut short."""

    def step(_: Array, now: tuple[Vector, ...]) -> tuple[Vector, ...]:
        solution, residual, direction = now
        image, size = times(direction), dot(residual, residual)
        length = divide(size, dot(direction, image))
        residual = residual - length * image
        turn = divide(dot(residual, residual), size)
        return solution + length * direction, residual, residual + turn * direction

    return jax.lax.fori_loop(0, steps, step, (jnp.zeros_like(target), target, target))[0]


class Region:
    """The policies near the one that played, as steps in its flattened weights."""

    def __init__(
        self, actor: Actor, samples: Samples, radius: Array, settings: Any, key: Array
    ) -> None:
        self.radius, self._samples, self._settings = radius, samples, settings
        self._actor, (self._start, self._unflatten) = actor, ravel_pytree(actor.weights)
        self._old = actor.distribution(samples.features)
        self.origin = jnp.zeros_like(self._start)

        features = samples.features
        if len(features) > settings.fisher_samples:
            features = features[
                jax.random.randint(key, (settings.fisher_samples,), 0, len(features))
            ]
        old = actor.distribution(features)

        def divergence(step: Vector) -> Array:
            return old.divergence_from(self.moved(step).distribution(features)).mean()

        self._curvature = jax.linearize(jax.grad(divergence), self.origin)[1]

    def moved(self, step: Vector) -> Actor:
        return self._actor.replace(weights=self._unflatten(self._start + step))

    def outcome(self, step: Vector) -> tuple[Gains, Float[Array, ""]]:
        """The gains of a step, and its mean divergence."""
        samples = self._samples
        policy = self.moved(step).distribution(samples.features)
        rise = samples.ratio(policy) - samples.ratio(self._old)
        gains = (rise[:, None] * samples.advantages).mean(axis=0)
        return gains, self._old.divergence_from(policy).mean()

    def gradient(self, objective: Callable[[Gains], Array]) -> Vector:
        return jax.grad(lambda step: objective(self.outcome(step)[0]))(self.origin)

    def fisher(self, vector: Vector) -> Vector:
        return self._curvature(vector) + self._settings.damping * vector

    def natural(self, gradient: Vector) -> Vector:
        """The inverse of the Fisher matrix, times `gradient`."""
        return conjugate_gradients(self.fisher, gradient, self._settings.cg_steps)

    def ascend(self, objective: Callable[[Gains], Array]) -> Vector:
        """TRPO's step for a linear function of the gains."""
        gradient = self.gradient(objective)
        direction = self.natural(gradient)
        step = jnp.sqrt(divide(2 * self.radius, jnp.abs(dot(gradient, direction)))) * direction
        return self.search(step, lambda gains: objective(gains) >= 0)

    def search(self, step: Vector, is_good: Callable[[Gains], Bool[Array, ""]]) -> Vector:
        """The longest shortening of `step` that is in the region and good; else no step."""

        def attempt(found: Array, tries: Array) -> Array:
            """The first share of the step that was good; 0 until then."""
            share = _BACKTRACK ** tries.astype(step.dtype)
            gains, divergence = self.outcome(share * step)
            return jnp.where(
                (found == 0) & (divergence <= self.radius) & is_good(gains), share, found
            )

        def is_searching(found: Array, tries: Array) -> Array:
            return (found == 0) & (tries < _TRIES)

        share = repeat_while(is_searching, attempt, jnp.zeros((), step.dtype), _TRIES, unroll=False)
        return jnp.where(share > 0, share * step, 0)


class TrustRegion(OnPolicy):
    """One step of the actor on the whole batch, and then the critic's epochs."""

    bounds_divergence = True

    def step(self, region: Region, state: TrainState, constraint: LinearisedConstraint) -> Vector:
        raise NotImplementedError

    def improve(
        self, state: TrainState, samples: Samples, constraint: LinearisedConstraint
    ) -> tuple[TrainState, Losses]:
        radius = self.settings.max_kl * self.remaining(state)
        key = jax.random.fold_in(self.update_key(state), 2**31)
        region = Region(state.actor, samples, radius, self.settings, key)
        step = self.step(region, state, constraint)
        gains, divergence = region.outcome(step)
        actor = region.moved(step)
        actor = actor.replace(weights=self.clip_log_std(state, actor.weights))
        state, losses = self.run_epochs(state.replace(actor=actor), samples, None)
        entropy = actor.distribution(samples.features).entropy().mean()
        losses |= {"policy_loss": -gains[0], "entropy": entropy, "approx_kl": divergence}
        return with_predicted_cost(state, gains[1:], constraint), losses
