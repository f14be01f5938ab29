"""The parameters, state and rules of capacity expansion."""

from typing import NamedTuple

from jaxtyping import Array, Bool, Float

from jaxsafe.core.structs import Scalar
from jaxsafe.envs.common import from_config
from jaxsafe.envs.operations.base import OperationsParams, OperationsState
from jaxsafe.envs.operations.capacity_expansion.config import (
    DEFAULT_EPS,
    DEFAULT_TOLERANCE,
    CapacityExpansionConfig,
)
from jaxsafe.envs.operations.units import fitted

PerType = Float[Array, " types"]
PerSite = Float[Array, "types regions"]
PerLine = Float[Array, " lines"]
DemandPath = Float[Array, "periods regions"]


class Corrections(NamedTuple):
    """Each way in which the corrected rules differ from the published ones."""

    reset_shows_last_period: bool
    forgive_rounding: bool


class CapacityExpansionParams(OperationsParams):
    """Named as in the config file, with types, regions and lines in file order."""

    gencap: PerType
    maxgen: PerSite
    tlcap: PerLine
    #: The two members of `installcost`.
    generator_cost: PerType
    line_cost: PerLine
    demand: DemandPath
    #: The file's largest demand after period T. It counts towards the cap on random demand.
    later_peak: Scalar
    D: Scalar
    P: Scalar
    eps: Scalar
    shortfall_tolerance: Scalar
    demand_sigma: Scalar
    demand_rho: Scalar
    demand_spike_prob: Scalar
    demand_spike_scale: Scalar


class CapacityExpansionState(OperationsState):
    generators: PerSite
    built: Bool[Array, " lines"]
    #: The episode's demand, where it is random.
    demand: DemandPath | None


def params_from(
    config: CapacityExpansionConfig, corrections: Corrections
) -> CapacityExpansionParams:
    """A config's values as arrays."""
    types, regions, expense = config.gencap, config.demand, config.installcost
    periods = range(1, config.T + 1)
    later = (x for series in regions.values() for t, x in series.items() if t > config.T)
    eps, tolerance = config.eps, config.shortfall_tolerance
    if corrections.forgive_rounding:
        peak = max(series[t] for series in regions.values() for t in periods)
        eps = fitted(eps, DEFAULT_EPS, 1e-4 * peak)
        tolerance = fitted(tolerance, DEFAULT_TOLERANCE, 1e-5 * peak)
    return from_config(
        CapacityExpansionParams,
        config,
        config.T,
        gencap=list(types.values()),
        maxgen=config.most_generators,
        tlcap=list(config.tlcap.values()),
        generator_cost=[expense.generators[kind] for kind in types],
        line_cost=[expense.transmission[line] for line in config.tlcap],
        demand=[[series[t] for series in regions.values()] for t in periods],
        later_peak=max(later, default=0),
        eps=eps,
        shortfall_tolerance=tolerance,
    )
