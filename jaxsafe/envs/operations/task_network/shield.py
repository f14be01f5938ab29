"""The shield of a task network: cut each batch to its inputs, and to the room for its outputs."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.nn import relu
from jaxtyping import Array, Float

from jaxsafe.core.runtime.loops import short_scan
from jaxsafe.core.structs import ROUNDING, as_float
from jaxsafe.envs.operations.groups import index_table, overwritten
from jaxsafe.envs.operations.task_network.env import IDLE, LEAST_ACTION, TaskNetwork, slack
from jaxsafe.envs.operations.task_network.layout import Layout, padded
from jaxsafe.envs.operations.task_network.types import PerMode, PerResource
from jaxsafe.envs.operations.task_network.types import TaskNetworkParams as Params

#: Under scenarios, this share of a forecast order is counted on to make room in a store.
SURE_DEMAND = 0.5


class Stores(NamedTuple):
    """For each mode, the stores that it draws on or fills, and by which links. -1 is none."""

    resources: np.ndarray
    inputs: np.ndarray
    outputs: np.ndarray


def fit_batches(env: TaskNetwork, obs: Array, action: Array, params: Params) -> Array:
    """A batch that cannot start becomes 0, and one that is too large the largest that is safe."""
    layout = env.layout
    stock, queue, demand = jnp.split(obs, np.cumsum([len(params.X0), layout.queue_length]))
    queue = jnp.pad(
        relu(queue).reshape(-1, layout.num_bounded), ((0, 0), (layout.num_reactants, 0))
    )
    stock = relu(stock) + queue[0]
    stock = jnp.where(layout.is_equipment, jnp.round(stock), stock)
    room = _room(layout, stock, queue[1:], relu(-demand).reshape(env.horizon, -1), params)

    live = action[layout.live_entries]
    request = env.request(live, params)
    batches = _allocate(env, request, stock, room, params)
    span = params.Vmax - params.Vmin
    cut = ((batches - params.Vmin) / jnp.where(span > 0, span, 1)).clip(LEAST_ACTION, 1)
    live = jnp.where(batches < request, jnp.where(batches > 0, cut, 0), live)

    places = np.full(len(action), -1, np.int32)
    places[layout.live_entries] = np.arange(len(live))
    return jnp.where(places >= 0, live[np.maximum(places, 0)], action)


def _room(
    layout: Layout, stock: PerResource, later: Array, demand: Array, params: Params
) -> Float[Array, " outputs"]:
    """How much more each output's store can take on arrival, and still hold all that follows."""
    products, periods = layout.products, len(later) + 1
    demand = jnp.pad(demand[:periods], ((0, max(periods - len(demand), 0)), (0, 0)))
    if params.scenarios is not None:
        demand *= as_float(np.where(np.arange(periods) == 0, 1, SURE_DEMAND))[:, None]
    sales = jnp.pad(demand, ((0, 0), (products.start, len(stock) - products.stop)))
    arrivals = jnp.pad(later, ((0, 1), (0, 0)))

    def forwards(level: Array, period: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
        ordered, arriving = period
        sold = jnp.minimum(ordered, relu(level - params.Xmin))
        level = level - sold + arriving
        return level, (params.Xmax - level, ordered - sold)

    def backwards(after: Array, period: tuple[Array, Array]) -> tuple[Array, Array]:
        free, unserved = period
        room = jnp.minimum(free, after)
        # What arrives a period sooner may also go to the orders that would be left unserved.
        return room + unserved, room

    _, outlook = short_scan(forwards, stock, (sales, arrivals))
    _, room = short_scan(backwards, outlook[0][-1], outlook, reverse=True)
    delays = index_table([link.delay - 1 for link in layout.outputs])
    return room[delays, index_table([link.target for link in layout.outputs])]


def _stores(layout: Layout) -> Stores:
    links: list[dict[int, list[int]]] = [{} for _ in range(layout.num_tasks)]
    for side, listed in enumerate((layout.inputs, layout.outputs)):
        for number, link in enumerate(listed):
            if layout.is_bounded[link.target]:
                links[link.task].setdefault(link.target, [-1, -1])[side] = number
    rows = [links[task] for task in layout.task_of]
    inputs, outputs = (padded([[x[side] for x in row.values()] for row in rows]) for side in (0, 1))
    return Stores(padded([list(row) for row in rows]), inputs, outputs)


def _allocate(
    env: TaskNetwork, request: PerMode, stock: PerResource, room: Array, params: Params
) -> PerMode:
    """Modes go from downstream to upstream, since a batch makes room for those that feed it."""
    layout, count = env.layout, len(stock)
    stores = _stores(layout)
    taken = jnp.append(params.consumed, 0)[stores.inputs]
    added = jnp.append(params.made, 0)[stores.outputs] - taken
    # The step serves in another order, and so rounds differently.
    spare = jnp.where(layout.is_equipment, stock, stock * (1 - ROUNDING / 4)) - params.Xmin
    # What can be drawn on, the room that is spoken for, the batches, and an entry for padding.
    ledger = jnp.concatenate([spare, jnp.zeros(count + len(request) + 1)])

    def most(amount: Array, rate: Array) -> Array:
        return jnp.where(rate > 0, amount / jnp.where(rate > 0, rate, 1), jnp.inf)

    def start(ledger: Array, mode: tuple[Any, ...]) -> tuple[Array, None]:
        wanted, smallest, taken, added, room, margin, places, unused = mode
        on_hand, claimed, idle = jnp.split(ledger[places[:-1]], [len(room), 2 * len(room)])
        by_inputs = most(jnp.where(on_hand > margin, on_hand, 0), taken)
        largest = jnp.minimum(by_inputs, most(room - claimed, added)).min()
        size = jnp.where(wanted <= largest, wanted, jnp.where(largest >= smallest, largest, 0))
        batch = jnp.where(((idle > 0) | unused).all(), size, 0)
        left = [on_hand - taken * batch, claimed + added * batch, idle - (batch > 0), batch[None]]
        return overwritten(ledger, places, jnp.concatenate(left)), None

    claims = np.where(stores.resources >= 0, stores.resources + count, -1)
    results = 2 * count + np.arange(len(request))[:, None]
    modes = (
        request,
        jnp.maximum(params.Vmin * (1 - ROUNDING), 2 * IDLE * env.batch_unit(params)),
        taken,
        added,
        jnp.append(room, 0)[stores.outputs],
        slack(stock, params)[stores.resources],
        index_table(np.hstack([stores.resources, claims, layout.needed_equipment, results])),
        layout.needed_equipment < 0,
    )
    turns = layout.turns[np.argsort(-layout.depths[layout.turns], kind="stable")]
    ledger, _ = short_scan(start, as_float(ledger), tuple(column[turns] for column in modes))
    return ledger[2 * count : -1]
