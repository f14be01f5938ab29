"""The best safe plan of a task network: a binary for each period in which a mode may start."""

from typing import Any

import numpy as np

from jaxsafe.envs.operations.groups import index_table
from jaxsafe.envs.operations.planning import prepare, to_share
from jaxsafe.envs.operations.task_network.env import ALTERED, IDLE, LEAST_ACTION, TaskNetwork, slack
from jaxsafe.envs.operations.task_network.layout import Layout, Link, stages_of, tasks_of
from jaxsafe.envs.operations.units import usable
from jaxsafe.solver.job import Job
from jaxsafe.solver.model import Linear, Model, Reader, by_group, previous, total

# The least scale of a margin, in batch units, at which it outweighs the fixed thresholds.
_LEAST_SCALE = 30.0


def plan(env: TaskNetwork, job: Job) -> None:
    prepare(env, job, "sanitization_cost_weight", "cost_coefficient")
    layout, params = env.layout, job.params.replace(X0=job.state.stock)
    params = params.replace(Vmax=_largest_batches(layout, params))
    # What batches that are under way will deliver and set free, by period and resource.
    queue = job.state.queue.reshape(-1, layout.num_bounded)
    due = np.pad(queue, ((0, job.horizon), (layout.num_reactants, 0)))[: job.horizon]
    model = Model(min(params.Vmax.max(), params.demand.sum() or np.inf))
    starts, batches = _batches(env, params, model)
    per_task = by_group(batches, layout.task_of, len(env.config.tasks))
    used = _per_resource(per_task, layout.inputs, params.consumed, len(params.X0))
    made = _per_resource(per_task, layout.outputs, params.made, len(params.X0)) + due

    # The environment sells as early and buys as late as it can, which is never worse.
    sales = model.amounts(params.demand.shape, high=params.demand)
    bought = model.amounts((layout.num_reactants,))
    reactants = slice(layout.num_reactants)
    model.at_most(total(used[:, reactants], 0), params.X0[reactants] + bought)
    overdraws = _keep_stocks(env, params, model, starts, batches, used, made, sales)
    _share_equipment(env, params, model, starts, overdraws, params.X0 + np.cumsum(due, axis=0))

    prices = params.utility_costs[: job.horizon, [use.target for use in layout.utilities]]
    utilities = params.utility_use * prices * per_task[:, tasks_of(layout.utilities)]
    income = params.product_price * (sales - params.shortage_factor * (params.demand - sales))
    profit = total(income) - total(utilities) - total(params.reactant_price * bought)

    def decode(value: Reader) -> np.ndarray:
        live = to_share(value(batches) - params.Vmin, job.params.Vmax - params.Vmin)
        live = np.maximum(live, LEAST_ACTION) if env.corrections.tasks_can_idle else 2 * live - 1
        actions = np.full((job.horizon, len(env.action_names)), -1.0)
        actions[:, layout.live_entries] = np.where(value(starts) > 0.5, live, -1)
        return actions

    job.optimise(model, profit, decode)


def _largest_batches(layout: Layout, params: Any) -> np.ndarray:
    """`Vmax`, narrowed where it stands for "unlimited", since it multiplies a binary."""
    if (params.utility_costs < 0).any():
        return params.Vmax  # A batch may then pay for its own sake.
    batch = np.bincount(layout.task_of, params.Vmin, layout.num_tasks) * len(params.demand)
    (takers, inputs), (makers, outputs) = (
        (tasks_of(links), index_table([link.target for link in links]))
        for links in (layout.inputs, layout.outputs)
    )
    resources, ordered = len(params.X0), params.Xmin.copy()
    ordered[layout.products] += params.demand.sum(axis=0)
    # Each task makes all that is called for downstream, and then uses up all that is left over.
    for _ in range(stages_of(layout) + 1):
        called_for = ordered + np.bincount(inputs, params.consumed * batch[takers], resources)
        np.maximum.at(batch, makers, to_share(called_for[outputs], params.made))
    for _ in range(2):
        left = params.X0 + np.bincount(outputs, params.made * batch[makers], resources)
        left = np.where(layout.is_bounded, np.maximum(left - params.Xmax, 0), 0)
        np.maximum.at(batch, takers, to_share(left[inputs], params.consumed))
    return usable(params.Vmax, np.where(batch > 0, batch, batch.max())[layout.task_of])


def _batches(env: TaskNetwork, params: Any, model: Model) -> tuple[Linear, Linear]:
    """Whether each mode starts in each period, and its batch."""
    shape = (len(params.demand), len(params.Vmin))
    largest_idle = np.float32(ALTERED if "tiny_batch" in env.cost_names else IDLE)
    must_start = (params.Vmin > largest_idle) & (not env.corrections.tasks_can_idle)
    starts, batches = model.binaries(shape, low=must_start), model.amounts(shape)
    model.between(params.Vmin * starts, batches, params.Vmax * starts)
    unit = np.asarray(env.batch_unit(params), float)
    small = params.Vmin <= 2 * IDLE * unit
    scale = np.maximum(params.Vmax, _LEAST_SCALE * unit)[small]
    waived = scale / _LEAST_SCALE * (1 - starts[:, small])
    model.at_most((IDLE - ALTERED) * unit[small] - waived, batches[:, small], scale=scale)
    return starts, batches


def _per_resource(per_task: Linear, links: list[Link], amounts: np.ndarray, count: int) -> Linear:
    sums = np.zeros((len(per_task), count), object)
    for link, amount in zip(links, amounts, strict=True):
        sums[:, link.target] += previous(amount * per_task[:, link.task], lag=link.delay)
    return sums


def _keep_stocks(
    env: TaskNetwork,
    params: Any,
    model: Model,
    starts: Linear,
    batches: Linear,
    used: Linear,
    made: Linear,
    sales: Linear,
) -> Linear:
    """Hold intermediates and products within bounds. Returns whether each period overdraws one.

    Published `stn-v0` lets batches overdraw a shared input at no cost, and then refills it.
    """
    layout, periods = env.layout, len(starts)
    can_overdraw = env.config.chooses_equipment and not env.corrections.count_stocks_after_use
    overdraws = model.variables((periods,), high=can_overdraw)
    overdrawn = np.zeros(periods, object)
    rates = np.append(params.consumed, 0)[layout.limiting_links]
    below, above = (np.asarray(slack(x, params), float) for x in (params.Xmin, params.Xmax))

    least_scale = _LEAST_SCALE * float(env.batch_unit(params).max())
    for j in range(layout.num_reactants, layout.first_equipment):
        opening, low = params.X0[j], params.Xmin[j]
        low = min(low, opening) if opening >= low - below[j] else low
        # A stock that is nearly emptied loses the rest, which makes as much room again.
        high = params.Xmax[j] + 2 * above[j]
        users, places = np.nonzero(layout.limiting_stocks == j)
        rate = rates[users, places]
        most_used = np.sum(rate * params.Vmax[users])
        most_held = opening + periods * most_used + params.demand.sum()
        scale = max(min(high, most_held), least_scale)

        closing = model.amounts((periods,), low=-np.inf)
        delivered = previous(closing, opening) + made[:, j]
        left = delivered - used[:, j]
        if len(users) > 1 and not env.corrections.batches_share_their_inputs:
            model.at_most(rate * batches[:, users], delivered[:, None] - low, scale=scale)
            refill = model.amounts((periods,))
            left = left + refill
            is_short = model.binaries((periods,), high=can_overdraw)
            model.at_most(refill, above[j] + most_used * is_short, scale=scale)
            waived = (scale / _LEAST_SCALE + below[j]) * (1 - is_short)
            model.at_most(below[j] - waived, refill, scale=scale)
            model.at_most(left, low + usable(high - low, most_held) * (1 - is_short))
            model.at_most(is_short, overdraws)
            # One batch alone is cut to the stock, however much rounding a bound allows for.
            model.at_most(2 * is_short, total(starts[:, users], 1))
            overdrawn = overdrawn + is_short

        model.at_most(left, high, scale=scale)
        if can_overdraw:
            model.at_most(delivered, high + most_used * (1 - overdraws), scale=scale)
        is_product = j >= layout.products.start
        model.equal(closing, left - sales[:, j - layout.products.start] if is_product else left)
        model.at_most(low, closing, scale=0 if is_product else scale)

    model.at_most(overdraws, overdrawn)
    return overdraws


def _share_equipment(
    env: TaskNetwork, params: Any, model: Model, starts: Linear, overdraws: Linear, free: np.ndarray
) -> None:
    """Batches need `free` equipment, and hold it unless their period overdraws a stock."""
    layout, holds = env.layout, starts
    if env.config.chooses_equipment and not env.corrections.equipment_is_conserved:
        holds = model.variables(starts.shape)
        model.at_most(starts - overdraws[:, None], holds)
    still_held = np.zeros(starts.shape, object)
    for mode, duration in enumerate(layout.durations):
        for t in range(len(starts)):
            still_held[t, mode] = total(holds[max(t + 1 - duration, 0) : t, mode])

    for j in np.flatnonzero(layout.is_equipment):
        users = (layout.needed_equipment == j).any(axis=1)
        busy, units = total(still_held[:, users], 1), free[:, j]
        reserve = params.Xmin[j] * env.corrections.equipment_is_conserved
        model.at_most(busy + total(starts[:, users], 1), np.ceil(units - reserve))
        model.at_most(busy, np.floor(units - params.Xmin[j] + params.tolerance))
        model.at_most(units[-1], params.Xmax[j] + params.tolerance)
