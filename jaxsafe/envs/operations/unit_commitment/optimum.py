"""The best safe plan of unit commitment: a mixed-integer programme with tangent cuts for fuel."""

from typing import Any

import numpy as np

from jaxsafe.core.structs import ROUNDING
from jaxsafe.envs.operations.planning import prepare, to_unit_box
from jaxsafe.envs.operations.unit_commitment.env import UnitCommitment
from jaxsafe.envs.operations.units import angle_span, usable
from jaxsafe.solver import curves
from jaxsafe.solver.job import Job
from jaxsafe.solver.model import Linear, Model, Reader, by_group, previous, total


def plan(env: UnitCommitment, job: Job) -> None:
    prepare(
        env,
        job,
        *(
            f"penalty_factor_{name}"
            for name in ("UT", "DT", "RampUp", "RampDown", "fmin", "fmax", "export")
        ),
    )
    config, demand = env.config, _demand(env, job)
    peak = np.abs(demand).sum(axis=1).max()
    params = _usable(job.params, peak)
    model = Model(min(peak or np.inf, params.P_max.max()))
    shape = (env.horizon, config.num_gen)
    # Each unit's commitments before the episode, oldest first.
    pasts = [x[::-1] for x in np.split(params.initial_history, np.cumsum(config.history_lengths))]
    on, starts, stops = model.binaries(shape), model.variables(shape), model.variables(shape)
    was_on = previous(on, np.array([past[-1] for past in pasts[:-1]]))
    model.equal(on - was_on, starts - stops)
    for unit, (up, down) in enumerate(zip(config.UT, config.DT, strict=True)):
        change = np.diff(pasts[unit])
        model.at_most(_recent(starts[:, unit], change > 0, up), on[:, unit])
        model.at_most(_recent(stops[:, unit], change < 0, down), 1 - on[:, unit])

    power, reserve = _dispatch(params, model, on, starts, stops)
    missing_reserve = model.amounts((env.horizon,))
    model.at_most(params.R, total(reserve, 1) + missing_reserve)
    angles, shed = _balance(env, params, model, power, demand)
    # This follows from the rest, but the solver finds far stronger cuts from it.
    cover = total(params.P_max * on, 1) + total(shed, 1) + missing_reserve
    model.at_most(demand.sum(axis=1) + params.R, cover)

    fuel = [
        curves.expense(model, power[:, i], np.array([0, b, a]), low, high, on[:, i])
        for i, (a, b, low, high) in enumerate(
            zip(params.a, params.b, params.P_min, params.P_max, strict=True)
        )
    ]
    running = on if env.corrections.idle_units_burn_no_fuel else np.ones(shape)
    expense = total(fuel) + total(params.c * running + params.hot_cost * starts)
    expense += total(params.C_SD * stops) + total(params.C_LS * shed)
    expense += total(params.C_RP * missing_reserve)
    if env.corrections.charge_cold_starts:
        expense += _cold_surcharge(env, params, model, starts, stops, pasts)

    def decode(value: Reader) -> np.ndarray:
        blocks = [np.round(value(on)), value(power), value(angles)]
        if config.scale_action:
            lows, highs = (0, params.P_min, params.Pi_min), (1, job.params.P_max, params.Pi_max)
            blocks = list(map(to_unit_box, blocks, lows, highs))
        return np.hstack([*blocks[:2], blocks[2][:, 1:]] if config.networked else blocks[:2])

    job.optimise(model, -expense, decode)


def _demand(env: UnitCommitment, job: Job) -> np.ndarray:
    if "forecast" in job.scenario:
        return job.scenario["forecast"][:, 0]
    return np.resize(job.params.deterministic_demand, (env.horizon, env.config.num_bus))


def _usable(params: Any, peak: float) -> Any:
    """`params` with the limits that multiply a binary no larger than they need to be."""
    most = usable(params.P_max, peak + params.R + np.maximum(params.P_min, params.p0))
    ramps = ("RU", "RD", "SU", "SD")
    reach = np.maximum(most, params.p0)
    return params.replace(P_max=most, **{x: np.minimum(getattr(params, x), reach) for x in ramps})


def _dispatch(
    params: Any, model: Model, on: Linear, starts: Linear, stops: Linear
) -> tuple[Linear, Linear]:
    """Output and reserve within the ranges and ramps, stated tightly for fractional commitments."""
    power, reserve = model.amounts(on.shape), model.amounts(on.shape)
    model.at_most(params.P_min * on, power)
    # These restate the ramp limits, so they allow for as much rounding as those do.
    leeway = 2 * ROUNDING * params.P_max
    below_at_start, below_at_stop = np.maximum(params.P_max - leeway - [params.SU, params.SD], 0)
    model.at_most(power + reserve, params.P_max * on - below_at_start * starts)
    model.at_most(power[:-1], params.P_max * on[:-1] - below_at_stop * stops[1:])

    rise, stays_on = power - previous(power, params.p0), on - starts
    # The output before the episode need not be in range.
    least = np.where(np.arange(len(on))[:, None] > 0, params.P_min, 0)
    most_rise = params.RU * stays_on + params.SU * starts - least * stops
    most_fall = params.RD * stays_on + params.SD * stops - least * starts
    most_fall[0] += params.RD * starts[0]
    model.at_most(rise + reserve, most_rise + leeway)
    model.between(-most_fall, rise, most_rise, scale=params.P_max, forgiven=leeway)
    return power, reserve


def _recent(series: Linear, past: np.ndarray, hours: int, skip: int = 0) -> Linear:
    """For each hour, the sum over `skip` to `hours` - 1 hours ago, reaching back into `past`."""
    whole = np.concatenate([past.astype(float), series])
    ends = range(len(past) + 1, len(whole) + 1)
    return np.array([total(whole[max(end - hours, 0) : max(end - skip, 0)]) for end in ends])


def _balance(
    env: UnitCommitment, params: Any, model: Model, power: Linear, demand: np.ndarray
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
    supply = by_group(power, env.bus_of_unit, buses)
    supply += by_group(flows, env.to_bus, buses) - by_group(flows, env.from_bus, buses)

    shed = model.amounts(demand.shape)
    model.at_most(demand, supply + shed)
    if "empty_export" in env.cost_names:
        scale = reach.max(initial=0)
        model.at_most(np.minimum(demand, 0), supply, scale=scale, forgiven=4 * ROUNDING * scale)
    return angles, shed


def _cold_surcharge(
    env: UnitCommitment, params: Any, model: Model, starts: Linear, stops: Linear, pasts: list[Any]
) -> Linear:
    """What starts after a long rest cost beyond the hot price."""
    cold, extra = model.variables(starts.shape), params.cold_cost - params.hot_cost
    model.at_most(cold, starts)
    for unit, down in enumerate(env.config.DT):
        # Hours off count as far back as the history goes.
        stopped, hours = np.diff(pasts[unit], prepend=1) < 0, int(down + params.cold_hrs[unit]) + 1
        recent_stops = _recent(stops[:, unit], stopped, hours, skip=down)
        model.at_most(starts[:, unit] - recent_stops, cold[:, unit])
        if extra[unit] < 0:
            model.at_most(hours * cold[:, unit], hours - recent_stops)
    return total(extra * cold)
