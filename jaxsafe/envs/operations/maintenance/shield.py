"""The shield: keep a day free for every coming service, and meet demand with what is running."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxsafe.core.runtime.loops import short_scan
from jaxsafe.core.structs import Scalar
from jaxsafe.envs.operations.allocation import share
from jaxsafe.envs.operations.base import clamp
from jaxsafe.envs.operations.maintenance.env import REQUEST_THRESHOLD, Maintenance
from jaxsafe.envs.operations.maintenance.types import Flags
from jaxsafe.envs.operations.maintenance.types import MaintenanceParams as Params

Calendar = Float[Array, " days"]

#: Services are booked this many days ahead, or this many times the longest if that is more.
DAYS_AHEAD, SERVICES_AHEAD = 16, 4
#: Under scenarios, demand may pass its forecast by this share.
FORECAST_MARGIN = 0.2
# Days on which a service does not fit are told apart to this fraction of its capacity.
_GRADES = 256
# Up to this many compressors, comparing all pairs is faster than sorting.
_FEW = 8
_LARGEST = 1e30


def keep_to_calendar(env: Maintenance, obs: Array, action: Array, params: Params) -> Array:
    """Where deadlines are hidden, it takes the earliest."""
    count = len(params.capacity)
    service, levels = action[:count], action[count:]
    demand = clamp(obs[: env.config.window], 0, _LARGEST)
    requested = service > REQUEST_THRESHOLD
    in_service = _services(env, obs, requested, _spare(env, demand, params), params)

    levels = _balanced(levels, jnp.append(~in_service, True), demand[0], params)
    return jnp.concatenate([jnp.where(in_service == requested, service, in_service), levels])


def _balanced(levels: Array, is_on: Array, demand: Scalar, params: Params) -> Array:
    """Loads and the purchase. The most efficient rises first and falls last; gas is bought last."""

    def lower(gap: Scalar, source: tuple[Scalar, Scalar]) -> tuple[Scalar, Scalar]:
        size, level = source
        lowered = clamp(level + share(gap, size), 0, level)
        return gap + (level - lowered) * size, lowered

    def lift(gap: Scalar, source: tuple[Scalar, Scalar]) -> tuple[Scalar, Scalar]:
        size, level = source
        lifted = clamp(level + share(gap, size), level, 1)
        return gap + (level - lifted) * size, lifted

    merit = jnp.append(jnp.argsort(params.specific_energy), len(params.capacity))
    sizes = jnp.where(is_on, jnp.append(params.capacity, params.max_purchase), 0)[merit]
    levels = jnp.where(is_on, levels, 0)[merit]
    gap = demand - jnp.sum(levels * sizes)
    levels = short_scan(lower, gap, (sizes, levels), reverse=True)[1]
    return short_scan(lift, gap, (sizes, levels))[1][jnp.argsort(merit)]


def _spare(env: Maintenance, demand: Array, params: Params) -> Calendar:
    """The capacity that may be in service on each day from today on."""
    longest = max(compressor.mttr for compressor in env.config.compressors)
    days = max(DAYS_AHEAD, SERVICES_AHEAD * longest)
    most = params.capacity.sum() + params.max_purchase
    unseen = jnp.full(max(days - len(demand), 0), params.demand.max())
    demand = jnp.concatenate([demand[:days], unseen])
    if params.scenarios is not None:
        # Scenarios leave room for the largest compressor, unless the instance does not.
        ceiling = jnp.maximum(most - params.capacity.max(), params.demand.max())
        high = jnp.minimum(demand * (1 + FORECAST_MARGIN), jnp.maximum(ceiling, demand))
        demand = jnp.where(np.arange(days) == 0, demand, high)
    return most - demand + params.mismatch_tolerance / 2


def _services(
    env: Maintenance, obs: Array, requested: Flags, spare: Calendar, params: Params
) -> Flags:
    """Book each next service as late as it fits, then grant the requests that fit beside them."""
    days, day = len(spare), np.arange(len(spare), dtype=np.int32)
    longest = max(compressor.mttr for compressor in env.config.compressors)
    plant = jnp.round(obs[2 * env.config.window :].clip(-1e6, 1e6)).astype(jnp.int32)
    left, age, may_service = plant.reshape(3, -1)
    deadline = jnp.maximum(params.mttf - params.deadline_spread * env.hidden_deadlines, 1)
    is_ready = (may_service > 0) & (age > 0) & (left == 0)
    left = jnp.where(is_ready & (age >= deadline), params.mttr, left)
    is_down, is_ready = left > 0, is_ready & (left == 0)
    age = jnp.where(is_down, -left, age)
    first = jnp.where(is_ready, 0, jnp.maximum(jnp.maximum(params.mntr, 1) - age, 1))
    last = jnp.maximum(deadline - age, first)
    is_asked = requested & is_ready

    def taken(start: Array | int, length: Array, size: Array) -> Calendar:
        return jnp.where((day >= start) & (day < start + length), size, 0)

    def book(spare: Calendar, unit: Array) -> tuple[Calendar, Array]:
        size, length = params.capacity[unit], params.mttr[unit]
        room, padded = spare, jnp.pad(spare, (0, longest), constant_values=jnp.inf)
        for later in range(1, longest):
            room = jnp.where(later < length, jnp.minimum(room, padded[later : later + days]), room)
        # Where no day fits, the nearest miss is best, but a miss today is certain.
        miss = (share(room, size) - 1).clip(1 - _GRADES, -1 / _GRADES)
        miss = jnp.where((day == 0) & (spare < size), -_GRADES, miss)
        fit = jnp.where(room >= size, 0, miss)
        score = (fit * _GRADES).astype(jnp.int32) * days + day
        best = jnp.where((day >= first[unit]) & (day <= last[unit]), score, -(2**30)).max()
        start = jnp.where(last[unit] < days, best % days, days)
        return spare - taken(start, length, size), start

    def grant(spare: Calendar, job: tuple[Array, ...]) -> tuple[Calendar, Array]:
        unit, start = job
        size, length = params.capacity[unit], params.mttr[unit]
        moved = spare + taken(start, length, size) - taken(0, length, size)
        begins = (start == 0) | (is_asked[unit] & ((moved >= 0) | (day >= length)).all())
        return jnp.where(begins, moved, spare), begins

    order, place = _ranked(last + params.mttr)
    spare -= jnp.where(day[:, None] < left, params.capacity, 0).sum(axis=1)
    spare, starts = short_scan(book, spare, order, reverse=True)
    begins = short_scan(grant, spare, (order, starts))[1]
    return is_down | begins[place]


def _ranked(keys: Int[Array, " compressors"]) -> tuple[Array, Array]:
    """The order that sorts `keys`, and each key's place in it."""
    if len(keys) > _FEW:
        order = jnp.argsort(keys)
        return order, jnp.argsort(order)
    index = np.arange(len(keys), dtype=np.int32)
    keys = keys * len(keys) + index
    place = (keys[:, None] > keys).sum(axis=1, dtype=jnp.int32)
    return jnp.where(index[:, None] == place, index, 0).sum(axis=1, dtype=jnp.int32), place
