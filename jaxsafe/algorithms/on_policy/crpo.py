"""CRPO (Xu, Liang and Lan, 2021): lower a cost that is over its limit, or else raise the reward."""

import jax.numpy as jnp

from jaxsafe.algorithms.actor_critic import TrainState
from jaxsafe.algorithms.on_policy.base import LinearisedConstraint
from jaxsafe.algorithms.on_policy.trust_region import (
    Region,
    TrustRegion,
    TrustRegionSettings,
    Vector,
)
from jaxsafe.core.config import NonNegative


class CRPOSettings(TrustRegionSettings):
    tolerance: NonNegative = 0.0
    """The share of a limit by which it may be passed before its cost is lowered."""


class OnCRPO(TrustRegion):
    Settings = CRPOSettings

    def step(self, region: Region, state: TrainState, constraint: LinearisedConstraint) -> Vector:
        is_over = state.collector.episode_costs > (1 + self.settings.tolerance) * self.cost_targets
        worst = jnp.argmax(jnp.where(is_over, constraint.violation, -jnp.inf))
        return region.ascend(lambda gains: jnp.where(is_over.any(), -gains[1 + worst], gains[0]))
