"""TRPO (Schulman et al., 2015) on the Lagrangian (Ray, Achiam and Amodei, 2019)."""

from jaxsafe.algorithms.actor_critic import TrainState
from jaxsafe.algorithms.components.multipliers import LagrangeSettings
from jaxsafe.algorithms.on_policy.base import LinearisedConstraint
from jaxsafe.algorithms.on_policy.trust_region import (
    Region,
    TrustRegion,
    TrustRegionSettings,
    Vector,
)


class TRPOLag(TrustRegion):
    class Settings(LagrangeSettings, TrustRegionSettings):
        pass

    def step(self, region: Region, state: TrainState, constraint: LinearisedConstraint) -> Vector:
        return region.ascend(state.dual.lagrangian)
