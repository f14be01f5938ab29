"""A priority list for real fleets, whose units are slow to start and dear to restart."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import relu
from jaxtyping import Array

from jaxsafe.core.structs import as_float
from jaxsafe.envs.operations.allocation import fill_in_order, share
from jaxsafe.envs.operations.unit_commitment.env import UnitCommitment, required_reserve
from jaxsafe.envs.operations.unit_commitment.prices import curve_expense, pieces, start_price
from jaxsafe.envs.operations.unit_commitment.types import PerUnit
from jaxsafe.envs.operations.unit_commitment.types import UnitCommitmentParams as Params

#: Rounding must not take a request past a ramp limit.
CAUTION = 0.999
# The price of a start is spread over this many hours at full output.
_PAYBACK_HOURS = 12
# A quadratic expense is dispatched in this many steps.
_STEPS = 8
# Output is raised by this share of the load, so that rounding sheds none.
_SPARE = 1e-5


def look_ahead(
    env: UnitCommitment,
    params: Params,
    time: Array,
    history: Array,
    last: PerUnit,
    load: Array,
    renewables: Array,
) -> tuple[PerUnit, PerUnit]:
    """Commitment and output, for the total `load` and `renewables` of each hour in view."""
    ahead, was_on = np.arange(len(load)), env.commitment_in(history) > 0
    net, reserve = relu(load - renewables), required_reserve(load, time + ahead, params)
    need = jnp.where((ahead == 0) | (time + ahead < env.horizon), net + reserve, 0)

    too_new = env.timing_breaches(history, jnp.zeros_like(last))[0] > 0
    resting = env.timing_breaches(history, jnp.ones_like(last))[1] > 0
    bound = too_new if params.must_run is None else too_new | (params.must_run > 0)
    held = bound | (was_on & (last > params.SD))
    is_usable = was_on | ~(resting | (params.P_min > params.SU))
    least = jnp.where(was_on, jnp.maximum(params.P_min, last - CAUTION * params.RD), params.P_min)
    first = jnp.where(was_on, last + CAUTION * params.RU, _below(params.SU, params))
    reach = is_usable * jnp.minimum(params.P_max, first + ahead[:, None] * CAUTION * params.RU)

    merit = jnp.argsort(jnp.where(bound, -jnp.inf, _prices(env, params, history, need.max())))
    is_needed = jax.vmap(fill_in_order, (0, 0, None))(need, reach, merit) > 0
    # A unit starts in time to be at full output, and stays if it could not be back in time.
    lead = jnp.ceil(share(relu(params.P_max - params.SU), params.RU))
    notice = lead + was_on * as_float(env.config.DT)
    wanted = bound | (is_needed & (ahead[:, None] <= notice)).any(axis=0)

    def dispatch(wanted: Array) -> tuple[Array, PerUnit]:
        on = wanted | held
        floor = on * least
        rest = net[0] + _SPARE * load[0] * (net[0] > 0) - floor.sum()
        power = floor + _fill(params, rest, floor, on * reach[0], is_leaving=~wanted)
        return on, power

    # Ramps and least outputs can leave this hour's reserve or the next hour's load uncovered.
    on, power = dispatch(wanted)
    short = power.sum() + relu(net[0] - power.sum()) + (need - net)[0] - (on * reach[0]).sum()
    wanted |= fill_in_order(short, ~on * reach[0], merit) > 0
    if len(load) > 1:
        on, power = dispatch(wanted)
        short = need[1] - (on * jnp.minimum(params.P_max, power + CAUTION * params.RU)).sum()
        wanted |= fill_in_order(short, ~on * reach[1], merit) > 0
    on, power = dispatch(wanted)
    return as_float(on), power


def _below(limit: PerUnit, params: Params) -> PerUnit:
    """An output that rounding cannot take past `limit`."""
    return params.P_min + CAUTION * (limit - params.P_min)


def _prices(env: UnitCommitment, params: Params, history: Array, peak: Array) -> PerUnit:
    """What a MWh costs at full output, or at the `peak` if that is less, with part of a start."""
    full = jnp.where(peak > 0, jnp.clip(peak, params.P_min, params.P_max), params.P_max)
    hourly = params.a * full**2 + params.b * full + params.c
    if params.fuel_points is not None:
        hourly += curve_expense(params.fuel_points, full)
    has_steps = params.start_costs is not None or params.cold_cost is not None
    start = start_price(env.hours_off_in(history) if has_steps else None, env.config.DT, params)
    return share(hourly + (1 - env.commitment_in(history)) * start / _PAYBACK_HOURS, full)


def _fill(params: Params, need: Array, low: PerUnit, high: PerUnit, is_leaving: Array) -> PerUnit:
    """Spread `need` between `low` and `high` by marginal price, and last over units that leave."""
    high = jnp.clip(high, low, low + relu(need))
    edges = low[:, None] + (high - low)[:, None] * as_float(np.linspace(0, 1, _STEPS + 1))
    middles = (edges[:, 1:] + edges[:, :-1]) / 2
    prices = params.b[:, None] + 2 * params.a[:, None] * middles
    if params.fuel_points is not None:
        begins, ends, slopes = (x[:, None] for x in pieces(params.fuel_points))
        is_on_line = (begins <= middles[..., None]) & (middles[..., None] < ends)
        prices += jnp.where(is_on_line, slopes, 0).sum(axis=-1)
    order = jnp.lexsort((prices.ravel(), jnp.repeat(is_leaving, _STEPS)))
    return fill_in_order(need, jnp.diff(edges).ravel(), order).reshape(middles.shape).sum(axis=1)
