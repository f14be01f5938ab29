"""Merit order: the cheapest generators cover the hour's load, and batteries only hold their own."""

import jax.numpy as jnp
from jax.nn import relu
from jaxtyping import Array

from jaxsafe.envs.operations.allocation import fill_in_order, power_flow_angles, share
from jaxsafe.envs.operations.grid_storage.env import GridStorage, seen_tripped
from jaxsafe.envs.operations.grid_storage.types import GridStorageParams as Params
from jaxsafe.envs.operations.groups import GroupSum

# Rounding must not leave a surplus, overload a line or empty a battery.
_CAUTION = 0.999


def merit_order(env: GridStorage, obs: Array, time: Array, params: Params) -> Array:
    """Flows are scaled down to fit the lines. What is still missing is shed or bought."""
    buses, lines = len(params.BatteryUpLimit), len(params.is_live)
    params = params.replace(is_live=params.is_live & ~seen_tripped(obs, params))
    soc, _, window = jnp.split(obs[:-1], [buses, 2 * buses + 3 * lines])
    # After the first step, the published window starts with the hour just served.
    coming = 0 if env.corrections.show_coming_hour else jnp.minimum(time, 1)
    demand = relu(window.reshape(buses, -1).at[:, coming].get(mode="clip"))

    charge, discharge = _hold(params, soc * params.BatteryUpLimit)
    load = relu(demand + charge - discharge)
    load = jnp.minimum(_CAUTION * load, load - _flow_rounding(env, params))

    low, high = params.GeneratorLowerLimit, params.GeneratorUpperLimit
    at_bus = GroupSum(env.bus_of_generator, buses)
    order = jnp.argsort(share(_fuel(params, high) - _fuel(params, low), high - low))
    output = at_bus(low + fill_in_order(load.sum() - low.sum(), high - low, order))
    angles, exports = _transfer(env, params, output - load * share(output.sum(), load.sum()))

    homes = env.bus_of_generator
    used = share(load + exports - at_bus(low), at_bus(high - low)).clip(0, 1)[homes]
    missing = relu(load + exports - at_bus(low + used * (high - low)))
    bought = jnp.where(params.Kslack <= params.Kls, params.smax / 2, 0)
    shed = jnp.minimum(relu(missing - bought), demand)
    blocks = (low + used * (high - low), charge, discharge, shed, angles[1:])
    ranges = zip(blocks, env.action_ranges(params).values(), strict=True)
    return jnp.concatenate([2 * share(x - a, b - a) - 1 for x, (a, b) in ranges])


def _hold(params: Params, energy: Array) -> tuple[Array, Array]:
    """The least charge and discharge that keep each battery within its limits."""
    efficiency = params.ChargeEfficiency
    charge, discharge = params.LowerBatteryChargeRate, params.LowerBatteryDischargeRate
    coming = params.CarryOverRate * energy + efficiency * charge - discharge / efficiency
    # A battery may be far larger than anything that it will hold.
    most = params.BatteryLowLimit + energy + params.PowerDemandAtBus.sum(axis=1).max()
    margin = (1 - _CAUTION) * jnp.minimum(params.BatteryUpLimit, most)
    charge += relu(params.BatteryLowLimit + margin - coming) / efficiency
    discharge += relu(coming + margin - params.BatteryUpLimit) * efficiency
    return (
        jnp.minimum(charge, params.UpperBatteryChargeRate),
        jnp.minimum(discharge, params.UpperBatteryDischargeRate),
    )


def _flow_rounding(env: GridStorage, params: Params) -> Array:
    """More than the error of the solved angles can bring to a bus, even to one without load."""
    buses, susceptance = len(params.BatteryUpLimit), jnp.abs(params.LineSusceptance)
    ends = (GroupSum(bus, buses)(susceptance) for bus in (env.first_bus, env.second_bus))
    return 2e-6 * params.ThetaMax * (sum(ends) + susceptance.max(initial=0))


def _fuel(params: Params, power: Array) -> Array:
    return jnp.polyval(params.GeneratorCost[::-1], power)


def _transfer(env: GridStorage, params: Params, wanted: Array) -> tuple[Array, Array]:
    """Angles that export as large a share of `wanted` as the lines carry, and those exports."""
    first, second, buses = env.first_bus, env.second_bus, len(wanted)
    direction = 1 if env.corrections.flow_feeds_second_bus else -1
    susceptance = jnp.where(params.is_live, params.LineSusceptance, 0)
    angles = direction * power_flow_angles(wanted, first, second, susceptance)
    difference = jnp.where(params.is_live, angles[first] - angles[second], 0)
    limit = jnp.where(difference > 0, params.LineUpperVoltageAngle, params.LineLowerVoltageAngle)
    strains = (
        share(difference, limit),
        jnp.abs(susceptance * difference) / params.LinePowerFlowLimit,
        share(jnp.abs(angles), params.ThetaMax),
    )
    scale = 1 / jnp.maximum(jnp.concatenate(strains).max() / _CAUTION, 1)
    sent = direction * scale * susceptance * difference
    return scale * angles, GroupSum(first, buses)(sent) - GroupSum(second, buses)(sent)
