"""Weeks of the air separation unit: orders, electricity prices and opening stocks."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from jaxsafe.core.runtime import draws
from jaxsafe.core.structs import Scalar
from jaxsafe.envs.operations.air_separation.config import HOURS, PRODUCTS
from jaxsafe.envs.operations.air_separation.env import LAST_HOUR, AirSeparation
from jaxsafe.envs.operations.air_separation.types import AirSeparationParams as Params
from jaxsafe.envs.operations.uncertain import Uncertain
from jaxsafe.envs.scenarios.series import Series, Table

#: The opening stock is the instance's, and up to this share of the room above it.
FULLEST_START = 0.15
#: A day's order is at most this share of a tank, and of what a day can make.
LARGEST_ORDER = 0.95


class UncertainAirSeparation(Uncertain, AirSeparation):
    def describe_series(self) -> dict[str, Series]:
        return {
            # The plant makes its products in nearly fixed shares, so their orders move together.
            "demand": Series(
                field="demand",
                played=-(-self.horizon // HOURS),
                window=self.config.days_in_view,
                labels=PRODUCTS,
                level=0.1,
                shape=0.06,
                noise=0.05,
                persistence=0.6,
                common=0.98,
                steps=HOURS,
                hours=HOURS,
            ),
            "price": Series(
                field="price",
                played=self.horizon,
                window=self.config.window,
                level=0.2,
                shape=0.3,
                noise=0.12,
                persistence=0.9,
                cycle=HOURS,
                is_price=True,
            ),
        }

    def ceilings(self, params: Params) -> dict[str, ArrayLike]:
        most = jnp.minimum(params.IV_u, HOURS * params.vertices.max(axis=0))
        largest = params.demand.max(axis=0)
        room = jnp.where(largest > 0, most / jnp.where(largest > 0, largest, 1), jnp.inf).min()
        return {"demand": (LARGEST_ORDER * jnp.minimum(room, 1e6) * largest)[None]}

    def draw_start(self, key: PRNGKeyArray, params: Params, reach: Scalar) -> dict[str, Array]:
        # In the shares of the orders, which are those that the plant can go on making.
        room = jnp.minimum(params.IV_u - params.IV_i, params.demand.max(axis=0)).clip(0)
        return {"IV_i": params.IV_i + reach * FULLEST_START * draws.uniform(key, ()) * room}

    def read(self, belief: Any, obs: Array, params: Params) -> tuple[Any, dict[str, Table]]:
        window = self.config.window
        prices, orders, stock = jnp.split(obs, [window, window * (1 + len(PRODUCTS))])
        orders = orders.reshape(len(PRODUCTS), -1, HOURS)[..., LAST_HOUR - belief.time % HOURS]
        stock = stock.clip(0, params.IV_u)
        return belief.replace(stock=stock), {"demand": orders.T, "price": prices}
