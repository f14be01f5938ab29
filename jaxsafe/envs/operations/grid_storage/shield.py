"""The shield of grid storage: batteries within their limits, then angles, then each balance."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.nn import relu
from jaxtyping import Array

from jaxsafe.core.structs import ROUNDING, as_float
from jaxsafe.envs.control.fusion import materialised
from jaxsafe.envs.operations.base import clamp, from_unit_box
from jaxsafe.envs.operations.grid_storage.env import GridStorage, seen_tripped
from jaxsafe.envs.operations.grid_storage.types import GridStorageParams as Params
from jaxsafe.envs.operations.grid_storage.types import PerBus, PerLine
from jaxsafe.envs.operations.groups import GroupSum
from jaxsafe.envs.operations.network import Network, Range, portion, reading, to_action
from jaxsafe.envs.operations.units import ACTION_STEP


class Rates(NamedTuple):
    charge: PerBus
    discharge: PerBus

    @property
    def intake(self) -> PerBus:
        return self.charge - self.discharge


def safe_action(env: GridStorage, obs: Array, action: Array, params: Params) -> Array:
    buses, lines = len(params.BatteryUpLimit), len(params.is_live)
    demand = relu(reading(obs[2 * buses + 3 * lines : -1 : env.config.DemandForecastHorizon]))
    ranges = list(env.action_ranges(params).values())
    asked = jnp.split(action, env.block_ends)
    power, charge, discharge, shed, angles = (
        from_unit_box(block, *limits) for block, limits in zip(asked, ranges, strict=True)
    )
    energy = clamp(reading(obs[:buses]), -1, 2) * params.BatteryUpLimit
    rates, emptying, filling = materialised(
        _battery_rates(params, energy, Rates(charge, discharge))
    )

    at_bus, homes = GroupSum(env.bus_of_generator, buses), env.bus_of_generator
    low, high = ranges[0]
    least, most, sheddable = at_bus(low), at_bus(high), jnp.minimum(demand, params.dmax_global)
    bearable = Range(
        least - demand - filling.intake,
        most + sheddable + params.smax - demand - emptying.intake,
    )
    network, is_live = _network(env), params.is_live & ~seen_tripped(obs, params)
    susceptance = jnp.where(is_live, params.LineSusceptance, 0)
    reach = jnp.full(buses, params.ThetaMax)
    angles = network.fit(
        jnp.pad(angles, (1, 0)),
        susceptance,
        as_float(params.ThetaMax),
        Range(-reach, reach),
        _line_limits(params, is_live),
        bearable,
    )

    made, cut = at_bus(power), jnp.minimum(shed, demand)
    deficit = demand - cut - made + rates.intake + network.exports(angles, susceptance)
    # What the rounding of the entries can add to a balance, and what of that is forgiven.
    widths = most + params.UpperBatteryChargeRate + params.UpperBatteryDischargeRate
    error = ACTION_STEP * (widths + params.dmax_global)
    error += network.export_margin(params.LineSusceptance, params.ThetaMax) / 4
    slack = Range(2 * error, jnp.maximum(params.smax - 2 * error, 2 * error))
    over = slack.overshoot(deficit, error + ROUNDING / 2 * (demand + made))
    over = materialised(over)
    is_short = over > 0

    # A surplus ends shedding first, and a deficit sheds last.
    relief = jnp.minimum(relu(-over), cut)
    need = jnp.abs(over) - relief
    # Generators that are cheaper than slack replace all of it. Stopping at its limit would leave
    # the bus buying the most that it may, with no gradient to lead away from there.
    is_cheap = at_bus(as_float(_dearest_price(params) > params.Kslack)) == 0
    room = jnp.where(is_short, most - made, made - least)
    used = portion(jnp.where(is_short & is_cheap, deficit - slack.low, need), room)
    power += used[homes] * (jnp.where(is_short[homes], high, low) - power)
    need = relu(need - room)

    end = Rates(*(jnp.where(is_short, *pair) for pair in zip(emptying, filling, strict=True)))
    room = relu(jnp.where(is_short, 1, -1) * (rates.intake - end.intake))
    used = portion(need, room)
    rates = Rates(*(x + used * (y - x) for x, y in zip(rates, end, strict=True)))
    shed = jnp.where(relief > 0, cut - relief, shed + jnp.where(is_short, relu(need - room), 0))

    blocks = zip((power, *rates, shed, angles[1:]), ranges, asked, strict=True)
    return jnp.concatenate(materialised([to_action(x, *ends, entry) for x, ends, entry in blocks]))


def _battery_rates(params: Params, energy: PerBus, asked: Rates) -> tuple[Rates, Rates, Rates]:
    """Rates that keep each battery in its limits: those nearest to `asked`, those that give the
    bus the most, and those that take the most from it."""
    efficiency = params.ChargeEfficiency
    charges = params.LowerBatteryChargeRate, params.UpperBatteryChargeRate
    discharges = params.LowerBatteryDischargeRate, params.UpperBatteryDischargeRate
    margin = 4 * ACTION_STEP * (charges[1] + discharges[1] / efficiency)
    limits = Range(params.BatteryLowLimit, params.BatteryUpLimit).narrowed(margin)
    least, most = (limit - params.CarryOverRate * energy for limit in limits)

    def charge_for(gain: PerBus, discharge: PerBus) -> PerBus:
        return clamp((gain + discharge / efficiency) / efficiency, *charges)

    def discharge_for(gain: PerBus, charge: PerBus) -> PerBus:
        return clamp((efficiency * charge - gain) * efficiency, *discharges)

    # The rate that goes too far is cut before the other is raised.
    charge = clamp(asked.charge, charges[0], charge_for(most, asked.discharge))
    discharge = clamp(asked.discharge, discharges[0], discharge_for(least, asked.charge))
    nearest = Rates(
        clamp(charge, charge_for(least, discharge), charges[1]),
        clamp(discharge, discharge_for(most, charge), discharges[1]),
    )
    giving, burning = discharge_for(least, charges[0]), discharge_for(most, charges[1])
    emptying = Rates(charge_for(least, giving), giving)
    return nearest, emptying, Rates(charge_for(most, burning), burning)


def _dearest_price(params: Params) -> Array:
    """Each generator's marginal expense at its greatest output."""
    powers = np.arange(len(params.GeneratorCost), dtype=np.int32)[:, None]
    slopes = as_float(powers * params.GeneratorCost)[:0:-1]
    return jnp.polyval(slopes, as_float(params.GeneratorUpperLimit))


def _line_limits(params: Params, is_live: Array) -> Range:
    """The range of each line's angle difference."""
    stiffness, free = jnp.abs(params.LineSusceptance), 4 * params.ThetaMax
    carried: PerLine = params.LinePowerFlowLimit / jnp.where(stiffness > 0, stiffness, 1)
    carried = jnp.where(stiffness > 0, carried, free)
    return Range(
        jnp.where(is_live, jnp.maximum(params.LineLowerVoltageAngle, -carried), -free),
        jnp.where(is_live, jnp.minimum(params.LineUpperVoltageAngle, carried), free),
    )


def _network(env: GridStorage) -> Network:
    config = env.config
    stiffness, limit, low, high = (
        np.array([table[line] for line in config.TransmissionLines], float)
        for table in (
            *(config.LineSusceptance, config.LinePowerFlowLimit),
            *(config.LineLowerVoltageAngle, config.LineUpperVoltageAngle),
        )
    )
    leeway = np.minimum(high - low, 2 * limit / np.abs(stiffness).clip(1e-30))
    stiffness *= config.is_live
    return Network(len(config.Buses), env.first_bus, env.second_bus, stiffness, leeway)
