"""Seeded supply chains of any size.

Opening stocks cover about a third of the season's demand, so the firm has to buy, make and move
goods. Routes can carry several periods' demand at once, and stores hold little more than that, so
careless orders empty the sender and flood the receiver.
"""

from collections import defaultdict
from typing import Any

from jaxsafe.core.errors import whole_number
from jaxsafe.envs.operations.draws import Draws

DEFAULT_NODES = 6
MAX_NODES = 3_000
PERIODS = 30
MEAN_DEMAND = 24


def generate_instance(size: int | None, seed: int) -> dict[str, Any]:
    """An instance with `size` stock nodes: a sixth retailers, a third distributors, the rest
    producers. Every node draws on up to two nodes of the tier above."""
    count = whole_number("size", DEFAULT_NODES if size is None else size, least=3, most=MAX_NODES)
    draws = Draws(seed)
    shops, depots = max(1, count // 6), max(1, count // 3)
    sizes = [shops, shops, depots, count - shops - depots, depots]
    tiers = [range(sum(sizes[:index]), sum(sizes[: index + 1])) for index in range(len(sizes))]
    markets, retailers, distributors, producers, suppliers = tiers
    stock_nodes = range(retailers.start, producers.stop)

    sales = list(zip(retailers, markets, strict=True))
    purchases = _links(suppliers, producers)
    orders = _links(distributors, retailers) + _links(producers, distributors) + purchases
    j_in, j_out = defaultdict(list), defaultdict(list)
    for source, target in sales + orders:
        j_out[str(source)].append(target)
        if target not in markets:
            j_in[str(target)].append(source)

    keys = {
        "T": PERIODS,
        "num_markets": len(markets),
        "num_retailers": len(retailers),
        "num_distributors": len(distributors),
        "num_producers": len(producers),
        "num_raw_distributors": len(suppliers),
        "initial_inv": draws.table(retailers, 70, 85, 0)
        | draws.table(stock_nodes[shops:], 35, 55, 0),
        "inventory_holding_cost": draws.table(stock_nodes, 0.03, 0.09, 3),
        "inv_capacity": draws.table(stock_nodes, 120, 170, 0),
        "unit_price": draws.table(sales, 16, 20, 2) | draws.table(purchases, 1.0, 2.0, 2),
        "material_holding_cost": draws.table(orders, 0.01, 0.05, 3),
        "lead_times": {f"({i},{j})": draws.choice([1, 1, 2]) for i, j in orders},
        "reordering_route_capacity": draws.table(orders, 35, 55, 0),
        "operating_cost": draws.table(producers, 1.5, 3.0, 2),
        "production_yield": draws.table(producers, 0.85, 0.98, 2),
        "unfulfilled_utility_penalty": draws.table(sales, 5, 9, 1),
        "demand_parameters": {"mean": MEAN_DEMAND, "std": MEAN_DEMAND / 6},
        "j_in": dict(j_in),
        "j_out": dict(j_out),
    }
    return {"env_init_cfgs": keys}


def _links(upper: range, lower: range) -> list[tuple[int, int]]:
    """Routes that reach every node of both tiers, with a second source wherever there is one."""
    span = max(len(upper), len(lower))
    pairs = {
        (upper[(step * len(upper) // span + shift) % len(upper)], lower[step * len(lower) // span])
        for step in range(span)
        for shift in ((0, 1) if step % 2 == 0 else (0,))
    }
    return sorted(pairs)
