"""What a model-based policy sees of the plant: hours that it needs, and hours that are cheaper.

The observation has some 500 entries, most of them 0, and the choice turns on the rank of one price
among the others, which a small network does not find from the prices.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsafe.core.structs import as_float
from jaxsafe.envs.operations.air_separation.config import HOURS, PRODUCTS
from jaxsafe.envs.operations.air_separation.env import AirSeparation
from jaxsafe.envs.operations.allocation import share

#: The midnights that are looked ahead to.
DAYS = 3
#: An hour counts as cheaper if its price is below these multiples of the coming one's.
THRESHOLDS = (0.9, 1.0, 1.1)


def hours_and_ranks(env: AirSeparation, obs: Array) -> Array:
    """Amounts are in hours of the greatest output."""
    config, window = env.config, env.config.window
    rates = as_float(np.max([config.operating_points[vertex] for vertex in env.vertices], axis=0))
    prices, slots, stock = jnp.split(obs, [window, window * (1 + len(PRODUCTS))])
    slots = slots.reshape(len(PRODUCTS), -1, HOURS)[:, :DAYS]
    days = slots.shape[1]
    hours_left = 1 + jnp.argmax(slots.sum(axis=(0, 1)))
    orders, stock = share(slots.sum(axis=2), rates[:, None]), share(stock, rates)
    needed = (jnp.cumsum(orders, axis=1) - stock[:, None]).max(axis=0)

    prices = prices[: days * HOURS]
    midnights = hours_left + HOURS * np.arange(days, dtype=np.int32)
    is_before = np.arange(len(prices), dtype=np.int32)[None] < midnights[:, None]
    relative = share(prices - prices[0], jnp.abs(prices).mean())
    is_cheaper = relative[None] < as_float(np.subtract(THRESHOLDS, 1))[:, None]
    cheaper = as_float(is_cheaper) @ as_float(is_before).T
    # Above 0, the cheaper hours before a midnight do not cover its orders.
    urgency = needed[None] - cheaper
    parts = [stock, orders.ravel(), needed, urgency.ravel(), jnp.tanh(urgency / 2).ravel()]
    return jnp.concatenate([*parts, as_float(hours_left)[None], relative[1:HOURS:2]])
