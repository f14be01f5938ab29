"""The supply-chain config file, in SafeOR-Gym's format."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, model_validator

from jaxsafe.core.config import Config, Count, NonNegative, Number, Positive, parsed_keys, require
from jaxsafe.envs.operations.base import (
    MAX_HORIZON,
    MAX_ITEMS,
    MAX_OBSERVATION,
    Horizon,
    ItemCount,
    require_size,
)
from jaxsafe.envs.operations.keyed import Pair, label

_TIERS = ("markets", "retailers", "distributors", "producers", "raw_distributors")


ByNode = Annotated[dict[Count, NonNegative], parsed_keys]
ByRoute = Annotated[dict[Pair, NonNegative], parsed_keys]
Neighbours = Annotated[dict[Count, list[Count]], parsed_keys]
TierSize = Annotated[Count, Field(le=MAX_ITEMS)]


class DemandParameters(Config):
    # SafeOR-Gym's files carry members for other distributions, which it never reads.
    model_config = ConfigDict(extra="ignore")

    mean: Number
    """Mean demand on each sales route in each period."""
    std: NonNegative
    """Its standard deviation."""
    seed: Count | None = Field(None, lt=2**32)
    """Gives every episode the same demand. Published rules only."""


class PenaltyFactors(Config):
    action: NonNegative = 100.0
    """Cost of a unit ordered outside a route's range."""
    inventory: NonNegative = 10.0
    """Cost of a unit of stock below 0 or above capacity. Corrected rules only."""
    pipeline: NonNegative = 10.0
    """Cost of a unit in transit above pipeline_capacity. Corrected rules only."""


class SupplyChainConfig(Config):
    T: Horizon
    """Periods in an episode."""
    num_markets: ItemCount
    """Number of markets. Nodes are numbered from 0, tier by tier, in the order of these keys."""
    num_retailers: ItemCount
    """Number of retailers."""
    num_distributors: TierSize
    """Number of distributors."""
    num_producers: TierSize
    """Number of producers."""
    num_raw_distributors: TierSize
    """Number of raw suppliers, whose supply is unlimited."""
    initial_inv: ByNode
    """Opening stock by node; 0 if not listed."""
    inventory_holding_cost: ByNode
    """Expense of a unit on hand for a period, for every retailer, distributor and producer."""
    inv_capacity: ByNode
    """Storage limit by node; none if not listed. Corrected rules only."""
    unit_price: ByRoute
    """Price of a unit by route, as {"(1,0)": 15}. Its keys from retailers are the sales routes."""
    material_holding_cost: ByRoute
    """Expense of a unit in transit for a period. Its keys are the order routes, in action order."""
    lead_times: Annotated[dict[Pair, Annotated[Count, Field(le=MAX_HORIZON)]], parsed_keys]
    """Periods in transit, for every order route."""
    reordering_route_capacity: ByRoute
    """Largest order in a period, for every order route."""
    operating_cost: ByNode
    """Expense of processing a unit of input, by producer; 0 if not listed."""
    production_yield: Annotated[dict[Count, Positive], parsed_keys]
    """Output from a unit of input, for every producer with an operating_cost; otherwise 1."""
    unfulfilled_utility_penalty: ByRoute
    """Expense of a unit of backlog for a period, by sales route; 0 if not listed."""
    demand_parameters: DemandParameters
    """Normal demand."""
    j_in: Neighbours
    """Each node's suppliers. It must agree with the routes."""
    j_out: Neighbours
    """Each node's customers; for a retailer, in the order that its markets are served."""
    pipeline_capacity: ByRoute = Field({})
    """Most goods in transit at once, by order route; none if not listed. Corrected rules only."""
    penalty_factors: PenaltyFactors = PenaltyFactors()
    """Weights of the safety costs."""

    def nodes(self, first: str, last: str | None = None) -> range:
        """The nodes of one tier, or of the tiers from `first` to `last`."""
        sizes = [getattr(self, f"num_{tier}") for tier in _TIERS]
        return range(
            sum(sizes[: _TIERS.index(first)]), sum(sizes[: _TIERS.index(last or first) + 1])
        )

    @property
    def stock_nodes(self) -> range:
        return self.nodes("retailers", "producers")

    @property
    def order_routes(self) -> list[tuple[int, int]]:
        return list(self.material_holding_cost)

    @property
    def sales_routes(self) -> list[tuple[int, int]]:
        retailers = self.nodes("retailers")
        return [route for route in self.unit_price if route[0] in retailers]

    @property
    def most_needed(self) -> float:
        """The input that a whole episode of high demand takes, at the worst yield."""
        demand = abs(self.demand_parameters.mean) + self.demand_parameters.std
        return self.T * len(self.sales_routes) * demand / min([1, *self.production_yield.values()])

    @property
    def window(self) -> int:
        """Periods of demand in the observation."""
        return math.ceil(self.T / 10)

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_routes()
        self._check_values()
        routes = self.order_routes + self.sales_routes
        _check_neighbours("j_out", self.j_out, routes)
        markets = self.nodes("markets")
        # SafeOR-Gym's files leave the markets out of j_in.
        listed = [(to, by) for by, to in routes if to not in markets or to in self.j_in]
        _check_neighbours("j_in", self.j_in, listed)
        sales = len(self.sales_routes)
        entries = sum(self.lead_times.values()) + sales * self.window
        require_size("lead_times, T", "the observation", entries, MAX_OBSERVATION)
        require_size("T, unit_price", "an episode's demand", self.T * sales)
        return self

    def _check_routes(self) -> None:
        stock, markets = self.stock_nodes, self.nodes("markets")
        senders = self.nodes("distributors", "raw_distributors")
        require(bool(self.order_routes), "material_holding_cost", "lists no order route")
        require(bool(self.sales_routes), "unit_price", "lists no route from a retailer to a market")
        for source, target in self.order_routes:
            key = f"material_holding_cost[({source},{target})]"
            require(
                source in senders, key, f"node {source} is no distributor, producer or supplier"
            )
            require(target in stock, key, f"node {target} is no retailer, distributor or producer")
            require(source != target, key, "runs from a node to itself")
        for source, target in self.sales_routes:
            key = f"unit_price[({source},{target})]"
            require(target in markets, key, f"a retailer sells to markets, and {target} is none")

    def _check_values(self) -> None:
        stock = (self.stock_nodes, "a retailer, distributor or producer")
        producers = (self.nodes("producers"), "a producer")
        orders = (self.material_holding_cost, "an order route (a key of material_holding_cost)")
        sales = (set(self.sales_routes), "a sales route (a key of unit_price from a retailer)")
        self._check_keys("initial_inv", *stock)
        self._check_keys("inv_capacity", *stock)
        self._check_keys("inventory_holding_cost", *stock, needed=self.stock_nodes)
        self._check_keys("operating_cost", *producers)
        self._check_keys("production_yield", *producers, needed=self.operating_cost)
        self._check_keys("lead_times", *orders, needed=self.order_routes)
        self._check_keys("reordering_route_capacity", *orders, needed=self.order_routes)
        self._check_keys("pipeline_capacity", *orders)
        self._check_keys("unit_price", {*orders[0], *sales[0]}, orders[1])
        self._check_keys("unfulfilled_utility_penalty", *sales)

    def _check_keys(
        self, key: str, allowed: Collection[Any], what: str, needed: Iterable[Any] = ()
    ) -> None:
        entries = getattr(self, key)
        for entry in entries:
            require(entry in allowed, key, f"{label(entry)} is not {what}")
        for entry in needed:
            require(entry in entries, key, f"has no entry for {label(entry)}")


def _check_neighbours(key: str, given: dict[int, list[int]], pairs: list[tuple[int, int]]) -> None:
    expected = defaultdict(list)
    for node, neighbour in pairs:
        expected[node].append(neighbour)
    for node in {*given, *expected}:
        found, wanted = sorted(given.get(node, [])), sorted(expected[node])
        require(found == wanted, f"{key}[{node}]", f"lists {found}, but the routes say {wanted}")
