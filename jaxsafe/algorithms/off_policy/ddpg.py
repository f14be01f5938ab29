"""DDPG (Lillicrap et al., 2016) on the Lagrangian."""

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxsafe.algorithms.actor_critic import Losses, TrainState
from jaxsafe.algorithms.components.actor import Actor
from jaxsafe.algorithms.components.experience import Experience
from jaxsafe.algorithms.off_policy.base import OffPolicy, OffPolicySettings, Targets, Values
from jaxsafe.core.structs import PyTree

# An output deep in the tanh has no gradient left to return by, so it is held within this.
_MAX_PREACTIVATION = 2.0


class DDPGLag(OffPolicy):
    Settings = OffPolicySettings
    head, critics = "bounded", 1

    def init_auxiliary(self, actor: Actor) -> PyTree:
        return actor.weights

    def next_values(
        self, key: PRNGKeyArray, actor: Actor, targets: Targets, features: Array
    ) -> Values:
        action = actor.replace(weights=targets.auxiliary).distribution(features).mode()
        return self.values(targets.critic, features, action)[0]

    def actor_loss(
        self, key: PRNGKeyArray, state: TrainState, targets: Targets, features: Array
    ) -> tuple[Array, Array]:
        policy = state.actor.distribution(features)
        (values,) = self.values(state.critic, features, policy.mode())
        saturation = jnp.maximum(jnp.abs(state.actor.output(features)) - _MAX_PREACTIVATION, 0) ** 2
        return saturation.mean() - state.dual.lagrangian(values).mean(), policy.entropy()

    def next_auxiliary(self, state: TrainState, target_actor: PyTree, entropy: Array) -> PyTree:
        return self.polyak_update(target_actor, state.actor.weights)

    def learn(self, state: TrainState, batch: Experience) -> tuple[TrainState, Losses]:
        """The exploration noise is not learned: it follows its schedule."""
        weights = state.actor.weights
        weights = weights | {"log_std": jnp.full_like(weights["log_std"], self.log_std(state))}
        return super().learn(state.replace(actor=state.actor.replace(weights=weights)), batch)
