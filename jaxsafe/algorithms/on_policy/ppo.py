"""PPO (Schulman et al., 2017) on the Lagrangian.

The three learners differ in their multipliers: 0; dual ascent (Ray, Achiam and Amodei, 2019); or
PID control (Stooke, Achiam and Abbeel, 2020).
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsafe.algorithms.actor_critic import Losses, TrainState
from jaxsafe.algorithms.components.distributions import Distribution
from jaxsafe.algorithms.components.multipliers import LagrangeSettings, PIDSettings
from jaxsafe.algorithms.components.settings import OnPolicySettings
from jaxsafe.algorithms.on_policy.base import LinearisedConstraint, OnPolicy, Samples
from jaxsafe.core.config import NonNegative, Positive


class PPOSettings(OnPolicySettings):
    clip: Positive = 0.2
    """How far from 1 the probability ratio may go before its gradient stops."""
    entropy_bonus: NonNegative = 0.0
    """Weight of the policy's entropy in its objective."""


def clipped_surrogate(ratio: Array, advantage: Array, clip: float) -> Float[Array, "..."]:
    """PPO's objective, to be maximised: a mean over the first axis."""
    clipped = jnp.clip(ratio, 1 - clip, 1 + clip)
    return jnp.minimum(ratio * advantage, clipped * advantage).mean(axis=0)


class PPO(OnPolicy):
    Settings = PPOSettings

    def improve(
        self, state: TrainState, samples: Samples, constraint: LinearisedConstraint
    ) -> tuple[TrainState, Losses]:
        def loss(policy: Distribution, minibatch: Samples) -> Array:
            advantage = state.dual.lagrangian(minibatch.advantages)
            return -clipped_surrogate(minibatch.ratio(policy), advantage, self.settings.clip)

        return self.run_epochs(state, samples, loss)


class PPOLag(PPO):
    class Settings(LagrangeSettings, PPOSettings):
        pass


class PPOPID(PPO):
    class Settings(PIDSettings, PPOSettings):
        pass
