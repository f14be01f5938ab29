"""The best safe plan of capacity expansion. Waiting saves nothing, so all is built at once."""

import numpy as np

from jaxsafe.core.structs import ROUNDING
from jaxsafe.envs.operations.capacity_expansion.env import CapacityExpansion
from jaxsafe.envs.operations.planning import prepare, to_share, to_unit_box
from jaxsafe.envs.operations.units import usable
from jaxsafe.solver.job import Job
from jaxsafe.solver.model import Model, Reader, by_group, total


def plan(env: CapacityExpansion, job: Job) -> None:
    prepare(env, job, "D or P")
    demand = np.maximum(job.scenario.get("demand", job.params.demand), 0)
    # Ignoring a narrow dead band gives a bound, and mostly a plan that has no flow inside it.
    is_narrow = job.params.eps < 1e-3 * min(
        job.params.tlcap.max(initial=0), demand.sum(axis=1).max()
    )
    for dead_band in (False, True) if is_narrow else (True,):
        _optimise(env, job, *_peaks(demand), dead_band)
        if job.finished:
            return


def _peaks(demand: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The periods that no other passes in every region, and for each period one that covers it."""
    peaks: list[int] = []
    stand_in = np.zeros(len(demand), int)
    for period in np.argsort(-demand.sum(axis=1)):
        covers = (demand[peaks] >= demand[period]).all(axis=1)
        stand_in[period] = covers.argmax() if covers.any() else len(peaks)
        if not covers.any():
            peaks.append(period)
    return demand[peaks], stand_in


def _optimise(
    env: CapacityExpansion, job: Job, demand: np.ndarray, stand_in: np.ndarray, dead_band: bool
) -> None:
    params, model = job.params, Model(demand.max())
    need = demand.sum(axis=1).max() + params.eps
    sizes, limits = usable(params.gencap, need), usable(params.tlcap, need)
    generators = model.variables(params.maxgen.shape, high=np.floor(params.maxgen), integer=True)
    built = model.binaries(params.tlcap.shape)
    flows = model.amounts((len(demand), len(params.tlcap)), low=-np.inf)
    model.between(-limits * built, flows, limits * built)
    if dead_band:
        forward, back = model.binaries(flows.shape), model.binaries(flows.shape)
        least = params.eps + 1e-6 * np.minimum(limits, need)
        model.at_most(forward + back, built)
        model.at_most(least * forward - limits * back, flows)
        model.at_most(flows, limits * forward - least * back)

    regions = demand.shape[1]
    supply = total(sizes[:, None] * generators, 0)
    supply = supply + by_group(flows, env.line_ends, regions)
    supply -= by_group(flows, env.line_starts, regions)
    scale = demand + min(limits.max(initial=0), need)
    free = (
        np.maximum(params.shortfall_tolerance, ROUNDING * scale) * env.corrections.forgive_rounding
    )
    # Plans rely on a tolerance only where it is far more than rounding.
    relied_on = np.where(free > 100 * ROUNDING * scale, free, 0)
    model.at_most(demand - relied_on, supply, scale=scale, forgiven=free - relied_on)

    def decode(value: Reader) -> np.ndarray:
        actions = np.full((env.horizon, len(env.action_names)), -1.0)
        actions[0, env.addition_entries] = to_unit_box(value(generators), 0, params.maxgen)
        sent = value(flows)[stand_in] * np.round(value(built))
        actions[:, env.flow_entries] = to_share(sent, params.tlcap)
        return actions

    expense = total(params.generator_cost[:, None] * generators) + total(params.line_cost * built)
    job.optimise(model, -expense, decode)
