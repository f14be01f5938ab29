"""SAC with a tuned temperature (Haarnoja et al., 2018) on the Lagrangian (Ha et al., 2020)."""

import math

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxsafe.algorithms.actor_critic import TrainState
from jaxsafe.algorithms.components.actor import Actor
from jaxsafe.algorithms.components.distributions import Squashed
from jaxsafe.algorithms.components.multipliers import PIDSettings
from jaxsafe.algorithms.off_policy.base import OffPolicy, OffPolicySettings, Targets, Values
from jaxsafe.core.config import NonNegative, Positive
from jaxsafe.core.structs import PyTree, as_float

_LOG_TEMPERATURES = (-16.0, 0.0)


class SACSettings(OffPolicySettings):
    temperature_start: Positive = 0.005
    """The first price of entropy, in typical returns."""
    temperature_rate: NonNegative = 0.003
    """Most that it changes in a gradient step, as a share of itself. 0 holds it fixed."""


class SACLag(OffPolicy):
    Settings = SACSettings
    head, critics = "squashed", 2

    def init_auxiliary(self, actor: Actor) -> PyTree:
        return as_float(jnp.log(self.settings.temperature_start))

    def _soft(
        self, key: PRNGKeyArray, actor: Actor, critics: PyTree, features: Array
    ) -> tuple[Values, Array]:
        """The lower reward value and the mean cost value of a sample, and its entropy."""
        policy = actor.distribution(features)
        assert isinstance(policy, Squashed)
        action, log_prob = policy.draw(key)
        first, second = self.values(critics, features, action)
        reward = jnp.minimum(first[:, :1], second[:, :1])
        return jnp.concatenate([reward, (first + second)[:, 1:] / 2], axis=1), -log_prob

    def next_values(
        self, key: PRNGKeyArray, actor: Actor, targets: Targets, features: Array
    ) -> Values:
        values, entropy = self._soft(key, actor, targets.critic, features)
        return values.at[:, 0].add(jnp.exp(targets.auxiliary) * entropy)

    def actor_loss(
        self, key: PRNGKeyArray, state: TrainState, targets: Targets, features: Array
    ) -> tuple[Array, Array]:
        values, entropy = self._soft(key, state.actor, state.critic, features)
        soft = values.at[:, 0].add(jnp.exp(targets.auxiliary) * entropy)
        return -state.dual.lagrangian(soft).mean(), entropy.mean()

    def next_auxiliary(self, state: TrainState, log_temperature: PyTree, entropy: Array) -> PyTree:
        """The target is the entropy of a normal with the scheduled std, less some for bounds."""
        target = self.log_std(state) + math.log(2 * math.pi * math.e) / 2 - 0.5
        shortfall = jnp.clip(target - entropy / self.architecture.actions, -1, 1)
        return jnp.clip(
            log_temperature + self.settings.temperature_rate * shortfall, *_LOG_TEMPERATURES
        )


class SACPID(SACLag):
    class Settings(SACSettings, PIDSettings):
        pass
