"""Cheapest hours: run in just enough of today's cheapest hours to cover today's orders."""

import jax
import jax.numpy as jnp
from jax.nn import relu
from jaxtyping import Array

from jaxsafe.envs.operations.air_separation.config import HOURS, PRODUCTS
from jaxsafe.envs.operations.air_separation.env import AirSeparation
from jaxsafe.envs.operations.air_separation.types import AirSeparationParams as Params
from jaxsafe.envs.operations.allocation import share
from jaxsafe.envs.operations.short_names import ranks

#: The orders are overfilled by this share, against rounding.
_CAUTION = 1e-4
#: The hours that a corner takes to make a product of which it makes none.
_NEVER = 1e12


def cheapest_hours(env: AirSeparation, obs: Array, time: Array, params: Params) -> Array:
    """It runs at the corner that covers the rest of the orders soonest and overfills no tank."""
    window = env.config.window
    prices, orders, stock = jnp.split(obs, [window, window * (1 + len(PRODUCTS))])
    hours_left = HOURS - time % HOURS
    ordered = orders.reshape(len(PRODUCTS), window)[:, hours_left - 1]
    missing = relu(ordered * (1 + _CAUTION) - stock)

    never = jnp.where(missing > 0, _NEVER, 0)[None]
    needed = jnp.where(params.vertices > 0, share(missing[None], params.vertices), never)
    hours = jnp.ceil(needed.max(axis=1))
    room = params.IV_u - stock + jnp.where(hours_left == 1, ordered, 0)
    fits = (params.vertices <= room[None] * (1 - _CAUTION)).all(axis=1)
    output = params.vertices.sum(axis=1)
    slowness = jnp.where(fits, hours + share(output, 2 * output.max()), jnp.inf)
    by_name = jnp.argsort(ranks(env.vertices))
    corner = by_name[jnp.argmin(slowness[by_name])]

    cheaper = (prices[:HOURS] < prices[0]) & (jnp.arange(HOURS) < hours_left)
    runs = fits[corner] & (cheaper.sum() < hours[corner])
    return jax.nn.one_hot(corner, len(hours)) * runs
