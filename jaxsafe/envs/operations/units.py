"""What keeps a problem the same in any units: relative tolerances, and limits that cannot bind."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxsafe.core.structs import ROUNDING

#: Float32 holds an action in [-1, 1] to this share of the range that it stands for.
ACTION_STEP = 2.0**-24

# A limit this many times what an episode can use stands for "unlimited", and is cut to that many.
_UNLIMITED, AMPLE = 100, 4
_IS_FITTING = ContextVar("is_fitting", default=True)


@contextmanager
def as_written() -> Iterator[None]:
    """Inside, no range is narrowed and no tolerance fitted, for a policy that was trained so."""
    outer = _IS_FITTING.set(False)
    try:
        yield
    finally:
        _IS_FITTING.reset(outer)


def breach(over: Array, size: ArrayLike) -> Float[Array, ""]:
    """The total of the entries of `over` that are more than rounding in values of `size`."""
    # Tested this way round so that a NaN is charged.
    return jnp.where(over <= ROUNDING * size, 0, over).sum()


def usable(limit: ArrayLike | Sequence[float], need: ArrayLike) -> np.ndarray:
    """`limit`, or an ample one in its place where it is so far above `need` that it never binds.

    As the range of a float32 action, or as the factor of a binary, such a limit would drown the
    amounts that matter.
    """
    limit, need = np.asarray(limit, float), np.asarray(need, float)
    return np.where(
        _IS_FITTING.get() & (need > 0) & (limit > _UNLIMITED * need), AMPLE * need, limit
    )


def fitted(tolerance: float, default: float, most: float) -> float:
    """A tolerance as given. The default knows nothing of the units, so it is held to `most`."""
    is_default = tolerance == default and _IS_FITTING.get()
    return min(default, most) if is_default and most > 0 else tolerance


def angle_span(power: float, susceptance: np.ndarray) -> float:
    """The most by which two angles of a DC network need to differ, for it to carry `power`."""
    return float(np.sum(power / np.abs(susceptance[susceptance != 0])))
