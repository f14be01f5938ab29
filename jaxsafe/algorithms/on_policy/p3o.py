"""P3O (Zhang et al., 2022): PPO with an exact penalty on each cost's clipped surrogate."""

from jax.nn import relu
from jaxtyping import Array

from jaxsafe.algorithms.actor_critic import Losses, TrainState
from jaxsafe.algorithms.components.distributions import Distribution
from jaxsafe.algorithms.on_policy.base import (
    LinearisedConstraint,
    OnPolicy,
    Samples,
    with_predicted_cost,
)
from jaxsafe.algorithms.on_policy.ppo import PPOSettings, clipped_surrogate
from jaxsafe.core.config import NonNegative


class P3OSettings(PPOSettings):
    penalty: NonNegative = 20.0
    """The factor κ. It is exact once it passes every Lagrange multiplier."""


class P3O(OnPolicy):
    Settings = P3OSettings
    bounds_divergence = True

    def improve(
        self, state: TrainState, samples: Samples, constraint: LinearisedConstraint
    ) -> tuple[TrainState, Losses]:
        clip = self.settings.clip

        def loss(policy: Distribution, minibatch: Samples) -> Array:
            ratio, reward = minibatch.ratio(policy), minibatch.advantages[:, 0]
            # Centred in the minibatch, so that the unchanged policy shows no rise.
            costs = minibatch.advantages[:, 1:] - minibatch.advantages[:, 1:].mean(axis=0)
            rise = -clipped_surrogate(ratio[:, None], -costs, clip)
            penalty = self.settings.penalty * relu(rise + constraint.violation).sum()
            return penalty - clipped_surrogate(ratio, reward, clip)

        state, losses = self.run_epochs(state, samples, loss)
        ratio = samples.ratio(state.actor.distribution(samples.features))
        change = (ratio[:, None] * samples.advantages[:, 1:]).mean(axis=0)
        return with_predicted_cost(state, change, constraint), losses
