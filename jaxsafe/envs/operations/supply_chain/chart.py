"""The chart of the supply chain: stock, shipments, and sales against demand."""

import numpy as np

from jaxsafe.envs.operations.supply_chain.env import SupplyChain
from jaxsafe.envs.panels import Episode, Panel, Stack, named, stocks


def panels(env: SupplyChain, episode: Episode) -> list[Panel]:
    config, steps = env.config, episode.length
    receivers = np.array(config.order_routes)[:, 1]
    shares = (episode.action.reshape(steps, len(receivers)).clip(-1, 1) + 1) / 2
    orders = shares * episode.param_series("reordering_route_capacity")
    shipped = {f"node {node}": orders[:, receivers == node].sum(1) for node in np.unique(receivers)}
    sales = named(
        (f"{i} to market {j}" for i, j in config.sales_routes), episode.state_series("sales")[1:]
    )
    wanted = {
        "demand": episode.state(0).demand[:steps].sum(axis=1),
        "backlog": episode.state_series("backlog")[1:].sum(axis=1),
    }
    nodes = [f"node {node}" for node in config.stock_nodes]
    return [
        stocks("Stock", nodes, episode.state_series("stock"), episode.param_series("inv_capacity")),
        Stack("Shipments, by receiver", shipped),
        Stack("Sales", sales, wanted),
    ]
