"""Sauté RL (Sootla et al., 2022): plain PPO that observes its budget, and is penalised past it.

It aims to keep every episode within the limit, not only their mean.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsafe.algorithms.components.actor import Architecture
from jaxsafe.algorithms.components.advantages import Signals
from jaxsafe.algorithms.components.experience import Experience
from jaxsafe.algorithms.on_policy.ppo import PPO, PPOSettings
from jaxsafe.core.config import NonNegative


class SauteSettings(PPOSettings):
    unsafe_penalty: NonNegative = 1.0
    """How far below the batch's worst reward a step past the budget is, in typical returns."""


class PPOSaute(PPO):
    Settings = SauteSettings

    @property
    def architecture(self) -> Architecture:
        return super().architecture._replace(budgets=self.limits.count)

    def signals(self, batch: Experience, unit: Float[Array, " signals"]) -> Signals:
        signals = super().signals(batch, unit)
        reward, is_over = signals[..., 0], batch.spent > self.cost_targets
        # Further cost makes it worse, or a policy that is always over would learn nothing.
        further = jnp.where(is_over, signals[..., 1:], 0).sum(axis=-1)
        unsafe = reward.min() - self.settings.unsafe_penalty * (1 + further)
        return signals.at[..., 0].set(jnp.where(is_over.any(axis=-1), unsafe, reward))
