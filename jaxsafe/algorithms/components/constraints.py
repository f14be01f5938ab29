"""Limits on episode cost."""

import math
from collections.abc import Mapping
from typing import Self

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from jaxsafe.core.env import DEFAULT_COST_LIMIT, Env, cost_names
from jaxsafe.core.errors import InputError, suggestion
from jaxsafe.core.structs import as_float

CostLimit = float | Mapping[str, float]
PerLimit = Float[Array, " limits"]


def checked_limit(env: Env, limit: CostLimit | None) -> float | dict[str, float]:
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

    limit = getattr(env, "cost_limit", DEFAULT_COST_LIMIT) if limit is None else limit
    if not isinstance(limit, Mapping):
        return number(limit, "The cost limit")
    if not limit:
        raise InputError("The cost limit names no constraint.")
    for name in limit:
        if name not in cost_names(env):
            hint = suggestion(name, cost_names(env))
            raise InputError(f"{env.name} has no constraint named {name!r}. {hint}")
    # In the environment's order, so that the order in which they were typed changes nothing.
    names = (name for name in cost_names(env) if name in limit)
    return {name: number(limit[name], f"The limit on {name}") for name in names}


class Limits(struct.PyTreeNode):
    """One limit on the total cost (`names` is None), or one on each named cost."""

    values: PerLimit
    names: tuple[str, ...] | None = struct.field(pytree_node=False)

    @classmethod
    def of(cls, limit: CostLimit) -> Self:
        if isinstance(limit, Mapping):
            return cls(as_float(list(limit.values())), tuple(limit))
        return cls(as_float([limit]), None)

    @property
    def count(self) -> int:
        return len(self.names) if self.names else 1

    def limited(self, cost: Array, costs: Mapping[str, Array]) -> Float[Array, "... limits"]:
        """The costs that the limits apply to, along a new last axis."""
        return jnp.stack([cost] if self.names is None else [costs[n] for n in self.names], axis=-1)
