"""Futures of capacity expansion: the growth of each region's demand."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from jaxsafe.envs.operations.capacity_expansion.env import CapacityExpansion
from jaxsafe.envs.operations.capacity_expansion.types import CapacityExpansionParams as Params
from jaxsafe.envs.operations.uncertain import Uncertain
from jaxsafe.envs.scenarios.series import Series, Table

#: The regions' peaks together take at most this share of all that can be built.
FULLEST = 0.97


class UncertainCapacityExpansion(Uncertain, CapacityExpansion):
    def describe_series(self) -> dict[str, Series]:
        demand = Series(
            field="demand",
            played=self.horizon,
            window=self.config.window_len,
            labels=tuple(self.config.demand),
            level=0.15,
            shape=0.08,
            noise=0.05,
            common=0.5,
        )
        return {"demand": demand}

    def ceilings(self, params: Params) -> dict[str, ArrayLike]:
        most, peaks = (params.gencap[:, None] * params.maxgen).sum(), params.demand.max(axis=0)
        return {"demand": (FULLEST * most * peaks / jnp.maximum(peaks.sum(), 1e-30))[None]}

    def read(self, belief: Any, obs: Array, params: Params) -> tuple[Any, dict[str, Table]]:
        ends = np.cumsum([params.maxgen.size, len(params.tlcap)])
        generators, built, window = jnp.split(obs[:-1], ends)
        generators = jnp.round(generators.reshape(params.maxgen.shape)).clip(0, params.maxgen)
        belief = belief.replace(generators=generators, built=built > 0.5)
        return belief, {"demand": window.reshape(params.maxgen.shape[1], -1).T}
