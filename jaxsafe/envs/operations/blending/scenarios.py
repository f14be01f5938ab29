"""Campaigns of the blending plant: what can be bought, and what can be sold."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsafe.core.errors import InputError
from jaxsafe.envs.operations.blending.env import Blending
from jaxsafe.envs.operations.blending.types import BlendingParams as Params
from jaxsafe.envs.operations.uncertain import Uncertain
from jaxsafe.envs.scenarios.series import Series, Table


class UncertainBlending(Uncertain, Blending):
    def describe_series(self) -> dict[str, Series]:
        tanks = self.config.tanks
        both: dict[str, Any] = {"played": self.horizon, "window": self.config.window_len}
        both |= {"level": 0.2, "shape": 0.15, "noise": 0.08, "common": 0.5}
        return {
            "demand": Series(field="delta0", labels=tuple(tanks["product"]), **both),
            "supply": Series(field="tau0", labels=tuple(tanks["source"]), is_supply=True, **both),
        }

    def use_scenarios(self, scenarios: Any, split: str) -> dict[str, Any]:
        if not self.config.window_len:
            raise InputError("Scenarios need a window_len of 1 or more, to show the coming period.")
        return super().use_scenarios(scenarios, split)

    def read(self, belief: Any, obs: Array, params: Params) -> tuple[Any, dict[str, Table]]:
        ends = np.cumsum([len(params.s_inv_ub), len(params.b_inv_ub), len(params.d_inv_ub)])
        sources, blenders, products, rest = jnp.split(obs, ends)
        belief = belief.replace(
            source_stock=sources.clip(0, params.s_inv_ub),
            blender_stock=blenders.clip(0, params.b_inv_ub),
            product_stock=products.clip(0, params.d_inv_ub),
            concentration=rest[: belief.concentration.size].reshape(len(blenders), -1).clip(0),
        )
        return belief, dict(zip(("supply", "demand"), self.windows_in(obs), strict=True))
