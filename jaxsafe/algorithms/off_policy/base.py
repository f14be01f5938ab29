"""What off-policy learners share: replay, action-value critics, and slowly following targets."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import Field

from jaxsafe.algorithms.components.actor import Actor, Architecture, Head
from jaxsafe.algorithms.components.experience import Experience
from jaxsafe.algorithms.components.moments import divide
from jaxsafe.algorithms.components.multipliers import LagrangeSettings
from jaxsafe.algorithms.components.networks import MLP
from jaxsafe.algorithms.components.settings import Settings, Share, Size
from jaxsafe.algorithms.learner import Learner, Losses, TrainState, scan_means
from jaxsafe.algorithms.off_policy.replay import Replay, Transitions
from jaxsafe.core.config import NonNegative, Positive, PositiveCount
from jaxsafe.core.env import Env
from jaxsafe.core.errors import InputError
from jaxsafe.core.structs import PyTree, as_float

Values = Float[Array, "samples signals"]


class OffPolicySettings(LagrangeSettings, Settings):
    steps: PositiveCount = Field(500_000, le=10**13)
    """Environment steps for each seed, rounded up to whole updates."""
    num_envs: Size = 32
    """Lanes for each seed."""
    learning_rate: Positive = 1e-3
    """Adam's rate at the start. It falls linearly to 0."""
    multiplier_max: NonNegative = 100.0
    """Cap on each multiplier."""
    gradient_steps: Size = 64
    """Steps of the critic and of the actor in each update."""
    minibatch: Size = 256
    """Transitions in each gradient step."""
    replay_size: PositiveCount = Field(100_000, le=2**30)
    """Transitions to keep, rounded up to whole batches."""
    target_rate: Share = 0.02
    """How far the target networks move towards the learned ones in each gradient step."""


class Slow(NamedTuple):
    """What trails the learned networks."""

    critic: PyTree
    #: DDPG's target actor, or SAC's log temperature.
    own: PyTree


class OffPolicy(Learner):
    head: ClassVar[Head]
    critics: ClassVar[int]

    def first_own(self, actor: Actor) -> PyTree:
        raise NotImplementedError

    def next_values(self, key: PRNGKeyArray, actor: Actor, slow: Slow, features: Array) -> Values:
        """What the critics' targets take the next observations to be worth."""
        raise NotImplementedError

    def actor_loss(
        self, key: PRNGKeyArray, state: TrainState, slow: Slow, features: Array
    ) -> tuple[Float[Array, ""], Float[Array, ""]]:
        """The loss of `state.actor`, and its entropy."""
        raise NotImplementedError

    def next_own(self, state: TrainState, own: PyTree, entropy: Array) -> PyTree:
        raise NotImplementedError

    @classmethod
    def usual_settings(cls, env: Env) -> dict[str, Any]:
        """An environment's other defaults are for on-policy batches."""
        return {name: x for name, x in super().usual_settings(env).items() if name == "gamma"}

    @property
    def architecture(self) -> Architecture:
        architecture = super().architecture
        if architecture.choices:
            raise InputError(
                f"Off-policy learners take continuous actions, but those of {self.env.name} are "
                "discrete. Take an on-policy learner, such as ppo-lag."
            )
        return architecture._replace(head=self.head)

    @property
    def memory(self) -> int:
        """Units must suit all that is replayed."""
        return min(-(-self.settings.replay_size // self.settings.batch_size), self.settings.updates)

    @property
    def critic(self) -> MLP:
        return MLP(self.settings.hidden, 1 + self.limits.count, 0.1, activation=jax.nn.relu)

    def first_critic(self, key: PRNGKeyArray) -> PyTree:
        inputs = as_float(jnp.zeros(self.architecture.features + self.architecture.actions))
        return [self.critic.init(key, inputs) for key in jax.random.split(key, self.critics)]

    def values(self, critics: PyTree, features: Array, sample: Array) -> list[Values]:
        inputs = jnp.concatenate([features, sample], axis=-1)
        return [jnp.asarray(self.critic.apply(critic, inputs)) for critic in critics]

    def init(self, key: PRNGKeyArray) -> TrainState:
        state = super().init(key)
        playing = (self.env, self.params, state.actor, self.limits, key, self.settings, self.memory)
        batch = jax.eval_shape(lambda: Transitions.of(state.collector.collect(*playing)[1]))
        slow = Slow(state.critic, self.first_own(state.actor))
        return state.replace(extra=(Replay.empty(batch, self.memory), slow))

    def learn(self, state: TrainState, batch: Experience) -> tuple[TrainState, Losses]:
        settings, (replay, slow) = self.settings, state.extra
        replay = replay.add(Transitions.of(batch))
        state = state.replace(actor=state.actor.seeing(batch.obs, self.memory), extra=None)

        def step(now: tuple[TrainState, Slow], draws: Any) -> tuple[Any, Losses]:
            return self._gradient_step(draws[0], *now, replay.take(draws[1]))

        rows_key, key = jax.random.split(self.update_key(state))
        rows = replay.draw(rows_key, (settings.gradient_steps, settings.minibatch))
        keys = jax.random.split(key, (settings.gradient_steps, 2))
        (state, slow), losses = scan_means(step, (state, slow), (keys, rows))
        return state.replace(extra=(replay, slow)), losses

    def _gradient_step(
        self, keys: PRNGKeyArray, state: TrainState, slow: Slow, rows: Transitions
    ) -> tuple[tuple[TrainState, Slow], Losses]:
        actor, (actor_moments, critic_moments) = state.actor, state.optimisers
        features = actor.features(rows.obs)
        later = self.next_values(keys[0], actor, slow, actor.features(rows.next_obs))
        # A truncation is bootstrapped, and a termination is not.
        later = jnp.where(rows.terminated[:, None], 0, self.settings.gamma * later)
        targets = divide(rows.signals, state.collector.scale.root_mean_square) + later

        def critic_loss(critics: PyTree) -> Array:
            return jnp.mean((jnp.stack(self.values(critics, features, rows.sample)) - targets) ** 2)

        value_loss, gradient = jax.value_and_grad(critic_loss)(state.critic)
        critic, critic_moments = self.descend(state, state.critic, gradient, critic_moments)
        state = state.replace(critic=critic)

        def actor_loss(weights: PyTree) -> tuple[Array, Array]:
            trial = state.replace(actor=actor.replace(weights=weights))
            return self.actor_loss(keys[1], trial, slow, features)

        (loss, entropy), gradient = jax.value_and_grad(actor_loss, has_aux=True)(actor.weights)
        weights, actor_moments = self.descend(state, actor.weights, gradient, actor_moments)
        optimisers = (actor_moments, critic_moments)
        state = state.replace(actor=actor.replace(weights=weights), optimisers=optimisers)
        slow = Slow(self.follow(slow.critic, critic), self.next_own(state, slow.own, entropy))
        return (state, slow), {"policy_loss": loss, "value_loss": value_loss, "entropy": entropy}

    def follow(self, target: PyTree, learned: PyTree) -> PyTree:
        return optax.incremental_update(learned, target, self.settings.target_rate)
