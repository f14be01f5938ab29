"""Seeded air separation plants with any number of operating points.

A day's orders take 11 to 20 hours to make and the tanks hold about 24 hours of output, so a plant
that never stops overflows, and one that waits too long for cheap power misses its orders.
"""

import math
from typing import Any

from jaxsafe.core.errors import whole_number
from jaxsafe.envs.operations.air_separation.config import HOURS, PRODUCTS
from jaxsafe.envs.operations.draws import Draws

DEFAULT_POINTS = 5
MAX_POINTS = 1_000
DAYS = 14
#: Hours of average output that are ordered on each day of the week.
ORDERED_HOURS = (20, 18, 16, 19, 15, 12, 11)
GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


def generate_instance(size: int | None, seed: int) -> dict[str, Any]:
    """An instance with `size` operating points, each a corner of the operating region."""
    size = DEFAULT_POINTS if size is None else size
    count = whole_number("size", size, least=3, most=MAX_POINTS)
    draws = Draws(seed)
    nominal = [draws.number(800, 1000), draws.number(350, 450), draws.number(35, 45)]
    points = [_operating_point(index, count, nominal) for index in range(count)]
    outputs = dict(zip(PRODUCTS, zip(*points, strict=True), strict=True))

    def hours_of_output(low: float, high: float) -> dict[str, float]:
        return {
            product: round(draws.number(low, high) * math.fsum(made) / count, 1)
            for product, made in outputs.items()
        }

    ordered = [ORDERED_HOURS[day % len(ORDERED_HOURS)] for day in range(DAYS)]
    return {
        "products": list(PRODUCTS),
        "IV_u": hours_of_output(24, 25),
        "IV_i": hours_of_output(0.2, 0.4),
        "fixed_cost": [draws.number(40, 60, 0)],
        "dynamic_cost": [draws.number(0.25, 0.35, 3)],
        "liq_prod_data": {
            product: {str(label): value for label, value in enumerate(made, 1)}
            for product, made in outputs.items()
        },
        "demand": {
            str(day): hours_of_output(0.99 * hours, 1.01 * hours)
            for day, hours in enumerate(ordered, 1)
        },
        "price": {str(day): _daily_prices(draws) for day in range(1, DAYS + 1)},
    }


def _operating_point(index: int, count: int, nominal: list[float]) -> list[float]:
    """The points spiral round an ellipsoid, so none is a mixture of the others."""
    height = 1 - (2 * index + 1) / count
    radius, angle = math.sqrt(1 - height**2), GOLDEN_ANGLE * index
    tilts = (0, 0.08 * radius * math.cos(angle), 0.1 * radius * math.sin(angle))
    load = 1 + 0.2 * height
    return [round(x * (load + tilt), 3) for x, tilt in zip(nominal, tilts, strict=True)]


def _daily_prices(draws: Draws) -> dict[str, float]:
    """Cheap before dawn and expensive in the afternoon, about a level that changes by the day."""
    level, cheapest_hour = draws.number(0.06, 0.12, 4), draws.whole(3, 5)

    def price(hour: int) -> float:
        swing = -0.4 * math.cos(2 * math.pi * (hour - cheapest_hour) / HOURS)
        return round(level * (1 + swing + draws.number(-0.05, 0.05, 3)), 4)

    return {str(hour): price(hour) for hour in range(1, HOURS + 1)}
