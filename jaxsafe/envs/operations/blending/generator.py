"""Seeded blending plants of any size.

Sources come in pairs: an expensive stream that is high in the second quality, and a cheap one that
is high in the first. Every product limits both, so neither stream can be sold as it is, and the
cheapest blend lies on a limit. Tanks hold less than two periods' trade.
"""

from collections import Counter
from typing import Any

from jaxsafe.core.errors import whole_number
from jaxsafe.envs.operations.draws import Draws

DEFAULT_BLENDERS = 4
MAX_BLENDERS = 5_000
PERIODS = 6
# Periods at the start without demand, and at the end without supply.
LEAD = 2
MAX_FLOW = 36
QUALITIES = ("q1", "q2")
# How far the share of the cheap stream may stray from a product's recipe.
LEEWAY = 0.12


def generate_instance(size: int | None, seed: int) -> dict[str, Any]:
    """An instance with `size` blenders, and about half as many sources and products. Every
    blender draws on one pair of sources and feeds two products."""
    count = whole_number("size", DEFAULT_BLENDERS if size is None else size, 2, MAX_BLENDERS)
    draws = Draws(seed)
    blenders = [f"j{n + 1}" for n in range(count)]
    products = [f"p{n + 1}" for n in range(max(2, count // 2))]
    sources = [f"s{n + 1}" for n in range(2 * max(1, count // 4))]
    pairs = list(zip(sources[::2], sources[1::2], strict=True))
    pair_of = {p: pairs[n * len(pairs) // len(products)] for n, p in enumerate(products)}
    customers = Counter(source for pair in pair_of.values() for source in pair)

    feeds: dict[str, list[str]] = {source: [] for source in sources}
    deliveries = {}
    for n, blender in enumerate(blenders):
        deliveries[blender] = [products[(n + step) % len(products)] for step in (0, 1)]
        for source in pair_of[deliveries[blender][0]]:
            feeds[source].append(blender)

    sigma = {}
    purchase_price: dict[str, float] = {}
    for expensive, cheap in pairs:
        sigma[expensive] = {"q1": draws.number(0.04, 0.1), "q2": draws.number(0.55, 0.7)}
        sigma[cheap] = {"q1": draws.number(0.35, 0.45), "q2": draws.number(0.12, 0.22)}
        purchase_price |= {expensive: draws.number(7, 9, 1), cheap: draws.number(2.5, 4, 1)}

    limits, sale_price = {}, {}
    for n, product in enumerate(products):
        is_premium = n % 2 == 0
        recipe = draws.number(0.3, 0.4) if is_premium else draws.number(0.6, 0.7)
        sale_price[product] = draws.number(21, 25, 1) if is_premium else draws.number(14, 17, 1)
        expensive, cheap = pair_of[product]
        limits[product] = _limits(sigma[expensive], sigma[cheap], recipe)

    def schedule(periods: range, low: int, high: int) -> dict[str, int]:
        return {str(t): draws.whole(low, high) if t in periods else 0 for t in range(PERIODS)}

    supplied, wanted = range(PERIODS - LEAD), range(LEAD, PERIODS)
    keys = {
        "illegal_act_handling": "prop",
        "T": PERIODS,
        "MAXFLOW": MAX_FLOW,
        "alpha": 1,
        "beta": 0.1,
        "connections": {
            "source_blend": feeds,
            "blend_blend": {blender: [] for blender in blenders},
            "blend_demand": deliveries,
        },
        "action_sample": {
            "source_blend": {s: dict.fromkeys(ends, 0) for s, ends in feeds.items()},
            "blend_blend": {},
            "blend_demand": {j: dict.fromkeys(ends, 0) for j, ends in deliveries.items()},
            "tau": dict.fromkeys(sources, 0),
            "delta": dict.fromkeys(products, 0),
        },
        "tau0": {s: schedule(supplied, 8 * customers[s], 12 * customers[s]) for s in sources},
        "delta0": {p: schedule(wanted, 15, 21) for p in products},
        "sigma": sigma,
        "sigma_lb": {p: dict.fromkeys(QUALITIES, 0) for p in products},
        "sigma_ub": limits,
        "s_inv_lb": dict.fromkeys(sources, 0),
        "s_inv_ub": {s: customers[s] * draws.whole(12, 15) for s in sources},
        "b_inv_lb": dict.fromkeys(blenders, 0),
        "b_inv_ub": {j: draws.whole(22, 29) for j in blenders},
        "d_inv_lb": dict.fromkeys(products, 0),
        "d_inv_ub": {p: draws.whole(22, 29) for p in products},
        "betaT_s": purchase_price,
        "betaT_d": sale_price,
    }
    return {"env_init_cfgs": keys}


def _limits(
    expensive: dict[str, float], cheap: dict[str, float], recipe: float
) -> dict[str, float]:
    """The greatest concentrations of blends whose share of the cheap stream is near `recipe`."""
    shares = (recipe - LEEWAY, recipe + LEEWAY)
    return {
        q: round(max(expensive[q] + x * (cheap[q] - expensive[q]) for x in shares), 3)
        for q in QUALITIES
    }
