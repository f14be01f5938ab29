"""Random demand: relative noise that may linger, with occasional spikes."""

import jax.numpy as jnp
from jax.nn import relu
from jaxtyping import Array

from jaxsafe.core.runtime.loops import short_scan
from jaxsafe.core.structs import as_float
from jaxsafe.envs.operations.capacity_expansion.types import CapacityExpansionParams, DemandPath

#: Noise, and demand with it, is cut off at this many standard deviations.
MAX_DEVIATIONS = 4


def demand_path(
    normal: DemandPath, uniform: DemandPath, params: CapacityExpansionParams, *, lingers: bool
) -> DemandPath:
    """The demand that follows from standard normal draws and uniform ones on [0, 1)."""
    spikes = jnp.where(uniform < params.demand_spike_prob, params.demand_spike_scale, 0)
    noise = params.demand_sigma * jnp.clip(normal, -MAX_DEVIATIONS, MAX_DEVIATIONS) + spikes

    def linger(last: Array, shock: Array) -> tuple[Array, Array]:
        current = params.demand_rho * last + shock
        return current, current

    if lingers:
        noise = short_scan(linger, jnp.zeros_like(noise[0]), noise)[1]
    # As in SafeOR-Gym, rho widens the cap even where the noise does not linger.
    long_run_sigma = params.demand_sigma / jnp.sqrt(1 - relu(params.demand_rho) ** 2)
    peak = jnp.maximum(params.demand.max(), params.later_peak)
    cap = peak * (1 + MAX_DEVIATIONS * long_run_sigma)
    return as_float(jnp.clip(params.demand * (1 + noise), 0, cap))
