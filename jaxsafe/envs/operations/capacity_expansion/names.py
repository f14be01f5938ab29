"""The names and meanings of capacity expansion's entries and constraints."""

import re
from collections.abc import Collection

from jaxsafe.envs.operations.capacity_expansion.config import ActionEntry, CapacityExpansionConfig
from jaxsafe.envs.operations.short_names import lead, ranks

COSTS = {
    "max_generators": "more generators are ordered than maxgen allows; D excess² + P for each",
    "demand": "a region's demand is not met; D shortfall² + P for each",
}


def _slugs(labels: Collection[str]) -> dict[str, str]:
    """Spellings that need no quoting in a shell; numbers, if two labels would be spelt alike."""
    slugs = {label: re.sub(r"[\W_]+", "-", label) for label in labels}
    if len(set(slugs.values())) == len(labels):
        return slugs
    return dict(zip(labels, map(str, ranks(labels)), strict=True))


def _entry_slugs(config: CapacityExpansionConfig) -> dict[ActionEntry, str]:
    types, regions = _slugs(config.gencap), _slugs(config.demand)
    slugs: dict[ActionEntry, str] = {(k, r): f"{types[k]}_{regions[r]}" for k, r in config.sites}
    for line, (start, end) in zip(config.tlcap, config.line_ends, strict=True):
        slugs[line] = f"{regions[start]}_{regions[end]}"
    return slugs


def observations(config: CapacityExpansionConfig) -> dict[str, str]:
    slugs = _entry_slugs(config)
    return {
        **{f"generators_{slugs[k, r]}": f"generators of type {k} in {r}" for k, r in config.sites},
        **{f"built_{slugs[line]}": f"1 if line {line} is built" for line in config.tlcap},
        **{
            f"demand_{slug}_ahead{ahead}": f"demand in {region}" + lead(ahead, "coming period")
            for region, slug in _slugs(config.demand).items()
            for ahead in range(config.window_len)
        },
        "time": "periods done",
    }


def actions(config: CapacityExpansionConfig) -> dict[str, str]:
    slugs = _entry_slugs(config)

    def describe(entry: ActionEntry) -> tuple[str, str]:
        if isinstance(entry, str):
            return f"flow_{slugs[entry]}", f"flow on line {entry}, as a share of its limit"
        kind, region = entry
        return f"add_{slugs[entry]}", f"new generators of type {kind} in {region}, 0 to maxgen"

    return dict(map(describe, config.action_entries))
