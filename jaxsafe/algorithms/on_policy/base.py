"""What on-policy learners share: a value critic, advantages, and passes of minibatches."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxsafe.algorithms.actor_critic import ActorCritic, Losses, TrainState, scan_means
from jaxsafe.algorithms.components.actor import Actor, Choice
from jaxsafe.algorithms.components.advantages import Signals, generalised_advantages, standardise
from jaxsafe.algorithms.components.constraints import PerLimit
from jaxsafe.algorithms.components.distributions import Distribution
from jaxsafe.algorithms.components.experience import Experience
from jaxsafe.algorithms.components.moments import divide
from jaxsafe.algorithms.components.networks import MLP, Network
from jaxsafe.core.runtime import draws
from jaxsafe.core.structs import PyTree

# Keeps the probability ratio, and its square in the gradient norm, finite in float32.
_MAX_LOG_RATIO = 20.0
# A violation of this many standard deviations is as infeasible, or as slack, as any greater one.
_MAX_VIOLATION = 1e3


class Samples(NamedTuple):
    features: Float[Array, "samples inputs"]
    choice: Choice
    #: Of the reward and of each limited cost, each standardised over the batch.
    advantages: Float[Array, "samples signals"]
    value_targets: Float[Array, "samples signals"]

    def ratio(self, policy: Distribution) -> Float[Array, " samples"]:
        """How much likelier `policy` makes each action than the one that played it."""
        return jnp.exp(self.log_ratio(policy))

    def log_ratio(self, policy: Distribution) -> Float[Array, " samples"]:
        change = policy.log_prob(self.choice.sample) - self.choice.log_prob
        return jnp.minimum(change, _MAX_LOG_RATIO)


class LinearisedConstraint(NamedTuple):
    """A new policy keeps a limit, to first order, if mean(ratio · advantage) + violation ≤ 0."""

    violation: PerLimit
    #: The change in episode cost that goes with a mean(ratio · advantage) of 1.
    cost_per_advantage: PerLimit


#: Given the policy on a minibatch, and that minibatch.
PolicyLoss = Callable[[Distribution, Samples], Float[Array, ""]]


class OnPolicy(ActorCritic):
    #: Whether the learner bounds the divergence from the policy that played. The first layer then
    #: makes up for each move of the normaliser, so that the policy stays that one.
    bounds_divergence: ClassVar[bool] = False

    def improve(
        self, state: TrainState, samples: Samples, constraint: LinearisedConstraint
    ) -> tuple[TrainState, Losses]:
        raise NotImplementedError

    def signals(self, batch: Experience, unit: Float[Array, " signals"]) -> Signals:
        """The reward and the costs to learn from, free of units."""
        return divide(batch.signals, unit)

    @property
    def critic(self) -> Network:
        return Network(MLP(self.settings.hidden, 1 + self.limits.count), self.network)

    def init_critic(self, key: PRNGKeyArray) -> PyTree:
        return self.critic.init(key, self.architecture.features)

    def learn(self, state: TrainState, batch: Experience) -> tuple[TrainState, Losses]:
        if self.bounds_divergence and self.network is not None:
            # A user's module has no known first layer, so the normaliser waits for the step.
            state, losses = self._learn(state, batch, state.actor)
            return state.replace(
                actor=state.actor.update_normaliser(batch.obs, self.window)
            ), losses
        # The normaliser moves before the networks learn, so they always end up fitted to it.
        actor = state.actor.update_normaliser(
            batch.obs, self.window, keep_policy=self.bounds_divergence
        )
        return self._learn(state, batch, actor)

    def _learn(
        self, state: TrainState, batch: Experience, actor: Actor
    ) -> tuple[TrainState, Losses]:
        features = actor.features(batch.obs, batch.spent - batch.signals[..., 1:])
        next_features = actor.features(batch.next_obs, batch.spent)
        values, next_values = (self.critic(state.critic, x) for x in (features, next_features))
        collector, settings = state.collector, self.settings
        unit = collector.scale.root_mean_square
        advantages = generalised_advantages(
            self.signals(batch, unit).at[..., 0].add(-settings.accident_penalty * batch.failed),
            *(values, next_values, batch.terminated, batch.truncated),
            *(settings.gamma, settings.gae_lambda),
        )
        samples = Samples(features, batch.choice, standardise(advantages), advantages + values)
        samples = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), samples)

        # Every step of an episode adds its advantage to the episode's cost.
        per_advantage = collector.length * (unit * advantages.std(axis=(0, 1)))[1:]
        excess = collector.episode_costs - self.cost_targets
        violation = jnp.where(
            per_advantage > 0, divide(excess, per_advantage), jnp.sign(excess) * _MAX_VIOLATION
        )
        violation = jnp.where(
            collector.length > 0, jnp.clip(violation, -_MAX_VIOLATION, _MAX_VIOLATION), 0
        )
        return self.improve(
            state.replace(actor=actor), samples, LinearisedConstraint(violation, per_advantage)
        )

    def clip_log_std(self, state: TrainState, weights: dict[str, PyTree]) -> dict[str, PyTree]:
        """The actor's weights, with the std of continuous actions under its falling cap."""
        if "log_std" not in weights:
            return weights
        return weights | {"log_std": jnp.minimum(weights["log_std"], self.log_std(state))}

    def run_epochs(
        self, state: TrainState, samples: Samples, policy_loss: PolicyLoss | None
    ) -> tuple[TrainState, Losses]:
        """Fit the critic on shuffled minibatches, and the actor too if it has a `policy_loss`."""

        def critic_loss(critic: PyTree, minibatch: Samples) -> Array:
            values = self.critic(critic, minibatch.features)
            return jnp.mean((values - minibatch.value_targets) ** 2)

        def actor_loss(weights: PyTree, minibatch: Samples) -> tuple[Array, Losses]:
            assert policy_loss is not None
            policy = state.actor.replace(weights=weights).distribution(minibatch.features)
            log_ratio, loss = minibatch.log_ratio(policy), policy_loss(policy, minibatch)
            divergence = jnp.mean(jnp.expm1(log_ratio) - log_ratio)
            entropy = policy.entropy().mean()
            metrics = {"policy_loss": loss, "entropy": entropy, "approx_kl": divergence}
            return loss - self.settings.entropy_bonus * entropy, metrics

        def step(now: PyTree, rows: Int[Array, " minibatch"]) -> tuple[PyTree, Losses]:
            weights, critic, (actor_opt_state, critic_opt_state) = now
            minibatch, losses = jax.tree.map(lambda x: x[rows], samples), {}
            if policy_loss is not None:
                gradient, losses = jax.grad(actor_loss, has_aux=True)(weights, minibatch)
                weights, actor_opt_state = self.apply_gradients(
                    state, weights, gradient, actor_opt_state
                )
                weights = self.clip_log_std(state, weights)
            losses["value_loss"], gradient = jax.value_and_grad(critic_loss)(critic, minibatch)
            critic, critic_opt_state = self.apply_gradients(
                state, critic, gradient, critic_opt_state
            )
            return (weights, critic, (actor_opt_state, critic_opt_state)), losses

        start, rows = (state.actor.weights, state.critic, state.optimisers), self._shuffled(state)
        (weights, critic, optimisers), losses = scan_means(step, start, rows)
        actor: Actor = state.actor.replace(weights=weights)
        return state.replace(actor=actor, critic=critic, optimisers=optimisers), losses

    def _shuffled(self, state: TrainState) -> Int[Array, "gradient_steps minibatch"]:
        """The rows of every minibatch of every pass. A pass drops any rows left over."""
        settings = self.settings
        size = settings.batch_size // settings.minibatches
        orders = jax.vmap(lambda key: draws.permutation(key, settings.batch_size))(
            jax.random.split(self.update_key(state), settings.epochs)
        )
        return orders[:, : size * settings.minibatches].reshape(-1, size)


def with_predicted_cost(
    state: TrainState, change: PerLimit, constraint: LinearisedConstraint
) -> TrainState:
    """Count a step's predicted `change` in cost, until ended episodes tell the true one.

    Otherwise a violation would be corrected anew in every update that an episode spans.
    """
    costs = state.collector.episode_costs + change * constraint.cost_per_advantage
    return state.replace(collector=state.collector.replace(episode_costs=jnp.maximum(costs, 0)))
