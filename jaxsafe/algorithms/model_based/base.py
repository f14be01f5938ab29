"""What model-based learners share: whole episodes, each scenario replayed with other draws.

A draw is judged by how its replay fared against the others of its scenario: REINFORCE with a
leave-one-out baseline. What the day brought cancels, so no critic has to learn it.
"""

from typing import Annotated, Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from flax import struct
from gymnax.environments import spaces
from jax.nn import log_sigmoid, relu, sigmoid, softplus
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from pydantic import Field, model_validator

from jaxsafe.algorithms.components import settings as base
from jaxsafe.algorithms.components.constraints import PerLimit
from jaxsafe.algorithms.components.experience import Episodes
from jaxsafe.algorithms.components.moments import Moments, divide
from jaxsafe.algorithms.components.multipliers import Dual, LagrangeSettings, update_dual
from jaxsafe.algorithms.components.settings import Share, Size, Widths
from jaxsafe.algorithms.learner import Learner
from jaxsafe.algorithms.metrics import Metrics, episode_metrics
from jaxsafe.algorithms.model_based.policy import Outputs, SwitchingPolicy
from jaxsafe.core.config import NonNegative, Positive, PositiveCount, require
from jaxsafe.core.env import ConstrainedEnv, Env
from jaxsafe.core.errors import InputError
from jaxsafe.core.runtime import draws
from jaxsafe.core.structs import PyTree, as_float

# A level past this is at an end of its range, where it has no gradient to return by.
_SATURATED, _PULL_BACK = 1.9, 0.01
_WARM_UP = 20
# A gradient is cut to this many times the usual norm.
_CLIP = 2.0
# So many gradients in a row that are not finite are skipped. More end the training.
_MOST_SKIPS = 10


class ModelBasedSettings(LagrangeSettings, base.Settings):
    steps: PositiveCount = Field(1_000_000, le=10**13)
    """Environment steps for each seed, rounded up to whole updates."""
    num_envs: Size = 32
    """Episodes in each update. `rollout_steps` is their length."""
    replays: Size = 8
    """How many of them share a scenario. A draw is judged only if there are 2 or more."""
    hidden: Widths = (64, 64)
    """Widths of the network's layers."""
    learning_rate: Positive = 5e-3
    """Muon's and Adam's rate at the start. It falls linearly to 0."""
    noise_start: Positive = 0.05
    """The standard deviation of the levels at the start, before their tanh."""
    noise_end: Positive = 0.005
    """The same at the end. It falls geometrically."""
    switch_start: Annotated[Positive, Field(lt=1)] = 0.5
    """The chance of each switch being on at the start."""
    entropy_bonus: NonNegative = 0.01
    """The first price of a switch's entropy, in the sizes of a step's reward. It falls to 0."""
    gamma: Share = 1.0
    """Discount on what a draw is credited with. A gradient through the step has none."""
    cost_margin: Share = 1.0
    """The share of each limit that training holds back. At 1 it aims at no cost at all."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        cause = f"must divide num_envs, {self.num_envs}"
        require(self.num_envs % self.replays == 0, "replays", cause)
        return self


class ModelBasedState(struct.PyTreeNode):
    policy: SwitchingPolicy
    optimiser: PyTree
    dual: Dual
    #: Of the size of a step's reward, and of the gradient's norm.
    sizes: Moments
    key: PRNGKeyArray
    updates: Int[Array, ""]
    #: The latest gradients in a row that were not finite.
    skips: Int[Array, ""]


class Played(NamedTuple):
    """Whole episodes. A step after an accident has no reward and no cost."""

    features: Float[Array, "steps lanes inputs"]
    outputs: Outputs
    #: The standard normal draws of the levels.
    jitter: Float[Array, "steps lanes entries"]
    is_on: Bool[Array, "steps lanes switches"]
    reward: Float[Array, "steps lanes"]
    cost: Float[Array, "steps lanes"]
    limited_costs: Float[Array, "steps lanes limits"]
    is_running: Bool[Array, "steps lanes"]


def obstacle(env: Env, params: Any) -> str:
    """Why these learners cannot learn on `env`, if it cannot."""
    if not (isinstance(env, ConstrainedEnv) and env.fixed_length):
        return "runs whole episodes, and takes a ConstrainedEnv with a fixed_length"
    for space in (env.observation_space(params), env.action_space(params)):
        if not isinstance(space, spaces.Box) or len(space.shape) != 1:
            return "takes flat boxes of observations and actions"
    return ""


class ModelBased(Learner):
    Settings = ModelBasedSettings
    #: Whether the levels learn from the gradient through the step, and not from their draws.
    differentiates: ClassVar[bool]

    @classmethod
    def env_defaults(cls, env: Env) -> dict[str, Any]:
        if not (length := getattr(env, "fixed_length", None)):
            return {}
        defaults = {"rollout_steps": length, **env.model_based_defaults}
        if not cls.differentiates and defaults.get("replays") == 1:
            del defaults["replays"]
        if updates := defaults.pop("updates", None):
            lanes = defaults.get("num_envs", cls.Settings.model_fields["num_envs"].default)
            defaults["steps"] = updates * lanes * length
        return defaults

    def init(self, key: PRNGKeyArray) -> ModelBasedState:
        env, settings = self.env, self.settings
        if cause := obstacle(env, self.params):
            raise InputError(f"This learner {cause}. For {env.name}, take one such as ppo-lag.")
        if settings.rollout_steps != env.fixed_length:
            raise InputError(f"rollout_steps must be the length of an episode, {env.fixed_length}.")
        policy_key, key = jax.random.split(key)
        start = settings.hidden, settings.switch_start
        policy = SwitchingPolicy.create(policy_key, env, self.params, *start)
        if self.judges_draws(policy) and settings.replays < 2:
            raise InputError(f"replays must be 2 or more on {env.name}, to judge a draw by.")
        dual = Dual.start(self.limits.values, settings.multiplier_start)
        optimiser = self.optimiser.init(policy.weights)
        return ModelBasedState(
            policy, optimiser, dual, Moments.empty(2), key, *jnp.zeros(2, jnp.int32)
        )

    def policy(self, state: ModelBasedState) -> SwitchingPolicy:
        return state.policy

    @property
    def cost_targets(self) -> PerLimit:
        return (1 - self.settings.cost_margin) * self.limits.values

    def judges_draws(self, policy: SwitchingPolicy) -> bool:
        return bool(policy.network.switches) or not self.differentiates

    @property
    def optimiser(self) -> optax.GradientTransformation:
        """A step at a rate of 1: Muon for the matrices, and Adam for biases and the clock's."""

        def axes(weights: PyTree) -> PyTree:
            matrix = optax.contrib.MuonDimensionNumbers()
            return jax.tree.map_with_path(
                lambda path, _: matrix if path[-1].key == "kernel" else None, weights
            )

        return optax.contrib.muon(
            1.0, beta=0.9, adam_b2=0.99, muon_weight_dimension_numbers=axes, consistent_rms=0.2
        )

    def update(self, state: ModelBasedState) -> tuple[ModelBasedState, Metrics]:
        settings, policy, done = self.settings, state.policy, as_float(state.updates)
        remaining = jnp.maximum(1 - done / float(settings.updates), 0)
        noise = settings.noise_end * (settings.noise_start / settings.noise_end) ** remaining

        def loss(weights: PyTree) -> tuple[Array, Played]:
            key = jax.random.fold_in(state.key, state.updates)
            played = self.play(policy.replace(weights=weights), key, noise)
            return self.loss(played, state, noise, remaining), played

        gradient, played = jax.grad(loss, has_aux=True)(policy.weights)
        norm, usual = optax.tree.norm(gradient), state.sizes.mean[1]
        skips = jnp.where(jnp.isfinite(norm), 0, state.skips + 1)
        is_skipped = (skips > 0) & (skips <= _MOST_SKIPS)
        kept = jnp.where(usual > 0, jnp.minimum(norm, _CLIP * usual), norm)
        gradient = jax.tree.map(
            lambda x: jnp.where(is_skipped, 0, x * divide(kept, norm)), gradient
        )
        step, optimiser = self.optimiser.update(gradient, state.optimiser, policy.weights)
        rate = settings.learning_rate * remaining * jnp.minimum(done / _WARM_UP, 1)
        policy = policy.replace(
            weights=optax.apply_updates(policy.weights, optax.tree.scale(rate, step)),
            # Batches are small, so all count alike, and the inputs settle.
            normaliser=policy.normaliser.update(played.features, settings.updates),
        )

        totals = (played.is_running, played.reward, played.cost, played.limited_costs)
        episodes = Episodes(as_float(settings.num_envs), *(x.sum(0).mean(0) for x in totals))
        dual = update_dual(state.dual, episodes.limited_costs, self.cost_targets, True, settings)
        sizes = jnp.stack([jnp.abs(played.reward).mean(), jnp.where(is_skipped, usual, kept)])
        state = ModelBasedState(
            policy, optimiser, dual, state.sizes.update(sizes), state.key, state.updates + 1, skips
        )
        names = [f"multiplier/{name}" for name in self.limits.names or ()] or ["multiplier"]
        metrics = dict(zip(names, dual.multipliers, strict=True))
        metrics |= {"entropy": _entropy(played.outputs.logits).mean(), "gradient_norm": norm}
        return state, episode_metrics(episodes, self.limits) | metrics

    def play(self, policy: SwitchingPolicy, key: PRNGKeyArray, noise: Array) -> Played:
        """`num_envs` episodes, in which neighbours replay one scenario with draws of their own."""
        env, params, settings, network = self.env, self.params, self.settings, policy.network
        steps, scenarios = settings.rollout_steps, settings.num_envs // settings.replays
        start_key, step_key, level_key, switch_key = jax.random.split(key, 4)
        starts = jax.vmap(env.reset_env, (0, None))(jax.random.split(start_key, scenarios), params)
        (obs, states), keys = jax.tree.map(
            lambda x: jnp.repeat(x, settings.replays, axis=0),
            (starts, jax.random.split(step_key, scenarios)),
        )
        jitter = draws.normal(level_key, (steps, settings.num_envs, network.entries))
        chances = draws.uniform(switch_key, (steps, settings.num_envs, network.switches))

        def one_lane(
            time: Array, lane: Any, key: PRNGKeyArray, jitter: Array, chance: Array
        ) -> Any:
            obs, state, is_running = lane
            outputs = policy.outputs(features := policy.features(obs), time)
            is_on = chance < sigmoid(outputs.logits)
            action = policy.action(obs, time, outputs.levels + noise * jitter, is_on)
            action = action if self.differentiates else jax.lax.stop_gradient(action)
            key = jax.random.fold_in(key, time)
            next_obs, state, reward, terminated, info = env.step_env(key, state, action, params)
            limited = self.limits.limited(info["cost"], info["costs"])
            reward, cost, limited = (
                jnp.where(is_running, as_float(x), 0) for x in (reward, info["cost"], limited)
            )
            played = Played(features, outputs, jitter, is_on, reward, cost, limited, is_running)
            return (next_obs, state, is_running & ~terminated), played

        def step(lanes: Any, row: Any) -> tuple[Any, Played]:
            return jax.vmap(one_lane, (None, 0, 0, 0, 0))(row[0], lanes, keys, *row[1:])

        lanes = obs, states, jnp.ones(settings.num_envs, bool)
        return jax.lax.scan(step, lanes, (jnp.arange(steps, dtype=jnp.int32), jitter, chances))[1]

    def loss(
        self, played: Played, state: ModelBasedState, noise: Array, remaining: Array
    ) -> Float[Array, ""]:
        """Its gradient estimates that of the Lagrangian, for a step, in the sizes of a reward."""
        settings, (levels, logits) = self.settings, played.outputs
        size = jax.lax.stop_gradient(jnp.abs(played.reward).mean())
        size = jnp.where(state.sizes.batches > 0, state.sizes.mean[0], size)
        # By its logarithm, a slight breach still counts beside a huge one.
        allowance = jnp.where(self.cost_targets > 0, self.cost_targets, 1) / len(levels)
        breaches = jnp.log1p(played.limited_costs / allowance[None, None])
        value = divide(played.reward, size) - breaches @ state.dual.multipliers
        gain = value.mean() - _PULL_BACK * (relu(jnp.abs(levels) - _SATURATED) ** 2).sum(-1).mean()
        if not self.judges_draws(state.policy):
            return -gain
        advantages = leave_one_out(jax.lax.stop_gradient(value), settings.replays, settings.gamma)
        log_chance = log_sigmoid(jnp.where(played.is_on, logits, -logits)).sum(axis=-1)
        if not self.differentiates:
            # A level whose switch was off had no part in the outcome.
            is_live = jax.vmap(jax.vmap(state.policy.live_entries))(played.is_on)
            log_chance += jnp.where(is_live, levels * played.jitter / noise, 0).sum(axis=-1)
        bonus = settings.entropy_bonus * remaining**2 * _entropy(logits)
        return -gain - jnp.mean(advantages * log_chance + bonus)


def leave_one_out(
    values: Float[Array, "steps lanes"], replays: int, gamma: Any
) -> Float[Array, "steps lanes"]:
    """Each step's discounted sum of what follows, less the mean of that in the other replays."""
    grouped = values.reshape(len(values), -1, replays)
    ahead = (grouped - grouped.mean(axis=-1, keepdims=True)) * replays / (replays - 1)

    def add(later: Array, now: Array) -> tuple[Array, Array]:
        return (total := now + gamma * later), total

    return jax.lax.scan(add, jnp.zeros_like(ahead[0]), ahead, reverse=True)[1].reshape(values.shape)


def _entropy(logits: Float[Array, "... switches"]) -> Float[Array, "..."]:
    return jnp.sum(softplus(logits) - sigmoid(logits) * logits, axis=-1)
