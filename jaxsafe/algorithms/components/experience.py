"""Collecting batches, and keeping count of the episodes in them."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxsafe.algorithms.components.actor import Actor, Choice, Explorer
from jaxsafe.algorithms.components.advantages import Flags, Signals, running_sums
from jaxsafe.algorithms.components.constraints import Limits
from jaxsafe.algorithms.components.moments import Moments, divide
from jaxsafe.algorithms.components.settings import ActorCriticSettings
from jaxsafe.core.env import Env
from jaxsafe.core.rollout import Carry, Trajectory, first_carry, rollout
from jaxsafe.core.structs import PyTree, as_float

#: The entries of `info` that learners record.
INFO = ("costs", "failed", "final_observation", "policy_memory")
_ENOUGH_EPISODES = 16


class Episodes(NamedTuple):
    """Means over the episodes that ended in a batch, which are 0 when `ended` is."""

    ended: Float[Array, ""]
    length: Float[Array, ""]
    returns: Float[Array, ""]
    cost: Float[Array, ""]
    limited_costs: Float[Array, " limits"]


class Experience(NamedTuple):
    """One batch. Its signals are the reward and then each limited cost."""

    obs: PyTree
    next_obs: PyTree
    choice: Choice
    signals: Signals
    #: The limited costs of each episode up to and including each step.
    spent: Float[Array, "steps lanes limits"]
    terminated: Flags
    truncated: Flags
    failed: Flags
    episodes: Episodes
    finite: Bool[Array, ""]


def count_episodes(
    totals: Float[Array, "lanes totals"], traj: Trajectory, limits: Limits
) -> tuple[Float[Array, "lanes totals"], Array, Array, Episodes]:
    """Add a batch to each lane's running length, cost, return and limited costs.

    Gives the new totals, those four of each step, their sums within each episode, and the means.
    """
    done = traj.terminated | traj.truncated
    reward, cost = as_float(traj.reward)[..., None], as_float(traj.cost)[..., None]
    limited = as_float(limits.limited(traj.cost, traj.info["costs"]))
    steps = jnp.concatenate([jnp.ones_like(cost), cost, reward, limited], axis=-1)
    totals, sums = running_sums(totals, steps, done)
    count = as_float(done.sum())
    means = divide(jnp.where(done[..., None], sums, 0).sum(axis=(0, 1)), count)
    return totals, steps, sums, Episodes(count, means[0], means[2], means[1], means[3:])


def _explorer(actor: Actor, settings: ActorCriticSettings) -> Explorer:
    return Explorer(actor, getattr(settings, "noise_steps", 1))


class Lanes(NamedTuple):
    """Environments in mid-episode, for a learner that brings its own policy."""

    carry: Carry
    totals: Float[Array, "lanes totals"]
    key: PRNGKeyArray


class Collector(struct.PyTreeNode):
    """An actor's lanes, which go on from batch to batch, with the statistics of their signals."""

    carry: Carry
    #: Each lane's running length, cost, return and limited costs.
    totals: Float[Array, "lanes totals"]
    discounted: Float[Array, "lanes signals"]
    #: Of the discounted sums, whose root mean square is each signal's unit.
    scale: Moments
    #: Means over the recent episodes; 0 until one has ended.
    episode_costs: Float[Array, " limits"]
    length: Float[Array, ""]

    @classmethod
    def create(
        cls,
        env: Env,
        params: Any,
        actor: Actor,
        limits: Limits,
        key: PRNGKeyArray,
        settings: ActorCriticSettings,
    ) -> Self:
        signals, num_envs = 1 + len(limits.values), settings.num_envs
        return cls(
            carry=first_carry(env, params, _explorer(actor, settings), key, num_envs),
            totals=as_float(jnp.zeros((num_envs, 2 + signals))),
            discounted=as_float(jnp.zeros((num_envs, signals))),
            scale=Moments.empty(signals),
            episode_costs=jnp.zeros_like(limits.values),
            length=as_float(0),
        )

    def collect(
        self,
        env: Env,
        params: Any,
        actor: Actor,
        limits: Limits,
        key: PRNGKeyArray,
        settings: ActorCriticSettings,
        window: int,
        knees: Float[Array, " limits"] | None = None,
    ) -> tuple[Self, Experience]:
        """Past its entry of `knees`, a step's cost enters the signals by its logarithm."""
        traj = rollout(
            env,
            params,
            _explorer(actor, settings),
            key,
            num_steps=settings.rollout_steps,
            info=INFO,
            carry=self.carry,
        )
        totals, steps, sums, episodes = count_episodes(self.totals, traj, limits)
        signals, done, count = steps[..., 2:], traj.terminated | traj.truncated, episodes.ended
        if knees is not None:
            signals = signals.at[..., 1:].set(jnp.log1p(signals[..., 1:] / knees[None, None]))

        # Where few episodes end in a batch, earlier ones count too.
        enough = min(settings.num_envs, _ENOUGH_EPISODES)
        weight = jnp.where(self.length > 0, jnp.minimum(count / enough, 1), count > 0)
        episode_costs = (1 - weight) * self.episode_costs + weight * episodes.limited_costs
        length = (1 - weight) * self.length + weight * episodes.length

        discounted, returns = running_sums(self.discounted, signals, done, settings.gamma)
        scale = self.scale.update(returns, window)
        experience = Experience(
            obs=traj.obs,
            next_obs=traj.info["final_observation"],
            choice=traj.info["policy_memory"][0],
            signals=signals,
            spent=sums[..., 3:],
            terminated=traj.terminated,
            truncated=traj.truncated,
            failed=traj.info["failed"],
            episodes=episodes,
            finite=jnp.isfinite(steps).all() & jnp.isfinite(actor.flatten(traj.obs)).all(),
        )
        return type(self)(traj.carry, totals, discounted, scale, episode_costs, length), experience
