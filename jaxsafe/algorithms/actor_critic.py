"""What the built-in learners share: an actor, critics, Adam, and Lagrange multipliers."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import optax
from flax import linen as nn
from flax import struct
from gymnax.environments import spaces
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxsafe.algorithms.components.actor import Actor, Architecture
from jaxsafe.algorithms.components.constraints import PerLimit
from jaxsafe.algorithms.components.experience import Collector, Experience
from jaxsafe.algorithms.components.multipliers import (
    Dual,
    update_dual,
)
from jaxsafe.algorithms.learner import Learner
from jaxsafe.algorithms.metrics import Report
from jaxsafe.core.env import Env, side_stream
from jaxsafe.core.errors import InputError
from jaxsafe.core.masks import has_mask
from jaxsafe.core.runtime.batching import without_batch_of_one
from jaxsafe.core.structs import PyTree, as_float

T = TypeVar("T")
Losses = dict[str, Float[Array, ""]]


class TrainState(struct.PyTreeNode):
    actor: Actor
    #: Each network has an output for the reward and one for each limited cost.
    critic: PyTree
    #: The actor's and the critic's.
    optimisers: tuple[PyTree, PyTree]
    dual: Dual
    collector: Collector
    key: PRNGKeyArray
    updates: Int[Array, ""]
    #: What only some learners keep, such as a replay buffer.
    extra: PyTree = None


def scan_means(
    step: Callable[[T, Any], tuple[T, Losses]], start: T, rows: PyTree
) -> tuple[T, Losses]:
    """`lax.scan`, with the mean of each loss. They share an array, so one kernel records them."""
    names: list[str] = []

    def stacked(now: T, row: PyTree) -> tuple[T, Array]:
        now, losses = step(now, row)
        names[:] = losses
        return now, jnp.stack(list(losses.values()))

    end, metrics = jax.lax.scan(stacked, start, rows)
    return end, dict(zip(names, metrics.mean(axis=0), strict=True))


def clipped_adam(max_grad_norm: Any) -> optax.GradientTransformation:
    """The direction of a step, without its learning rate."""
    # Flattened, the norm is one kernel and not one for each array.
    clip = optax.flatten(optax.clip_by_global_norm(max_grad_norm))
    return optax.chain(clip, optax.scale_by_adam(eps=1e-5))


class ActorCritic(Learner):
    """One whose settings include `LagrangeSettings` or `PIDSettings` has multipliers."""

    #: A user's module. The actor and each critic begin with a copy of their own.
    network: nn.Module | None = struct.field(pytree_node=False, default=None)

    @classmethod
    def env_defaults(cls, env: Env) -> dict[str, Any]:
        defaults = getattr(env, "training_defaults", {})
        return {name: x for name, x in defaults.items() if name in cls.Settings.model_fields}

    @property
    def architecture(self) -> Architecture:
        """The actor's shapes. Refuses spaces and limits that this learner cannot take."""
        observations, actions = self.env.observation_space(self.params), self.action_space
        if has_mask(self.env, self.params):
            observations = observations.spaces["obs"]
        if not isinstance(observations, spaces.Box):
            raise InputError(f"Learners take a Box of observations, not {observations!r}.")
        if not isinstance(actions, spaces.Box | spaces.Discrete):
            raise InputError(f"Learners take Box or Discrete actions, not {actions!r}.")
        return Architecture.of(self.env, self.params, self.settings.hidden)

    def policy(self, state: TrainState) -> Actor:
        return state.actor

    def init(self, key: PRNGKeyArray) -> TrainState:
        actor_key, critic_key, key = jax.random.split(key, 3)
        space, log_std = self.action_space, self.settings.log_std_start
        actor = Actor.create(
            actor_key, self.architecture, space, log_std, self.limits, self.network
        )
        if actor.bounds is not None and hasattr(self.env, "idle_action"):
            actor = actor.biased_towards(
                self.env.idle_action(self.params), self.settings.idle_start
            )
        critic = self.init_critic(critic_key)
        return TrainState(
            actor=actor,
            critic=critic,
            optimisers=(self.optimiser.init(actor.weights), self.optimiser.init(critic)),
            dual=Dual.start(self.limits.values, getattr(self.settings, "multiplier_start", 0)),
            collector=Collector.create(
                self.env, self.params, actor, self.limits, key, self.settings
            ),
            key=key,
            updates=jnp.int32(0),
        )

    def update(self, state: TrainState) -> tuple[TrainState, Report]:
        """Collect a batch, step the multipliers, and learn."""
        return without_batch_of_one(ActorCritic._reported_update, self, state)

    def _reported_update(self, state: TrainState) -> tuple[TrainState, Report]:
        collector, batch = self.next_batch(state)
        costs, any_ended = batch.episodes.limited_costs, batch.episodes.ended > 0
        dual = update_dual(state.dual, costs, self.cost_targets, any_ended, self.settings)
        state = state.replace(collector=collector, dual=dual)
        state, losses = self.learn(state, batch)
        learned = (state.actor.weights, state.actor.normaliser, state.critic, collector.scale)
        finite = jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(learned)]).all()
        report = Report(batch.episodes, state.dual.multipliers, losses, batch.finite, finite)
        return state.replace(updates=state.updates + 1), report

    def next_batch(self, state: TrainState) -> tuple[Collector, Experience]:
        playing = (self.env, self.params, state.actor, self.limits, state.key, self.settings)
        return state.collector.collect(*playing, self.window, self.cost_knees)

    @property
    def cost_knees(self) -> PerLimit | None:
        """For `Collector.collect`."""
        return None

    def init_critic(self, key: PRNGKeyArray) -> PyTree:
        raise NotImplementedError

    def learn(self, state: TrainState, batch: Experience) -> tuple[TrainState, Losses]:
        raise NotImplementedError

    @property
    def cost_targets(self) -> PerLimit:
        """The episode costs that training keeps within."""
        return (1 - self.settings.cost_margin) * self.limits.values

    @property
    def window(self) -> int:
        """The batches over which units and normalisers are taken.

        Early returns can be far larger than late ones, and must not set the scale for good.
        """
        return 20

    @property
    def optimiser(self) -> optax.GradientTransformation:
        return clipped_adam(self.settings.max_grad_norm)

    def remaining(self, state: TrainState) -> Float[Array, ""]:
        """The share of the training that is still to come."""
        return jnp.maximum(1 - as_float(state.updates) / float(self.settings.updates), 0)

    def log_std(self, state: TrainState) -> Float[Array, ""]:
        start, end = self.settings.log_std_start, self.settings.log_std_end
        return end + self.remaining(state) * (start - end)

    def apply_gradients(
        self, state: TrainState, weights: PyTree, gradient: PyTree, optimiser: PyTree
    ) -> tuple[PyTree, PyTree]:
        """One step of Adam, at the rate of this update."""
        rate = self.settings.learning_rate * self.remaining(state)
        direction, optimiser = self.optimiser.update(gradient, optimiser)
        return jax.tree.map(lambda w, d: w - rate * d, weights, direction), optimiser

    def update_key(self, state: TrainState) -> PRNGKeyArray:
        return jax.random.fold_in(side_stream(state.key, 0), state.updates)
