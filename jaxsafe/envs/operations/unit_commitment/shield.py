"""The shield of unit commitment: allowed switches, outputs within the ramps, and then angles."""

import jax.numpy as jnp
import numpy as np
from jax.nn import relu
from jaxtyping import Array

from jaxsafe.core.structs import ROUNDING, as_float
from jaxsafe.envs.control.fusion import materialised
from jaxsafe.envs.operations.base import clamp, from_unit_box
from jaxsafe.envs.operations.groups import GroupSum
from jaxsafe.envs.operations.network import Network, Range, reading, to_action
from jaxsafe.envs.operations.unit_commitment.env import UnitCommitment
from jaxsafe.envs.operations.unit_commitment.types import PerBus, PerUnit
from jaxsafe.envs.operations.unit_commitment.types import UnitCommitmentParams as Params
from jaxsafe.envs.operations.units import ACTION_STEP


def safe_action(env: UnitCommitment, obs: Array, action: Array, params: Params) -> Array:
    """A running unit may always hold its output, so no hour can leave the next without a way."""
    config = env.config
    sizes = [sum(config.history_lengths), config.forecast_length * config.num_bus, config.num_gen]
    history, demand, last, rest = jnp.split(obs, np.cumsum(sizes))
    switch, setting, angles = jnp.split(action, [config.num_gen, 2 * config.num_gen])
    is_asked, power = switch >= 0.5, setting
    if config.scale_action:
        is_asked, power = switch >= 0, from_unit_box(setting, params.P_min, params.P_max)

    is_on, output = _dispatch(env, params, as_float(history > 0.5), reading(last), is_asked, power)
    on, output = materialised((as_float(is_on), output))
    is_on = on > 0
    switch = jnp.where(is_on == is_asked, switch, jnp.where(is_on, 1, -int(config.scale_action)))
    entry = output
    if config.scale_action:
        entry = to_action(output, params.P_min, params.P_max, setting)
    setting = jnp.where(is_on & (output != power), entry, setting)

    if config.num_line:
        supply = GroupSum(env.bus_of_unit, config.num_bus)(jnp.where(is_on, output, 0))
        supply += relu(reading(-demand[: config.num_bus]))
        if config.renewables is not None:
            supply += relu(reading(rest[config.num_bus : 2 * config.num_bus]))
        angles = _angles(env, params, angles, supply)
    return jnp.concatenate(materialised([switch, setting, angles]))


def _dispatch(
    env: UnitCommitment,
    params: Params,
    history: Array,
    last: PerUnit,
    is_asked: Array,
    power: PerUnit,
) -> tuple[Array, PerUnit]:
    """Which units run, and the output that each would have."""
    was_on = env.commitment_in(history) > 0
    last = jnp.where(was_on, relu(last), 0)
    most = last + jnp.where(was_on, params.RU, params.SU)
    least = last - params.RD

    is_wanted = is_asked & (params.P_min - most <= ROUNDING / 2 * most)
    if params.must_run is not None:
        is_wanted |= params.must_run > 0
    too_new, resting = (x > 0 for x in env.timing_breaches(history, as_float(is_wanted)))
    is_kept = (is_wanted & ~resting) | too_new
    # A unit that is too high to stop heads for the output from which it can.
    winds_down = ~is_kept & (last - params.SD > ROUNDING * last)
    power = jnp.where(winds_down & (power > params.SD), params.SD, power)

    if env.config.scale_action:
        # An entry is rounded to a share of its range, which a small output is not forgiven.
        step = ACTION_STEP * (params.P_max - params.P_min)
        most -= relu(step - ROUNDING / 2 * most)
        least += relu(step - ROUNDING / 2 * last)
    return is_kept | winds_down, clamp(clamp(power, least, most), params.P_min, params.P_max)


def _angles(env: UnitCommitment, params: Params, asked: Array, supply: PerBus) -> Array:
    """The angle entries, such that no line is overloaded and no bus exports more than `supply`."""
    config, first = env.config, env.first_angle(params)
    stiffness = np.array(config.B, float)
    leeway = np.subtract(config.F_max or [], config.F_min or []) / np.abs(stiffness).clip(1e-30)
    network = Network(config.num_bus, env.from_bus, env.to_bus, stiffness, leeway)

    low, high = params.Pi_min[1:], params.Pi_max[1:]
    reach = jnp.maximum(jnp.maximum(-low, high).max(), jnp.abs(first))
    angles = from_unit_box(asked, low, high) if config.scale_action else asked
    angles, *box = (jnp.pad(x - first, (1, 0)) for x in (angles, low, high))
    susceptance = jnp.where(params.B == 0, 1, params.B)
    ends = params.F_min / susceptance, params.F_max / susceptance
    lines = Range(
        jnp.where(params.B == 0, -4 * reach, jnp.minimum(*ends)),
        jnp.where(params.B == 0, 4 * reach, jnp.maximum(*ends)),
    )
    margin = network.export_margin(params.B, reach)
    # A bus may dump all that reaches it, which is less than this.
    exports = Range(-4 / ROUNDING * margin, supply)
    fitted = network.fit(angles, params.B, reach, Range(*box), lines, exports)
    # With too little power to give each bus its margin, only level angles are safe.
    fitted = first + jnp.where(supply.sum() > 2 * margin.sum(), fitted, 0)[1:]
    return to_action(fitted, low, high, asked) if config.scale_action else clamp(fitted, low, high)
