"""What every learner is: a pytree with a pure `init` and `update`, for one seed."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxsafe.algorithms.components import multipliers
from jaxsafe.algorithms.components.actor import Actor, Architecture
from jaxsafe.algorithms.components.constraints import Limits, PerLimit
from jaxsafe.algorithms.components.experience import Collector, Episodes, Experience
from jaxsafe.algorithms.components.multipliers import Dual, LagrangeSettings, PIDSettings
from jaxsafe.algorithms.components.settings import Settings
from jaxsafe.core.env import Env, side_stream
from jaxsafe.core.errors import InputError, suggestion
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


class Report(NamedTuple):
    """What one update saw and did."""

    episodes: Episodes
    multipliers: PerLimit
    losses: Losses
    finite_experience: Bool[Array, ""]
    finite_weights: Bool[Array, ""]


def scan_means(
    step: Callable[[T, Any], tuple[T, Losses]], start: T, rows: PyTree
) -> tuple[T, Losses]:
    """`lax.scan`, with the mean of each loss. They share an array, so one kernel records them."""
    names: list[str] = []

    def stacked(now: T, row: PyTree) -> tuple[T, Array]:
        now, losses = step(now, row)
        names[:] = losses
        return now, jnp.stack(list(losses.values()))

    end, figures = jax.lax.scan(stacked, start, rows)
    return end, dict(zip(names, figures.mean(axis=0), strict=True))


class Learner(struct.PyTreeNode):
    """Seeds, `params`, `limits` and numeric `settings` can all be mapped over with `jax.vmap`.

    A learner whose settings include `LagrangeSettings` or `PIDSettings` has multipliers.
    """

    env: Env = struct.field(pytree_node=False)
    params: Any
    limits: Limits
    settings: Any

    Settings: ClassVar[type[Settings]]

    @classmethod
    def usual_settings(cls, env: Env) -> dict[str, Any]:
        """Those of the environment's `training_defaults` that apply to this learner."""
        defaults = getattr(env, "training_defaults", {})
        return {name: x for name, x in defaults.items() if name in cls.Settings.model_fields}

    @property
    def architecture(self) -> Architecture:
        """The actor's shapes. Refuses spaces and limits that this learner cannot take."""
        return Architecture.of(self.env, self.params, self.settings.hidden)

    def with_settings(self, **numbers: Any) -> Self:
        """The same learner with other numeric settings, which may be traced."""
        for name in numbers:
            if name not in (numeric := self.settings.numeric()):
                raise InputError(
                    f"No numeric setting is named {name!r}. {suggestion(name, numeric)}"
                )
        return self.replace(settings=self.settings.model_copy(update=numbers))

    def init(self, key: PRNGKeyArray) -> TrainState:
        actor_key, critic_key, key = jax.random.split(key, 3)
        space = self.env.action_space(self.params)
        actor = Actor.create(
            actor_key, self.architecture, space, self.settings.log_std_start, self.limits
        )
        if actor.bounds is not None and hasattr(self.env, "idle_action"):
            actor = actor.leaning(self.env.idle_action(self.params), self.settings.idle_start)
        critic = self.first_critic(critic_key)
        return TrainState(
            actor=actor,
            critic=critic,
            optimisers=(self.optimiser.init(actor.weights), self.optimiser.init(critic)),
            dual=Dual.start(self.limits.values, getattr(self.settings, "multiplier_start", 0)),
            collector=Collector.create(
                self.env, self.params, actor, self.limits, key, self.settings.num_envs
            ),
            key=key,
            updates=jnp.int32(0),
        )

    def update(self, state: TrainState) -> tuple[TrainState, Report]:
        """Collect a batch, step the multipliers, and learn."""
        return without_batch_of_one(Learner._update, self, state)

    def _update(self, state: TrainState) -> tuple[TrainState, Report]:
        collector, batch = state.collector.collect(
            self.env, self.params, state.actor, self.limits, state.key, self.settings, self.memory
        )
        state = state.replace(collector=collector, dual=self._next_dual(state.dual, batch.episodes))
        state, losses = self.learn(state, batch)
        learned = (state.actor.weights, state.actor.normaliser, state.critic, collector.scale)
        finite = jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(learned)]).all()
        report = Report(batch.episodes, state.dual.multipliers, losses, batch.finite, finite)
        return state.replace(updates=state.updates + 1), report

    def fit(self, key: PRNGKeyArray) -> tuple[Actor, Report]:
        """A whole training as one pure function: the policy, and every update's report."""
        return without_batch_of_one(Learner._fit, self, key)

    def _fit(self, key: PRNGKeyArray) -> tuple[Actor, Report]:
        state, reports = jax.lax.scan(
            lambda state, _: self._update(state), self.init(key), length=self.settings.updates
        )
        return state.actor, reports

    def first_critic(self, key: PRNGKeyArray) -> PyTree:
        raise NotImplementedError

    def learn(self, state: TrainState, batch: Experience) -> tuple[TrainState, Losses]:
        raise NotImplementedError

    @property
    def aims(self) -> PerLimit:
        """The episode costs that training keeps within."""
        return (1 - self.settings.cost_margin) * self.limits.values

    @property
    def memory(self) -> int:
        """The batches over which units and normalisers are taken.

        Early play can be far wilder than late play, and must not set the scale for good.
        """
        return 20

    @property
    def optimiser(self) -> optax.GradientTransformation:
        # Flattened, the norm is one kernel and not one for each array.
        clip = optax.flatten(optax.clip_by_global_norm(self.settings.max_grad_norm))
        return optax.chain(clip, optax.scale_by_adam(eps=1e-5))

    def remaining(self, state: TrainState) -> Float[Array, ""]:
        """The share of the training that is still to come."""
        return jnp.maximum(1 - as_float(state.updates) / float(self.settings.updates), 0)

    def log_std(self, state: TrainState) -> Float[Array, ""]:
        start, end = self.settings.log_std_start, self.settings.log_std_end
        return end + self.remaining(state) * (start - end)

    def descend(
        self, state: TrainState, weights: PyTree, gradient: PyTree, optimiser: PyTree
    ) -> tuple[PyTree, PyTree]:
        """One step of Adam, at the rate of this update."""
        rate = self.settings.learning_rate * self.remaining(state)
        direction, optimiser = self.optimiser.update(gradient, optimiser)
        return jax.tree.map(lambda w, d: w - rate * d, weights, direction), optimiser

    def update_key(self, state: TrainState) -> PRNGKeyArray:
        return jax.random.fold_in(side_stream(state.key, 0), state.updates)

    def _next_dual(self, dual: Dual, episodes: Episodes) -> Dual:
        if not isinstance(self.settings, LagrangeSettings):
            return dual
        rule = multipliers.control if isinstance(self.settings, PIDSettings) else multipliers.ascend
        stepped = rule(
            *multipliers.bounded_breach(
                dual, episodes.limited_costs, self.aims, self.settings.multiplier_debt
            ),
            self.settings,
        )
        return jax.tree.map(lambda new, old: jnp.where(episodes.ended > 0, new, old), stepped, dual)
