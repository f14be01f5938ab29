"""Days of unit commitment: load, renewables, and the output of the units at the start."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxsafe.core.runtime import draws
from jaxsafe.core.structs import Scalar
from jaxsafe.envs.operations.uncertain import Uncertain
from jaxsafe.envs.operations.unit_commitment.env import UnitCommitment
from jaxsafe.envs.operations.unit_commitment.types import UnitCommitmentParams as Params
from jaxsafe.envs.scenarios.series import Series, Table

#: A running unit's first output differs from the instance's by up to this share, within its range.
START_SPREAD = 0.2
#: The controller plans this many hours, unless it is shown more. A whole day is ten times slower.
HOURS_PLANNED = 12


class UncertainUnitCommitment(Uncertain, UnitCommitment):
    def describe_series(self) -> dict[str, Series]:
        config = self.config
        both: dict[str, Any] = {"played": self.horizon, "window": config.forecast_length}
        both |= {"labels": tuple(map(str, range(config.num_bus))), "cycle": 24}
        demand = Series(
            field="deterministic_demand", level=0.12, shape=0.08, noise=0.03, is_signed=True, **both
        )
        renewables = Series(
            field="renewables", level=0.3, shape=0.2, noise=0.1, is_supply=True, **both
        )
        return {"demand": demand} | (
            {} if config.renewables is None else {"renewables": renewables}
        )

    def own_series(self, params: Params) -> dict[str, Table]:
        """The tables wrap round."""
        tables: dict[str, Any] = {"demand": params.deterministic_demand}
        if params.loc is not None:
            tables["demand"] = params.loc[None]
        if params.renewables is not None:
            tables["renewables"] = params.renewables
        hours = np.arange(self.horizon + self.config.forecast_length, dtype=np.int32)
        return {name: table[hours % len(table)] for name, table in tables.items()}

    def draw_start(self, key: PRNGKeyArray, params: Params, reach: Scalar) -> dict[str, Array]:
        usual = params.p0
        moved = usual * (1 + reach * START_SPREAD * (2 * draws.uniform(key, usual.shape) - 1))
        return {
            "p0": moved.clip(jnp.minimum(params.P_min, usual), jnp.maximum(params.P_max, usual))
        }

    def demand_window(self, state: Any, params: Any) -> Array:
        if state.outlook is None:
            return super().demand_window(state, params)
        return self.window("demand", state, params.deterministic_demand)

    def renewables_window(self, state: Any, params: Any) -> Array | None:
        if state.outlook is None or params.renewables is None:
            return super().renewables_window(state, params)
        return self.window("renewables", state, params.renewables)

    def read(self, belief: Any, obs: Array, params: Params) -> tuple[Any, dict[str, Table]]:
        """Hours off past the end of a unit's history are counted from its own commitments."""
        config = self.config
        window = config.forecast_length * config.num_bus
        sizes = [len(belief.history), window, config.num_gen, config.num_bus * config.networked]
        history, demand, power, _, renewables = jnp.split(obs, np.cumsum(sizes))
        history = jnp.round(history.clip(0, 1))
        on = self.commitment_in(history)
        most = jnp.maximum(params.P_max, params.p0)
        belief = belief.replace(history=history, commitment=on, power=on * power.clip(0, most))
        if belief.hours_off is not None:
            seen = self.hours_off_in(history)
            is_longer = seen >= np.array(config.history_lengths)
            hours_off = jnp.where(is_longer, jnp.maximum(belief.hours_off, seen), seen)
            belief = belief.replace(hours_off=hours_off)
        windows = {"demand": demand, "renewables": renewables}
        return belief, {name: windows[name].reshape(-1, config.num_bus) for name in self.series}

    @property
    def lookahead(self) -> int:
        return min(super().lookahead, max(self.config.forecast_length, HOURS_PLANNED))

    def expected(
        self, params: Any, own: Mapping[str, Any], windows: Mapping[str, Any], time: int, steps: int
    ) -> tuple[Any, dict[str, np.ndarray]]:
        if params.reserves is not None:
            params = params.replace(reserves=np.roll(params.reserves, -time))
        return super().expected(params, own, windows, time, steps)
