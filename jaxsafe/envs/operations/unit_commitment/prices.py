"""What a unit pays to run along its curve, and to start after a rest."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxsafe.core.structs import as_float
from jaxsafe.envs.operations.allocation import share
from jaxsafe.envs.operations.unit_commitment.types import PerUnit
from jaxsafe.envs.operations.unit_commitment.types import UnitCommitmentParams as Params

Points = Float[Array, "units points 2"]
PerPiece = Float[Array, "units pieces"]


def pieces(points: Points) -> tuple[PerPiece, PerPiece, PerPiece]:
    """The outputs at which each line of a curve begins and ends, and its slope.

    The outer lines have no end, and padding has a slope of 0.
    """
    outputs, expenses = points[..., 0], points[..., 1]
    begins = jnp.where(np.arange(outputs.shape[1] - 1) == 0, -jnp.inf, outputs[:, :-1])
    begins = jnp.where((begins > -jnp.inf) & (begins >= outputs[:, -1:]), jnp.inf, begins)
    ends = jnp.where(outputs[:, 1:] >= outputs[:, -1:], jnp.inf, outputs[:, 1:])
    return begins, ends, share(jnp.diff(expenses), jnp.diff(outputs))


def curve_expense(points: Points, power: PerUnit) -> PerUnit:
    """The height of each unit's curve at its `power`."""
    begins, ends, slopes = pieces(points)
    along = jnp.clip(power[:, None], begins, ends) - points[:, :-1, 0]
    return points[:, 0, 1] + (slopes * jnp.where(begins < jnp.inf, along, 0)).sum(axis=1)


def start_price(hours_off: PerUnit | None, down_times: Sequence[int], params: Params) -> PerUnit:
    """What each unit would pay to start now."""
    price = params.hot_cost
    if hours_off is None:
        return price
    if params.start_costs is None:
        cold = hours_off > as_float(down_times) + as_float(params.cold_hrs)
        return jnp.where(cold, as_float(params.cold_cost), price)
    hours, expenses = params.start_costs[..., 0], params.start_costs[..., 1]
    reached = jnp.where(hours <= hours_off[:, None], hours, 0)
    latest = reached.max(axis=1, keepdims=True)
    return jnp.where(latest[:, 0] > 0, jnp.where(hours == latest, expenses, 0).max(axis=1), price)
