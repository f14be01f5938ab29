"""What off-policy learners share: replay, action-value critics, and slowly following targets."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import Field

from jaxsafe.algorithms.actor_critic import ActorCritic, Losses, TrainState, scan_means
from jaxsafe.algorithms.components.actor import Actor, Architecture, Head
from jaxsafe.algorithms.components.constraints import PerLimit
from jaxsafe.algorithms.components.experience import Experience
from jaxsafe.algorithms.components.moments import divide
from jaxsafe.algorithms.components.multipliers import LagrangeSettings
from jaxsafe.algorithms.components.networks import MLP, Network
from jaxsafe.algorithms.components.settings import ActorCriticSettings, Share, Size
from jaxsafe.algorithms.off_policy.replay import Replay, Transitions
from jaxsafe.core.config import NonNegative, Positive, PositiveCount
from jaxsafe.core.env import Env
from jaxsafe.core.errors import InputError
from jaxsafe.core.structs import PyTree

Values = Float[Array, "samples signals"]
# The action joins after a user's module, and its value must not be linear in it.
_CRITIC_HIDDEN = (64, 64)
# Under `log_costs`, a cost counts about in proportion up to this share of its limit.
_KNEE = 0.1


class OffPolicySettings(LagrangeSettings, ActorCriticSettings):
    steps: PositiveCount = Field(500_000, le=10**13)
    """Environment steps for each seed, rounded up to whole updates."""
    num_envs: Size = 32
    """Environment copies for each seed."""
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
    log_costs: bool = False
    """Whether the critics learn the logarithm of a step's cost, for costs that grow as a square."""


class Targets(NamedTuple):
    """The target critics, and what else trails the learned networks."""

    critic: PyTree
    #: DDPG's target actor, or SAC's log temperature.
    auxiliary: PyTree


class OffPolicy(ActorCritic):
    head: ClassVar[Head]
    critics: ClassVar[int]

    def init_auxiliary(self, actor: Actor) -> PyTree:
        raise NotImplementedError

    def next_values(
        self, key: PRNGKeyArray, actor: Actor, targets: Targets, features: Array
    ) -> Values:
        """What the critics' targets take the next observations to be worth."""
        raise NotImplementedError

    def actor_loss(
        self, key: PRNGKeyArray, state: TrainState, targets: Targets, features: Array
    ) -> tuple[Float[Array, ""], Float[Array, ""]]:
        """The loss of `state.actor`, and its entropy."""
        raise NotImplementedError

    def next_auxiliary(self, state: TrainState, auxiliary: PyTree, entropy: Array) -> PyTree:
        raise NotImplementedError

    @classmethod
    def env_defaults(cls, env: Env) -> dict[str, Any]:
        """An environment's other `training_defaults` are for on-policy batches."""
        shared = {name: x for name, x in super().env_defaults(env).items() if name == "gamma"}
        return shared | dict(getattr(env, "off_policy_defaults", {}))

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
    def window(self) -> int:
        """Units must suit all that is replayed."""
        return min(-(-self.settings.replay_size // self.settings.batch_size), self.settings.updates)

    @property
    def cost_knees(self) -> PerLimit | None:
        limits = self.limits.values
        return _KNEE * jnp.where(limits > 0, limits, 1) if self.settings.log_costs else None

    @property
    def critic(self) -> Network:
        hidden, features = self.settings.hidden, None
        if self.network is not None:
            hidden, features = hidden or _CRITIC_HIDDEN, self.architecture.features
        mlp = MLP(hidden, 1 + self.limits.count, 0.1, activation=jax.nn.relu)
        return Network(mlp, self.network, features)

    def init_critic(self, key: PRNGKeyArray) -> PyTree:
        inputs = self.architecture.features + self.architecture.actions
        return [self.critic.init(key, inputs) for key in jax.random.split(key, self.critics)]

    def values(self, critics: PyTree, features: Array, sample: Array) -> list[Values]:
        inputs = jnp.concatenate([features, sample], axis=-1)
        return [self.critic(critic, inputs) for critic in critics]

    def init(self, key: PRNGKeyArray) -> TrainState:
        state = super().init(key)
        batch = jax.eval_shape(lambda: Transitions.of(self.next_batch(state)[1]))
        targets = Targets(state.critic, self.init_auxiliary(state.actor))
        return state.replace(extra=(Replay.empty(batch, self.window), targets))

    def learn(self, state: TrainState, batch: Experience) -> tuple[TrainState, Losses]:
        settings, (replay, targets) = self.settings, state.extra
        replay = replay.add(Transitions.of(batch))
        state = state.replace(
            actor=state.actor.update_normaliser(batch.obs, self.window), extra=None
        )

        def step(now: tuple[TrainState, Targets], draws: Any) -> tuple[Any, Losses]:
            return self._gradient_step(draws[0], *now, replay.take(draws[1]))

        rows_key, key = jax.random.split(self.update_key(state))
        rows = replay.draw(rows_key, (settings.gradient_steps, settings.minibatch))
        keys = jax.random.split(key, (settings.gradient_steps, 2))
        (state, targets), losses = scan_means(step, (state, targets), (keys, rows))
        return state.replace(extra=(replay, targets)), losses

    def _gradient_step(
        self, keys: PRNGKeyArray, state: TrainState, targets: Targets, rows: Transitions
    ) -> tuple[tuple[TrainState, Targets], Losses]:
        actor, (actor_opt_state, critic_opt_state) = state.actor, state.optimisers
        features = actor.features(rows.obs)
        bootstrap = self.next_values(keys[0], actor, targets, actor.features(rows.next_obs))
        # A truncation is bootstrapped, and a termination is not.
        bootstrap = jnp.where(rows.terminated[:, None], 0, self.settings.gamma * bootstrap)
        returns = divide(rows.signals, state.collector.scale.root_mean_square) + bootstrap

        def critic_loss(critics: PyTree) -> Array:
            return jnp.mean((jnp.stack(self.values(critics, features, rows.sample)) - returns) ** 2)

        value_loss, gradient = jax.value_and_grad(critic_loss)(state.critic)
        critic, critic_opt_state = self.apply_gradients(
            state, state.critic, gradient, critic_opt_state
        )
        state = state.replace(critic=critic)

        def actor_loss(weights: PyTree) -> tuple[Array, Array]:
            trial = state.replace(actor=actor.replace(weights=weights))
            return self.actor_loss(keys[1], trial, targets, features)

        (loss, entropy), gradient = jax.value_and_grad(actor_loss, has_aux=True)(actor.weights)
        weights, actor_opt_state = self.apply_gradients(
            state, actor.weights, gradient, actor_opt_state
        )
        optimisers = (actor_opt_state, critic_opt_state)
        state = state.replace(actor=actor.replace(weights=weights), optimisers=optimisers)
        targets = Targets(
            self.polyak_update(targets.critic, critic),
            self.next_auxiliary(state, targets.auxiliary, entropy),
        )
        return (state, targets), {"policy_loss": loss, "value_loss": value_loss, "entropy": entropy}

    def polyak_update(self, target: PyTree, learned: PyTree) -> PyTree:
        return optax.incremental_update(learned, target, self.settings.target_rate)
