"""Merit order: run the cheapest units that cover the demand in view and the reserve."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.nn import relu
from jaxtyping import Array

from jaxsafe.core.structs import as_float
from jaxsafe.envs.operations.allocation import fill_in_order, power_flow_angles, share
from jaxsafe.envs.operations.groups import GroupSum
from jaxsafe.envs.operations.unit_commitment.env import UnitCommitment, ramp_limits
from jaxsafe.envs.operations.unit_commitment.lookahead import CAUTION, look_ahead
from jaxsafe.envs.operations.unit_commitment.types import UnitCommitmentParams as Params

#: Units are committed for the peak of this many hours.
HOURS_AHEAD = 4
_FAR = 4


def merit_order(env: UnitCommitment, obs: Array, time: Array, params: Params) -> Array:
    """On a network, it asks for the angles of the power flow, scaled down to fit the lines."""
    config = env.config
    ends = np.cumsum([sum(config.history_lengths), config.forecast_length * config.num_bus])
    history, demand, rest = jnp.split(obs, ends)
    history, last = jnp.round(history.clip(0, 1)), rest[: config.num_gen]
    demand = demand.reshape(-1, config.num_bus)
    renewables = jnp.zeros_like(demand)
    if config.renewables is not None:
        renewables = relu(rest[-demand.size :].reshape(demand.shape))
    if config.extensions:
        totals = demand.sum(axis=1), renewables.sum(axis=1)
        on, power = look_ahead(env, params, time, history, last, *totals)
    else:
        on, power = _cover_peak(env, params, history, last, demand)

    blocks = [on, power, _angles(env, params, power, demand[0], renewables[0])]
    if config.scale_action:
        ranges: list[Any] = [(0, 1), (params.P_min, params.P_max), (params.Pi_min, params.Pi_max)]
        blocks = [2 * share(x - a, b - a) - 1 for x, (a, b) in zip(blocks, ranges, strict=True)]
    return jnp.concatenate([*blocks[:2], blocks[2][1:]] if config.networked else blocks[:2])


def _cover_peak(
    env: UnitCommitment, params: Params, history: Array, last: Array, demand: Array
) -> tuple[Array, Array]:
    """Commitment and output, for an instance with only the keys that SafeOR-Gym has."""
    was_on = env.commitment_in(history)
    peak = demand[:HOURS_AHEAD].sum(axis=1).max() + params.R
    # A unit is priced at full output, or at the peak if it is far larger than that.
    full = jnp.where((peak > 0) & (params.P_max > _FAR * peak), peak, params.P_max)
    marginal = params.b + params.a * full
    merit = jnp.argsort(marginal + share(params.c, full))

    wanted = fill_in_order(peak, params.P_max, merit) > 0
    too_new = env.timing_breaches(history, jnp.zeros_like(was_on))[0] > 0
    resting = env.timing_breaches(history, jnp.ones_like(was_on))[1] > 0
    too_high = (was_on > 0) & (last > params.SD)
    cannot_start = resting | ((was_on == 0) & (params.P_min > params.SU))
    on = as_float((wanted & ~cannot_start) | too_new | too_high)

    rise, fall = ramp_limits(was_on, on, params)
    least = on * jnp.maximum(params.P_min, last - CAUTION * fall)
    most = jnp.where(wanted, on * jnp.minimum(params.P_max, last + CAUTION * rise), least)
    need = demand[0].sum() - least.sum()
    return on, least + fill_in_order(need, relu(most - least), jnp.argsort(marginal))


def _angles(
    env: UnitCommitment, params: Params, power: Array, demand: Array, renewables: Array
) -> Array:
    if not env.config.networked:
        return params.pi0
    output = GroupSum(env.bus_of_unit, len(demand))(power)
    if env.config.renewables is not None:
        # Each bus uses its own renewables first, and sends on what the others still lack.
        used = jnp.minimum(renewables, relu(demand))
        demand, spare = demand - used, renewables - used
        output += spare * jnp.clip(share(demand.sum() - output.sum(), spare.sum()), 0, 1)
    # Output and load are scaled down to whichever total is smaller.
    served = CAUTION * jnp.minimum(output.sum(), demand.sum())
    sent = served * (share(output, output.sum()) - share(demand, demand.sum()))
    angles = power_flow_angles(sent, env.from_bus, env.to_bus, params.B)
    flows, first = (
        params.B * (angles[env.from_bus] - angles[env.to_bus]),
        env.first_angle(params),
    )
    strains = (
        share(flows, jnp.where(flows > 0, params.F_max, params.F_min)),
        share(angles, jnp.where(angles > 0, params.Pi_max, params.Pi_min) - first),
    )
    return first + angles / jnp.maximum(jnp.concatenate(strains).max() / CAUTION, 1)
