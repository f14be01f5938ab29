"""The parameters, state and rules of grid storage."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxsafe.core.structs import Scalar
from jaxsafe.envs.common import from_config
from jaxsafe.envs.operations.base import OperationsParams, OperationsState
from jaxsafe.envs.operations.grid_storage.config import TABLES, GridStorageConfig
from jaxsafe.envs.operations.units import angle_span, usable

PerBus = Float[Array, " buses"]
PerGenerator = Float[Array, " generators"]
PerLine = Float[Array, " lines"]


class Corrections(NamedTuple):
    """Each way in which the corrected rules differ from the published ones."""

    charge_state_limits: bool
    show_coming_hour: bool
    flow_feeds_second_bus: bool
    loading_is_share_of_limit: bool
    forgive_rounding: bool
    narrow_unlimited_ranges: bool


class GridStorageParams(OperationsParams):
    """Named as in the config file, with buses, generators and lines in the order of their lists."""

    #: The episode's hours, followed by a window of later ones or of zeros.
    PowerDemandAtBus: Float[Array, "padded_hours buses"]
    #: Lowest power first.
    GeneratorCost: Float[Array, "coefficients generators"]
    #: False for the lines of `DeEnergizedLines`.
    is_live: Bool[Array, " lines"]
    GeneratorLowerLimit: PerGenerator
    GeneratorUpperLimit: PerGenerator
    LowerBatteryChargeRate: PerBus
    UpperBatteryChargeRate: PerBus
    LowerBatteryDischargeRate: PerBus
    UpperBatteryDischargeRate: PerBus
    BatteryInitialCharge: PerBus
    BatteryLowLimit: PerBus
    BatteryUpLimit: PerBus
    LineSusceptance: PerLine
    LinePowerFlowLimit: PerLine
    LineLowerVoltageAngle: PerLine
    LineUpperVoltageAngle: PerLine
    ChargeEfficiency: Scalar
    CarryOverRate: Scalar
    Kls: Scalar
    Kslack: Scalar
    ThetaMax: Scalar
    dmax_global: Scalar
    smax: Scalar
    PhiPower: Scalar
    PhiCharge: Scalar
    PhiDischarge: Scalar
    PhiShed: Scalar
    PhiThetaAction: Scalar
    PhiBalance: Scalar
    PhiSOC: Scalar
    PhiTheta: Scalar
    PhiFlowRatio: Scalar
    PhiSlack: Scalar


class GridStorageState(OperationsState):
    #: Stored in each battery; never clipped.
    energy: PerBus
    #: In the last hour: the angle of each line's first bus less that of its second.
    angle_difference: PerLine
    #: Bought in the last hour.
    slack: PerBus
    #: Under `scenarios=`: the hour in which each line trips, and that in which it is back.
    outage: Int[Array, "lines 2"] | None = None


def params_from(config: GridStorageConfig, corrections: Corrections) -> GridStorageParams:
    """A config's values as arrays."""
    hours = range(1, config.time_periods + config.DemandForecastHorizon + 1)
    demand = [[config.PowerDemandAtBus[bus].get(hour, 0) for bus in config.Buses] for hour in hours]
    arrays: dict[str, Any] = {"PowerDemandAtBus": np.array(demand, float)}
    for (listed, _), keys in TABLES.items():
        items = getattr(config, listed)
        for key in set(keys) - {"PowerDemandAtBus", "BusGeneratorLink"}:
            arrays[key] = np.array([getattr(config, key)[item] for item in items], float)
    if corrections.narrow_unlimited_ranges:
        arrays |= _usable_ranges(config, arrays)
    coefficients = [
        [config.GeneratorCost.get((generator, power), 0) for generator in config.Generators]
        for power in range(config.PolynomialDegree)
    ]
    rest = {"GeneratorCost": coefficients, "is_live": jnp.array(config.is_live)}
    return from_config(GridStorageParams, config, config.time_periods, **arrays, **rest)


def _usable_ranges(config: GridStorageConfig, arrays: dict[str, Any]) -> dict[str, np.ndarray]:
    """The limits that scale an action, an observation or a cost, narrowed where they stand for
    "unlimited"."""
    demand = arrays["PowerDemandAtBus"][: config.time_periods]
    floors = ("GeneratorLowerLimit", "LowerBatteryChargeRate", "LowerBatteryDischargeRate")
    forced = sum(sum(getattr(config, key).values()) for key in floors)
    held = np.maximum(arrays["BatteryInitialCharge"], arrays["BatteryLowLimit"])
    # All that an episode has to supply or to get rid of.
    energy = demand.sum() + len(demand) * forced + sum(config.BatteryLowLimit.values())
    energy /= config.ChargeEfficiency**2
    span = angle_span(demand.sum(axis=1).max() + forced, arrays["LineSusceptance"])
    widest = usable(config.ThetaMax, span)
    low, high = arrays["LineLowerVoltageAngle"], arrays["LineUpperVoltageAngle"]
    rates = ("GeneratorUpperLimit", "UpperBatteryChargeRate", "UpperBatteryDischargeRate")
    return {
        **{key: usable(arrays[key], energy) for key in rates},
        "BatteryUpLimit": usable(arrays["BatteryUpLimit"], energy + held),
        "dmax_global": usable(config.dmax_global, demand.max()),
        "ThetaMax": widest,
        "LineLowerVoltageAngle": -usable(-low, 2 * widest - np.minimum(high, 0)),
        "LineUpperVoltageAngle": usable(high, 2 * widest + np.maximum(low, 0)),
    }
