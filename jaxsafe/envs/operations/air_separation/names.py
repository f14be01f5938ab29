"""The names and meanings of the air separation unit's entries and constraints."""

from collections.abc import Sequence

from jaxsafe.envs.operations.air_separation.config import PRODUCTS, AirSeparationConfig
from jaxsafe.envs.operations.short_names import ranks

COSTS = {
    "tank_overflow": "product is spilled from a full tank, per unit",
    "demand_shortfall": "a day's order is not filled, per unit",
}


def observations(config: AirSeparationConfig) -> dict[str, str]:
    hours = range(config.window)

    def when(ahead: int) -> str:
        return f"{ahead} h after the coming hour" if ahead else "in the coming hour"

    return {
        **{f"price_ahead{ahead}": f"electricity price {when(ahead)}" for ahead in hours},
        **{
            f"demand_{product}_ahead{ahead}": f"{product} due {when(ahead)}"
            for product in PRODUCTS
            for ahead in hours
        },
        **{f"stock_{product}": f"{product} in its tank" for product in PRODUCTS},
    }


def actions(vertices: Sequence[str]) -> dict[str, str]:
    return {
        f"weight_{index}": f"weight of operating point {label} in the hour's output"
        for index, label in zip(ranks(vertices), vertices, strict=True)
    }
