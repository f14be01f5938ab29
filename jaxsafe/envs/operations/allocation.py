"""What heuristics and shields share: spreading a need over places and over a network's lines."""

from typing import Any

import jax.numpy as jnp
from jax.scipy.sparse.linalg import cg
from jaxtyping import Array, ArrayLike

from jaxsafe.envs.operations.groups import GroupSum


def fill_in_order(need: Array, room: Array, order: Array) -> Array:
    """Spread `need` over places with `room`, filling each in `order` before the next."""
    # Cut to the need first, since an unlimited room would swallow the others in the sum.
    useful = jnp.minimum(room[order], jnp.maximum(need, 0))
    before = jnp.cumsum(useful) - useful
    return jnp.zeros_like(room).at[order].set(jnp.clip(need - before, 0, useful))


def share(part: ArrayLike, whole: ArrayLike) -> Array:
    """`part / whole`, and 0 where there is no whole."""
    return jnp.where(whole == 0, 0, jnp.asarray(part) / jnp.where(whole == 0, 1, whole))


def portion(need: Array, room: Array) -> Array:
    """The share of `room` that `need` takes, from 0 to 1."""
    is_part = (need > 0) & (need < room)
    return jnp.where(is_part, need / jnp.where(is_part, room, 1), need > 0)


def power_flow_angles(exports: Array, first: Any, second: Any, susceptance: Array) -> Array:
    """The angles at which each bus sends out `exports`, with the first bus at 0.

    Conjugate gradients keep the work in proportion to the number of lines.
    """
    out_of, into = GroupSum(first, len(exports)), GroupSum(second, len(exports))
    # In units of the stiffest line, so that the squares of the iteration fit in float32.
    stiffest = jnp.abs(susceptance).max(initial=0)
    exports, susceptance = share(exports, stiffest), share(susceptance, stiffest)

    def sent_at(free_angles: Array) -> Array:
        angles = jnp.pad(free_angles, (1, 0))
        flows = susceptance * (angles[first] - angles[second])
        # A slight leak keeps an island's angles finite.
        return (out_of(flows) - into(flows))[1:] + 1e-6 * free_angles

    if len(exports) == 1:
        return jnp.zeros(1)
    return jnp.pad(cg(sent_at, exports[1:], maxiter=2 * len(exports))[0], (1, 0))
