"""Order-up-to: every node tops up its stock and what is on its way to a fixed level."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import relu
from jaxtyping import Array

from jaxsafe.envs.operations.allocation import share
from jaxsafe.envs.operations.groups import GroupSum, index_table
from jaxsafe.envs.operations.supply_chain.env import SupplyChain
from jaxsafe.envs.operations.supply_chain.types import SupplyChainParams as Params
from jaxsafe.envs.operations.units import ACTION_STEP

#: The level covers mean or forecast demand over the lead time and this many periods more.
SPARE_PERIODS = 2
#: The most of a node's capacity that those periods may take.
SPARE_SHARE = 0.5
# Rounding must not take a node below nothing or above its capacity.
_CAUTION = 0.9999


def order_up_to(env: SupplyChain, obs: Array, time: Array, params: Params) -> Array:
    """A node splits its order over its routes by their capacity, and ships only what it has."""
    config = env.config
    nodes, capacity = len(config.stock_nodes), params.reordering_route_capacity
    source, target = index_table(config.order_routes).T - config.stock_nodes.start
    inside = source < nodes
    out_of, into = GroupSum(np.where(inside, source, -1), nodes), GroupSum(target, nodes)
    sold_by = GroupSum([i - config.stock_nodes.start for i, _ in config.sales_routes], nodes)
    lead_times = index_table([config.lead_times[route] for route in config.order_routes])

    ends = np.cumsum([nodes, lead_times.sum(), *[len(config.sales_routes)] * 2])
    stock, pipeline, sales, backlog, window = jnp.split(obs[:-1], ends)
    in_transit = jnp.where(
        lead_times > 0, jnp.pad(pipeline, (1, 0))[np.cumsum(lead_times, dtype=np.int32)], 0
    )
    if not env.corrections.settle_after_sales:
        stock -= sold_by(sales)

    input_needed = 1 / params.production_yield
    if not env.corrections.yield_consumes_input:
        input_needed = jnp.ones(nodes)
    split = share(capacity, into(capacity)[target])
    usual = jnp.full_like(backlog, params.demand_mean)
    if params.scenarios is not None:
        forecast, left = relu(window.reshape(len(backlog), -1)), env.horizon - time
        usual = forecast.sum(axis=1) / jnp.clip(left, 1, config.window)
    selling = sold_by(usual)

    def pass_upstream(rate: Array) -> Array:
        return selling + input_needed * out_of(split * rate[target])

    rate = jax.lax.fori_loop(0, nodes, lambda _, rate: pass_upstream(rate), selling)
    spare = jnp.minimum(SPARE_PERIODS * rate, SPARE_SHARE * params.inv_capacity)
    level = rate * into(split * lead_times) + spare + sold_by(backlog)
    wanted = jnp.minimum(split * relu(level - stock - into(in_transit))[target], capacity)
    if params.pipeline_capacity is not None:
        wanted = jnp.minimum(wanted, relu(_CAUTION * params.pipeline_capacity - in_transit))
    wanted = jnp.where(time + lead_times < env.horizon, wanted, 0)

    served = jnp.minimum(share(_CAUTION * relu(stock), input_needed * out_of(wanted)), 1)
    orders = wanted * jnp.where(inside, served[np.minimum(source, nodes - 1)], 1)
    # Rounded down, since on a wide route one step of the action is more than the caution.
    return 2 * (share(orders, capacity) - 2 * ACTION_STEP) - 1
