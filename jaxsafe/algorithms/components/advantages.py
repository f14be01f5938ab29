"""Discounted sums and advantages over a rollout, for several signals at once."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxsafe.algorithms.components.moments import divide
from jaxsafe.core.runtime.loops import short_scan

Signals = Float[Array, "steps lanes signals"]
Flags = Bool[Array, "steps lanes"]


def generalised_advantages(
    signals: Signals,
    values: Signals,
    next_values: Signals,
    terminated: Flags,
    truncated: Flags,
    gamma: float,
    trace: float,
) -> Signals:
    """GAE (Schulman et al., 2016).

    `next_values` are those of the observations before any reset. They count after a truncation
    and at the rollout's end, but not after a termination.
    """
    errors = signals + gamma * jnp.where(terminated[..., None], 0, next_values) - values

    def step_back(later: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        error, done = now
        advantage = error + gamma * trace * jnp.where(done[..., None], 0, later)
        return advantage, advantage

    steps = (errors, terminated | truncated)
    return short_scan(step_back, jnp.zeros_like(errors[0]), steps, reverse=True)[1]


def running_sums(
    so_far: Float[Array, "lanes signals"], signals: Signals, done: Flags, gamma: float = 1.0
) -> tuple[Float[Array, "lanes signals"], Signals]:
    """The sums to carry into the next rollout, and each episode's sum up to each step."""

    def step(before: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        signal, ends = now
        total = gamma * before + signal
        return jnp.where(ends[..., None], 0, total), total

    return short_scan(step, so_far, (signals, done))


def standardise(advantages: Signals) -> Signals:
    """Give each signal a mean of 0 and a standard deviation of 1 over the batch."""
    return divide(advantages - advantages.mean(axis=(0, 1)), advantages.std(axis=(0, 1)))
