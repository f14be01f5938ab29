"""Campaigns of a task network: the size of each order, utility prices and opening stocks."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxsafe.core.runtime import draws
from jaxsafe.core.structs import Scalar
from jaxsafe.envs.operations.task_network.env import TaskNetwork
from jaxsafe.envs.operations.task_network.types import TaskNetworkParams as Params
from jaxsafe.envs.operations.uncertain import Uncertain
from jaxsafe.envs.scenarios.series import Series, Table

#: A store opens with the instance's stock, and up to this share of the largest order or its room.
FULLEST_START = 0.5


class UncertainTaskNetwork(Uncertain, TaskNetwork):
    def describe_series(self) -> dict[str, Series]:
        return {
            "demand": Series(
                field="demand",
                played=self.horizon,
                window=self.horizon,
                labels=tuple(self.config.products),
                level=0.25,
                shape=0.25,
                noise=0.12,
                persistence=0.9,
                common=0.5,
            ),
            # No observation shows them, and no constraint depends on them.
            "price": Series(
                field="utility_costs",
                played=self.horizon,
                window=0,
                labels=tuple(self.config.used_utilities),
                level=0.1,
                shape=0.05,
                noise=0.05,
                is_price=True,
            ),
        }

    def draw_start(self, key: PRNGKeyArray, params: Params, reach: Scalar) -> dict[str, Array]:
        is_store = self.layout.is_bounded & ~self.layout.is_equipment
        room = is_store * (params.Xmax - params.X0).clip(0, params.demand.max(initial=0))
        return {"X0": params.X0 + reach * FULLEST_START * draws.uniform(key, room.shape) * room}

    def read(self, belief: Any, obs: Array, params: Params) -> tuple[Any, dict[str, Table]]:
        layout = self.layout
        stock, queue, demand = jnp.split(obs, np.cumsum([len(params.X0), layout.queue_length]))
        is_count = np.resize(layout.is_equipment[layout.is_bounded], len(queue))
        belief = belief.replace(
            stock=jnp.where(layout.is_equipment, jnp.round(stock), stock).clip(0),
            queue=jnp.where(is_count, jnp.round(queue), queue).clip(0),
        )
        return belief, {"demand": -demand.reshape(self.horizon, -1)}
