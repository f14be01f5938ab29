"""The best safe plan of unit commitment, from a mixed-integer program."""

import dataclasses
from typing import Any

import numpy as np

from jaxsafe.core.structs import ROUNDING
from jaxsafe.envs.operations.planning import prepare, to_unit_box
from jaxsafe.envs.operations.unit_commitment.env import UnitCommitment
from jaxsafe.envs.operations.unit_commitment.fleet import Fleet
from jaxsafe.envs.operations.units import angle_span, usable
from jaxsafe.solver.job import Job
from jaxsafe.solver.model import Linear, Model, Reader, by_group, total


def plan(env: UnitCommitment, job: Job) -> None:
    """It plans `job.horizon` hours from `job.state`, and calls no JAX function."""
    weights = ["UT", "DT", "RampUp", "RampDown", "fmin", "fmax", "export"]
    weights += ["must_run"] if "must_run" in env.cost_names else []
    prepare(env, job, *(f"penalty_factor_{name}" for name in weights))
    config, demand = env.config, _demand(job)
    renewables = _table(job.params.renewables, demand.shape)
    share = 0 if job.params.reserve_share is None else job.params.reserve_share
    required = job.params.R + share * np.maximum(demand.sum(axis=1), 0)
    required += _table(job.params.reserves, required.shape)
    peak = np.abs(demand).sum(axis=1).max()
    params = _usable(job.params, peak + required.max(), job.state.power)

    model = Model(min(peak or np.inf, params.P_max.max()))
    fleet = Fleet(env, params, job.state, model, job.horizon)
    missing_reserve = model.amounts((job.horizon,), high=required + peak)
    reserve = total(fleet.reserve, 1) + missing_reserve
    model.at_most(required, reserve, scale=np.where(required > 0, peak, 0), forgiven=0)
    angles, shed = _balance(env, params, model, fleet.power, demand, renewables)
    # This follows from the rest, but the solver finds far stronger cuts from it.
    cover = total(params.P_max * fleet.on, 1) + total(shed, 1) + missing_reserve
    model.at_most((demand - renewables).sum(axis=1) + required, cover)
    expense = fleet.expense + total(params.C_LS * shed) + total(params.C_RP * missing_reserve)

    def decode(value: Reader) -> np.ndarray:
        on = np.round(value(fleet.on))
        blocks = [on, fleet.within_switching_limits(on, value(fleet.power)), value(angles)]
        if config.scale_action:
            lows, highs = (0, params.P_min, params.Pi_min), (1, job.params.P_max, params.Pi_max)
            blocks = list(map(to_unit_box, blocks, lows, highs))
        return np.hstack([*blocks[:2], blocks[2][:, 1:]] if config.networked else blocks[:2])

    job.optimise(model, -expense, decode)


def _demand(job: Job) -> np.ndarray:
    if "forecast" in job.scenario:
        return job.scenario["forecast"][: job.horizon, 0]
    table = job.params.deterministic_demand
    return _table(table, (job.horizon, table.shape[1]))


def _table(rows: np.ndarray | None, shape: tuple[int, ...]) -> np.ndarray:
    """A table that wraps round, or zeros for none."""
    return np.zeros(shape) if rows is None else np.resize(rows, shape)


def _usable(params: Any, need: float, power: np.ndarray) -> Any:
    """`params` with the limits that multiply a binary no larger than they need to be."""
    most = usable(params.P_max, need + np.maximum(params.P_min, power))
    reach = np.maximum(most, power)
    ramps = {x: np.minimum(getattr(params, x), reach) for x in ("RU", "RD", "SU", "SD")}
    return dataclasses.replace(params, P_max=most, **ramps)


def _balance(
    env: UnitCommitment,
    params: Any,
    model: Model,
    power: Linear,
    demand: np.ndarray,
    renewables: np.ndarray,
) -> tuple[Linear, Linear]:
    """The angles and the load shed that go with `power`."""
    buses, low, high = env.config.num_bus, params.Pi_min.copy(), params.Pi_max.copy()
    low[0] = high[0] = env.first_angle(params)
    stiffest = np.abs(params.B).max(initial=0)
    angles = model.variables(demand.shape, low, high, unit=model.unit / stiffest if stiffest else 1)
    flows = params.B * (angles[:, env.from_bus] - angles[:, env.to_bus])
    span = abs(low[0]) + angle_span(np.abs(demand).sum(axis=1).max(), params.B)
    reach = np.abs(params.B) * usable(np.abs([params.Pi_min, params.Pi_max]).max(), span)
    model.between(params.F_min, flows, params.F_max, scale=reach, forgiven=2 * ROUNDING * reach)
    supply = by_group(power, env.bus_of_unit, buses) + renewables
    supply += by_group(flows, env.to_bus, buses) - by_group(flows, env.from_bus, buses)

    # An upper limit that cannot bind lets an unfinished relaxation give a bound.
    exports = np.maximum(np.abs(params.F_min), np.abs(params.F_max)).sum()
    shed = model.amounts(demand.shape, high=2 * (np.abs(demand) + exports))
    # Load that is shed by rounding is no cost, but it is dear.
    model.at_most(demand, supply + shed, scale=np.abs(demand), forgiven=0)
    if "empty_export" in env.cost_names:
        scale = reach.max(initial=0)
        model.at_most(np.minimum(demand, 0), supply, scale=scale, forgiven=4 * ROUNDING * scale)
    return angles, shed
