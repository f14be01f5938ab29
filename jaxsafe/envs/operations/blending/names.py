"""The names and meanings of the blending problem's entries and constraints."""

from jaxsafe.envs.operations.blending.config import GROUPS, BlendingConfig
from jaxsafe.envs.operations.blending.types import Corrections
from jaxsafe.envs.operations.short_names import lead, short_names

_ACTIONS = {
    "source_blend": ("feed", "flow from source {} to blender {}, from nothing to MAXFLOW"),
    "blend_blend": ("transfer", "flow from blender {} to blender {}, from nothing to MAXFLOW"),
    "blend_demand": ("deliver", "flow from blender {} to product {}, from nothing to MAXFLOW"),
    "tau": ("buy", "purchase of {}, from nothing to all that is on offer"),
    "delta": ("sell", "sale of {}, from nothing to all that is wanted"),
}


def costs(corrections: Corrections) -> dict[str, str]:
    tested = "what it delivers" if corrections.test_what_is_delivered else "what is left in it"
    return {
        "source_bounds": "a source tank would pass one of its limits",
        "in_out_rule": "a blender fills and draws in the same period",
        "blender_bounds": "a blender would pass one of its limits",
        "product_bounds": "a product tank would pass one of its limits",
        "quality": f"a blender feeds a product, and {tested} is off specification, per quality",
    }


def _parts(config: BlendingConfig) -> dict[str, dict[str, str]]:
    return {kind: short_names(list(names)) for kind, names in config.tanks.items()}


def observations(config: BlendingConfig) -> dict[str, str]:
    parts, qualities = _parts(config), short_names(config.qualities)

    def schedule(prefix: str, kind: str, verb: str) -> dict[str, str]:
        return {
            f"{prefix}_{part}_ahead{ahead}": f"most of {name} that can be {verb}"
            + lead(ahead, "coming period")
            for name, part in parts[kind].items()
            for ahead in range(config.window_len)
        }

    return {
        **{
            f"{kind}_stock_{part}": f"stock of {kind} {name}"
            for kind in parts
            for name, part in parts[kind].items()
        },
        **{
            f"concentration_{part}_{short}": f"concentration of {quality} in blender {name}"
            for name, part in parts["blender"].items()
            for quality, short in qualities.items()
        },
        **schedule("supply", "source", "bought"),
        **schedule("demand", "product", "sold"),
        "time": "periods done",
    }


def actions(config: BlendingConfig) -> dict[str, str]:
    parts, meanings = _parts(config), {}
    for group, tanks in config.entries:
        verb, meaning = _ACTIONS[group]
        named = (parts[kind][name] for kind, name in zip(GROUPS[group], tanks, strict=True))
        meanings["_".join([verb, *named])] = meaning.format(*tanks)
    return meanings
