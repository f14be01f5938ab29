"""The best safe plan of the maintenance problem: a binary for each day that a service may begin."""

import numpy as np

from jaxsafe.core.structs import ROUNDING
from jaxsafe.envs.operations.maintenance.env import Maintenance
from jaxsafe.envs.operations.planning import prepare, to_share
from jaxsafe.envs.operations.units import usable
from jaxsafe.solver.job import Job
from jaxsafe.solver.model import Linear, Model, Reader, total


def plan(env: Maintenance, job: Job) -> None:
    prepare(
        env,
        job,
        "penalty_maintenance_duration",
        "penalty_overdue_maintenance",
        "penalty_early_maintenance",
        "penalty_production_in_maintenance",
        "penalty_demand_mismatch",
    )
    params, days = job.params, job.horizon
    demand, band = params.demand[:days], params.mismatch_tolerance
    model = Model(demand.max())
    in_service = np.stack([_schedule(env, job, model, c) for c in range(len(params.mttf))], axis=1)
    output, bought = model.amounts(in_service.shape), model.amounts((days,), 0, params.max_purchase)
    model.at_most(output, usable(params.capacity, demand.max() + band) * (1 - in_service))

    if env.corrections.meet_demand_exactly:
        band = np.maximum(band, ROUNDING * demand)
    # The scale is kept small, as the corrected band is narrower than the usual margin.
    scale, supply = np.minimum(2 * demand + band, 5e4 * band), total(output, 1) + bought
    model.between(demand - band, supply, demand + band, scale=scale, forgiven=0)

    def decode(value: Reader) -> np.ndarray:
        serviced = np.round(value(in_service))
        load = to_share(value(output), params.capacity) * (1 - serviced)
        return np.column_stack([serviced, load, to_share(value(bought), params.max_purchase)])

    energy = total(params.specific_energy / params.energy_divisor * output, 1)
    bill = params.electricity_prices[:days] * energy + params.purchase_price * bought
    job.optimise(model, -bill, decode)


def _schedule(env: Maintenance, job: Job, model: Model, compressor: int) -> Linear:
    """Whether one compressor is in service on each day."""
    params, state, days = job.params, job.state, job.horizon
    known = params.mttr, params.mntr, state.days_left, state.age, state.may_service, state.deadline
    length, rest, under_way, age, allowed, due = (int(values[compressor]) for values in known)
    if not env.corrections.service_always_ends:
        # A service starts over on each day that one may begin.
        under_way = length if under_way > 0 and allowed else under_way
        if rest == 0:
            length = days if length > 1 else 1
            under_way = 1 + length if under_way > 1 else under_way
    day, rest = np.arange(days), max(rest, 1)
    first_chance = under_way + rest if under_way > 0 else max(rest - age, 1)
    may_begin = (day >= first_chance) & (under_way >= 0)
    may_begin[0] = allowed and under_way == 0 and age > 0
    begins = model.binaries((days,), high=may_begin)

    def begun_within(span: int) -> Linear:
        return np.array([total(begins[max(t + 1 - span, 0) : t + 1]) for t in range(days)])

    in_service = begun_within(length) + (day < under_way).astype(float)
    model.at_most(begun_within(length + rest), 1)
    for t in range(days - due):
        model.at_most(1, total(in_service[t : t + due + 1]))
    if (first_deadline := max(due - age, 0)) < days:
        model.at_most(1, total(in_service[: first_deadline + 1]))
    return in_service
