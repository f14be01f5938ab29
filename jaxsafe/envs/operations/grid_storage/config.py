"""The grid-storage config file, in SafeOR-Gym's format."""

from collections import Counter
from typing import Annotated, Self

from pydantic import Field, ValidationInfo, model_validator

from jaxsafe.core.config import (
    Config,
    Count,
    NonNegative,
    Number,
    Positive,
    PositiveCount,
    parsed_keys,
    require,
)
from jaxsafe.envs.operations.base import MAX_ITEMS, MAX_OBSERVATION, Horizon, require_size
from jaxsafe.envs.operations.keyed import (
    Pair,
    Series,
    label,
    require_each,
    require_known,
    require_periods,
)

MAX_COEFFICIENTS = 16

#: The keys that have an entry for each bus, generator or line, under the key that lists those.
TABLES = {
    ("Buses", "bus"): (
        *("PowerDemandAtBus", "BatteryInitialCharge", "BatteryLowLimit", "BatteryUpLimit"),
        *("LowerBatteryChargeRate", "UpperBatteryChargeRate"),
        *("LowerBatteryDischargeRate", "UpperBatteryDischargeRate"),
    ),
    ("Generators", "generator"): ("BusGeneratorLink", "GeneratorLowerLimit", "GeneratorUpperLimit"),
    ("TransmissionLines", "line"): (
        *("LineSusceptance", "LinePowerFlowLimit"),
        *("LineLowerVoltageAngle", "LineUpperVoltageAngle"),
    ),
}
_RANGES = (
    ("GeneratorLowerLimit", "GeneratorUpperLimit"),
    ("LowerBatteryChargeRate", "UpperBatteryChargeRate"),
    ("LowerBatteryDischargeRate", "UpperBatteryDischargeRate"),
    ("BatteryLowLimit", "BatteryUpLimit"),
)


Line = tuple[Count, Count]
ByLabel = Annotated[dict[Count, NonNegative], parsed_keys]
ByPair = Annotated[dict[Pair, Number], parsed_keys]


class GridStorageConfig(Config):
    time_periods: Horizon
    """Hours in an episode; at least 2."""
    Buses: list[Count] = Field(min_length=1, max_length=MAX_ITEMS)
    """Labels of the buses, in array order. The first is the reference for angles."""
    Generators: list[Count] = Field(max_length=MAX_ITEMS)
    """Labels of the generators, in array order."""
    TransmissionLines: list[Line] = Field(min_length=1, max_length=MAX_ITEMS)
    """The buses that each line runs from and to, as [[1, 2]], in array order."""
    DeEnergizedLines: list[Line] = Field(default=[], max_length=MAX_ITEMS)
    """Lines that carry no flow, written as in TransmissionLines."""
    BusGeneratorLink: Annotated[dict[Count, Count], parsed_keys]
    """The bus of each generator."""
    PowerDemandAtBus: Annotated[dict[Count, Series], parsed_keys]
    """Demand by bus and hour, from 1. Hours past the end are optional, and show in the window."""
    DemandForecastHorizon: PositiveCount
    """Hours of demand in the observation."""
    LineSusceptance: ByPair
    """Flow for a radian of angle difference, by line, as {"(1,2)": 12}."""
    LinePowerFlowLimit: Annotated[dict[Pair, NonNegative], parsed_keys]
    """Greatest flow either way, by line. Corrected rules only."""
    LineLowerVoltageAngle: ByPair
    """Least angle of a line's first bus less its second, rad. Charged under corrected rules."""
    LineUpperVoltageAngle: ByPair
    """Greatest such difference, rad."""
    GeneratorLowerLimit: ByLabel
    """Least output of each generator."""
    GeneratorUpperLimit: ByLabel
    """Greatest output of each generator."""
    LowerBatteryChargeRate: ByLabel
    """Least charging in an hour, by bus."""
    UpperBatteryChargeRate: ByLabel
    """Greatest charging in an hour, by bus."""
    LowerBatteryDischargeRate: ByLabel
    """Least discharging in an hour, by bus."""
    UpperBatteryDischargeRate: ByLabel
    """Greatest discharging in an hour, by bus."""
    BatteryInitialCharge: ByLabel
    """Energy stored at the start, by bus."""
    BatteryLowLimit: ByLabel
    """Least stored energy, by bus. Corrected rules only."""
    BatteryUpLimit: Annotated[dict[Count, Positive], parsed_keys]
    """Greatest stored energy, by bus. Charged under corrected rules."""
    ChargeEfficiency: Positive = Field(le=1)
    """Share of the energy that survives charging, and again discharging."""
    CarryOverRate: NonNegative = Field(le=1)
    """Share of the stored energy that survives an hour."""
    PolynomialDegree: PositiveCount = Field(le=MAX_COEFFICIENTS)
    """Number of coefficients in a generator's hourly expense: 1 is a constant, 2 is linear."""
    GeneratorCost: ByPair
    """Coefficients by "(generator,power)"; 0 if not listed. Higher powers are ignored."""
    Kls: NonNegative
    """Price of a unit of load shed."""
    Kslack: NonNegative
    """Price of a unit of slack, the power that is bought to cover a bus's deficit."""
    ThetaMax: NonNegative
    """Greatest angle of a bus either way, rad."""
    dmax_global: NonNegative
    """Most load that a bus may shed in an hour."""
    smax: NonNegative
    """Most slack at a bus in an hour. Corrected rules only."""
    PhiPower: NonNegative
    """Weight of the cost power_bound."""
    PhiCharge: NonNegative
    """Weight of the cost charge_bound."""
    PhiDischarge: NonNegative
    """Weight of the cost discharge_bound."""
    PhiShed: NonNegative
    """Weight of the cost shed_bound."""
    PhiThetaAction: NonNegative
    """Weight of the cost angle_bound."""
    PhiBalance: NonNegative
    """Weight of the cost balance."""
    PhiSOC: NonNegative
    """Weight of the cost soc. Corrected rules only."""
    PhiTheta: NonNegative
    """Weight of the cost angle_difference. Corrected rules only."""
    PhiFlowRatio: NonNegative
    """Weight of the cost flow_ratio. Corrected rules only."""
    PhiSlack: NonNegative
    """Weight of the cost slack. Corrected rules only."""

    @property
    def is_live(self) -> list[bool]:
        """Whether each line is energised."""
        dead = set(self.DeEnergizedLines)
        return [line not in dead for line in self.TransmissionLines]

    @model_validator(mode="after")
    def _check(self, info: ValidationInfo) -> Self:
        require(self.time_periods >= 2, "time_periods", "must be at least 2")
        window, buses = self.DemandForecastHorizon, len(self.Buses)
        require_size("DemandForecastHorizon", "the observation", window * buses, MAX_OBSERVATION)
        require_size("time_periods, Buses", "the demand", (self.time_periods + window) * buses)
        self._check_network()
        self._check_tables()
        self._check_ranges()
        if (info.context or {}).get("rules") == "corrected":
            self._check_corrected()
        return self

    def _check_network(self) -> None:
        for key in ("Buses", "Generators", "TransmissionLines"):
            for entry, times in Counter(getattr(self, key)).items():
                require(times == 1, key, f"{label(entry)} is listed {times} times")
        for key in ("TransmissionLines", "DeEnergizedLines"):
            ends = [bus for line in getattr(self, key) for bus in line]
            require_known(key, ends, self.Buses, "bus")
        for start, end in self.TransmissionLines:
            require(start != end, "TransmissionLines", f"a line joins bus {start} to itself")
        require_known("BusGeneratorLink", self.BusGeneratorLink.values(), self.Buses, "bus")

    def _check_tables(self) -> None:
        for (listed, item), keys in TABLES.items():
            for key in keys:
                require_each(key, getattr(self, key), getattr(self, listed), item)
        priced = [generator for generator, _ in self.GeneratorCost]
        require_known("GeneratorCost", priced, self.Generators, "generator")
        for bus, series in self.PowerDemandAtBus.items():
            require_periods(f"PowerDemandAtBus[{bus}]", series, self.time_periods)

    def _check_ranges(self) -> None:
        for low_key, high_key in _RANGES:
            for entry, low in getattr(self, low_key).items():
                high = getattr(self, high_key)[entry]
                cause = f"{low:g} is above {high_key}, {high:g}"
                require(low <= high, f"{low_key}[{entry}]", cause)
        for line, low in self.LineLowerVoltageAngle.items():
            high = self.LineUpperVoltageAngle[line]
            cause = f"{low:g} is not below LineUpperVoltageAngle, {high:g}"
            require(low < high, f"LineLowerVoltageAngle[{label(line)}]", cause)

    def _check_corrected(self) -> None:
        require_known("DeEnergizedLines", self.DeEnergizedLines, self.TransmissionLines, "line")
        for line, limit in self.LinePowerFlowLimit.items():
            cause = "must be above 0; give an unused line any limit and list it in DeEnergizedLines"
            require(limit > 0, f"LinePowerFlowLimit[{label(line)}]", cause)
