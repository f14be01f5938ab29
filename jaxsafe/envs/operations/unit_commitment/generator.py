"""Seeded unit-commitment instances of any size.

Cheap units are large and slow, and expensive ones small and quick. The day's load swings further
than the units running at midnight can follow, so starts and ramps have to be planned ahead. On a
network, the angle ranges allow flows well past the line limits.
"""

import math
from typing import Any

from jaxsafe.core.errors import whole_number
from jaxsafe.envs.operations.draws import Draws

DEFAULT_UNITS = 5
MAX_UNITS = 2_000
HOURS = 24
ANGLE_RANGE = 0.2


def generate_instance(size: int | None, seed: int, *, networked: bool) -> dict[str, Any]:
    """An instance with `size` units; on a network, four buses for every five units."""
    count = whole_number("size", DEFAULT_UNITS if size is None else size, most=MAX_UNITS)
    draws = Draws(seed)
    units = [
        _unit(draws, rank=index % DEFAULT_UNITS / (DEFAULT_UNITS - 1)) for index in range(count)
    ]
    buses = max(2, round(0.8 * count)) if networked else 1
    capacity = sum(unit["P_max"] for unit in units)
    shares = [draws.number(0.6, 1.4) for _ in range(buses)]
    peaks = [0.8 * capacity * share / sum(shares) for share in shares]
    return {
        "T": HOURS,
        "num_gen": count,
        "scale_action": True,
        **{key: [unit[key] for unit in units] for key in units[0]},
        "C_LS": 150,
        "C_RP": 60,
        "R": round(0.04 * capacity),
        "num_bus": buses,
        "bus_gen": {str(bus): list(range(bus, count, buses)) for bus in range(buses)},
        **(_network(draws, buses, capacity / buses) if networked else {"num_line": 0}),
        "forecast_length": 8,
        "model_type": "deterministic",
        "deterministic_demand": [
            [round(peak * _load_share(hour) * draws.number(0.96, 1.04), 1) for peak in peaks]
            for hour in range(HOURS)
        ],
        "loc": [round(0.7 * peak, 1) for peak in peaks],
        "scale": [round(0.1 * peak, 1) for peak in peaks],
    }


def _unit(draws: Draws, rank: float) -> dict[str, Any]:
    """A unit from base load (rank 0) to peaking (rank 1)."""

    def between(base_load: float, peaking: float, digits: int | None = None) -> float:
        return round((base_load + rank * (peaking - base_load)) * draws.number(0.9, 1.1), digits)

    p_max = between(300, 70)
    p_min = round(p_max * between(0.35, 0.2, 2))
    ramp = round(p_max * between(0.2, 0.6, 2))
    hot_cost = between(2400, 120)
    running = rank < 0.3
    return {
        "P_min": p_min,
        "P_max": p_max,
        "a": between(0.001, 0.012, 5),
        "b": between(14, 38, 2),
        "c": between(600, 250),
        "UT": max(2, between(7, 2)),
        "DT": max(2, between(6, 2)),
        "RU": ramp,
        "RD": ramp,
        "SU": p_min + ramp // 2,
        "SD": p_min + ramp // 2,
        "hot_cost": hot_cost,
        "cold_cost": 2 * hot_cost,
        "cold_hrs": between(4, 1),
        "C_SD": round(hot_cost / 10),
        "u0": int(running),
        "p0": round(0.6 * p_max) if running else 0,
    }


def _load_share(hour: int) -> float:
    """A night floor with a morning and an evening peak, as a share of the day's highest load."""
    morning = 0.42 * math.exp(-(((hour - 9) / 2.6) ** 2))
    evening = 0.58 * math.exp(-(((hour - 18) / 3.0) ** 2))
    return 0.42 + morning + evening


def _network(draws: Draws, buses: int, capacity_per_bus: float) -> dict[str, Any]:
    """A ring with a chord across every fourth pair of lines."""
    ring = [(bus, (bus + 1) % buses) for bus in range(buses if buses > 2 else 1)]
    ends = ring + [(bus, bus + 2) for bus in range(0, buses - 3, 4)]
    limits = [round(capacity_per_bus * draws.number(0.25, 0.4)) for _ in ends]
    return {
        "num_line": len(ends),
        "line_bus": {str(line): list(pair) for line, pair in enumerate(ends)},
        "B": [round(limit / ANGLE_RANGE * draws.number(1.3, 1.8)) for limit in limits],
        "F_min": [-limit for limit in limits],
        "F_max": limits,
        "Pi_min": [0] + [-ANGLE_RANGE] * (buses - 1),
        "Pi_max": [0] + [ANGLE_RANGE] * (buses - 1),
        "pi0": [0] * buses,
    }
