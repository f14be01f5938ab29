"""The parameters, state and rules of grid storage."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxsafe.core.structs import Scalar, State, as_float
from jaxsafe.envs.operations.base import OperationsParams
from jaxsafe.envs.operations.grid_storage.config import GridStorageConfig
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


class GridStorageState(State):
    #: Stored in each battery; never clipped.
    energy: PerBus
    #: In the last hour: the angle of each line's first bus less that of its second.
    angle_difference: PerLine
    #: Bought in the last hour.
    slack: PerBus


def params_from(config: GridStorageConfig, corrections: Corrections) -> GridStorageParams:
    """The figures of a config as arrays."""

    def over(keys: Iterable[Any], figures: Mapping[Any, float]) -> Array:
        return as_float([figures[key] for key in keys])

    buses, generators, lines = config.Buses, config.Generators, config.TransmissionLines
    hours = range(1, config.time_periods + config.DemandForecastHorizon + 1)
    demand = [[config.PowerDemandAtBus[bus].get(hour, 0) for bus in buses] for hour in hours]
    coefficients = [
        [config.GeneratorCost.get((generator, power), 0) for generator in generators]
        for power in range(config.PolynomialDegree)
    ]
    params = GridStorageParams(
        max_steps_in_episode=config.time_periods,
        PowerDemandAtBus=as_float(demand),
        GeneratorCost=as_float(coefficients),
        is_live=jnp.array(config.is_live),
        GeneratorLowerLimit=over(generators, config.GeneratorLowerLimit),
        GeneratorUpperLimit=over(generators, config.GeneratorUpperLimit),
        LowerBatteryChargeRate=over(buses, config.LowerBatteryChargeRate),
        UpperBatteryChargeRate=over(buses, config.UpperBatteryChargeRate),
        LowerBatteryDischargeRate=over(buses, config.LowerBatteryDischargeRate),
        UpperBatteryDischargeRate=over(buses, config.UpperBatteryDischargeRate),
        BatteryInitialCharge=over(buses, config.BatteryInitialCharge),
        BatteryLowLimit=over(buses, config.BatteryLowLimit),
        BatteryUpLimit=over(buses, config.BatteryUpLimit),
        LineSusceptance=over(lines, config.LineSusceptance),
        LinePowerFlowLimit=over(lines, config.LinePowerFlowLimit),
        LineLowerVoltageAngle=over(lines, config.LineLowerVoltageAngle),
        LineUpperVoltageAngle=over(lines, config.LineUpperVoltageAngle),
        ChargeEfficiency=as_float(config.ChargeEfficiency),
        CarryOverRate=as_float(config.CarryOverRate),
        Kls=as_float(config.Kls),
        Kslack=as_float(config.Kslack),
        ThetaMax=as_float(config.ThetaMax),
        dmax_global=as_float(config.dmax_global),
        smax=as_float(config.smax),
        PhiPower=as_float(config.PhiPower),
        PhiCharge=as_float(config.PhiCharge),
        PhiDischarge=as_float(config.PhiDischarge),
        PhiShed=as_float(config.PhiShed),
        PhiThetaAction=as_float(config.PhiThetaAction),
        PhiBalance=as_float(config.PhiBalance),
        PhiSOC=as_float(config.PhiSOC),
        PhiTheta=as_float(config.PhiTheta),
        PhiFlowRatio=as_float(config.PhiFlowRatio),
        PhiSlack=as_float(config.PhiSlack),
    )
    if not corrections.narrow_unlimited_ranges:
        return params
    return params.replace(**_usable_ranges(config))


def _usable_ranges(config: GridStorageConfig) -> dict[str, np.ndarray]:
    """The limits that scale an action, an observation or a cost, narrowed where they stand for
    "unlimited"."""

    def column(key: str, entries: Iterable[Any]) -> np.ndarray:
        return np.array([getattr(config, key)[entry] for entry in entries], float)

    buses, generators, lines = config.Buses, config.Generators, config.TransmissionLines
    hours = range(1, config.time_periods + 1)
    demand = np.array([[config.PowerDemandAtBus[bus][hour] for bus in buses] for hour in hours])
    floors = ("GeneratorLowerLimit", "LowerBatteryChargeRate", "LowerBatteryDischargeRate")
    forced = sum(sum(getattr(config, key).values()) for key in floors)
    held = np.maximum(column("BatteryInitialCharge", buses), column("BatteryLowLimit", buses))
    # All that an episode has to supply or to get rid of.
    energy = demand.sum() + len(hours) * forced + sum(config.BatteryLowLimit.values())
    energy /= config.ChargeEfficiency**2
    span = angle_span(demand.sum(axis=1).max() + forced, column("LineSusceptance", lines))
    widest = usable(config.ThetaMax, span)
    low, high = (column(f"Line{side}VoltageAngle", lines) for side in ("Lower", "Upper"))
    return {
        "GeneratorUpperLimit": usable(column("GeneratorUpperLimit", generators), energy),
        "UpperBatteryChargeRate": usable(column("UpperBatteryChargeRate", buses), energy),
        "UpperBatteryDischargeRate": usable(column("UpperBatteryDischargeRate", buses), energy),
        "BatteryUpLimit": usable(column("BatteryUpLimit", buses), energy + held),
        "dmax_global": usable(config.dmax_global, demand.max()),
        "ThetaMax": widest,
        "LineLowerVoltageAngle": -usable(-low, 2 * widest - np.minimum(high, 0)),
        "LineUpperVoltageAngle": usable(high, 2 * widest + np.maximum(low, 0)),
    }
