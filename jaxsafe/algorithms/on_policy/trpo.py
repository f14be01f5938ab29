"""TRPO (Schulman et al., 2015) on the Lagrangian (Ray, Achiam and Amodei, 2019)."""

from jaxsafe.algorithms.components.multipliers import LagrangeSettings
from jaxsafe.algorithms.learner import TrainState
from jaxsafe.algorithms.on_policy.base import Standing
from jaxsafe.algorithms.on_policy.trust_region import (
    Region,
    TrustRegion,
    TrustRegionSettings,
    Vector,
)


class TRPOLag(TrustRegion):
    class Settings(LagrangeSettings, TrustRegionSettings):
        pass

    def step(self, region: Region, state: TrainState, standing: Standing) -> Vector:
        return region.ascend(state.dual.lagrangian)
