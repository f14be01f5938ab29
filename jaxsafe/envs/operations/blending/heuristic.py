"""Fill empty blenders with a recipe for the demand in view, and drain them in the next period."""

from itertools import combinations_with_replacement

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import relu
from jaxtyping import Array

from jaxsafe.envs.operations.allocation import share
from jaxsafe.envs.operations.blending.env import Blending
from jaxsafe.envs.operations.blending.types import BlendingParams as Params
from jaxsafe.envs.operations.groups import index_table

#: Batches are made for the demand of this many periods after the coming one.
PERIODS_AHEAD = 2
#: A recipe keeps this share of the range of good mixtures between itself and the cheaper end.
SAFETY = 0.1
#: Recipes are sought among this many of a blender's sources.
MOST_SOURCES = 16
# Rounding must not take a tank past a limit.
_CAUTION = 0.99999
# Amounts below this many tolerances, or this share of a pipe's flow, count as nothing.
_DUST_TOLERANCES, _DUST_SHARE = 3, 1e-4


def fill_then_drain(env: Blending, obs: Array, time: Array, params: Params) -> Array:
    """A recipe mixes one or two sources. It buys only what it feeds, and makes no transfers."""
    network = env.network
    sizes = [len(params.s_inv_ub), len(params.b_inv_ub), len(params.d_inv_ub)]
    sizes.append(sizes[1] * params.sigma.shape[1])
    sources, blenders, products, blends, _ = jnp.split(obs, np.cumsum(sizes))
    schedule = jnp.minimum(params.delta0[: env.horizon], params.MAXFLOW)
    schedule = jnp.pad(schedule, ((0, PERIODS_AHEAD), (0, 0)))
    demand = jax.lax.dynamic_slice_in_dim(schedule, time, PERIODS_AHEAD + 1)
    for_sale, wanted_now = params.tau0[time], params.delta0[time]
    if params.scenarios is not None:
        supply, shown = (relu(window[: len(demand)]) for window in env.windows_in(obs))
        for_sale, wanted_now = supply[0], shown[0]
        is_played = (time + jnp.arange(len(shown)) < env.horizon)[:, None]
        demand = demand.at[: len(shown)].set(is_played * jnp.minimum(shown, params.MAXFLOW))

    short = demand.sum(axis=0) + params.d_inv_lb - products
    room = params.d_inv_ub + demand[0] - products
    deliveries = _drain(
        env, params, blenders, blends.reshape(sizes[1], -1), jnp.minimum(short, room)
    )
    delivered = network.deliveries.received(deliveries)
    sold = jnp.clip(_CAUTION * (products + delivered - params.d_inv_lb), 0, demand[0])

    spare = sources - params.s_inv_lb
    on_offer = jnp.minimum(for_sale, params.MAXFLOW)
    wanted = jnp.minimum(short, room + demand[1]) - delivered - (demand[0] - sold)
    feeds = _fill(env, params, blenders, _CAUTION * (spare + on_offer), wanted)
    bought = relu(network.feeds.sent(feeds) / _CAUTION - spare)

    opened = jnp.zeros(len(env.action_names))
    for places, amounts, most in (
        (network.feeds.in_action, feeds, params.MAXFLOW),
        (network.deliveries.in_action, deliveries, params.MAXFLOW),
        (network.purchases_in_action, bought, for_sale),
        (network.sales_in_action, sold, wanted_now),
    ):
        opened = opened.at[places].set(share(amounts, most))
    return 2 * opened - 1


def _dust(params: Params) -> Array:
    return _DUST_TOLERANCES * params.eps + _DUST_SHARE * params.MAXFLOW


def _by_price(env: Blending, params: Params) -> Array:
    """The delivery pipes, those to the most expensive product first."""
    return jnp.argsort(-params.betaT_d[env.network.deliveries.receiver])


def _drain(env: Blending, params: Params, stock: Array, blends: Array, wanted: Array) -> Array:
    """The deliveries: each blend goes to the products that accept it and are short."""
    pipes = env.network.deliveries
    least, most = (limit[pipes.receiver] for limit in env.accepted(params))
    passes = ((blends[pipes.sender] >= least) & (blends[pipes.sender] <= most)).all(axis=1)
    # Published rules test what stays behind, so a lower limit needs something to stay.
    needs_heel = (least > 0).any() & (not env.corrections.test_what_is_delivered)
    spare = _CAUTION * (stock - params.b_inv_lb) - needs_heel * _dust(params) / 2

    def deliver(left: tuple[Array, Array], pipe: tuple[Array, ...]) -> tuple[tuple, Array]:
        (spare, wanted), (blender, product, is_good) = left, pipe
        flow = jnp.minimum(jnp.minimum(spare[blender], wanted[product]), params.MAXFLOW)
        flow = jnp.where(is_good & (flow > _dust(params)), flow, 0)
        return (spare.at[blender].add(-flow), wanted.at[product].add(-flow)), flow

    order = _by_price(env, params)
    tables = tuple(jnp.asarray(x)[order] for x in (pipes.sender, pipes.receiver, passes))
    flows = jax.lax.scan(deliver, (spare, _CAUTION * wanted), tables)[1]
    return jnp.zeros_like(flows).at[order].set(flows)


def _fill(env: Blending, params: Params, stock: Array, supply: Array, wanted: Array) -> Array:
    """The feeds: each empty blender takes the most profitable batch that is still wanted."""
    network = env.network
    pipes, (pairs, parts, margins) = network.deliveries, _recipes(env, params)
    is_empty = stock - params.b_inv_lb <= _dust(params)
    room = jnp.where(is_empty, _CAUTION * (params.b_inv_ub - stock), 0)

    def mix(left: tuple[Array, ...], pipe: tuple[Array, ...]) -> tuple[tuple, tuple]:
        (room, supply, wanted), (blender, product, feeds, parts, margin) = left, pipe
        sources = jnp.asarray(network.feeds.sender)[feeds]
        supplied = jnp.where(parts > 0, share(supply[sources], parts), jnp.inf).min(axis=1)
        limit = jnp.minimum(jnp.minimum(room[blender], wanted[product]), params.MAXFLOW)
        sizes = relu(jnp.minimum(supplied, limit))
        profits = margin * sizes - params.alpha * (1 + (parts > 0).sum(axis=1))
        best = jnp.argmax(profits)
        size = jnp.where((profits[best] > 0) & (sizes[best] > _dust(params)), sizes[best], 0)
        room = room.at[blender].multiply(size == 0)
        supply = supply.at[sources[best]].add(-size * parts[best])
        return (room, supply, wanted.at[product].add(-size)), (feeds[best], size * parts[best])

    order = _by_price(env, params)
    tables = (pipes.sender, pipes.receiver, pairs, parts, margins)
    in_order = tuple(jnp.asarray(x)[order] for x in tables)
    feeds, flows = jax.lax.scan(mix, (room, supply, wanted), in_order)[1]
    return jnp.zeros(len(network.feeds.sender)).at[feeds].add(flows)


def _recipes(env: Blending, params: Params) -> tuple[np.ndarray, Array, Array]:
    """By delivery pipe and recipe: two feeds, their parts, and the profit on a unit, or 0."""
    feeds, pipes = env.network.feeds, env.network.deliveries
    into = [np.flatnonzero(feeds.receiver == j)[:MOST_SOURCES] for j in pipes.sender]
    width = max([1, *map(len, into)])
    table = index_table([[*row, *[-1] * (width - len(row))] for row in into]).reshape(-1, width)
    pairs = table[:, index_table(list(combinations_with_replacement(range(width), 2)))]
    first, second = np.moveaxis(feeds.sender[pairs], -1, 0)

    # With a part x of the second source, each limit reads slope · x <= gap.
    base, rise = params.sigma[first], params.sigma[second] - params.sigma[first]
    least, most = (x[pipes.receiver][:, None] for x in (params.sigma_lb, params.sigma_ub))
    slope = jnp.concatenate([rise, -rise], axis=-1)
    gap = jnp.concatenate([most - base, base - least], axis=-1)
    low = jnp.where(slope < 0, share(gap, slope), 0).max(axis=-1, initial=0)
    high = jnp.where(slope > 0, share(gap, slope), 1).min(axis=-1, initial=1)
    exists = (low <= high) & ((slope != 0) | (gap >= 0)).all(axis=-1) & (pairs >= 0).all(-1)

    premium = params.betaT_s[second] - params.betaT_s[first]
    part = jnp.clip(low + (high - low) * (0.5 - (0.5 - SAFETY) * jnp.sign(premium)), 0, 1)
    part = jnp.where(first == second, 0, part)
    expense = params.betaT_s[first] + part * premium + 2 * params.beta
    margins = jnp.where(exists, params.betaT_d[pipes.receiver][:, None] - expense, 0)
    return pairs, jnp.stack([1 - part, part], axis=-1), margins
