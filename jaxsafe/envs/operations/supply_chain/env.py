"""The step of the supply chain: ship, receive, sell, and count the period's profit."""

from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces
from jax.nn import relu
from jaxtyping import Array, Float, PRNGKeyArray

from jaxsafe.core.env import Service, Transition, box
from jaxsafe.core.runtime.loops import short_scan
from jaxsafe.core.structs import Scalar, as_float, float_dtype
from jaxsafe.envs.operations.base import OperationsEnv, excess, from_unit_box, join_boxes
from jaxsafe.envs.operations.groups import GroupSum, index_table
from jaxsafe.envs.operations.short_names import dealt_by_name
from jaxsafe.envs.operations.supply_chain import names
from jaxsafe.envs.operations.supply_chain.config import SupplyChainConfig
from jaxsafe.envs.operations.supply_chain.types import (
    Corrections,
    PerNode,
    PerOrder,
    PerSale,
    params_from,
)
from jaxsafe.envs.operations.supply_chain.types import SupplyChainParams as Params
from jaxsafe.envs.operations.supply_chain.types import SupplyChainState as State
from jaxsafe.envs.operations.units import breach

# Orders smaller than this, in units of product, count as none.
SMALLEST_ORDER = 1e-3
# Under corrected rules, only if they are also below this share of the widest route's capacity.
SMALLEST_SHARE = 2e-5


class SupplyChain(OperationsEnv[SupplyChainConfig, Corrections]):
    """Set the shipment on every route of a firm's network, period by period, for most profit."""

    tuned_learner = "hdpo"
    model_based_settings: ClassVar = {"updates": 1_500, "num_envs": 16, "replays": 1}

    def __init__(self, config: SupplyChainConfig, rules: str = "corrected") -> None:
        super().__init__(config, rules, config.T, Corrections)
        self.declare(
            observations=names.observations(config, self.corrections),
            actions=names.actions(config),
            costs=names.costs(config, self.corrections),
        )

        self.most_needed = config.most_needed
        # Stock nodes are indexed from 0, so the retailers come first.
        nodes = config.stock_nodes
        source, target = np.array(config.order_routes).T - nodes.start
        self._from_supplier = source >= len(nodes)
        self.shipped_by = GroupSum(np.where(self._from_supplier, -1, source), len(nodes))
        self.received_by = GroupSum(target, len(nodes))
        self.sold_by = GroupSum([i - nodes.start for i, _ in config.sales_routes], len(nodes))

        # Tables over the entries of the transit block.
        lead_times = np.array([config.lead_times[route] for route in config.order_routes])
        self._route = index_table(np.repeat(np.arange(len(lead_times)), lead_times))
        self._is_newest = np.diff(self._route, append=-1) != 0
        self._on_route = GroupSum(self._route, len(lead_times))
        is_oldest = np.diff(self._route, prepend=-1) != 0
        self._due_on_route = GroupSum(np.where(is_oldest, self._route, -1), len(lead_times))
        self._is_instant = lead_times == 0

        # `_queue[place, retailer]` is the sales route that is served in that place, or -1.
        retailers = config.nodes("retailers")
        places = [config.j_out[i].index(market) for i, market in config.sales_routes]
        sellers = [i - retailers.start for i, _ in config.sales_routes]
        self._in_queue = (index_table(places), index_table(sellers))
        self._queue = index_table(np.full((max(places) + 1, len(retailers)), -1))
        self._queue[self._in_queue] = np.arange(len(places))

    @property
    def default_params(self) -> Params:
        return params_from(self.config, self.corrections)

    def sample_scenario(self, key: PRNGKeyArray, params: Params) -> dict[str, Array]:
        """`demand[period, sales route]`."""
        noise = params.demand_noise
        if noise is None:
            shape = (self.horizon, len(params.sales_price))
            noise = dealt_by_name(
                jax.random.normal(key, shape, float_dtype()), self.config.sales_routes
            )
        return {"demand": self._floored(params.demand_mean + params.demand_std * as_float(noise))}

    def is_random(self, params: Params) -> bool:
        return params.demand_noise is None and bool(params.demand_std != 0)

    def _floored(self, demand: Array) -> Array:
        return relu(demand) if self.corrections.fresh_nonnegative_demand else demand

    def begin(self, scenario: Mapping[str, Array], params: Params) -> State:
        no_sales = jnp.zeros(len(params.sales_price), float_dtype())
        no_transit = jnp.zeros(len(self._route), float_dtype())
        return State(
            time=jnp.int32(0),
            stock=as_float(params.initial_inv),
            sales=no_sales,
            backlog=no_sales,
            backlog_before=no_sales,
            shipments=no_transit,
            in_transit=no_transit,
            demand=jnp.pad(self._floored(scenario["demand"]), ((0, self.config.window), (0, 0))),
        )

    def transition(
        self, key: PRNGKeyArray, state: State, action: Array, params: Params
    ) -> Transition:
        capacity = params.reordering_route_capacity
        asked = from_unit_box(as_float(action), 0, capacity)
        smallest = as_float(SMALLEST_ORDER)
        if self.corrections.smallest_order_fits_units:
            smallest = jnp.minimum(smallest, SMALLEST_SHARE * capacity.max())
        asked = jnp.where(jnp.abs(asked) < smallest, 0, asked)
        orders = jnp.clip(asked, 0, capacity)

        arrivals = jnp.where(self._is_instant, orders, self._due_on_route(state.shipments))
        shipments = self._push(state.shipments, orders)
        # Summed afresh, since a running total would gather rounding error.
        in_transit = self._on_route(shipments)
        shipped = self.shipped_by(orders)
        processed = shipped / params.production_yield
        used = processed if self.corrections.yield_consumes_input else shipped
        before_sales = state.stock + self.received_by(arrivals) - used

        demand = state.demand[state.time]
        wanted = demand + state.backlog
        sales = self._sell(before_sales, wanted)
        unbacked_before = self._unbacked_sales(state, params)
        state = state.replace(
            time=state.time + 1,
            stock=before_sales - self.sold_by(sales),
            sales=sales,
            backlog=wanted - sales,
            backlog_before=state.backlog,
            shipments=shipments,
            in_transit=self._push(state.in_transit, in_transit),
        )

        costs = {
            "order_negative": params.penalty_action * excess(0, asked),
            "order_over_capacity": params.penalty_action * excess(asked, capacity),
        }
        if self.corrections.charge_stock_limits:
            weight = params.penalty_inventory
            size = self.stock_size(params)
            costs["stock_negative"] = weight * breach(-before_sales, size)
            over = before_sales - params.inv_capacity
            costs["stock_over_capacity"] = weight * breach(over, before_sales)
        if params.pipeline_capacity is not None:
            overload = breach(in_transit - params.pipeline_capacity, in_transit)
            costs["pipeline_over_capacity"] = params.penalty_pipeline * overload
        profit = self._profit(state, orders, processed, in_transit, params)
        served = relu(sales).sum() - (self._unbacked_sales(state, params) - unbacked_before)
        service = Service(served, relu(demand).sum())
        return Transition(state, profit, costs, self.is_terminated(state, params), False, service)

    def stock_size(self, params: Params) -> PerNode:
        """The size of the amounts whose rounding stays in a node's stock after they have left."""
        arriving = jnp.minimum(params.reordering_route_capacity, self.most_needed)
        return params.initial_inv + self.received_by(arriving)

    def _unbacked_sales(self, state: State, params: Params) -> Scalar:
        """The most of the sales so far that can be goods which a node shipped and never had.

        A negative stock is the record of such goods. Only a retailer's opening stock is surely
        not among them.
        """
        owed = relu(-state.stock)
        if self.corrections.yield_consumes_input:
            owed *= params.production_yield
        is_past = jnp.arange(len(state.demand)) < state.time
        sold = jnp.where(is_past[:, None], state.demand, 0).sum(axis=0) - state.backlog
        return jnp.minimum(owed.sum(), excess(self.sold_by(sold), params.initial_inv))

    def _push(self, block: Float[Array, " transit"], newest: PerOrder) -> Float[Array, " transit"]:
        """Drop each route's oldest entry and append its newest."""
        return jnp.where(self._is_newest, newest[self._route], jnp.roll(block, -1))

    def _sell(self, stock: PerNode, wanted: PerSale) -> PerSale:
        """Every retailer serves its markets in turn. Negative demand returns goods to the shelf."""

        def serve(left: Array, need: Array) -> tuple[Array, Array]:
            sold = jnp.minimum(need, left)
            return left - sold, sold

        needs = jnp.where(self._queue >= 0, wanted[self._queue], 0)
        return short_scan(serve, stock[: self.config.num_retailers], needs)[1][self._in_queue]

    def _on_the_books(self, state: State) -> tuple[PerNode, PerSale]:
        """The stock and backlog that are charged and shown."""
        if self.corrections.settle_after_sales:
            return state.stock, state.backlog
        return state.stock + self.sold_by(state.sales), state.backlog_before

    def _profit(
        self,
        state: State,
        orders: PerOrder,
        processed: PerNode,
        in_transit: PerOrder,
        params: Params,
    ) -> Scalar:
        stock, backlog = self._on_the_books(state)
        held = relu(stock) if self.corrections.no_credit_for_negative_stock else stock
        purchases = jnp.where(self._from_supplier, params.order_price, 0) * orders
        return (
            jnp.sum(params.sales_price * state.sales - params.unfulfilled_utility_penalty * backlog)
            - jnp.sum(purchases + params.material_holding_cost * in_transit)
            - jnp.sum(params.operating_cost * processed + params.inventory_holding_cost * held)
        )

    def get_obs(self, state: State, params: Any = None, key: Any = None) -> Array:
        stock, backlog = self._on_the_books(state)
        # The published window starts with the period just served, and is blank at reset.
        first = state.time if self.corrections.settle_after_sales else state.time - 1
        window = self.window("demand", state.replace(time=first), state.demand)
        window = jnp.where(first < 0, 0, window)
        clock = as_float(state.time)[None]
        return jnp.concatenate(
            [stock, state.in_transit, state.sales, backlog, window.T.ravel(), clock]
        )

    def observation_space(self, params: Params) -> spaces.Box:
        sales = len(params.sales_price)
        least_demand = 0 if self.corrections.fresh_nonnegative_demand else -jnp.inf
        return join_boxes(
            box(-jnp.inf, jnp.inf, params.initial_inv.shape),
            box(0, jnp.inf, self._route.shape),
            box(-jnp.inf, jnp.inf, (sales,)),
            box(0, jnp.inf, (sales,)),
            box(least_demand, jnp.inf, (sales * self.config.window,)),
            box(0, self.horizon, (1,)),
        )
