"""The parameters, state and rules of the supply chain."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float

from jaxsafe.core.structs import Scalar
from jaxsafe.envs.common import from_config
from jaxsafe.envs.operations.base import OperationsParams, OperationsState
from jaxsafe.envs.operations.supply_chain.config import SupplyChainConfig
from jaxsafe.envs.operations.units import usable

PerNode = Float[Array, " stock_nodes"]
PerOrder = Float[Array, " order_routes"]
PerSale = Float[Array, " sales_routes"]


class Corrections(NamedTuple):
    """Each way in which the corrected rules differ from the published ones."""

    charge_stock_limits: bool
    no_credit_for_negative_stock: bool
    yield_consumes_input: bool
    settle_after_sales: bool
    fresh_nonnegative_demand: bool
    smallest_order_fits_units: bool
    narrow_unlimited_ranges: bool


class SupplyChainParams(OperationsParams):
    """Named as in the config file, by stock node in number order or by route in file order."""

    initial_inv: PerNode
    inventory_holding_cost: PerNode
    inv_capacity: PerNode
    operating_cost: PerNode
    production_yield: PerNode
    #: `unit_price` on order routes. Only raw suppliers are paid; other payments stay in the firm.
    order_price: PerOrder
    material_holding_cost: PerOrder
    reordering_route_capacity: PerOrder
    #: None where the rules or the config set no such limit.
    pipeline_capacity: PerOrder | None
    #: `unit_price` on sales routes.
    sales_price: PerSale
    unfulfilled_utility_penalty: PerSale
    demand_mean: Scalar
    demand_std: Scalar
    #: Standard normal draws, where the config's seed fixes the demand path.
    demand_noise: Float[Array, "periods sales_routes"] | None
    penalty_action: Scalar
    penalty_inventory: Scalar
    penalty_pipeline: Scalar


class SupplyChainState(OperationsState):
    #: On hand after the last period's sales.
    stock: PerNode
    sales: PerSale
    #: Unserved after the last period's sales, and before them.
    backlog: PerSale
    backlog_before: PerSale
    #: For each route in turn, its last `lead_time` shipments, oldest first.
    shipments: Float[Array, " transit"]
    #: In the same layout, the route's total in transit in each of those periods.
    in_transit: Float[Array, " transit"]
    #: The episode's demand, followed by a window of zeros.
    demand: Float[Array, "padded_periods sales_routes"]


def params_from(config: SupplyChainConfig, corrections: Corrections) -> SupplyChainParams:
    """A config's values as arrays."""

    def over(keys: Iterable[Any], table: Mapping[Any, float], default: float = 0) -> list[float]:
        return [table.get(key, default) for key in keys]

    nodes, orders, sales = config.stock_nodes, config.order_routes, config.sales_routes
    demand, noise = config.demand_parameters, None
    if demand.seed is not None and not corrections.fresh_nonnegative_demand:
        # SafeOR-Gym's path: NumPy's legacy generator, one sales route after another.
        noise = np.random.RandomState(demand.seed).standard_normal((len(sales), config.T)).T
    pipeline = None
    if config.pipeline_capacity and corrections.charge_stock_limits:
        pipeline = over(orders, config.pipeline_capacity, np.inf)
    capacity = np.array([config.reordering_route_capacity[route] for route in orders])
    if corrections.narrow_unlimited_ranges:
        capacity = usable(capacity, config.most_needed)
    return from_config(
        SupplyChainParams,
        config,
        config.T,
        initial_inv=over(nodes, config.initial_inv),
        inventory_holding_cost=over(nodes, config.inventory_holding_cost),
        inv_capacity=over(nodes, config.inv_capacity, np.inf),
        operating_cost=over(nodes, config.operating_cost),
        production_yield=over(nodes, config.production_yield, 1),
        order_price=over(orders, config.unit_price),
        material_holding_cost=over(orders, config.material_holding_cost),
        reordering_route_capacity=capacity,
        pipeline_capacity=pipeline,
        sales_price=over(sales, config.unit_price),
        unfulfilled_utility_penalty=over(sales, config.unfulfilled_utility_penalty),
        demand_mean=demand.mean,
        demand_std=demand.std,
        demand_noise=noise,
        **{f"penalty_{name}": weight for name, weight in config.penalty_factors},
    )
