"""The shield of unit commitment: allowed switches, outputs within the ramps, and then angles."""

import jax.numpy as jnp
import numpy as np
from jax.nn import relu
from jaxtyping import Array

from jaxsafe.core.runtime.fusion import materialised
from jaxsafe.core.structs import ROUNDING, as_float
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

    history = as_float(history > 0.5)
    was_on = env.commitment_in(history) > 0
    last = jnp.where(was_on, relu(reading(last)), 0)
    limits = output_limits(env, params, was_on, last)
    on, output = materialised(dispatch(env, params, history, last, limits, is_asked, power))

    if config.num_line:
        buses, network = config.num_bus, _network(env)
        free = relu(reading(-demand[:buses]))
        if config.renewables is not None:
            free += relu(reading(rest[buses : 2 * buses]))
        # With less power than this, some bus would go without its margin against rounding.
        trickle = 2 * network.export_margin(params.B, _reach(env, params)).sum()
        if not _can_be_level(env):
            is_dark = (on * output).sum() + free.sum() < 2 * trickle
            largest = jnp.argmax(jnp.where(was_on | (on > 0), limits.high, -1))
            is_kept = is_dark & (np.arange(config.num_gen) == largest) & (was_on | (on > 0))
            on = jnp.where(is_kept, 1, on)
            output = jnp.where(is_kept, clamp(jnp.maximum(output, 3 * trickle), *limits), output)
        supply = GroupSum(env.bus_of_unit, buses)(on * output) + free
        angles = _angles(env, params, network, angles, supply, supply.sum() > trickle)

    is_on, entry = on > 0, output
    if config.scale_action:
        entry = to_action(output, params.P_min, params.P_max, setting)
    switch = jnp.where(is_on == is_asked, switch, jnp.where(is_on, 1, -int(config.scale_action)))
    setting = jnp.where(is_on & (output != power), entry, setting)
    return jnp.concatenate(materialised([switch, setting, angles]))


def output_limits(env: UnitCommitment, params: Params, was_on: Array, last: PerUnit) -> Range:
    """Of each unit, if it runs in the coming hour."""
    least, most = last - params.RD, last + jnp.where(was_on, params.RU, params.SU)
    if env.config.scale_action:
        # An entry is rounded to a share of its range, which a small output is not forgiven.
        step = ACTION_STEP * (params.P_max - params.P_min)
        most -= relu(step - ROUNDING / 2 * most)
        least += relu(step - ROUNDING / 2 * last)
    return Range(*(clamp(x, params.P_min, params.P_max) for x in (least, most)))


def dispatch(
    env: UnitCommitment,
    params: Params,
    history: Array,
    last: PerUnit,
    limits: Range,
    is_asked: Array,
    power: PerUnit,
) -> tuple[PerUnit, PerUnit]:
    """Which units run, and the output that each would have."""
    most = last + jnp.where(env.commitment_in(history) > 0, params.RU, params.SU)
    is_wanted = is_asked & (params.P_min - most <= ROUNDING / 2 * most)
    if params.must_run is not None:
        is_wanted |= params.must_run > 0
    too_new, resting = (x > 0 for x in env.timing_breaches(history, as_float(is_wanted)))
    is_kept = (is_wanted & ~resting) | too_new
    # A unit that is too high to stop heads for the output from which it can.
    winds_down = ~is_kept & (last - params.SD > ROUNDING * last)
    power = jnp.where(winds_down & (power > params.SD), params.SD, power)
    return as_float(is_kept | winds_down), clamp(power, *limits)


def _network(env: UnitCommitment) -> Network:
    config = env.config
    stiffness = np.array(config.B, float)
    leeway = np.subtract(config.F_max or [], config.F_min or []) / np.abs(stiffness).clip(1e-30)
    return Network(config.num_bus, env.from_bus, env.to_bus, stiffness, leeway)


def _reach(env: UnitCommitment, params: Params) -> Array:
    """The largest size of an angle."""
    ends = [params.Pi_min[1:], params.Pi_max[1:], env.first_angle(params)[None]]
    return jnp.abs(jnp.concatenate(ends)).max()


def _can_be_level(env: UnitCommitment) -> bool:
    """Whether an action can ask for exactly equal angles, as a network without power needs.

    If not, the last unit is kept running. A scaled entry is exact in the middle of its range.
    """
    config = env.config
    return not (config.scale_action and np.add(config.Pi_min or 0, config.Pi_max or 0).any())


def _angles(
    env: UnitCommitment,
    params: Params,
    network: Network,
    asked: Array,
    supply: PerBus,
    has_power: Array,
) -> Array:
    """The angle entries, such that no line is overloaded and no bus exports more than `supply`."""
    config, first, reach = env.config, env.first_angle(params), _reach(env, params)
    low, high = params.Pi_min[1:], params.Pi_max[1:]
    angles = from_unit_box(asked, low, high) if config.scale_action else asked
    angles, *box = (jnp.pad(x - first, (1, 0)) for x in (angles, low, high))
    susceptance = jnp.where(params.B == 0, 1, params.B)
    ends = params.F_min / susceptance, params.F_max / susceptance
    lines = Range(
        jnp.where(params.B == 0, -4 * reach, jnp.minimum(*ends)),
        jnp.where(params.B == 0, 4 * reach, jnp.maximum(*ends)),
    )
    # A bus may dump all that reaches it, which is less than this.
    exports = Range(-4 * reach * network.at_ends(jnp.abs(params.B)), supply)
    fitted = network.fit(angles, params.B, reach, Range(*box), lines, exports)
    fitted = first + jnp.where(has_power, fitted, 0)[1:]
    return to_action(fitted, low, high, asked) if config.scale_action else clamp(fitted, low, high)
