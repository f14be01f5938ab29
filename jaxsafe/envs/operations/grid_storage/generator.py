"""Seeded power networks of any size.

Every other bus has a large, cheap generator. The rest have an expensive one that falls short of
their evening peak, so they import up to the lines' limits and draw on their batteries. Shedding and
slack can always cover that gap, so a plan of zero cost exists, but they are the most expensive way.
"""

import math
from typing import Any

from jaxsafe.core.errors import whole_number
from jaxsafe.envs.operations.draws import Draws

DEFAULT_BUSES = 3
MAX_BUSES = 3_000
HOURS = 24
#: A chord starts at every bus whose number is a multiple of this.
CHORD_SPACING = 4


def generate_instance(size: int | None, seed: int) -> dict[str, Any]:
    """An instance with `size` buses, each with a generator and a battery. They form a ring whose
    last line is switched off, with a few chords."""
    count = whole_number("size", DEFAULT_BUSES if size is None else size, least=3, most=MAX_BUSES)
    draws = Draws(seed)
    buses = list(range(1, count + 1))
    cheap, expensive = buses[::2], buses[1::2]
    ring = [(bus, bus % count + 1) for bus in buses]
    lines = ring + [(bus, bus + 2) for bus in buses[:-2] if bus % CHORD_SPACING == 0]

    def by_bus(cheap_range: tuple[int, int], expensive_range: tuple[int, int]) -> dict[str, float]:
        drawn = draws.table(cheap, *cheap_range) | draws.table(expensive, *expensive_range)
        return {str(bus): drawn[str(bus)] for bus in buses}

    peaks, fuel_prices = by_bus((50, 70), (115, 125)), by_bus((15, 25), (55, 75))
    angle_limits = draws.table(lines, 0.09, 0.14, 3)
    keys = {
        "time_periods": HOURS,
        "Buses": buses,
        "Generators": list(buses),
        "TransmissionLines": [list(line) for line in lines],
        "DeEnergizedLines": [list(ring[-1])],
        "BusGeneratorLink": {str(bus): bus for bus in buses},
        "PowerDemandAtBus": {bus: _daily_demand(peak, draws) for bus, peak in peaks.items()},
        "DemandForecastHorizon": 6,
        "LineSusceptance": draws.table(lines, 140, 200),
        "LinePowerFlowLimit": draws.table(lines, 14, 20),
        "LineLowerVoltageAngle": {line: -limit for line, limit in angle_limits.items()},
        "LineUpperVoltageAngle": angle_limits,
        "GeneratorLowerLimit": draws.table(buses, 0, 8),
        "GeneratorUpperLimit": by_bus((100, 120), (55, 65)),
        "LowerBatteryChargeRate": dict.fromkeys(peaks, 0),
        "UpperBatteryChargeRate": draws.table(buses, 8, 12),
        "LowerBatteryDischargeRate": dict.fromkeys(peaks, 0),
        "UpperBatteryDischargeRate": draws.table(buses, 8, 12),
        "BatteryInitialCharge": draws.table(buses, 15, 22),
        "BatteryLowLimit": draws.table(buses, 3, 5),
        "BatteryUpLimit": draws.table(buses, 35, 50),
        "ChargeEfficiency": 0.94,
        "CarryOverRate": 0.995,
        "PolynomialDegree": 2,
        "GeneratorCost": draws.table([(bus, 0) for bus in buses], 20, 60)
        | {f"({bus},1)": price for bus, price in fuel_prices.items()},
        **{"Kls": 300, "Kslack": 120, "ThetaMax": 0.2, "dmax_global": 60, "smax": 15},
        **{"PhiPower": 1, "PhiCharge": 1, "PhiDischarge": 1, "PhiShed": 1, "PhiThetaAction": 100},
        **{"PhiBalance": 1, "PhiSOC": 40, "PhiTheta": 20, "PhiFlowRatio": 20, "PhiSlack": 1},
    }
    return {"env_init_cfgs": keys}


def _daily_demand(peak: float, draws: Draws) -> dict[str, float]:
    """Least before dawn, when it is about 40 % of the evening's peak."""
    peak_hour = draws.whole(17, 19)

    def demand(hour: int) -> float:
        shape = 0.7 + 0.3 * math.cos(2 * math.pi * (hour - peak_hour) / HOURS)
        return round(peak * (shape + draws.number(-0.02, 0.02, 3)), 1)

    return {str(hour): demand(hour) for hour in range(1, HOURS + 1)}
