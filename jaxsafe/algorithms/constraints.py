"""Limits on episode cost, and the Lagrange multipliers that enforce them."""

import math
from collections.abc import Mapping
from typing import Self

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from jaxsafe.algorithms.moments import divide
from jaxsafe.core.env import Env, cost_names
from jaxsafe.core.errors import InputError, suggestion
from jaxsafe.core.structs import as_float

CostLimit = float | Mapping[str, float]
PerLimit = Float[Array, " limits"]


def checked_limit(env: Env, limit: CostLimit) -> float | dict[str, float]:
    """`limit` as plain numbers, if it is one for the total or one for some of `env`'s costs."""

    def number(value: object, name: str) -> float:
        value = value.tolist() if hasattr(value, "tolist") else value
        if (
            isinstance(value, bool)
            or not isinstance(value, int | float)
            or not 0 <= value < math.inf
        ):
            raise InputError(f"{name} must be a finite number, 0 or more, not {value!r}.")
        return float(value)

    if not isinstance(limit, Mapping):
        return number(limit, "The cost limit")
    if not limit:
        raise InputError("The cost limit names no constraint.")
    for name in limit:
        if name not in cost_names(env):
            hint = suggestion(name, cost_names(env))
            raise InputError(f"{env.name} has no constraint named {name!r}. {hint}")
    return {name: number(value, f"The limit on {name}") for name, value in limit.items()}


class Limits(struct.PyTreeNode):
    """One limit on the total cost (`names` is None), or one on each named cost."""

    values: PerLimit
    names: tuple[str, ...] | None = struct.field(pytree_node=False)

    @classmethod
    def of(cls, limit: CostLimit) -> Self:
        if isinstance(limit, Mapping):
            return cls(as_float(list(limit.values())), tuple(limit))
        return cls(as_float([limit]), None)

    def limited(self, cost: Array, costs: Mapping[str, Array]) -> Float[Array, "... limits"]:
        """The costs that the limits apply to, along a new last axis."""
        return jnp.stack([cost] if self.names is None else [costs[n] for n in self.names], axis=-1)


def step_multipliers(
    multipliers: PerLimit, episode_costs: PerLimit, limits: PerLimit, rate: float, cap: float
) -> PerLimit:
    """Dual ascent on the relative breach, which has no unit, bounded so that no spell winds it up.

    The step grows with the multiplier, since 1 + multiplier divides the combined advantage.
    A limit of 0 has no relative breach, so any cost at all counts as a full one.
    """
    breach = jnp.where(limits > 0, divide(episode_costs - limits, limits), episode_costs > 0)
    return jnp.clip(multipliers + rate * (1 + multipliers) * jnp.clip(breach, -1, 1), 0, cap)
