"""Lagrange multipliers, one for each limit, driven by a violation that has no unit."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.nn import relu
from jaxtyping import Array, ArrayLike, Float

from jaxsafe.algorithms.components.constraints import PerLimit
from jaxsafe.algorithms.components.moments import divide
from jaxsafe.core.config import Config, NonNegative

# The share of each new violation in the smoothed one that the PID terms see.
_SMOOTHING = 0.3


class LagrangeSettings(Config):
    multiplier_start: NonNegative = 0.5
    """First value of each Lagrange multiplier."""
    multiplier_rate: NonNegative = 0.02
    """Most that 1 + multiplier changes in one update, as a share of itself: the integral gain."""
    multiplier_max: NonNegative = 10.0
    """Cap on each multiplier."""
    multiplier_debt: NonNegative = 30.0
    """The most updates for which a rare spike of cost goes on raising a multiplier."""


class PIDSettings(LagrangeSettings):
    proportional_gain: NonNegative = 0.3
    """A violation of 100% raises 1 + multiplier by this share, for as long as it lasts."""
    derivative_gain: NonNegative = 0.3
    """The same for the rise of the violation in one update."""


class Dual(NamedTuple):
    multipliers: PerLimit
    integral: PerLimit
    smoothed_violation: PerLimit
    #: The share of recent batches whose relative violation was clipped at 1.
    saturation: PerLimit
    #: What clipping has cut off rare spikes, and later updates still have to count.
    debt: PerLimit

    @classmethod
    def start(cls, limits: PerLimit, first: Any) -> "Dual":
        multipliers = jnp.full_like(limits, first)
        zeros = jnp.zeros_like(limits)
        return cls(multipliers, multipliers, zeros, saturation=zeros + 1, debt=zeros)

    def lagrangian(self, signals: Float[Array, "... signals"]) -> Float[Array, "..."]:
        """Reward less the weighted costs, over 1 plus the weights, so that its size is steady."""
        weights = jnp.concatenate([jnp.ones(1, signals.dtype), -self.multipliers])
        return jnp.sum(signals * (weights / (1 + self.multipliers.sum())), axis=-1)


def clipped_violation(
    dual: Dual, episode_costs: PerLimit, limits: PerLimit, max_debt: Any
) -> tuple[Dual, PerLimit]:
    """The relative violation, clipped to [-1, 1] so that huge costs cause no integral windup.

    What that cuts off a lone spike is owed to later updates, or rare costs would hardly count.
    A limit of 0 has no relative violation, so any cost at all counts as a full one.
    """
    violation = jnp.where(limits > 0, divide(episode_costs - limits, limits), episode_costs > 0)
    due = dual.debt + jnp.where(dual.saturation < 0.5, violation, jnp.minimum(violation, 1))
    saturation = dual.saturation + 0.1 * (jnp.where(violation >= 1, 1, 0) - dual.saturation)
    debt = jnp.clip(due - 1, 0, max_debt)
    return dual._replace(saturation=saturation, debt=debt), jnp.clip(due, -1, 1)


def ascend(dual: Dual, violation: PerLimit, settings: Any) -> Dual:
    """Dual ascent. The step grows with the multiplier, since 1 + multiplier divides the rest."""
    raised = dual.integral + settings.multiplier_rate * (1 + dual.integral) * violation
    integral = jnp.clip(raised, 0, settings.multiplier_max)
    return dual._replace(multipliers=integral, integral=integral)


def control(dual: Dual, violation: PerLimit, settings: Any) -> Dual:
    """PID control (Stooke, Achiam and Abbeel, 2020), whose integral term is dual ascent."""
    integral = ascend(dual, violation, settings).integral
    change = _SMOOTHING * (violation - dual.smoothed_violation)
    smoothed = dual.smoothed_violation + change
    push = settings.proportional_gain * smoothed + settings.derivative_gain * relu(change)
    multipliers = jnp.clip(integral + (1 + integral) * push, 0, settings.multiplier_max)
    return dual._replace(multipliers=multipliers, integral=integral, smoothed_violation=smoothed)


def update_dual(
    dual: Dual, episode_costs: PerLimit, limits: PerLimit, any_ended: ArrayLike, settings: Any
) -> Dual:
    """One step by the rule that `settings` are for, if there is one and an episode has ended."""
    if not isinstance(settings, LagrangeSettings):
        return dual
    rule = control if isinstance(settings, PIDSettings) else ascend
    moved = rule(
        *clipped_violation(dual, episode_costs, limits, settings.multiplier_debt), settings
    )
    return jax.tree.map(lambda new, old: jnp.where(any_ended, new, old), moved, dual)
