"""The best safe plan of grid storage: a linear program, with tangent cuts for fuel."""

from typing import Any

import numpy as np

from jaxsafe.core.structs import ROUNDING
from jaxsafe.envs.operations.grid_storage.env import GridStorage, is_tripped
from jaxsafe.envs.operations.planning import prepare, to_unit_box
from jaxsafe.solver import curves
from jaxsafe.solver.job import Job
from jaxsafe.solver.model import Linear, Model, Reader, by_group, previous, total


def plan(env: GridStorage, job: Job) -> None:
    prepare(env, job, "PhiBalance", "PhiSOC", "PhiTheta", "PhiFlowRatio", "PhiSlack")
    params, hours = job.params, job.horizon
    demand = params.PowerDemandAtBus[:hours]
    model, stiffest = Model(demand.max()), np.abs(params.LineSusceptance).max()
    buses, ranges = demand.shape[1], list(env.action_ranges(params).values())
    power = model.amounts((hours, len(env.bus_of_generator)), *ranges[0])
    charge, discharge = (model.amounts(demand.shape, *limits) for limits in ranges[1:3])
    shed = model.amounts(demand.shape, 0, np.minimum(params.dmax_global, demand))
    angle_unit = model.unit / stiffest if stiffest else 1
    free_angles = model.variables((hours, buses - 1), *ranges[4], unit=angle_unit)

    angles = np.hstack([np.zeros((hours, 1)), free_angles])
    difference = angles[:, env.first_bus] - angles[:, env.second_bus]
    live = np.broadcast_to(params.is_live > 0, difference.shape)
    if job.state.outage is not None:
        live = live & ~is_tripped(job.state.outage, job.state.time + np.arange(hours)[:, None])
    flows = live * params.LineSusceptance * difference
    sent = flows if env.corrections.flow_feeds_second_bus else -flows
    exports = by_group(sent, env.first_bus, buses) - by_group(sent, env.second_bus, buses)
    made = by_group(power, env.bus_of_generator, buses)
    slack = demand - shed - made + charge - discharge + exports
    # An angle's rounding is a share of its range, and lines multiply it.
    reach = np.abs(params.LineSusceptance) * params.ThetaMax
    widest = max(np.max(high, initial=0) for _, high in ranges[:4])
    scale = 0.1 * max(2 * demand.max() + reach.max(), 0.1 * widest)
    # What the environment adds up at a bus is at most what it can take in, twice over.
    carried = np.minimum(2 * reach, params.LinePowerFlowLimit)
    most = demand + params.UpperBatteryChargeRate + carried.sum()
    forgiven = 3 * ROUNDING * most * env.corrections.forgive_rounding
    model.at_most(0, slack, scale=scale, forgiven=forgiven)
    # A surplus that is forgiven earns nothing.
    bought = model.amounts(demand.shape)
    model.at_most(slack, bought)

    if env.corrections.charge_state_limits:
        model.at_most(slack, params.smax, scale=scale, forgiven=forgiven)
        _limit_batteries(params, model, job.state.energy, charge, discharge)
        line = np.nonzero(live)[1]
        limit = params.LinePowerFlowLimit[line]
        margins = {"scale": 0.1 * (reach + carried)[line], "forgiven": 2 * ROUNDING * reach[line]}
        model.between(-limit, flows[live], limit, **margins)
        low, high = params.LineLowerVoltageAngle[line], params.LineUpperVoltageAngle[line]
        model.between(low, difference[live], high, scale=1.2 * params.ThetaMax)

    def decode(value: Reader) -> np.ndarray:
        blocks = zip((power, charge, discharge, shed, free_angles), ranges, strict=True)
        return np.hstack([to_unit_box(value(block), *limits) for block, limits in blocks])

    fuel = [
        curves.expense(model, *generator)
        for generator in zip(power.T, params.GeneratorCost.T, *ranges[0], strict=True)
    ]
    job.optimise(model, -total(fuel) - total(params.Kslack * bought + params.Kls * shed), decode)


def _limit_batteries(
    params: Any, model: Model, opening: np.ndarray, charge: Linear, discharge: Linear
) -> None:
    energy, efficiency = model.amounts(charge.shape, low=-np.inf), params.ChargeEfficiency
    retained = params.CarryOverRate * previous(energy, opening)
    model.equal(energy, retained + efficiency * charge - discharge / efficiency)
    high = params.BatteryUpLimit
    fullest = opening + len(charge) * params.UpperBatteryChargeRate
    model.between(params.BatteryLowLimit, energy, high, scale=np.minimum(high, fullest))
