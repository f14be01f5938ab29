"""Fixed index tables, and sums over fixed groups such as the units at each bus."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

# A padded table is used while it is at most this many times the size of its content.
_MAX_PADDING = 4
_MOST_SELECTS = 256


def index_table(indices: Any) -> np.ndarray:
    """Indices as int32. JAX reuses its conversion of an int64 array even after x64 is switched."""
    return np.asarray(indices, np.int32)


def overwritten(array: Array, places: Int[Array, " places"], values: Array) -> Array:
    """`array.at[places].set(values)`. A scatter fuses with nothing, so a short one is selects."""
    if len(array) * len(places) > _MOST_SELECTS:
        return array.at[places].set(values)
    for place, value in zip(places % len(array), values, strict=True):
        array = jnp.where(jnp.arange(len(array)) == place, value, array)
    return array


class GroupSum:
    """Adds each value to the total of its group; a group of -1 means none.

    A product with an incidence matrix would be quadratic in size, and imprecise on GPUs and TPUs.
    Gathering from a padded table is the fastest way, unless one large group inflates the table.
    """

    def __init__(self, group_of: Sequence[int] | np.ndarray, num_groups: int) -> None:
        self._group_of = index_table(group_of)
        self._num_groups = num_groups
        (members,) = np.nonzero(self._group_of >= 0)
        members = members[np.argsort(self._group_of[members], kind="stable")]
        groups = self._group_of[members]
        position = np.arange(len(members)) - np.searchsorted(groups, groups)
        width = position.max(initial=-1) + 1
        self._table = None
        if num_groups * width <= _MAX_PADDING * (len(members) + num_groups):
            self._table = np.full((num_groups, width), -1, np.int32)
            self._table[groups, position] = members

    def __call__(self, values: Float[Array, " members"]) -> Float[Array, " groups"]:
        if self._table is None:
            return jax.ops.segment_sum(values, self._group_of, self._num_groups)
        if self._table.size == 0:
            return jnp.zeros(self._num_groups, values.dtype)
        return jnp.where(self._table >= 0, values[np.maximum(self._table, 0)], 0).sum(axis=1)
