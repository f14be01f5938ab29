"""A MATPOWER case as an instance of Capacity-Expansion: its plants and lines may be built."""

import math

import numpy as np

from jaxsafe.conversion.converted import Converted
from jaxsafe.conversion.matpower.dispatch import dispatch
from jaxsafe.conversion.matpower.network import Network, corridors, counted, tidy
from jaxsafe.core.errors import ConfigError

_PERIODS, _FIRST_SHARE = 10, 0.6
#: The size of each type of generator, as a quantile of the case's plants.
_TYPES = {"small": 0.1, "medium": 0.5, "large": 0.9}
#: A generator's expense is its MW to this power, and a line's is this share of as much.
_ECONOMY, _LINE_SHARE = 0.9, 0.1
#: The flow that builds no line, as a share of the least limit.
_DEAD_BAND = 0.01
#: The cost of missing a typical load, beside the fixed charge.
_SHORTFALL_COST = 10


def capacity_expansion(network: Network) -> Converted:
    flow = dispatch(network, 1, may_spill=True, obeys_angles=False)
    if flow is None or flow.shed:
        raise ConfigError(
            f"{network.source}: its generators and branches cannot serve its load, so no plan "
            "would have zero cost. Raise Pmax or rateA."
        )
    regions = [f"bus{number}" for number in network.buses]
    plants = [(u.bus, u.high - u.shift) for u in network.units if u.high > u.shift]
    plants += [(bus, power) for bus, power in enumerate(network.infeed) if power]
    quantiles = np.quantile([size for _, size in plants], list(_TYPES.values()), method="nearest")
    kinds = dict(zip(tidy(quantiles), _TYPES, strict=True))
    maxgen = {kind: dict.fromkeys(regions, 0) for kind in kinds.values()}
    for bus, capacity in plants:
        size = max((size for size in kinds if size <= tidy(capacity)), default=min(kinds))
        maxgen[kinds[size]][regions[bus]] += math.ceil(tidy(capacity) / size)

    groups = corridors(network.lines)
    limits = {
        f"{regions[start]}_{regions[end]}": tidy(network.lines.rating[group].sum())
        for (start, end), group in groups.items()
    }
    typical_load = network.load[network.load > 0].mean()
    growth = np.linspace(_FIRST_SHARE, 1, _PERIODS)
    config = {
        "T": _PERIODS,
        "gencap": {kind: size for size, kind in kinds.items()},
        "maxgen": maxgen,
        "tlcap": limits,
        "installcost": {
            "generators": {kind: tidy(size**_ECONOMY) for size, kind in kinds.items()},
            "transmission": {line: tidy(_LINE_SHARE * x**_ECONOMY) for line, x in limits.items()},
        },
        "eps": tidy(_DEAD_BAND * min(limits.values())),
        "D": tidy(_SHORTFALL_COST / typical_load**2),
        "demand": {
            region: {str(period): x for period, x in enumerate(tidy(load * growth), 1)}
            for region, load in zip(regions, network.load, strict=True)
        },
        "action_sample": {
            "addgen": {kind: dict.fromkeys(regions, 0) for kind in maxgen},
            "powflow": dict.fromkeys(limits, 0),
        },
    }
    left_out = [
        "Impedances and angles: a line carries any flow up to its limit.",
        *["Generators' operating costs."] * network.has_expenses,
        *counted(
            [
                ([bool(u.low or u.shift) for u in network.units], "Least outputs, Pmin: {}."),
                (
                    [len(group) > 1 for group in groups.values()],
                    "Sets of parallel branches, each merged into one line of their sum: {}.",
                ),
            ]
        ),
    ]
    sizes = ", ".join(f"{size:g}" for size in kinds)
    assumed = [
        f"Load grows evenly over {_PERIODS} periods, from {_FIRST_SHARE:.0%} of the case's to all.",
        "Nothing is built at the start. Each branch is a candidate line, and each plant is room "
        f"for its capacity, rounded up, in generators of one of these sizes: {sizes} MW.",
        *counted([(network.infeed, "Negative loads count as plants: {}.")]),
        f"A generator costs its MW to the power {_ECONOMY}, and a line {_LINE_SHARE:.0%} of that. "
        f"A flow of up to {config['eps']:.3g} MW builds no line.",
        f"Missing a typical load, {typical_load:.4g} MW, has a cost of {_SHORTFALL_COST} (D).",
    ]
    return Converted(config, network.left_out + left_out, assumed + network.assumed)
