"""Months of the supply chain: each market's demand, and the opening stocks."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxsafe.core.runtime import draws
from jaxsafe.core.structs import Scalar
from jaxsafe.envs.operations.supply_chain.env import SupplyChain
from jaxsafe.envs.operations.supply_chain.types import SupplyChainParams as Params
from jaxsafe.envs.operations.uncertain import Uncertain
from jaxsafe.envs.scenarios.series import Series, Table

#: An opening stock differs from the instance's by up to this share, within its node's capacity.
START_SPREAD = 0.3


class UncertainSupplyChain(Uncertain, SupplyChain):
    def describe_series(self) -> dict[str, Series]:
        demand = Series(
            field=None,
            played=self.horizon,
            window=self.config.window,
            labels=tuple(f"{i}_{j}" for i, j in self.config.sales_routes),
            level=0.25,
            shape=0.25,
            noise=0.12,
            persistence=0.7,
            hours=24,
        )
        return {"demand": demand}

    def own_series(self, params: Params) -> dict[str, Table]:
        return {"demand": jnp.full((self.horizon, len(params.sales_price)), params.demand_mean)}

    def draw_start(self, key: PRNGKeyArray, params: Params, reach: Scalar) -> dict[str, Array]:
        usual = params.initial_inv
        stock = usual * (1 + reach * START_SPREAD * (2 * draws.uniform(key, usual.shape) - 1))
        return {"initial_inv": jnp.minimum(stock, jnp.maximum(usual, params.inv_capacity))}

    def read(self, belief: Any, obs: Array, params: Params) -> tuple[Any, dict[str, Table]]:
        """An observation has only each route's totals. Its shipments are as they were ordered."""
        routes = len(params.sales_price)
        ends = np.cumsum([len(belief.stock), len(belief.in_transit), routes, routes])
        stock, _, _, backlog, window = jnp.split(obs[:-1], ends)
        belief = belief.replace(stock=stock.clip(0), backlog=backlog.clip(0))
        return belief, {"demand": window.reshape(routes, -1).T}
