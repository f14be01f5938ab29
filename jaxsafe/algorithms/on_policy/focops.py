"""FOCOPS (Zhang, Vuong and Ross, 2020): project the optimal tilted policy back onto the network."""

import jax.numpy as jnp
from jaxtyping import Array

from jaxsafe.algorithms.actor_critic import Losses, TrainState
from jaxsafe.algorithms.components.distributions import Distribution
from jaxsafe.algorithms.components.multipliers import LagrangeSettings
from jaxsafe.algorithms.components.settings import OnPolicySettings
from jaxsafe.algorithms.on_policy.base import LinearisedConstraint, OnPolicy, Samples
from jaxsafe.core.config import NonNegative, Positive


class FOCOPSSettings(LagrangeSettings, OnPolicySettings):
    temperature: Positive = 1.5
    """The target policy is the old one times exp(advantage / temperature)."""
    max_state_kl: Positive = 0.02
    """A state whose policy has diverged this far gives no more gradient."""
    entropy_bonus: NonNegative = 0.0
    """Weight of the policy's entropy in its objective."""


class FOCOPS(OnPolicy):
    Settings = FOCOPSSettings
    bounds_divergence = True

    def improve(
        self, state: TrainState, samples: Samples, constraint: LinearisedConstraint
    ) -> tuple[TrainState, Losses]:
        old = state.actor.replace(weights=self.clip_log_std(state, state.actor.weights))

        def loss(policy: Distribution, minibatch: Samples) -> Array:
            divergence = policy.divergence_from(old.distribution(minibatch.features))
            gain = minibatch.ratio(policy) * state.dual.lagrangian(minibatch.advantages)
            per_state = divergence - gain / self.settings.temperature
            return jnp.where(divergence <= self.settings.max_state_kl, per_state, 0).mean()

        return self.run_epochs(state, samples, loss)
