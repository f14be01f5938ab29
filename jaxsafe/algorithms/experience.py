"""Collecting on-policy batches, and keeping count of the episodes in them."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxsafe.algorithms.actor import Actor, Choice, Explorer
from jaxsafe.algorithms.advantages import Flags, Signals, running_sums
from jaxsafe.algorithms.constraints import Limits
from jaxsafe.algorithms.moments import Moments, divide
from jaxsafe.core.env import Env
from jaxsafe.core.structs import as_float
from jaxsafe.core.trajectories import Carry, first_carry, rollout


class Episodes(NamedTuple):
    """Means over the episodes that ended in a batch, which are 0 when `ended` is."""

    ended: Float[Array, ""]
    length: Float[Array, ""]
    returns: Float[Array, ""]
    cost: Float[Array, ""]
    limited_costs: Float[Array, " limits"]


class Experience(NamedTuple):
    """One batch. Its signals are the reward and then each limited cost, all free of units."""

    obs: Array
    next_obs: Array
    choice: Choice
    signals: Signals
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
        )

    def collect(
        self,
        env: Env,
        params: Any,
        actor: Actor,
        limits: Limits,
        key: PRNGKeyArray,
        num_steps: int,
        gamma: float,
    ) -> tuple[Self, Experience]:
        kept = ("costs", "final_observation", "policy_memory")
        traj = rollout(
            env, params, Explorer(actor), key, num_steps=num_steps, info=kept, carry=self.carry
        )
        done = traj.terminated | traj.truncated
        reward, cost = as_float(traj.reward)[..., None], as_float(traj.cost)[..., None]
        limited = as_float(limits.limited(traj.cost, traj.info["costs"]))
        signals = jnp.concatenate([reward, limited], axis=-1)

        counted = jnp.concatenate([jnp.ones_like(cost), cost, signals], axis=-1)
        totals, sums = running_sums(self.totals, counted, done)
        count = as_float(done.sum())
        means = divide(jnp.where(done[..., None], sums, 0).sum(axis=(0, 1)), count)

        discounted, sums = running_sums(self.discounted, signals, done, gamma)
        scale = self.scale.update(sums)
        experience = Experience(
            obs=traj.obs,
            next_obs=traj.info["final_observation"],
            choice=traj.info["policy_memory"],
            signals=divide(signals, scale.root_mean_square),
            terminated=traj.terminated,
            truncated=traj.truncated,
            episodes=Episodes(count, means[0], means[2], means[1], means[3:]),
            finite=jnp.isfinite(counted).all() & jnp.isfinite(traj.obs).all(),
        )
        return type(self)(traj.carry, totals, discounted, scale), experience
