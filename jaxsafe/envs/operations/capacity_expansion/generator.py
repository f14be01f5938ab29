"""Seeded expansion plans with any number of regions.

Every third region has too little room for its final demand, so it has to import. The region before
it always has enough to spare, and a line that can carry it. The dead band is wide enough for a
continuous policy to leave a line unbuilt.
"""

from typing import Any

from jaxsafe.core.errors import whole_number
from jaxsafe.envs.operations.draws import Draws

DEFAULT_REGIONS = 5
MAX_REGIONS = 3_000
PERIODS = 10
#: Room for generators, as a share of a region's final demand.
CRAMPED, ROOMY = 0.85, 1.6
#: The share of that room which suits large generators.
LARGE_SHARE = 0.7


def generate_instance(size: int | None, seed: int) -> dict[str, Any]:
    """An instance with `size` regions in a ring, each with candidate lines to the next two."""
    size = DEFAULT_REGIONS if size is None else size
    count = whole_number("size", size, least=3, most=MAX_REGIONS)
    draws = Draws(seed)
    regions = [f"r{number}" for number in range(1, count + 1)]
    pairs = {tuple(sorted((i, (i + hop) % count))) for i in range(count) for hop in (1, 2)}
    lines = [f"{regions[i]}_{regions[j]}" for i, j in sorted(pairs)]

    large, small = draws.number(12, 16, 0), draws.number(4, 6, 0)
    maxgen: dict[str, dict[str, int]] = {"large": {}, "small": {}}
    demand = {}
    for index, region in enumerate(regions):
        first, final = draws.number(8, 18, 1), draws.number(40, 70, 1)
        demand[region] = _growth(first, final, draws)
        room = final * (CRAMPED if index % 3 == 1 else ROOMY)
        maxgen["large"][region] = int(LARGE_SHARE * room / large)
        maxgen["small"][region] = int((room - large * maxgen["large"][region]) / small)

    keys = {
        "T": PERIODS,
        "gencap": {"large": large, "small": small},
        "maxgen": maxgen,
        "tlcap": {line: draws.number(18, 24, 0) for line in lines},
        "installcost": {
            "generators": {
                "large": round(large * draws.number(0.9, 1.1), 1),
                "small": round(small * draws.number(1.3, 1.5), 1),
            },
            "transmission": {line: draws.number(3, 8, 1) for line in lines},
        },
        "eps": 4.0,
        "demand": demand,
        "action_sample": {
            "addgen": {kind: dict.fromkeys(regions, 0) for kind in maxgen},
            "powflow": dict.fromkeys(lines, 0),
        },
    }
    return {"env_init_cfgs": keys}


def _growth(first: float, final: float, draws: Draws) -> dict[str, float]:
    """Uneven growth, whose last period is its peak."""
    step = (final - first) / (PERIODS - 1)
    early = [first + step * (t + draws.number(-0.4, 0.4)) for t in range(PERIODS - 1)]
    return {str(period): round(x, 1) for period, x in enumerate([*early, final], 1)}
