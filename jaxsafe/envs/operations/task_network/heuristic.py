"""Make to cover the demand in view, in batches that fit the stocks, stores and equipment."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import relu
from jaxtyping import Array

from jaxsafe.envs.operations.allocation import share
from jaxsafe.envs.operations.groups import index_table
from jaxsafe.envs.operations.task_network.env import IDLE, LEAST_ACTION, SMALL_BATCH, TaskNetwork
from jaxsafe.envs.operations.task_network.layout import padded, stages_of, tasks_of
from jaxsafe.envs.operations.task_network.types import TaskNetworkParams as Params

#: The view spans the longest task once for each stage of the plant, and this many times more.
SPARE_STAGES = 2
# Rounding must not take a stock past a bound.
_CAUTION = 0.9999


def make_to_cover(env: TaskNetwork, obs: Array, time: Array, params: Params) -> Array:
    """Tasks that make products go first, and among equals the one that is furthest behind."""
    layout = env.layout
    stock, queue, demand = jnp.split(obs, np.cumsum([len(params.X0), layout.queue_length]))
    queue = jnp.pad(queue.reshape(-1, layout.num_bounded), ((0, 0), (layout.num_reactants, 0)))
    expected, stages = stock + queue.sum(axis=0), stages_of(layout)

    first = 0 if env.corrections.show_coming_demand else jnp.minimum(time, 1)
    ahead = jnp.arange(env.horizon)[:, None] - first
    in_view = (ahead >= 0) & (ahead <= (stages + SPARE_STAGES) * env.config.longest_task)
    orders = jnp.where(in_view, -demand.reshape(env.horizon, -1), 0).sum(axis=0)
    short = (params.Xmin - expected).at[layout.products].add(orders)
    short = _with_inputs(env, params, short, stages)

    batches = _allocate(env, params, short, stock + queue[0], params.Xmax - expected, time)
    filled = share(batches - params.Vmin, params.Vmax - params.Vmin)
    if env.corrections.tasks_can_idle:
        live = jnp.where(batches > 0, jnp.maximum(filled, LEAST_ACTION), -1)
    else:
        live = 2 * filled - 1
    return jnp.full(len(env.action_names), -1.0).at[layout.live_entries].set(live)


def _dust(env: TaskNetwork, params: Params) -> Array:
    """Half the largest batch of each mode that is not worth starting."""
    return IDLE / 2 * jnp.maximum(env.batch_unit(params), env.batch_size(params) / SMALL_BATCH)


def _outputs(env: TaskNetwork, params: Params) -> tuple[np.ndarray, Array]:
    """For each mode, what it makes and how much of each; padded with amounts of 0."""
    layout = env.layout
    by_task: dict[int, list[int]] = {}
    for number, link in enumerate(layout.outputs):
        by_task.setdefault(link.task, []).append(number)
    links = padded([by_task.get(task, []) for task in layout.task_of])
    targets = index_table([link.target for link in layout.outputs] + [-1])
    return targets[links], jnp.append(params.made, 0)[links]


def _with_inputs(env: TaskNetwork, params: Params, short: Array, stages: int) -> Array:
    """Add to what is short the inputs of the next batch of every task that is called for."""
    layout = env.layout
    targets, yields = _outputs(env, params)
    modes_per_task = layout.per_task(jnp.ones_like(params.Vmin))

    def pass_upstream(_: int, needed: Array) -> Array:
        wanted = share(relu(needed[targets]), yields).max(axis=1)
        batches = jnp.where(
            wanted > _dust(env, params), jnp.clip(wanted, params.Vmin, params.Vmax), 0
        )
        per_task = share(layout.per_task(batches), modes_per_task) / _CAUTION**2
        return short + layout.per_input(params.consumed * per_task[tasks_of(layout.inputs)])

    return jax.lax.fori_loop(0, stages, pass_upstream, short)


def _allocate(
    env: TaskNetwork, params: Params, short: Array, on_hand: Array, room: Array, time: Array
) -> Array:
    """Each mode in turn takes the batch that covers what is short, or as much as fits."""
    layout = env.layout
    targets, yields = _outputs(env, params)
    rates = jnp.append(params.consumed, 0)[layout.limiting_links]
    in_time = time + layout.durations < env.horizon
    largest = jnp.where(in_time, params.Vmax, 0)

    def most(amounts: Array, per_batch: Array) -> Array:
        return jnp.where(per_batch > 0, share(amounts, per_batch), jnp.inf).min()

    def start(left: tuple[Array, ...], mode: tuple[Array, ...]) -> tuple[tuple, Array]:
        short, spare, room = left
        low, high, dust, inputs, rate, outputs, made, equipment = mode
        wanted = share(relu(short[outputs]), made).max()
        fits = _CAUTION * jnp.minimum(most(spare[inputs], rate), most(room[outputs], made))
        batch = jnp.minimum(jnp.maximum(wanted, low), jnp.minimum(fits, high))
        equipped = ((spare[equipment] > 0.5) | (equipment < 0)).all()
        starts = equipped & (batch >= low) & (jnp.minimum(wanted, batch) > 2 * dust)
        batch = jnp.where(starts, batch, 0)
        spare = spare.at[inputs].add(-rate * batch)
        spare = spare.at[equipment].add(jnp.where(starts & (equipment >= 0), -1, 0))
        short, room = (x.at[outputs].add(-made * batch) for x in (short, room))
        return (short, spare, room), batch

    behind = share(relu(short[targets]), yields).max(axis=1)
    is_upstream = ~(targets >= layout.products.start).any(axis=1)
    order = jnp.lexsort((index_table(np.argsort(layout.turns)), -behind, is_upstream))
    tables = (
        params.Vmin,
        largest,
        _dust(env, params),
        layout.limiting_stocks,
        rates,
        targets,
        yields,
    )
    modes = tuple(jnp.asarray(x)[order] for x in (*tables, layout.needed_equipment))
    _, batches = jax.lax.scan(start, (short, on_hand - params.Xmin, room), modes)
    return jnp.zeros_like(batches).at[order].set(batches)
