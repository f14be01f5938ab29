"""Base classes for states and parameters, and the float type that they share."""

from typing import Any, Self, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment
from jaxtyping import Array, Float, Int

from jaxsafe.core.errors import InputError, suggestion
from jaxsafe.core.formatting import listing

# Users bring their own types for states, parameters and memories, so nothing narrower holds.
PyTree = Any
Scalar = Float[Array, ""]

#: The share of their size by which float32 sums may miss a limit; 8 to 16 of its steps.
ROUNDING = 1e-6


def float_dtype() -> np.dtype:
    """float32, or float64 while JAX's x64 mode is on."""
    return jax.dtypes.canonicalize_dtype(np.float64)


def as_float(value: Any) -> Array:
    """`value` as an array of the working float type, never weakly typed."""
    return jnp.asarray(value, dtype=float_dtype())


def strongly_typed(tree: PyTree) -> PyTree:
    """`tree` with arrays for Python numbers, whose weak types would cause a second trace."""

    def convert(leaf: Any) -> Array:
        leaf = jnp.asarray(leaf)
        return jnp.asarray(leaf, leaf.dtype) if jax.typeof(leaf).weak_type else leaf

    return jax.tree.map(convert, tree)


def entries(tree: PyTree) -> int:
    """How many numbers `tree` holds."""
    return sum(map(np.size, jax.tree.leaves(tree)))


def static(**kwargs: Any) -> Any:
    """A field that fixes a shape or a branch: changing it compiles anew."""
    return struct.field(pytree_node=False, **kwargs)


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(static,))
class _Record:
    """Makes each subclass a frozen pytree dataclass whose `replace` keeps array types."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        replace = cls.replace
        struct.dataclass(cls, kw_only=True, repr=False)
        cls.replace = replace  # type: ignore[method-assign]

    def replace(self, **updates: Any) -> Self:
        """A copy with new values. Numbers and lists take the old array's type, so nothing
        recompiles, and one number fills a whole array."""
        fields = vars(self)
        for name, value in updates.items():
            if name not in fields:
                raise InputError(
                    f"{type(self).__name__} has no field {name!r}. {suggestion(name, fields)}"
                )
            if isinstance(fields[name], jax.Array) and isinstance(value, self._converts()):
                old, new = fields[name], jnp.asarray(value, fields[name].dtype)
                updates[name] = new if new.ndim else jnp.broadcast_to(new, old.shape)
        return type(self)(**fields | updates)

    def __repr__(self) -> str:
        return listing(self)

    def _converts(self) -> tuple[type, ...]:
        return (int, float, list, np.ndarray)


class Params(_Record, environment.EnvParams):
    """An environment's parameters. Subclass it and annotate fields; no decorator is needed."""

    max_steps_in_episode: Any = 1000

    def _converts(self) -> tuple[type, ...]:
        """JAX values too, so that a sweep acts as its members do alone."""
        return (*super()._converts(), np.generic, jax.Array)


class State(_Record, environment.EnvState):
    """An episode's state. Subclass it and annotate fields; no decorator is needed."""

    time: Int[Array, ""]
