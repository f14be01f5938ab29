"""Days of grid storage: demand, the batteries' opening charge, and lines that trip."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxsafe.core.runtime import draws
from jaxsafe.core.structs import Scalar
from jaxsafe.envs.operations.grid_storage.env import GridStorage, seen_tripped
from jaxsafe.envs.operations.grid_storage.types import GridStorageParams as Params
from jaxsafe.envs.operations.uncertain import Uncertain
from jaxsafe.envs.scenarios.series import Series, Table
from jaxsafe.envs.scenarios.splits import STRESS

#: The share of episodes in which a line trips: usually, and under stress.
OUTAGE_CHANCE, STRESS_OUTAGE_CHANCE = 0.1, 0.5
#: An outage lasts from 1 hour to this many.
LONGEST_OUTAGE = 6
#: The opening charge moves by up to this share of the way to either limit.
START_SPREAD = 0.8


class UncertainGridStorage(Uncertain, GridStorage):
    def describe_series(self) -> dict[str, Series]:
        demand = Series(
            field="PowerDemandAtBus",
            played=self.horizon,
            window=self.config.DemandForecastHorizon,
            labels=tuple(map(str, self.config.Buses)),
            level=0.15,
            shape=0.1,
            noise=0.05,
            cycle=24,
        )
        return {"demand": demand}

    def draw_start(self, key: PRNGKeyArray, params: Params, reach: Scalar) -> dict[str, Array]:
        """`outage[line]` is the hour in which it trips, and that in which it is back."""
        assert params.scenarios is not None
        chance, place, first, length = draws.uniform(draws.side_key(key, 0), (4,))
        chances = jnp.where(params.scenarios.split == STRESS, STRESS_OUTAGE_CHANCE, OUTAGE_CHANCE)
        rank = jnp.cumsum(params.is_live) - 1
        trips = params.is_live & (rank == jnp.floor(place * params.is_live.sum()))
        trips &= chance < reach * chances
        begins = jnp.int32(first * self.horizon)
        hours = jnp.stack([begins, begins + 1 + jnp.int32(length * LONGEST_OUTAGE)])
        usual = params.BatteryInitialCharge
        move = reach * START_SPREAD * (2 * draws.uniform(key, usual.shape) - 1)
        room = jnp.where(move > 0, params.BatteryUpLimit - usual, usual - params.BatteryLowLimit)
        return {
            # A battery may be far larger than anything that it will hold.
            "BatteryInitialCharge": usual + move * room.clip(0, usual),
            "outage": jnp.where(trips[:, None], hours[None], 0),
        }

    def begin(self, scenario: Mapping[str, Array], params: Params) -> Any:
        return super().begin(scenario, params).replace(outage=scenario.get("outage"))

    def read(self, belief: Any, obs: Array, params: Params) -> tuple[Any, dict[str, Table]]:
        """A line that has tripped is taken to stay out."""
        buses, lines = len(params.BatteryUpLimit), len(params.is_live)
        soc, _, window = jnp.split(obs[:-1], [buses, 2 * buses + 3 * lines])
        outage = seen_tripped(obs, params)[:, None] * jnp.array([[0, self.horizon]], jnp.int32)
        belief = belief.replace(energy=soc.clip(0, 1) * params.BatteryUpLimit, outage=outage)
        return belief, {"demand": window.reshape(buses, -1).T}
