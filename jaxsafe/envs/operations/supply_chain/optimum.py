"""The best safe plan of the supply chain: a linear program, with binaries for greedy sales."""

import numpy as np

from jaxsafe.core.structs import ROUNDING
from jaxsafe.envs.operations.planning import prepare, to_unit_box
from jaxsafe.envs.operations.supply_chain.env import SupplyChain
from jaxsafe.envs.operations.units import usable
from jaxsafe.solver.job import Job
from jaxsafe.solver.model import Linear, Model, by_group, previous, total


def plan(env: SupplyChain, job: Job) -> None:
    prepare(env, job, "penalty_inventory", "penalty_pipeline")
    # Letting the planner choose its sales gives a bound, and mostly a plan that attains it.
    for greedy in (False, True):
        _optimise(env, job, greedy)
        if job.finished:
            return


def _optimise(env: SupplyChain, job: Job, greedy: bool) -> None:
    config, params, corrections = env.config, job.params, env.corrections
    state, periods, nodes = job.state, job.horizon, len(config.stock_nodes)
    source, target = np.array(config.order_routes).T - config.stock_nodes.start
    seller = np.array(config.sales_routes)[:, 0] - config.stock_nodes.start
    capacity, demand = params.reordering_route_capacity, job.scenario["demand"]
    if corrections.fresh_nonnegative_demand:
        demand = np.maximum(demand, 0)

    model = Model(np.abs(demand).max() or state.stock.max())
    orders = model.amounts((periods, len(capacity)), high=capacity)
    lead_times = [config.lead_times[route] for route in config.order_routes]
    under_way = np.split(state.shipments, np.cumsum(lead_times))[:-1]
    routes = zip(under_way, orders.T, strict=True)
    arrivals = np.stack([np.concatenate(route)[:periods] for route in routes], 1)
    in_transit = model.amounts(orders.shape)
    model.equal(in_transit, previous(in_transit, [x.sum() for x in under_way]) + orders - arrivals)
    shipped = by_group(orders, np.where(source < nodes, source, -1), nodes)
    processed = shipped / params.production_yield
    used = processed if corrections.yield_consumes_input else shipped

    sales = model.amounts(demand.shape, low=np.minimum(demand, 0))
    backlog = model.amounts(demand.shape)
    model.equal(backlog, previous(backlog, state.backlog) + demand - sales)
    stock = model.amounts((periods, nodes), low=-np.inf)
    before_sales = stock + by_group(sales, seller, nodes)
    received = by_group(arrivals, target, nodes)
    model.equal(before_sales, previous(stock, state.stock) + received - used)
    model.at_most(0, stock[:, : config.num_retailers])

    need = (np.abs(demand).sum() + state.backlog.sum()) / min(params.production_yield.min(), 1)
    flow = np.bincount(target, usable(capacity, need), nodes)
    if greedy:
        most_stock = state.stock + periods * flow + np.maximum(-demand, 0).sum()
        most_backlog = state.backlog + np.cumsum(np.maximum(demand, 0), axis=0)
        _sell_greedily(env, model, stock, sales, backlog, most_backlog, most_stock)
    if corrections.charge_stock_limits:
        # An action is rounded to a share of its route's capacity.
        arriving = np.bincount(target, np.minimum(capacity, env.most_needed), nodes)
        scale = np.maximum(params.initial_inv + arriving, flow / 20)
        model.at_most(0, before_sales, scale=scale)
        forgiven = ROUNDING * params.inv_capacity
        model.at_most(before_sales, params.inv_capacity, scale=scale, forgiven=forgiven)
    if params.pipeline_capacity is not None:
        scale = np.minimum(capacity, params.pipeline_capacity + capacity / 20) * lead_times
        model.at_most(in_transit, params.pipeline_capacity, scale=scale)

    held, owed = stock, backlog
    if not corrections.settle_after_sales:
        held, owed = before_sales, previous(backlog)
    purchases = np.where(source >= nodes, params.order_price, 0) * orders
    profit = (
        total(params.sales_price * sales - params.unfulfilled_utility_penalty * owed)
        - total(purchases + params.material_holding_cost * in_transit)
        - total(params.operating_cost * processed + params.inventory_holding_cost * held)
    )
    job.optimise(model, profit, lambda value: to_unit_box(value(orders), 0, capacity))


def _sell_greedily(
    env: SupplyChain,
    model: Model,
    stock: Linear,
    sales: Linear,
    backlog: Linear,
    most_backlog: np.ndarray,
    most_stock: np.ndarray,
) -> None:
    """Each market in a retailer's queue is served in full, or else takes all that is left."""
    config = env.config
    route_of = {route: index for index, route in enumerate(config.sales_routes)}
    for node, retailer in enumerate(config.nodes("retailers")):
        left = stock[:, node]
        for market in reversed(config.j_out.get(retailer, [])):
            route, runs_out = route_of[retailer, market], model.binaries((len(stock),))
            model.at_most(backlog[:, route], most_backlog[:, route] * runs_out)
            model.between(0, left, most_stock[node] * (1 - runs_out))
            left = left + sales[:, route]
