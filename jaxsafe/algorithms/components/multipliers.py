"""Lagrange multipliers, one for each limit, driven by a breach that has no unit."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax.nn import relu
from jaxtyping import Array, Float

from jaxsafe.algorithms.components.constraints import PerLimit
from jaxsafe.algorithms.components.moments import divide
from jaxsafe.core.config import Config, NonNegative

# The share of each new breach in the smoothed one that the PID terms see.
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
    """A breach of 100% raises 1 + multiplier by this share, for as long as it lasts."""
    derivative_gain: NonNegative = 0.3
    """The same for the rise of the breach in one update."""


class Dual(NamedTuple):
    multipliers: PerLimit
    integral: PerLimit
    smoothed_breach: PerLimit
    #: The share of recent batches that were in full breach, and what spikes have left owing.
    spell: PerLimit
    owed: PerLimit

    @classmethod
    def start(cls, limits: PerLimit, first: Any) -> "Dual":
        multipliers = jnp.full_like(limits, first)
        zeros = jnp.zeros_like(limits)
        return cls(multipliers, multipliers, zeros, spell=zeros + 1, owed=zeros)

    def lagrangian(self, signals: Float[Array, "... signals"]) -> Float[Array, "..."]:
        """Reward less the weighted costs, over 1 plus the weights, so that its size is steady."""
        weights = jnp.concatenate([jnp.ones(1, signals.dtype), -self.multipliers])
        return jnp.sum(signals * (weights / (1 + self.multipliers.sum())), axis=-1)


def bounded_breach(
    dual: Dual, episode_costs: PerLimit, limits: PerLimit, most_owed: Any
) -> tuple[Dual, PerLimit]:
    """The relative breach, held in [-1, 1] so that no spell of huge costs winds a multiplier up.

    What that cuts off a lone spike is owed to later updates, or rare costs would hardly count.
    A limit of 0 has no relative breach, so any cost at all counts as a full one.
    """
    breach = jnp.where(limits > 0, divide(episode_costs - limits, limits), episode_costs > 0)
    due = dual.owed + jnp.where(dual.spell < 0.5, breach, jnp.minimum(breach, 1))
    spell = dual.spell + 0.1 * (jnp.where(breach >= 1, 1, 0) - dual.spell)
    return dual._replace(spell=spell, owed=jnp.clip(due - 1, 0, most_owed)), jnp.clip(due, -1, 1)


def ascend(dual: Dual, breach: PerLimit, settings: Any) -> Dual:
    """Dual ascent. The step grows with the multiplier, since 1 + multiplier divides the rest."""
    raised = dual.integral + settings.multiplier_rate * (1 + dual.integral) * breach
    integral = jnp.clip(raised, 0, settings.multiplier_max)
    return dual._replace(multipliers=integral, integral=integral)


def control(dual: Dual, breach: PerLimit, settings: Any) -> Dual:
    """PID control (Stooke, Achiam and Abbeel, 2020), whose integral term is dual ascent."""
    integral = ascend(dual, breach, settings).integral
    change = _SMOOTHING * (breach - dual.smoothed_breach)
    smoothed = dual.smoothed_breach + change
    push = settings.proportional_gain * smoothed + settings.derivative_gain * relu(change)
    multipliers = jnp.clip(integral + (1 + integral) * push, 0, settings.multiplier_max)
    return dual._replace(multipliers=multipliers, integral=integral, smoothed_breach=smoothed)
