"""PPO-Lagrangian (Ray, Achiam and Amodei, 2019) in one file, on the environment contract alone.

    python ppo_lag.py [ID]

`train` is a pure function of a key, so several seeds are one `vmap`. Copy the file and change it.
"""

import sys
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import linen as nn
from gymnax.environments import spaces
from jax import Array

import jaxsafe


@dataclass(frozen=True)
class Config:
    #: On the mean undiscounted cost of an episode.
    cost_limit: float = 25.0
    #: The share of the limit held back, since the cost swings round the value that is aimed at.
    cost_margin: float = 0.2
    steps: int = 1_000_000
    num_envs: int = 128
    rollout_steps: int = 32
    epochs: int = 4
    minibatches: int = 8
    hidden: tuple[int, ...] = (64, 64)
    #: It falls linearly to 0.
    learning_rate: float = 3e-3
    max_grad_norm: float = 0.5
    gamma: float = 0.99
    gae_lambda: float = 0.95
    clip: float = 0.2
    #: For discrete actions. It keeps a policy from settling on doing nothing, which has no cost.
    entropy_bonus: float = 0.01
    #: Of continuous actions, on a scale where the box is [-1, 1]. It falls linearly.
    log_std_start: float = -0.5
    log_std_end: float = -3.0
    #: The most that 1 + multiplier changes in an update, as a share of itself. 0 gives plain PPO.
    multiplier_rate: float = 0.02
    multiplier_max: float = 10.0

    @property
    def updates(self) -> int:
        return max(self.steps // (self.num_envs * self.rollout_steps), 1)


class MLP(nn.Module):
    hidden: tuple[int, ...]
    outputs: int
    #: Small for an actor, so that it starts with no preference.
    output_scale: float = 1.0

    @nn.compact
    def __call__(self, x: Array) -> Array:
        for width in self.hidden:
            x = nn.tanh(nn.Dense(width)(x))
        small = nn.initializers.variance_scaling(self.output_scale**2, "fan_in", "normal")
        return nn.Dense(self.outputs, kernel_init=small)(x)


class Categorical(NamedTuple):
    logits: Array

    def sample(self, key: Array) -> Array:
        return jax.random.categorical(key, self.logits)

    def log_prob(self, sample: Array) -> Array:
        chosen = jax.nn.one_hot(sample, self.logits.shape[-1])
        return (chosen * jax.nn.log_softmax(self.logits)).sum(-1)

    def entropy(self) -> Array:
        return -(jax.nn.softmax(self.logits) * jax.nn.log_softmax(self.logits)).sum(-1)

    def mode(self) -> Array:
        return self.logits.argmax(-1)


class Gaussian(NamedTuple):
    mean: Array
    log_std: Array

    def sample(self, key: Array) -> Array:
        return self.mean + jnp.exp(self.log_std) * jax.random.normal(key, self.mean.shape)

    def log_prob(self, sample: Array) -> Array:
        """Up to a constant, which cancels in PPO's ratio."""
        return -0.5 * (((sample - self.mean) * jnp.exp(-self.log_std)) ** 2).sum(-1)

    def mode(self) -> Array:
        return self.mean


class Moments(NamedTuple):
    """The running mean and variance of the last axis, over about the last 20 batches."""

    mean: Array
    variance: Array
    batches: Array

    @staticmethod
    def zeros(size: int) -> "Moments":
        return Moments(jnp.zeros(size), jnp.zeros(size), jnp.zeros(()))

    def update(self, batch: Array) -> "Moments":
        rows, batches = batch.reshape(-1, len(self.mean)), jnp.minimum(self.batches + 1, 20)
        weight, shift = 1 / batches, rows.mean(0) - self.mean
        variance = (1 - weight) * (self.variance + weight * shift**2) + weight * rows.var(0)
        return Moments(self.mean + weight * shift, variance, batches)

    def normalise(self, x: Array) -> Array:
        std = jnp.sqrt(self.variance) + 1e-5 * jnp.abs(self.mean) + 1e-8
        return jnp.clip((x - self.mean) / std, -5, 5)

    def rescale(self, x: Array) -> Array:
        return x / (jnp.sqrt(self.variance + self.mean**2) + 1e-8)


class Transition(NamedTuple):
    """A last axis of 2, here and below, holds the reward's value and then the cost's."""

    obs: Array
    sample: Array
    log_prob: Array
    signals: Array
    #: Before any reset.
    next_obs: Array
    terminated: Array
    done: Array
    #: The episode's sums of the signals so far, plain and discounted.
    totals: Array
    discounted: Array


class Sample(NamedTuple):
    features: Array
    sample: Array
    log_prob: Array
    advantage: Array
    value_targets: Array


class Lanes(NamedTuple):
    obs: Array
    state: Any
    totals: Array
    discounted: Array


class TrainState(NamedTuple):
    weights: dict[str, Any]
    optimiser: optax.OptState
    obs_moments: Moments
    return_moments: Moments
    multiplier: Array
    lanes: Lanes


class Metrics(NamedTuple):
    """Of the episodes that ended in an update's rollout; NaN where none did."""

    episode_return: Array
    episode_cost: Array
    multiplier: Array


class PPOLagrangian:
    """For an environment with a flat observation, and a `Discrete` or bounded `Box` of actions."""

    def __init__(self, env: Any, params: Any, config: Config) -> None:
        self.env, self.params, self.config = env, params, config
        self.space = env.action_space(params)
        self.is_discrete = isinstance(self.space, spaces.Discrete)
        self.actor = MLP(config.hidden, env.num_actions, output_scale=0.01)
        self.critic = MLP(config.hidden, 2)
        gradient_steps = config.updates * config.epochs * config.minibatches
        adam = optax.chain(
            optax.clip_by_global_norm(config.max_grad_norm),
            optax.adam(optax.linear_schedule(config.learning_rate, 0, gradient_steps)),
        )
        # One each, so that the critic's gradient never clips the actor's.
        self.optimiser = optax.partition(
            {"actor": adam, "critic": adam}, {"actor": "actor", "critic": "critic"}
        )

    def train(self, key: Array) -> tuple[TrainState, Metrics]:
        config, (init_key, key) = self.config, jax.random.split(key)
        log_stds = jnp.linspace(config.log_std_start, config.log_std_end, config.updates)
        keys = jax.random.split(key, config.updates)
        return jax.lax.scan(self.update, self.init(init_key), (keys, log_stds))

    def act(self, state: TrainState, key: Array, obs: Array) -> Array:
        """The deterministic policy. With `state` bound, `jaxsafe.evaluate` takes it."""
        features = state.obs_moments.normalise(obs)
        return self.to_action(self.policy(state.weights, features, jnp.zeros(())).mode())

    def policy(self, weights: Any, features: Array, log_std: Array) -> Categorical | Gaussian:
        outputs = jnp.asarray(self.actor.apply(weights["actor"], features))
        return Categorical(outputs) if self.is_discrete else Gaussian(outputs, log_std)

    def values(self, weights: Any, features: Array) -> Array:
        return jnp.asarray(self.critic.apply(weights["critic"], features))

    def to_action(self, sample: Array) -> Array:
        if self.is_discrete:
            return sample
        low, high = self.space.low, self.space.high
        return low + (high - low) * (jnp.clip(sample, -1, 1) + 1) / 2

    def init(self, key: Array) -> TrainState:
        actor_key, critic_key, reset_key = jax.random.split(key, 3)
        keys = jax.random.split(reset_key, self.config.num_envs)
        obs, env_state = jax.vmap(self.env.reset, (0, None))(keys, self.params)
        weights = {
            "actor": self.actor.init(actor_key, obs[0]),
            "critic": self.critic.init(critic_key, obs[0]),
        }
        zeros = jnp.zeros((len(obs), 2))
        return TrainState(
            weights=weights,
            optimiser=self.optimiser.init(weights),
            obs_moments=Moments.zeros(obs.shape[-1]).update(obs),
            return_moments=Moments.zeros(2),
            multiplier=jnp.zeros(()),
            lanes=Lanes(obs, env_state, zeros, zeros),
        )

    def update(self, state: TrainState, given: tuple[Array, Array]) -> tuple[TrainState, Metrics]:
        """Collect a rollout, move the multiplier, and improve the actor and the critic."""
        key, log_std = given
        rollout_key, shuffle_key = jax.random.split(key)
        keys = jax.random.split(rollout_key, self.config.rollout_steps)
        lanes, batch = jax.lax.scan(partial(self.env_step, state, log_std), state.lanes, keys)

        episode_return, episode_cost = batch.totals.mean((0, 1), where=batch.done[..., None])
        state = state._replace(
            lanes=lanes,
            obs_moments=state.obs_moments.update(batch.obs),
            return_moments=state.return_moments.update(batch.discounted),
            multiplier=self.ascend(state.multiplier, episode_cost),
        )
        state = self.optimise(state, self.samples(state, batch), log_std, shuffle_key)
        return state, Metrics(episode_return, episode_cost, state.multiplier)

    def env_step(
        self, state: TrainState, log_std: Array, lanes: Lanes, key: Array
    ) -> tuple[Lanes, Transition]:
        action_key, step_key = jax.random.split(key)
        policy = self.policy(state.weights, state.obs_moments.normalise(lanes.obs), log_std)
        sample, keys = policy.sample(action_key), jax.random.split(step_key, len(lanes.obs))
        obs, env_state, reward, terminated, truncated, info = jax.vmap(
            self.env.step, (0, 0, 0, None)
        )(keys, lanes.state, self.to_action(sample), self.params)

        signals, done = jnp.stack([reward, info["cost"]], -1), terminated | truncated
        totals, discounted = lanes.totals + signals, self.config.gamma * lanes.discounted + signals
        transition = Transition(
            obs=lanes.obs,
            sample=sample,
            log_prob=policy.log_prob(sample),
            signals=signals,
            next_obs=info["final_observation"],
            terminated=terminated,
            done=done,
            totals=totals,
            discounted=discounted,
        )
        goes_on = ~done[:, None]
        return Lanes(obs, env_state, totals * goes_on, discounted * goes_on), transition

    def ascend(self, multiplier: Array, episode_cost: Array) -> Array:
        """Dual ascent on the relative violation, so that the rate suits costs of any unit."""
        config = self.config
        target = config.cost_limit * (1 - config.cost_margin)
        violation = (episode_cost - target) / (target + 1e-8)
        violation = jnp.where(jnp.isnan(episode_cost), 0, jnp.clip(violation, -1, 1))
        raised = multiplier + config.multiplier_rate * (1 + multiplier) * violation
        return jnp.clip(raised, 0, config.multiplier_max)

    def samples(self, state: TrainState, batch: Transition) -> Sample:
        """Generalised advantage estimation for both signals, and the Lagrangian's advantage."""
        gamma, normalise = self.config.gamma, state.obs_moments.normalise
        features = normalise(batch.obs)
        values = self.values(state.weights, features)
        # A truncated episode would have gone on, so only a termination ends the bootstrap.
        next_values = self.values(state.weights, normalise(batch.next_obs))
        next_values *= ~batch.terminated[..., None]
        errors = state.return_moments.rescale(batch.signals) + gamma * next_values - values

        def accumulate(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
            error, done = step
            advantage = error + gamma * self.config.gae_lambda * ~done[:, None] * later
            return advantage, advantage

        last = jnp.zeros_like(errors[0])
        _, advantages = jax.lax.scan(accumulate, last, (errors, batch.done), reverse=True)
        standard = (advantages - advantages.mean((0, 1))) / (advantages.std((0, 1)) + 1e-8)
        mixed = (standard[..., 0] - state.multiplier * standard[..., 1]) / (1 + state.multiplier)
        samples = Sample(features, batch.sample, batch.log_prob, mixed, advantages + values)
        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), samples)

    def loss(self, weights: Any, minibatch: Sample, log_std: Array) -> Array:
        policy = self.policy(weights, minibatch.features, log_std)
        # The cap keeps the ratio finite where a narrow policy has moved far.
        ratio = jnp.exp(jnp.minimum(policy.log_prob(minibatch.sample) - minibatch.log_prob, 20))
        clipped = jnp.clip(ratio, 1 - self.config.clip, 1 + self.config.clip)
        surrogate = jnp.minimum(ratio * minibatch.advantage, clipped * minibatch.advantage)
        if isinstance(policy, Categorical):
            surrogate += self.config.entropy_bonus * policy.entropy()
        errors = self.values(weights, minibatch.features) - minibatch.value_targets
        return (errors**2).mean() - surrogate.mean()

    def optimise(
        self, state: TrainState, samples: Sample, log_std: Array, key: Array
    ) -> TrainState:
        def descend(now: tuple[Any, Any], rows: Array) -> tuple[tuple[Any, Any], None]:
            weights, optimiser = now
            minibatch = jax.tree.map(lambda x: x[rows], samples)
            gradient = jax.grad(self.loss)(weights, minibatch, log_std)
            changes, optimiser = self.optimiser.update(gradient, optimiser)
            return (optax.apply_updates(weights, changes), optimiser), None

        config, count = self.config, len(samples.advantage)
        size, keys = count // config.minibatches, jax.random.split(key, config.epochs)
        orders = jax.vmap(lambda key: jax.random.permutation(key, count))(keys)
        rows = orders[:, : size * config.minibatches].reshape(-1, size)
        (weights, optimiser), _ = jax.lax.scan(descend, (state.weights, state.optimiser), rows)
        return state._replace(weights=weights, optimiser=optimiser)


def train_and_evaluate(env: Any, params: Any, config: Config, seeds: int = 2) -> jaxsafe.Evaluation:
    """For each seed, 256 episodes of its final policy."""
    learner = PPOLagrangian(env, params, config)

    def run(seed: Array) -> jaxsafe.Evaluation:
        train_key, test_key = jax.random.split(jax.random.key(seed))
        state, _ = learner.train(train_key)
        policy = jax.tree_util.Partial(learner.act, state)
        return jaxsafe.evaluate(env, params, policy, test_key, episodes=256)

    return jax.jit(jax.vmap(run))(jnp.arange(seeds))


def config_for(env: Any) -> Config:
    """With the environment's own cost limit, and those of its tuned settings that apply here."""
    tuned = {name: x for name, x in env.training_defaults.items() if hasattr(Config, name)}
    return Config(cost_limit=env.cost_limit, **tuned)


if __name__ == "__main__":
    env, params = jaxsafe.make(sys.argv[1] if len(sys.argv) > 1 else "SupplyChain-v0")
    config = config_for(env)
    result = train_and_evaluate(env, params, config)
    for seed, (returns, cost) in enumerate(zip(result.returns, result.cost, strict=True)):
        print(
            f"{env.name}, seed {seed}: return {returns.mean():,.1f}, "
            f"cost {cost.mean():,.1f}, limit {config.cost_limit:g}"
        )
