"""The shield: cover each region from idle generators, then from new ones, then over new lines."""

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
# Up to this many lines, a sweep is unrolled.
_FEW = 16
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
    forgiven = _forgiven(demand, asked, params)
    least = params.eps * (1 + _CAUTION)
    paid_for = jnp.where(built | (asked != 0), limit, 0)
    left = spare + env.imports(asked) - env.exports(asked)
    left, flows = _sweep(env, left, asked, paid_for, least, forgiven)
    left, flows = _sweep(env, left + unbuilt, flows, paid_for, least, forgiven)
    left, flows = _sweep(env, left, flows, limit, least, forgiven)
    # A sweep helps only neighbours, so flows that strand power further off are given up.
    afresh, plain = _sweep(env, spare + unbuilt, jnp.zeros_like(asked), limit, least, forgiven)
    is_better = relu(-afresh - forgiven).sum() < relu(-left - forgiven).sum()
    return jnp.where(is_better, plain, flows)


def _sweep(
    env: CapacityExpansion,
    spare: PerRegion,
    flows: PerLine,
    limit: PerLine,
    least: Scalar,
    forgiven: PerRegion,
) -> tuple[PerRegion, PerLine]:
    """Line by line, from the cheapest, an end with power to spare helps one that is short."""
    expense = env.config.installcost.transmission
    order = index_table(np.argsort([expense[line] for line in env.config.tlcap], kind="stable"))
    starts, ends = env.line_starts, env.line_ends

    def helped(line: Array, start: Array, end: Array, at_start: Scalar, at_end: Scalar) -> Scalar:
        sign = jnp.where(at_end < at_start, 1, -1)
        need, offer = -jnp.minimum(at_start, at_end), jnp.maximum(at_start, at_end)
        is_short = need > jnp.where(sign > 0, forgiven[end], forgiven[start])
        flow = sign * flows[line]
        most = jnp.minimum(flow + offer, limit[line])
        raised = _past_dead_band(jnp.minimum(flow + need, most), most, least)
        return jnp.where(is_short & (raised > flow), sign * raised, flows[line])

    if len(order) <= _FEW:
        left, sent = list(spare), list(flows)
        for line in order:
            start, end = starts[line], ends[line]
            sent[line] = helped(line, start, end, left[start], left[end])
            left[start] -= sent[line] - flows[line]
            left[end] += sent[line] - flows[line]
        return jnp.stack(left), jnp.stack(sent)

    def step(left: PerRegion, row: tuple[Array, Array, Array]) -> tuple[PerRegion, Scalar]:
        line, start, end = row
        flow = helped(line, start, end, left[start], left[end])
        change = flow - flows[line]
        return left.at[jnp.stack([start, end])].add(jnp.stack([-change, change])), flow

    spare, swept = short_scan(step, spare, (order, starts[order], ends[order]))
    return spare, swept[index_table(np.argsort(order))]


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
    return jax.lax.scan(build, missing, kinds, unroll=_FEW)[1][jnp.argsort(order)]
