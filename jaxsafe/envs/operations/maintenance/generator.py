"""Seeded gas plants of any size.

Every compressor falls due within the month. Demand peaks near the plant's capacity and bought gas
is expensive, so it matters when each one is down. Demand never exceeds what is available to a
planner who services each compressor at the earliest deadline that it can have, so a safe plan
exists.
"""

import math
from typing import Any

from jaxsafe.core.errors import whole_number
from jaxsafe.envs.operations.base import MAX_ITEMS
from jaxsafe.envs.operations.draws import Draws
from jaxsafe.envs.operations.maintenance.config import MaintenanceConfig

DEFAULT_COMPRESSORS = 3
DAYS = 62
DEMAND_CYCLE = 12
WEEK = 7
# Days from the start to a compressor's first deadline, at the earliest and the latest.
FIRST_DUE, LAST_DUE = 3, 13


def generate_instance(size: int | None, seed: int) -> dict[str, Any]:
    """An instance with `size` compressors, whose first deadlines are spread over two weeks."""
    count = whole_number("size", DEFAULT_COMPRESSORS if size is None else size, most=MAX_ITEMS)
    draws = Draws(seed)
    compressors = [_compressor(index, count, draws) for index in range(count)]
    capacities = [compressor["capacity"] for compressor in compressors]
    phase = draws.whole(0, DEMAND_CYCLE - 1)

    def demand(day: int) -> float:
        share = 0.72 + 0.2 * math.sin(math.tau * (day + phase) / DEMAND_CYCLE)
        wanted = sum(capacities) * (share + draws.number(-0.04, 0.04, 3))
        running = sum(c["capacity"] for c in compressors if not _is_down(c, day))
        return round(min(wanted, running + 0.9 * max(capacities)), 1)

    def price(day: int) -> float:
        is_weekend = day % WEEK >= 5
        return draws.number(0.05, 0.07, 4) if is_weekend else draws.number(0.08, 0.12, 4)

    return {
        "demand": [demand(day) for day in range(DAYS)],
        "electricity_prices": [price(day) for day in range(DAYS)],
        "compressors": compressors,
    }


def _compressor(index: int, count: int, draws: Draws) -> dict[str, Any]:
    deadline, least_age = draws.whole(15, 21), draws.whole(4, 8)
    age = deadline - FIRST_DUE - (LAST_DUE - FIRST_DUE + 1) * index // count
    return {
        "comp_id": f"C{index + 1}",
        "capacity": 10 * draws.whole(18, 46),
        "specific_energy": 5 * draws.whole(76, 112),
        "mttf": deadline,
        # A service of one day cannot be broken off, so the first is always longer.
        "mttr": draws.whole(1 if index else 2, 3),
        "mntr": least_age,
        "TLCM": 0,
        "TSLM": age,
        "CDM": int(age >= least_age),
    }


def _is_down(compressor: dict[str, Any], day: int) -> bool:
    """Whether it is in service on `day`, if every service begins at the earliest deadline."""
    run = compressor["mttf"] - MaintenanceConfig.model_fields["deadline_spread"].default
    return bool((compressor["TSLM"] + day) % (run + compressor["mttr"]) >= run)
