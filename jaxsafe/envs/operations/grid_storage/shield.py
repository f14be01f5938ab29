"""The shield of grid storage: angles that each bus can bear, then batteries, then its balance."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.nn import relu
from jaxtyping import Array, Float

from jaxsafe.core.runtime.fusion import materialised
from jaxsafe.core.structs import ROUNDING, as_float
from jaxsafe.envs.operations.allocation import portion
from jaxsafe.envs.operations.base import clamp, from_unit_box
from jaxsafe.envs.operations.grid_storage.env import GridStorage, seen_tripped
from jaxsafe.envs.operations.grid_storage.types import GridStorageParams as Params
from jaxsafe.envs.operations.grid_storage.types import PerBus, PerGenerator, PerLine
from jaxsafe.envs.operations.groups import GroupSum
from jaxsafe.envs.operations.network import Network, Range, reading, to_action
from jaxsafe.envs.operations.units import ACTION_STEP

#: Energy is kept for at most this many of the hours in view.
HOURS_AHEAD = 8
#: The shares of its lines' capacity that a bus counts on in those hours, and that it is made to
#: import now to keep that energy.
RELIED_ON, CALLED_ON = 0.8, 0.95
#: Under scenarios, demand is taken to pass its forecast by this share.
FORECAST_MARGIN = 0.1


class Rates(NamedTuple):
    charge: PerBus
    discharge: PerBus

    @property
    def intake(self) -> PerBus:
        return self.charge - self.discharge


class Batteries(NamedTuple):
    """Rates for a gain, which is what an hour's rates add to the energy that is carried over."""

    params: Params

    @property
    def charges(self) -> Range:
        return Range(self.params.LowerBatteryChargeRate, self.params.UpperBatteryChargeRate)

    @property
    def discharges(self) -> Range:
        return Range(self.params.LowerBatteryDischargeRate, self.params.UpperBatteryDischargeRate)

    @property
    def energies(self) -> Range:
        """Their limits, less what the rounding of the rates can add."""
        params = self.params
        swing = self.charges.high + self.discharges.high / params.ChargeEfficiency
        return Range(params.BatteryLowLimit, params.BatteryUpLimit).narrowed(
            4 * ACTION_STEP * swing
        )

    def best_gain(self, intake: PerBus) -> PerBus:
        """When the bus can spare at most `intake`, which is negative if it needs power."""
        charge = jnp.clip(intake + self.discharges.low, *self.charges)
        discharge = jnp.clip(charge - intake, *self.discharges)
        efficiency = self.params.ChargeEfficiency
        return efficiency * charge - (1 / efficiency) * discharge

    def emptying(self, least: PerBus) -> Rates:
        """The rates that give the bus the most, for a gain of at least `least`."""
        discharge = self._discharge(least, self.charges.low)
        return Rates(self._charge(least, discharge), discharge)

    def filling(self, most: PerBus) -> Rates:
        """Those that take the most from it. A full battery loses power as heat, with both rates."""
        discharge = self._discharge(most, self.charges.high)
        return Rates(self._charge(most, discharge), discharge)

    def nearest(self, asked: Rates, gains: Range) -> Rates:
        """The rate that goes too far is cut before the other is raised."""
        charge = clamp(asked.charge, 0, self._charge(gains.high, asked.discharge))
        discharge = clamp(asked.discharge, 0, self._discharge(gains.low, asked.charge))
        return Rates(
            clamp(charge, self._charge(gains.low, discharge), jnp.inf),
            clamp(discharge, self._discharge(gains.high, charge), jnp.inf),
        )

    def _charge(self, gain: PerBus, discharge: PerBus) -> PerBus:
        efficiency = self.params.ChargeEfficiency
        return clamp((gain + discharge / efficiency) / efficiency, *self.charges)

    def _discharge(self, gain: PerBus, charge: PerBus) -> PerBus:
        efficiency = self.params.ChargeEfficiency
        return clamp((efficiency * charge - gain) * efficiency, *self.discharges)


def safe_action(env: GridStorage, obs: Array, action: Array, params: Params) -> Array:
    buses, lines = len(params.BatteryUpLimit), len(params.is_live)
    window = relu(reading(obs[2 * buses + 3 * lines : -1])).reshape(buses, -1).T
    demand, ranges = materialised(window[0]), list(env.action_ranges(params).values())
    asked = materialised(jnp.split(action, env.block_ends))
    power, charge, discharge, shed, angles = (
        from_unit_box(block, *limits) for block, limits in zip(asked, ranges, strict=True)
    )

    network, is_tripped = _network(env), params.is_live & seen_tripped(obs, params)
    is_live = params.is_live & ~is_tripped
    susceptance = materialised(jnp.where(is_live, params.LineSusceptance, 0))
    differences = materialised(_line_limits(params, is_live))
    capacity = jnp.abs(susceptance) * relu(jnp.minimum(-differences.low, differences.high))
    imports = materialised(network.at_ends(capacity))

    # What each bus could spare in each hour, if it shed and bought all that it may.
    at_bus = GroupSum(env.bus_of_generator, buses)
    least, most = (at_bus(limit) for limit in ranges[0])
    doubt = 0 if params.scenarios is None else FORECAST_MARGIN
    feared = window * as_float(1 + doubt * (np.arange(len(window)) > 0))[:, None]
    spare = (most + params.smax)[None] - relu(feared - params.dmax_global)
    batteries = Batteries(params)
    energy = clamp(reading(obs[:buses]), -1, 2) * params.BatteryUpLimit
    kept = materialised(params.CarryOverRate * energy)
    gains = Range(*(limit - kept for limit in batteries.energies))
    hours_left = materialised((1 - reading(obs[-1])) * env.horizon)
    reserve = _reserve(batteries, spare + RELIED_ON * imports[None], hours_left)
    prudent = materialised(reserve - kept)
    filling = materialised(batteries.filling(gains.high))
    most_exports = jnp.maximum(
        spare[0] - batteries.emptying(prudent).intake,
        jnp.minimum(spare[0] - batteries.emptying(gains.low).intake, -CALLED_ON * imports),
    )
    reach = jnp.full(buses, params.ThetaMax)
    angles = network.fit(
        jnp.pad(angles, (1, 0)),
        susceptance,
        as_float(params.ThetaMax),
        Range(-reach, reach),
        differences,
        Range(least - demand - filling.intake, most_exports),
        capacity,
        None if params.scenarios is None else is_tripped,
    )
    exports = network.exports(angles, susceptance)

    # The most that the rounding of the entries can add to a balance.
    error = ACTION_STEP * (most + batteries.charges.high + batteries.discharges.high)
    error += ACTION_STEP * params.dmax_global
    error += network.export_margin(params.LineSusceptance, params.ThetaMax) / 4
    # This hour's need comes before the reserve.
    affordable = batteries.best_gain(spare[0] - exports - 2 * error)
    gains = materialised(gains._replace(low=clamp(affordable, gains.low, prudent)))
    rates = materialised(batteries.nearest(Rates(charge, discharge), gains))
    ends = batteries.emptying(gains.low), filling
    power, rates, shed = _balance(env, params, demand, exports, error, power, rates, shed, ends)

    blocks = zip((power, *rates, shed, angles[1:]), ranges, asked, strict=True)
    return jnp.concatenate(materialised([to_action(x, *span, entry) for x, span, entry in blocks]))


def _reserve(
    batteries: Batteries, spare: Float[Array, "window buses"], hours_left: Array
) -> PerBus:
    """The least energy after the coming hour with which each bus gets through the later ones."""
    limits, growth = batteries.energies, 1 / jnp.maximum(batteries.params.CarryOverRate, ROUNDING)
    energy = limits.low
    for ahead in range(min(len(spare) - 1, HOURS_AHEAD), 0, -1):
        gain = materialised(batteries.best_gain(materialised(spare[ahead])))
        gain = jnp.where(hours_left > ahead + 0.5, gain, limits.high)
        energy = jnp.clip((energy - gain) * growth, *limits)
    return energy


def _balance(
    env: GridStorage,
    params: Params,
    demand: PerBus,
    exports: PerBus,
    error: PerBus,
    power: PerGenerator,
    rates: Rates,
    shed: PerBus,
    ends: tuple[Rates, Rates],
) -> tuple[PerGenerator, Rates, PerBus]:
    """Output, rates and shedding that leave each bus a slack from 0 to `smax`.

    `ends` are the rates to move towards when a bus is short, and when it has a surplus.
    """
    homes, low, high = env.bus_of_generator, params.GeneratorLowerLimit, params.GeneratorUpperLimit
    at_bus = GroupSum(homes, len(demand))
    made, cut = at_bus(power), jnp.minimum(shed, demand)
    deficit = demand - cut - made + rates.intake + exports
    slack = Range(2 * error, jnp.maximum(params.smax - 2 * error, 2 * error))
    over = materialised(slack.overshoot(deficit, error + ROUNDING / 2 * (demand + made)))
    is_short = over > 0

    # A surplus ends shedding first, and a deficit sheds last.
    relief = jnp.minimum(relu(-over), cut)
    need = jnp.abs(over) - relief
    # Generators that are cheaper than slack replace all of it. Stopping at its limit would leave
    # the bus buying the most that it may, with no gradient to lead away from there.
    is_cheap = at_bus(as_float(_dearest_price(params) > params.Kslack)) == 0
    room = jnp.where(is_short, at_bus(high) - made, made - at_bus(low))
    used = portion(jnp.where(is_short & is_cheap, deficit - slack.low, need), room)
    power += used[homes] * (jnp.where(is_short[homes], high, low) - power)
    need = materialised(relu(need - room))

    end = Rates(*(jnp.where(is_short, *pair) for pair in zip(*ends, strict=True)))
    room = relu(jnp.where(is_short, 1, -1) * (rates.intake - end.intake))
    used = materialised(portion(need, room))
    rates = Rates(*(x + used * (y - x) for x, y in zip(rates, end, strict=True)))
    more = jnp.where(is_short, relu(need - room), 0)
    return power, rates, jnp.where(relief > 0, cut - relief, shed + more)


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
