"""The last layer of a model-based policy: it meets the load, and finds the angles that carry it.

The rescaling is the power balance layer of Chen, Tanneau and Van Hentenryck (E2ELR, 2023).
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.nn import relu
from jaxtyping import Array, Float

from jaxsafe.core.structs import as_float
from jaxsafe.envs.operations.allocation import fill_in_order, portion, share
from jaxsafe.envs.operations.base import clamp
from jaxsafe.envs.operations.groups import GroupSum
from jaxsafe.envs.operations.network import Range, reading, to_action
from jaxsafe.envs.operations.unit_commitment.env import UnitCommitment, required_reserve
from jaxsafe.envs.operations.unit_commitment.prices import curve_expense
from jaxsafe.envs.operations.unit_commitment.shield import dispatch, output_limits
from jaxsafe.envs.operations.unit_commitment.types import PerUnit
from jaxsafe.envs.operations.unit_commitment.types import UnitCommitmentParams as Params

# The angles take a dense inverse. In a larger network the policy sets them itself.
_MOST_BUSES = 2_000
# Units are called for the reserve too, if missing it costs this many times the dearest unit's MWh.
_DEAR = 2
# The parameters that the head reads.
_FIELDS = (
    *("P_min", "P_max", "RU", "RD", "SU", "SD", "must_run"),
    *("R", "reserve_share", "reserves", "Pi_min", "Pi_max"),
)


def constants_of(env: UnitCommitment, params: Params) -> dict[str, Array]:
    prices, given = _full_load_prices(params), vars(params)
    constants = {name: as_float(given[name]) for name in _FIELDS if given[name] is not None}
    constants["merit"] = jnp.argsort(prices).astype(jnp.int32)
    constants["keeps_reserve"] = as_float(_DEAR * prices.max() < params.C_RP)
    if env.config.num_line and env.config.num_bus <= _MOST_BUSES:
        constants["angles"] = _inverse_laplacian(env, params.B)
    return constants


def meet_the_load(
    env: UnitCommitment, obs: Array, time: Array, action: Array, constants: Mapping[str, Array]
) -> Array:
    """A unit's setting is read as a share of what its ramps allow in the coming hour."""
    config, buses = env.config, env.config.num_bus
    fields: dict[str, Any] = {name: constants[name] for name in _FIELDS if name in constants}
    params, merit = dataclasses.replace(env.default_params, **fields), constants["merit"]
    sizes = [sum(config.history_lengths), config.forecast_length * buses, config.num_gen]
    history, demand, last, rest = jnp.split(reading(obs), np.cumsum(sizes))
    switch, setting, angles = jnp.split(action, [config.num_gen, 2 * config.num_gen])
    history, demand, free = as_float(history > 0.5), relu(demand[:buses]), relu(-demand[:buses])
    if config.renewables is not None:
        free += relu(rest[buses * config.networked :][:buses])
    was_on, load = env.commitment_in(history) > 0, demand.sum() - free.sum()
    last = jnp.where(was_on, relu(last), 0)
    limits = output_limits(env, params, was_on, last)

    def reach(is_asked: Array) -> tuple[PerUnit, Range]:
        """A unit that is to stop, and cannot yet, keeps to the way down."""
        on, most = dispatch(env, params, history, last, limits, is_asked, limits.high)
        return on, Range(on * limits.low, on * most)

    # Where the units that are asked for cannot carry the load, running ones stay, and others start.
    is_asked = switch >= (0 if config.scale_action else 0.5)
    need = relu(load) + constants["keeps_reserve"] * required_reserve(demand.sum(), time, params)
    most = reach(is_asked)[1].high
    more = reach(jnp.ones_like(is_asked))[1].high - most
    rooms = jnp.concatenate([was_on * more, ~was_on * more])
    called = fill_in_order(need - most.sum(), rooms, jnp.append(merit, merit + len(merit)))
    on, (low, high) = reach(is_asked | (called.reshape(2, -1) > 0).any(axis=0))

    span: tuple[Any, Any] = (-1, 1) if config.scale_action else (params.P_min, params.P_max)
    power = low + share(setting - span[0], as_float(span[1] - span[0])) * (high - low)
    missing = load - power.sum()
    room = jnp.where(missing > 0, high, low) - power
    power += portion(jnp.abs(missing), jnp.abs(room.sum())) * room

    if "angles" in constants:
        supply = GroupSum(env.bus_of_unit, buses)(power) + free
        served = jnp.minimum(supply.sum(), demand.sum())
        exports = served * (share(supply, supply.sum()) - share(demand, demand.sum()))
        flow = jnp.matmul(constants["angles"], exports[1:], precision="highest")
        flow, ends = env.first_angle(params) + flow, (params.Pi_min[1:], params.Pi_max[1:])
        angles = to_action(flow, *ends, angles) if config.scale_action else clamp(flow, *ends)
    if not config.scale_action:
        return jnp.concatenate([on, clamp(power, *span), angles])
    setting = to_action(power, params.P_min, params.P_max, setting)
    return jnp.concatenate([2 * on - 1, setting, angles])


def _full_load_prices(params: Params) -> PerUnit:
    hourly = params.a * params.P_max**2 + params.b * params.P_max + params.c
    if params.fuel_points is not None:
        hourly += curve_expense(params.fuel_points, params.P_max)
    return share(hourly, params.P_max)


def _inverse_laplacian(env: UnitCommitment, susceptance: Array) -> Float[Array, "others others"]:
    """From the exports of the other buses to their angles from the first, by a DC power flow."""
    ends, laplacian = (env.from_bus, env.to_bus), jnp.zeros((env.config.num_bus,) * 2)
    for one, other in (ends, ends[::-1]):
        laplacian = laplacian.at[one, one].add(susceptance).at[one, other].add(-susceptance)
    # A slight leak keeps an island's angles finite.
    own = jnp.abs(jnp.diag(laplacian))
    return jnp.linalg.inv((laplacian + jnp.diag(jnp.where(own > 0, 1e-6 * own, 1)))[1:, 1:])
