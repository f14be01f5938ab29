"""The shield: cover each region from idle generators, then from new ones, then over new lines."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import relu
from jaxtyping import Array, Bool, Float

from jaxsafe.core.runtime.loops import short_scan
from jaxsafe.core.structs import ROUNDING, Scalar
from jaxsafe.envs.operations.allocation import share
from jaxsafe.envs.operations.base import clamp, from_unit_box
from jaxsafe.envs.operations.capacity_expansion.env import VAST, CapacityExpansion
from jaxsafe.envs.operations.capacity_expansion.types import CapacityExpansionParams as Params
from jaxsafe.envs.operations.capacity_expansion.types import PerLine, PerSite
from jaxsafe.envs.operations.groups import index_table

PerRegion = Float[Array, " regions"]

# A flow that has to clear the dead band does so by this share.
_CAUTION = 1e-5
# Up to this many regions, a sweep is faster with a scalar for each than with a scatter.
_FEW = 8
_LARGEST = 1e30


def cover_demand(env: CapacityExpansion, obs: Array, action: Array, params: Params) -> Array:
    """Generators run in the period of their order, so no repair has to look ahead."""
    ends = np.cumsum([params.maxgen.size, len(params.tlcap)])
    generators, built, window = jnp.split(clamp(obs[:-1], 0, _LARGEST), ends)
    generators = jnp.round(generators.reshape(params.maxgen.shape))
    demand, sizes = window[:: env.config.window_len], params.gencap[:, None]

    additions = action[env.addition_entries]
    ordered = jnp.round(from_unit_box(additions, 0, params.maxgen))
    room = relu(jnp.floor(params.maxgen) - generators)
    added = jnp.minimum(ordered, room)
    spare = (sizes * (generators + added)).sum(axis=0) - demand

    levels = action[env.flow_entries]
    flows = levels * params.tlcap
    if len(flows):
        limit = jnp.minimum(params.tlcap, VAST * jnp.maximum(demand.sum(), params.eps))
        asked = jnp.where(jnp.abs(flows) > params.eps, clamp(flows, -limit, limit), 0)
        unbuilt = (sizes * (room - added)).sum(axis=0)
        flows = _flows(env, asked, built > 0.5, limit, spare, unbuilt, demand, params)
        levels = jnp.where(flows == asked, levels, clamp(share(flows, params.tlcap), -1, 1))
        spare += env.imports(flows) - env.exports(flows)

    added += _cheapest(-spare - _forgiven(demand, flows, params), room - added, params)
    additions = jnp.where(added == ordered, additions, 2 * share(added, params.maxgen) - 1)
    entries = np.concatenate([env.addition_entries.ravel(), env.flow_entries])
    return jnp.concatenate([additions.ravel(), levels])[index_table(np.argsort(entries))]


def _forgiven(demand: PerRegion, flows: PerLine, params: Params) -> PerRegion:
    """The step's tolerance of a shortfall, less a share for rounding."""
    rounding = ROUNDING * (demand + jnp.minimum(jnp.abs(flows).max(initial=0), demand.sum()))
    return jnp.maximum(params.shortfall_tolerance, rounding) - rounding / 2


def _flows(
    env: CapacityExpansion,
    asked: PerLine,
    built: Bool[Array, " lines"],
    limit: PerLine,
    spare: PerRegion,
    unbuilt: PerRegion,
    demand: PerRegion,
    params: Params,
) -> PerLine:
    """Flows that leave no region short of more than it can still build."""
    expense = env.config.installcost.transmission
    order = index_table(np.argsort([expense[line] for line in env.config.tlcap], kind="stable"))
    starts, ends = env.line_starts[order], env.line_ends[order]
    forgiven = _forgiven(demand, asked, params)
    lines = starts, ends, forgiven[starts], forgiven[ends]
    sweep = partial(_sweep, lines, params.eps * (1 + _CAUTION))

    paid_for, limit = jnp.where(built | (asked != 0), limit, 0)[order], limit[order]
    left = spare + env.imports(asked) - env.exports(asked)
    left, flows = sweep(left, asked[order], paid_for)
    left, flows = sweep(left + unbuilt, flows, paid_for)
    left, flows = sweep(left, flows, limit)
    # A sweep helps only neighbours, so flows that strand power further off are given up.
    afresh, plain = sweep(spare + unbuilt, jnp.zeros_like(asked), limit)
    is_better = relu(-afresh - forgiven).sum() < relu(-left - forgiven).sum()
    return jnp.where(is_better, plain, flows)[index_table(np.argsort(order))]


def _sweep(
    lines: tuple[Any, ...], least: Scalar, spare: PerRegion, flows: PerLine, limit: PerLine
) -> tuple[PerRegion, PerLine]:
    """Line by line, an end with power to spare helps one that is short."""
    is_small = len(spare) <= _FEW

    def step(left: Any, row: tuple[Array, ...]) -> tuple[Any, Scalar]:
        start, end, start_forgiven, end_forgiven, flow, limit = row
        at_start, at_end = (
            jax.lax.select_n(x, *left) if is_small else left[x] for x in (start, end)
        )
        sign = jnp.where(at_end < at_start, 1.0, -1.0)
        need, offer = -jnp.minimum(at_start, at_end), jnp.maximum(at_start, at_end)
        is_short = need > jnp.where(sign > 0, end_forgiven, start_forgiven)
        most = jnp.minimum(sign * flow + offer, limit)
        raised = _past_dead_band(jnp.minimum(sign * flow + need, most), most, least)
        sent = jnp.where(is_short & (raised > sign * flow), sign * raised, flow)
        change = sent - flow
        if is_small:
            gains = [
                jnp.where(n == end, change, jnp.where(n == start, -change, 0))
                for n in range(len(left))
            ]
            return [x + gain for x, gain in zip(left, gains, strict=True)], sent
        return left.at[jnp.stack([start, end])].add(jnp.stack([-change, change])), sent

    left, flows = short_scan(step, list(spare) if is_small else spare, (*lines, flows, limit))
    return jnp.asarray(left), flows


def _past_dead_band(flow: Scalar, most: Scalar, least: Scalar) -> Scalar:
    """The next flow that counts: the one above if that is within `most`, and else below."""
    above, below = jnp.where(flow > 0, least, 0), jnp.where(flow > 0, 0, -least)
    return jnp.where(jnp.abs(flow) >= least, flow, jnp.where(above <= most, above, below))


def _cheapest(missing: PerRegion, room: PerSite, params: Params) -> PerSite:
    """Generators that make up `missing`, from the type whose capacity costs least."""

    def build(missing: PerRegion, kind: tuple[Array, Array]) -> tuple[PerRegion, PerRegion]:
        size, room = kind
        count = jnp.minimum(jnp.ceil(share(relu(missing), size)), room)
        return missing - size * count, count

    order = jnp.argsort(share(params.generator_cost, params.gencap))
    kinds = params.gencap[order], room[order]
    return jax.lax.scan(build, missing, kinds, unroll=2)[1][jnp.argsort(order)]
