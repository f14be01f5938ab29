"""The parameters, state and rules of capacity expansion."""

from typing import NamedTuple

from jaxtyping import Array, Bool, Float

from jaxsafe.core.structs import Scalar, State, as_float
from jaxsafe.envs.operations.base import OperationsParams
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


class CapacityExpansionState(State):
    generators: PerSite
    built: Bool[Array, " lines"]
    #: The episode's demand, where it is random.
    demand: DemandPath | None


def params_from(
    config: CapacityExpansionConfig, corrections: Corrections
) -> CapacityExpansionParams:
    """The figures of a config as arrays."""
    types, regions, expense = config.gencap, config.demand, config.installcost
    periods = range(1, config.T + 1)
    later = (x for series in regions.values() for t, x in series.items() if t > config.T)
    eps, tolerance = config.eps, config.shortfall_tolerance
    if corrections.forgive_rounding:
        peak = max(series[t] for series in regions.values() for t in periods)
        eps = fitted(eps, DEFAULT_EPS, 1e-4 * peak)
        tolerance = fitted(tolerance, DEFAULT_TOLERANCE, 1e-5 * peak)
    return CapacityExpansionParams(
        max_steps_in_episode=config.T,
        gencap=as_float(list(types.values())),
        maxgen=as_float(config.most_generators),
        tlcap=as_float(list(config.tlcap.values())),
        generator_cost=as_float([expense.generators[kind] for kind in types]),
        line_cost=as_float([expense.transmission[line] for line in config.tlcap]),
        demand=as_float([[series[t] for series in regions.values()] for t in periods]),
        later_peak=as_float(max(later, default=0)),
        D=as_float(config.D),
        P=as_float(config.P),
        eps=as_float(eps),
        shortfall_tolerance=as_float(tolerance),
        demand_sigma=as_float(config.demand_sigma),
        demand_rho=as_float(config.demand_rho),
        demand_spike_prob=as_float(config.demand_spike_prob),
        demand_spike_scale=as_float(config.demand_spike_scale),
    )
