"""The shield of the blending plant: close what may not flow, scale the rest, and trade to suit."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import relu
from jaxtyping import Array

from jaxsafe.envs.operations.allocation import portion
from jaxsafe.envs.operations.base import clamp
from jaxsafe.envs.operations.blending.env import Blending
from jaxsafe.envs.operations.blending.network import Network
from jaxsafe.envs.operations.blending.types import BlendingParams as Params
from jaxsafe.envs.operations.blending.types import Flows, PerBlender, PerProduct, PerSource
from jaxsafe.envs.operations.groups import GroupSum, index_table


class GroupLeast(GroupSum):
    """The least of each group's shares, or 1 if it has none."""

    def __call__(self, values: Array) -> Array:
        if self._table is None:
            return jnp.minimum(jax.ops.segment_min(values, self._group_of, self._num_groups), 1)
        least = jnp.ones(self._num_groups, values.dtype)
        for members in self._table.T:
            share = values[np.maximum(members, 0)]
            least = jnp.where((members >= 0) & (share < least), share, least)
        return least


def fit_flows(env: Blending, obs: Array, action: Array, params: Params) -> Array:
    """It buys more and sells more, where that is enough, before it cuts a flow."""
    network = env.network
    ends = np.cumsum([len(params.s_inv_ub), len(params.b_inv_ub), len(params.d_inv_ub)])
    sources, blenders, products, rest = jnp.split(relu(obs), ends)
    blends = rest[: len(blenders) * len(env.config.qualities)].reshape(len(blenders), -1)
    supply, demand = _markets(env, relu(obs), params)

    def usable(amount: Array) -> Array:
        # A trickle would pay for its pipe like any flow.
        return jnp.where(amount > params.eps, amount, 0)

    offered = usable(sources - params.s_inv_lb + jnp.minimum(supply, params.MAXFLOW))
    spare, room = usable(blenders - params.b_inv_lb), usable(params.b_inv_ub - blenders)
    wanted = usable(params.d_inv_ub - products + jnp.minimum(demand, params.MAXFLOW))

    share = (action + 1) / 2
    asked = network.flows(share * params.MAXFLOW)
    is_off = env.off_specification(blends, asked.deliveries > 0, params) > 0
    flows = Flows(
        jnp.where(offered[network.feeds.sender] > 0, asked.feeds, 0),
        asked.transfers,
        jnp.where(is_off | (wanted[network.deliveries.receiver] == 0), 0, asked.deliveries),
    )
    flows = _fill_or_draw(network, flows, offered, spare, room, wanted)
    flows = _draw(network, flows, spare, wanted)
    flows = _fill(network, flows, offered, room, params)

    left = sources - network.feeds.sent(flows.feeds)
    on_hand = products + network.deliveries.received(flows.deliveries)
    purchases, sales = action[network.purchases_in_action], action[network.sales_in_action]
    entries = [
        jnp.where(flow == request, action[pipes.in_action], 2 * portion(flow, params.MAXFLOW) - 1)
        for flow, request, pipes in zip(flows, asked, network.pipes, strict=True)
    ]
    entries += [
        _trade(purchases, supply, params.s_inv_lb - left, params.s_inv_ub - left, params),
        _trade(sales, demand, on_hand - params.d_inv_ub, usable(on_hand - params.d_inv_lb), params),
    ]
    places = [pipes.in_action for pipes in network.pipes]
    places += [network.purchases_in_action, network.sales_in_action]
    return jnp.concatenate(entries)[index_table(np.argsort(np.concatenate(places)))]


def _markets(env: Blending, obs: Array, params: Params) -> tuple[PerSource, PerProduct]:
    """The coming period's supply and demand. With no window there are no scenarios either."""
    if env.config.window_len:
        supply, demand = env.windows_in(obs)
        return supply[0], demand[0]
    period = jnp.round(obs[-1]).clip(0, env.horizon - 1).astype(jnp.int32)
    return params.tau0[period], params.delta0[period]


def _fill_or_draw(
    network: Network,
    flows: Flows,
    offered: PerSource,
    spare: PerBlender,
    room: PerBlender,
    wanted: PerProduct,
) -> Flows:
    """A blender that is asked for both does the one by which it could move more."""
    feeds, transfers, deliveries = network.pipes
    possible = Flows(
        jnp.minimum(flows.feeds, offered[feeds.sender]),
        jnp.minimum(
            flows.transfers, jnp.minimum(spare[transfers.sender], room[transfers.receiver])
        ),
        jnp.minimum(flows.deliveries, wanted[deliveries.receiver]),
    )
    inflow = jnp.minimum(network.inflow(possible.feeds, possible.transfers), room)
    draws = jnp.minimum(network.outflow(possible), spare) > inflow
    is_open = draws[transfers.sender] & ~draws[transfers.receiver] & (possible.transfers > 0)
    return Flows(
        jnp.where(draws[feeds.receiver], 0, flows.feeds),
        jnp.where(is_open, flows.transfers, 0),
        jnp.where(draws[deliveries.sender], flows.deliveries, 0),
    )


def _draw(network: Network, flows: Flows, spare: PerBlender, wanted: PerProduct) -> Flows:
    """Scale the outflows to what the blenders hold, and then to what the products can take."""
    pipes = network.deliveries
    kept = portion(spare, network.outflow(flows))
    deliveries = flows.deliveries * kept[pipes.sender]
    deliveries *= portion(wanted, pipes.received(deliveries))[pipes.receiver]
    return Flows(flows.feeds, flows.transfers * kept[network.transfers.sender], deliveries)


def _fill(
    network: Network, flows: Flows, offered: PerSource, room: PerBlender, params: Params
) -> Flows:
    """Scale all of a blender's inflows alike, so that it keeps the recipe that was asked for."""
    pipes = network.feeds
    fitting = portion(room, network.inflow(flows.feeds, flows.transfers))
    drawn = pipes.sent(flows.feeds * fitting[pipes.receiver])
    # Rounding in a nearly empty source must not scale the feeds from the others.
    served = jnp.where(drawn - offered > params.eps / 2, portion(offered, drawn), 1)
    served = jnp.where(flows.feeds > 0, served[pipes.sender], 1)
    kept = fitting * GroupLeast(pipes.receiver, len(room))(served)
    transfers = flows.transfers * kept[network.transfers.receiver]
    return Flows(flows.feeds * kept[pipes.receiver], transfers, flows.deliveries)


def _trade(entries: Array, market: Array, least: Array, most: Array, params: Params) -> Array:
    """The nearest entries that buy or sell between `least` and `most` on a market."""
    asked = jnp.minimum((entries + 1) / 2 * market, params.MAXFLOW)
    amount = clamp(clamp(asked, least, most), 0, jnp.minimum(market, params.MAXFLOW))
    return jnp.where(amount == asked, entries, 2 * portion(amount, market) - 1)
