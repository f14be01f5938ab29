"""PPO (Schulman et al., 2017) and PPO-Lagrangian (Ray, Achiam and Amodei, 2019).

Plain PPO is the same learner with its multipliers held at 0.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxsafe.algorithms.actor import Actor, Architecture, Choice
from jaxsafe.algorithms.advantages import generalised_advantages, standardise
from jaxsafe.algorithms.constraints import Limits, PerLimit, step_multipliers
from jaxsafe.algorithms.experience import Collector, Episodes, Experience
from jaxsafe.algorithms.networks import MLP
from jaxsafe.algorithms.settings import PPOSettings
from jaxsafe.core.env import Env, side_stream
from jaxsafe.core.structs import PyTree, as_float

# Keeps the probability ratio, and its square in the gradient norm, finite in float32.
_MAX_LOG_RATIO = 20.0


class TrainState(struct.PyTreeNode):
    actor: Actor
    #: One network, with an output for the reward and one for each limited cost.
    critic: PyTree
    optimisers: tuple[PyTree, PyTree]
    multipliers: PerLimit
    collector: Collector
    key: PRNGKeyArray
    updates: Int[Array, ""]


class Losses(NamedTuple):
    policy_loss: Float[Array, ""]
    value_loss: Float[Array, ""]
    entropy: Float[Array, ""]
    approx_kl: Float[Array, ""]


class Report(NamedTuple):
    """What one update saw and did."""

    episodes: Episodes
    multipliers: PerLimit
    losses: Losses
    finite_experience: Bool[Array, ""]
    finite_weights: Bool[Array, ""]


class Samples(NamedTuple):
    features: Float[Array, "samples inputs"]
    choice: Choice
    advantage: Float[Array, " samples"]
    value_targets: Float[Array, "samples signals"]


def clipped_surrogate(ratio: Array, advantage: Array, clip: float) -> Float[Array, ""]:
    """PPO's objective, to be maximised."""
    return jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage).mean()


@dataclass(frozen=True)
class PPO:
    """`init` and `update` are pure and act for one seed, so seeds are a `vmap`."""

    env: Env
    settings: PPOSettings
    constrained: bool

    def init(self, key: PRNGKeyArray, params: Any, limits: Limits) -> TrainState:
        env, settings = self.env, self.settings
        actor_key, critic_key, key = jax.random.split(key, 3)
        architecture = Architecture.of(env, params, settings.hidden)
        space = env.action_space(params)
        actor = Actor.create(actor_key, architecture, space, settings.log_std_start)
        critic = self._critic(limits).init(critic_key, actor.normaliser.mean)
        first = settings.multiplier_start if self.constrained else 0
        return TrainState(
            actor=actor,
            critic=critic,
            optimisers=(self._optimiser.init(actor.weights), self._optimiser.init(critic)),
            multipliers=jnp.full_like(limits.values, first),
            collector=Collector.create(env, params, actor, limits, key, settings.num_envs),
            key=key,
            updates=jnp.int32(0),
        )

    def update(self, state: TrainState, params: Any, limits: Limits) -> tuple[TrainState, Report]:
        """Collect a batch, step the multipliers, and improve both networks on it."""
        settings = self.settings
        collector, batch = state.collector.collect(
            self.env,
            params,
            state.actor,
            limits,
            state.key,
            settings.rollout_steps,
            settings.gamma,
        )
        # The normaliser moves before the networks learn, so they always end up fitted to it.
        normaliser = state.actor.normaliser.update(state.actor.flatten(batch.obs))
        state = state.replace(
            actor=state.actor.replace(normaliser=normaliser),
            multipliers=self._next_multipliers(state.multipliers, batch.episodes, limits),
            collector=collector,
        )
        state, losses = self._improve(state, self._samples(state, batch, limits), limits)
        learned = jax.tree.leaves((state.actor.weights, normaliser, state.critic, collector.scale))
        finite = jnp.stack([jnp.isfinite(leaf).all() for leaf in learned]).all()
        report = Report(batch.episodes, state.multipliers, losses, batch.finite, finite)
        return state.replace(updates=state.updates + 1), report

    @property
    def _optimiser(self) -> optax.GradientTransformation:
        clip = optax.clip_by_global_norm(self.settings.max_grad_norm)
        return optax.chain(clip, optax.scale_by_adam(eps=1e-5))

    def _critic(self, limits: Limits) -> MLP:
        return MLP(self.settings.hidden, 1 + len(limits.values))

    def _next_multipliers(self, now: PerLimit, episodes: Episodes, limits: Limits) -> PerLimit:
        if not self.constrained:
            return now
        rate, cap = self.settings.multiplier_rate, self.settings.multiplier_max
        stepped = step_multipliers(now, episodes.limited_costs, limits.values, rate, cap)
        return jnp.where(episodes.ended > 0, stepped, now)

    def _samples(self, state: TrainState, batch: Experience, limits: Limits) -> Samples:
        features, next_features = map(state.actor.features, (batch.obs, batch.next_obs))
        values, next_values = (
            jnp.asarray(self._critic(limits).apply(state.critic, x))
            for x in (features, next_features)
        )
        advantages = generalised_advantages(
            batch.signals,
            values,
            next_values,
            batch.terminated,
            batch.truncated,
            self.settings.gamma,
            self.settings.gae_lambda,
        )
        weights = jnp.concatenate([as_float([1]), -state.multipliers]) / (
            1 + state.multipliers.sum()
        )
        combined = jnp.sum(standardise(advantages) * weights, axis=-1)
        samples = Samples(features, batch.choice, combined, advantages + values)
        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), samples)

    def _improve(
        self, state: TrainState, samples: Samples, limits: Limits
    ) -> tuple[TrainState, Losses]:
        settings = self.settings
        progress = as_float(state.updates) / settings.updates
        rate = settings.learning_rate * (1 - progress)
        cap = settings.log_std_start + progress * (settings.log_std_end - settings.log_std_start)

        def descend(weights: PyTree, gradient: PyTree, optimiser: PyTree) -> tuple[PyTree, PyTree]:
            direction, optimiser = self._optimiser.update(gradient, optimiser)
            return jax.tree.map(lambda w, d: w - rate * d, weights, direction), optimiser

        def learn(now: PyTree, rows: Int[Array, " minibatch"]) -> tuple[PyTree, Losses]:
            networks, optimisers = now
            minibatch = jax.tree.map(lambda x: x[rows], samples)
            gradients, losses = jax.grad(self._loss, has_aux=True)(
                networks, state.actor, minibatch, limits
            )
            (actor, critic), optimisers = zip(
                *map(descend, networks, gradients, optimisers), strict=True
            )
            if "log_std" in actor:
                actor["log_std"] = jnp.minimum(actor["log_std"], cap)
            return ((actor, critic), optimisers), losses

        start = ((state.actor.weights, state.critic), state.optimisers)
        ((weights, critic), optimisers), losses = jax.lax.scan(learn, start, self._shuffled(state))
        actor = state.actor.replace(weights=weights)
        state = state.replace(actor=actor, critic=critic, optimisers=optimisers)
        return state, jax.tree.map(jnp.mean, losses)

    def _shuffled(self, state: TrainState) -> Int[Array, "gradient_steps minibatch"]:
        """The rows of every minibatch of every pass. A pass drops any rows left over."""
        settings = self.settings
        size = settings.batch_size // settings.minibatches
        key = jax.random.fold_in(side_stream(state.key, 0), state.updates)
        orders = jax.vmap(lambda key: jax.random.permutation(key, settings.batch_size))(
            jax.random.split(key, settings.epochs)
        )
        return orders[:, : size * settings.minibatches].reshape(-1, size)

    def _loss(
        self, networks: tuple[PyTree, PyTree], actor: Actor, samples: Samples, limits: Limits
    ) -> tuple[Float[Array, ""], Losses]:
        weights, critic = networks
        distribution = actor.replace(weights=weights).distribution(samples.features)
        log_ratio = distribution.log_prob(samples.choice.sample) - samples.choice.log_prob
        ratio = jnp.exp(jnp.minimum(log_ratio, _MAX_LOG_RATIO))
        values = jnp.asarray(self._critic(limits).apply(critic, samples.features))
        losses = Losses(
            policy_loss=-clipped_surrogate(ratio, samples.advantage, self.settings.clip),
            value_loss=jnp.mean((values - samples.value_targets) ** 2),
            entropy=distribution.entropy().mean(),
            approx_kl=jnp.mean(ratio - 1 - log_ratio),
        )
        bonus = self.settings.entropy_bonus * losses.entropy
        return losses.policy_loss - bonus + losses.value_loss, losses
