"""The air-separation config file, in SafeOR-Gym's format."""

import math
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from jaxsafe.core.config import (
    Config,
    NonNegative,
    Number,
    Positive,
    PositiveCount,
    parsed_keys,
    require,
)
from jaxsafe.envs.operations.base import MAX_ITEMS, MAX_OBSERVATION, Horizon, require_size
from jaxsafe.envs.operations.keyed import require_each, require_periods

PRODUCTS = ("LIN", "LOX", "LAR")
HOURS = 24

ByProduct = dict[str, NonNegative]
ByHour = Annotated[dict[PositiveCount, Number], parsed_keys]


class AirSeparationConfig(Config):
    T: Horizon = 168
    """Hours in an episode."""
    days_in_view: PositiveCount = 5
    """Days of prices and orders in the observation, today included."""
    price: Annotated[dict[PositiveCount, ByHour], parsed_keys]
    """Electricity price by day and hour, both from 1, for the episode and days_in_view more."""
    demand: Annotated[dict[PositiveCount, ByProduct], parsed_keys]
    """Quantity of each product that is shipped at the end of each of those days."""
    products: list[str]
    """Always ["LIN", "LOX", "LAR"]: liquid nitrogen, oxygen and argon."""
    IV_u: ByProduct
    """Capacity of each product's tank."""
    IV_i: ByProduct
    """Opening stock of each product."""
    fixed_cost: list[NonNegative] = Field(min_length=1)
    """Its first item is the energy drawn in any hour that the plant runs."""
    dynamic_cost: list[NonNegative] = Field(min_length=1)
    """Its first item is the energy drawn for each unit made."""
    liq_prod_data: dict[str, dict[str, NonNegative]]
    """Hourly output of each product at each operating point, as {"LIN": {"1": 900}}."""
    overflow_penalty: NonNegative = 1.0
    """Cost of a unit that overflows a tank."""
    shortfall_penalty: NonNegative = 20.0
    """Cost of a unit ordered and not shipped."""
    overflow_discount_above: NonNegative = 10_000.0
    """An hour's overflow above this total is discounted. Published rules only."""
    overflow_discount: Positive = 5.0
    """What such an overflow is divided by. Published rules only."""
    run_threshold: Positive = Field(0.5, le=1)
    """The plant runs when the action's weights sum to this or more. Corrected rules only."""
    delta: dict[str, Any] | None = None
    """Accepted, without effect: it belongs to SafeOR-Gym's optimiser."""
    gamma: dict[str, Any] | None = None
    """Accepted, without effect."""
    y_i: dict[str, Any] | None = None
    """Accepted, without effect."""
    IV_l: dict[str, Any] | None = None
    """Accepted, without effect."""
    IV_f: dict[str, Any] | None = None
    """Accepted, without effect."""
    z_history: dict[str, Any] | None = None
    """Accepted, without effect."""
    theta_minon: list[Any] | None = None
    """Accepted, without effect."""
    theta_minoff: list[Any] | None = None
    """Accepted, without effect."""
    theta_startup: list[Any] | None = None
    """Accepted, without effect."""
    total_hours: list[Any] | None = None
    """Accepted, without effect."""
    interval_hours: list[Any] | None = None
    """Accepted, without effect."""

    @property
    def days(self) -> range:
        """The days that an episode reads; its last observation looks past its end."""
        return range(1, math.ceil(self.T / HOURS) + self.days_in_view + 1)

    @property
    def window(self) -> int:
        """Hours in view."""
        return self.days_in_view * HOURS

    @property
    def operating_points(self) -> dict[str, list[float]]:
        """Each point's output by product, in the order of the first product's labels."""
        table = self.liq_prod_data
        return {point: [table[name][point] for name in PRODUCTS] for point in table[PRODUCTS[0]]}

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(tuple(self.products) == PRODUCTS, "products", 'must be ["LIN", "LOX", "LAR"]')
        entries = self.window * (1 + len(PRODUCTS))
        require_size("days_in_view", "the observation", entries, MAX_OBSERVATION)
        for key in ("IV_u", "IV_i", "liq_prod_data"):
            require_each(key, getattr(self, key), PRODUCTS, "product")
        points = self.liq_prod_data[PRODUCTS[0]]
        require(bool(points), "liq_prod_data", "lists no operating point")
        require_size("liq_prod_data", "the action", len(points), MAX_ITEMS)
        for product, outputs in self.liq_prod_data.items():
            require_each(f"liq_prod_data[{product}]", outputs, points, "operating point")
        require_periods("price", self.price, len(self.days), "day")
        require_periods("demand", self.demand, len(self.days), "day")
        for day in self.days:
            require_each(f"price[{day}]", self.price[day], range(1, HOURS + 1), "hour")
            require_each(f"demand[{day}]", self.demand[day], PRODUCTS, "product")
        return self
