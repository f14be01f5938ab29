"""Months of the gas plant: demand, electricity prices and the compressors' ages."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from jaxsafe.core.runtime import draws
from jaxsafe.core.structs import Scalar
from jaxsafe.envs.operations.maintenance.env import Maintenance
from jaxsafe.envs.operations.maintenance.types import MaintenanceParams as Params
from jaxsafe.envs.operations.uncertain import Uncertain
from jaxsafe.envs.scenarios.series import Series, Table

#: A compressor starts up to this share younger than in the instance. Older could be past saving.
MOST_YOUNGER = 0.5


class UncertainMaintenance(Uncertain, Maintenance):
    keeps_own_draws = True

    def describe_series(self) -> dict[str, Series]:
        days: dict[str, Any] = {"played": self.horizon, "window": self.config.window, "hours": 24}
        return {
            "demand": Series(field="demand", level=0.1, shape=0.08, noise=0.05, **days),
            "price": Series(
                field="electricity_prices", level=0.2, shape=0.25, noise=0.12, is_price=True, **days
            ),
        }

    def ceilings(self, params: Params) -> dict[str, ArrayLike]:
        """What is left while the largest compressor is in service."""
        return {"demand": params.capacity.sum() - params.capacity.max() + params.max_purchase}

    def draw_start(self, key: PRNGKeyArray, params: Params, reach: Scalar) -> dict[str, Array]:
        age = params.TSLM - jnp.int32(
            reach * MOST_YOUNGER * draws.uniform(key, params.TSLM.shape) * params.TSLM
        )
        return {"TSLM": age, "CDM": params.CDM & ((age == params.TSLM) | (age >= params.mntr))}

    def read(self, belief: Any, obs: Array, params: Params) -> tuple[Any, dict[str, Table]]:
        """Where deadlines are hidden, it takes the earliest."""
        window = self.config.window
        days_left, age, may_service = jnp.round(obs[2 * window :]).astype(jnp.int32).reshape(3, -1)
        belief = belief.replace(
            days_left=days_left.clip(
                jnp.minimum(params.TLCM, 0), jnp.maximum(params.TLCM, params.mttr)
            ),
            age=age.clip(0),
            may_service=may_service > 0,
            deadline=jnp.maximum(params.mttf - params.deadline_spread * self.hidden_deadlines, 1),
        )
        return belief, {"demand": obs[:window], "price": obs[window : 2 * window]}
