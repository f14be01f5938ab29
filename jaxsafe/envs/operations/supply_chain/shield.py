"""The shield: ship only what is surely there, and order only what will surely fit."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax.nn import relu
from jaxtyping import Array

from jaxsafe.core.runtime.loops import short_scan
from jaxsafe.core.structs import ROUNDING
from jaxsafe.envs.operations.base import clamp, from_unit_box
from jaxsafe.envs.operations.groups import index_table
from jaxsafe.envs.operations.supply_chain.env import SMALLEST_ORDER, SMALLEST_SHARE, SupplyChain
from jaxsafe.envs.operations.supply_chain.types import PerNode, PerOrder
from jaxsafe.envs.operations.supply_chain.types import SupplyChainParams as Params
from jaxsafe.envs.operations.units import ACTION_STEP

#: The tiers that hold stock. Each pass settles one, and every pass is safe.
PASSES = 3
_LARGEST = 1e30


def within_stock_and_room(env: SupplyChain, obs: Array, action: Array, params: Params) -> Array:
    """Orders that overdraw their sender, or overfill their receiver, shrink in proportion."""
    config, capacity = env.config, params.reordering_route_capacity
    nodes, markets = len(config.stock_nodes), len(config.sales_routes)
    source, target = index_table(config.order_routes).T - config.stock_nodes.start
    lead_times = index_table([config.lead_times[route] for route in config.order_routes])
    is_instant = lead_times == 0

    obs = clamp(obs, -_LARGEST, _LARGEST)
    ends = np.cumsum([nodes, lead_times.sum(), markets, markets])
    stock, totals, _, backlog, window = jnp.split(obs[:-1], ends)
    in_transit, due = _on_the_way(relu(totals), obs[-1], lead_times, capacity)
    arriving, coming = env.received_by(due), env.received_by(in_transit)
    on_hand = stock + arriving
    space = params.inv_capacity * (1 - ROUNDING) - stock - coming

    def by_sender(kept: PerNode) -> PerOrder:
        return jnp.where(source < nodes, kept[np.minimum(source, nodes - 1)], 1)

    def surely(orders: PerOrder) -> PerOrder:
        """What is left of orders after rounding, and after the step has dropped the smallest."""
        orders -= 4 * ACTION_STEP * capacity
        smallest = jnp.minimum(SMALLEST_ORDER, SMALLEST_SHARE * capacity.max())
        return jnp.where(orders < smallest, 0, orders)

    asked = wanted = from_unit_box(action, 0, capacity)
    if params.pipeline_capacity is not None:
        free = relu(params.pipeline_capacity * (1 - ROUNDING) - in_transit + due)
        wanted = jnp.where(~is_instant & (asked > free), free, asked)
    if is_instant.any():
        # Goods that arrive at once can be sent on, so no lack of space may cut them afterwards.
        wanted *= _kept(env.received_by(wanted), space)[target]

        def most(kept: PerNode) -> PerNode:
            gained = env.received_by(is_instant * surely(wanted * by_sender(kept)))
            return (on_hand + gained) * params.production_yield

        orders = wanted * by_sender(_settled(env.shipped_by(wanted), most))
    else:
        wanted *= by_sender(_kept(env.shipped_by(wanted), on_hand * params.production_yield))
        demand = relu(window[:: config.window]) + relu(backlog)
        space += jnp.minimum(env.sold_by(demand), relu(on_hand))

        def room(kept: PerNode) -> PerNode:
            return space + env.shipped_by(surely(wanted * kept[target])) / params.production_yield

        orders = wanted * _settled(env.received_by(wanted), room)[target]

    # Rounded down, since on a wide route one step of the action is more than a node's tolerance.
    cut = 2 * (orders / jnp.where(capacity > 0, capacity, 1) - ACTION_STEP) - 1
    return jnp.where(orders < asked, clamp(cut, -1, 1), action)


def _on_the_way(
    totals: Array, time: Array, lead_times: np.ndarray, capacity: PerOrder
) -> tuple[PerOrder, PerOrder]:
    """Each route's goods in transit, and the least of them that can arrive in this period.

    An observation has a route's recent totals and not its shipments. The oldest total and the
    newest both hold the shipment that is due, beside others of at most the route's capacity.
    """
    if not lead_times.any():
        return jnp.zeros_like(capacity), jnp.zeros_like(capacity)
    ends = np.cumsum(lead_times, dtype=np.int32)
    oldest, newest = (
        jnp.where(lead_times > 0, totals[place.clip(0, len(totals) - 1)], 0)
        for place in (ends - lead_times, ends - 1)
    )
    others = np.maximum(lead_times - 1, 0) * capacity * (1 + ROUNDING)
    # The routes start empty, so at first the oldest total is a single shipment.
    due = jnp.where(time <= lead_times, oldest, relu(jnp.maximum(oldest, newest) - others))
    return newest, due


def _settled(total: PerNode, limit: Callable[[PerNode], PerNode]) -> PerNode:
    """`_kept`, for a limit that grows with what the other nodes keep. It starts from nothing."""

    def settle(kept: PerNode, _: Array) -> tuple[PerNode, None]:
        return _kept(total, limit(kept)), None

    return short_scan(settle, jnp.zeros_like(total), jnp.arange(PASSES))[0]


def _kept(total: PerNode, limit: PerNode) -> PerNode:
    """The share of `total` that is within `limit`."""
    is_over = total > relu(limit)
    return jnp.where(is_over, relu(limit), 1) / jnp.where(is_over, total, 1)
