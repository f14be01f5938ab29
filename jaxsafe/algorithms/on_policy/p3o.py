"""P3O (Zhang et al., 2022): PPO with an exact penalty on each cost's clipped surrogate."""

from jax.nn import relu
from jaxtyping import Array

from jaxsafe.algorithms.components.distributions import Distribution
from jaxsafe.algorithms.learner import Losses, TrainState
from jaxsafe.algorithms.on_policy.base import OnPolicy, Samples, Standing, expecting
from jaxsafe.algorithms.on_policy.ppo import PPOSettings, clipped_surrogate
from jaxsafe.core.config import NonNegative


class P3OSettings(PPOSettings):
    penalty: NonNegative = 20.0
    """The factor κ. It is exact once it passes every Lagrange multiplier."""


class P3O(OnPolicy):
    Settings = P3OSettings
    keeps_policy = True

    def improve(
        self, state: TrainState, samples: Samples, standing: Standing
    ) -> tuple[TrainState, Losses]:
        clip = self.settings.clip

        def loss(policy: Distribution, minibatch: Samples) -> Array:
            ratio, reward = minibatch.ratio(policy), minibatch.advantages[:, 0]
            # Centred in the minibatch, so that the unchanged policy shows no rise.
            costs = minibatch.advantages[:, 1:] - minibatch.advantages[:, 1:].mean(axis=0)
            rise = -clipped_surrogate(ratio[:, None], -costs, clip)
            penalty = self.settings.penalty * relu(rise + standing.breach).sum()
            return penalty - clipped_surrogate(ratio, reward, clip)

        state, losses = self.passes(state, samples, loss)
        ratio = samples.ratio(state.actor.distribution(samples.features))
        change = (ratio[:, None] * samples.advantages[:, 1:]).mean(axis=0)
        return expecting(state, change, standing), losses
