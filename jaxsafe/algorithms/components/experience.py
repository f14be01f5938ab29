"""Collecting batches, and keeping count of the episodes in them."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxsafe.algorithms.components.actor import Actor, Choice, Explorer
from jaxsafe.algorithms.components.advantages import Flags, Signals, running_sums
from jaxsafe.algorithms.components.constraints import Limits
from jaxsafe.algorithms.components.moments import Moments, divide
from jaxsafe.algorithms.components.settings import Settings
from jaxsafe.core.env import Env
from jaxsafe.core.rollout import Carry, first_carry, rollout
from jaxsafe.core.structs import PyTree, as_float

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
    episodes: Episodes
    finite: Bool[Array, ""]


class Collector(struct.PyTreeNode):
    """Lanes that go on from batch to batch."""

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
        cls, env: Env, params: Any, actor: Actor, limits: Limits, key: PRNGKeyArray, num_envs: int
    ) -> Self:
        signals = 1 + len(limits.values)
        return cls(
            carry=first_carry(env, params, Explorer(actor), key, num_envs),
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
        settings: Settings,
        memory: int,
    ) -> tuple[Self, Experience]:
        kept = ("costs", "final_observation", "policy_memory")
        traj = rollout(
            env,
            params,
            Explorer(actor),
            key,
            num_steps=settings.rollout_steps,
            info=kept,
            carry=self.carry,
        )
        done = traj.terminated | traj.truncated
        reward, cost = as_float(traj.reward)[..., None], as_float(traj.cost)[..., None]
        limited = as_float(limits.limited(traj.cost, traj.info["costs"]))
        signals = jnp.concatenate([reward, limited], axis=-1)

        counted = jnp.concatenate([jnp.ones_like(cost), cost, signals], axis=-1)
        totals, sums = running_sums(self.totals, counted, done)
        count = as_float(done.sum())
        means = divide(jnp.where(done[..., None], sums, 0).sum(axis=(0, 1)), count)

        # Where few episodes end in a batch, earlier ones count too.
        enough = min(settings.num_envs, _ENOUGH_EPISODES)
        weight = jnp.where(self.length > 0, jnp.minimum(count / enough, 1), count > 0)
        episode_costs = (1 - weight) * self.episode_costs + weight * means[3:]
        length = (1 - weight) * self.length + weight * means[0]

        discounted, returns = running_sums(self.discounted, signals, done, settings.gamma)
        scale = self.scale.update(returns, memory)
        experience = Experience(
            obs=traj.obs,
            next_obs=traj.info["final_observation"],
            choice=traj.info["policy_memory"][0],
            signals=signals,
            spent=sums[..., 3:],
            terminated=traj.terminated,
            truncated=traj.truncated,
            episodes=Episodes(count, means[0], means[2], means[1], means[3:]),
            finite=jnp.isfinite(counted).all() & jnp.isfinite(actor.flatten(traj.obs)).all(),
        )
        return type(self)(traj.carry, totals, discounted, scale, episode_costs, length), experience
