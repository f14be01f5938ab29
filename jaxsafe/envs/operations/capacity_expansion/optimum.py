"""The best safe plan of capacity expansion. Waiting saves nothing, so all is built at once."""

import numpy as np

from jaxsafe.core.structs import ROUNDING
from jaxsafe.envs.operations.capacity_expansion.env import CapacityExpansion
from jaxsafe.envs.operations.planning import prepare, to_share, to_unit_box
from jaxsafe.envs.operations.units import usable
from jaxsafe.solver.job import Job
from jaxsafe.solver.model import Model, Reader, by_group, total

# To the controller, building a period sooner than it must costs this share more.
_HASTE = 0.1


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


def replan(env: CapacityExpansion, job: Job) -> None:
    """For the controller, waiting does save: it builds only what the coming period needs."""
    prepare(env, job, "D or P")
    demand = job.scenario["demand"]
    later = _peaks(demand[1:])[0]
    _optimise(env, job, np.concatenate([demand[:1], later]), np.zeros(1, int), True, waits=True)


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
    env: CapacityExpansion,
    job: Job,
    demand: np.ndarray,
    stand_in: np.ndarray,
    dead_band: bool,
    *,
    waits: bool = False,
) -> None:
    """If it `waits`, what the first row of `demand` does not need is built later."""
    params, state, model = job.params, job.state, Model(demand.max())
    need = demand.sum(axis=1).max() + params.eps
    sizes, limits = usable(params.gencap, need), usable(params.tlcap, need)
    stages, most = 1 + waits, np.floor(params.maxgen)
    generators = model.variables((stages, *most.shape), state.generators, most, integer=True)
    lines = model.binaries((stages, len(params.tlcap)), low=state.built)
    model.at_most(generators[:-1], generators[1:])
    model.at_most(lines[:-1], lines[1:])
    stage = np.minimum(np.arange(len(demand)), stages - 1)
    built = lines[stage]
    flows = model.amounts((len(demand), len(params.tlcap)), low=-np.inf)
    model.between(-limits * built, flows, limits * built)
    if dead_band:
        forward, back = model.binaries(flows.shape), model.binaries(flows.shape)
        least = params.eps + 1e-6 * np.minimum(limits, need)
        model.at_most(forward + back, built)
        model.at_most(least * forward - limits * back, flows)
        model.at_most(flows, limits * forward - least * back)

    regions = demand.shape[1]
    supply = total(sizes[:, None] * generators, 1)[stage]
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
        actions = np.full((len(stand_in), len(env.action_names)), -1.0)
        added = value(generators[0]) - state.generators
        actions[0, env.addition_entries] = to_unit_box(added, 0, params.maxgen)
        sent = (value(flows) * np.round(value(built)))[stand_in]
        actions[:, env.flow_entries] = to_share(sent, params.tlcap)
        return actions

    expenses = [
        total(params.generator_cost[:, None] * generators[n]) + total(params.line_cost * lines[n])
        for n in range(stages)
    ]
    job.optimise(model, -expenses[-1] - _HASTE * waits * expenses[0], decode)
