"""FOCOPS (Zhang, Vuong and Ross, 2020): project the optimal tilted policy back onto the network."""

import jax.numpy as jnp
from jaxtyping import Array

from jaxsafe.algorithms.components.distributions import Distribution
from jaxsafe.algorithms.components.multipliers import LagrangeSettings
from jaxsafe.algorithms.components.settings import OnPolicySettings
from jaxsafe.algorithms.learner import Losses, TrainState
from jaxsafe.algorithms.on_policy.base import OnPolicy, Samples, Standing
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
    keeps_policy = True

    def improve(
        self, state: TrainState, samples: Samples, standing: Standing
    ) -> tuple[TrainState, Losses]:
        old = state.actor.replace(weights=self.capped(state, state.actor.weights))

        def loss(policy: Distribution, minibatch: Samples) -> Array:
            divergence = policy.divergence_from(old.distribution(minibatch.features))
            gain = minibatch.ratio(policy) * state.dual.lagrangian(minibatch.advantages)
            per_state = divergence - gain / self.settings.temperature
            return jnp.where(divergence <= self.settings.max_state_kl, per_state, 0).mean()

        return self.passes(state, samples, loss)
