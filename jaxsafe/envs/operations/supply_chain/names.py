"""The names and meanings of the supply chain's entries and constraints."""

from jaxsafe.envs.operations.short_names import lead
from jaxsafe.envs.operations.supply_chain.config import SupplyChainConfig
from jaxsafe.envs.operations.supply_chain.types import Corrections


def costs(config: SupplyChainConfig, corrections: Corrections) -> dict[str, str]:
    orders = {
        "order_negative": "an order is below 0, per unit",
        "order_over_capacity": "an order is above its route's capacity, per unit",
    }
    stocks = {
        "stock_negative": "a node has shipped more than it had, per unit and period",
        "stock_over_capacity": "a node holds more than inv_capacity, per unit and period",
    }
    if config.pipeline_capacity:
        stocks["pipeline_over_capacity"] = "a route carries more than pipeline_capacity, per unit"
    return orders | stocks if corrections.charge_stock_limits else orders


def observations(config: SupplyChainConfig, corrections: Corrections) -> dict[str, str]:
    when = "after" if corrections.settle_after_sales else "before"
    period = "coming" if corrections.settle_after_sales else "last"
    sales = config.sales_routes
    return {
        **{f"stock_{n}": f"stock at node {n}, {when} the last sales" for n in config.stock_nodes},
        **{
            f"transit_{i}_{j}_lag{lag}": f"in transit from node {i} to {j}"
            + (f", {lag} periods before the last" if lag else ", in the last period")
            for i, j in config.order_routes
            for lag in reversed(range(config.lead_times[i, j]))
        },
        **{
            f"sales_{i}_{j}": f"sold by node {i} to market {j} in the last period" for i, j in sales
        },
        **{
            f"backlog_{i}_{j}": f"owed by node {i} to market {j}, {when} those sales"
            for i, j in sales
        },
        **{
            f"demand_{i}_{j}_ahead{ahead}": f"demand at node {i} from market {j}"
            + lead(ahead, f"{period} period")
            for i, j in sales
            for ahead in range(config.window)
        },
        "time": "periods done",
    }


def actions(config: SupplyChainConfig) -> dict[str, str]:
    return {
        f"order_{i}_{j}": f"shipment from node {i} to {j}, from nothing to the route's capacity"
        for i, j in config.order_routes
    }
