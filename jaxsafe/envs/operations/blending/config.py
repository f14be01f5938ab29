"""The blending config file, in SafeOR-Gym's format."""

import math
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from itertools import chain
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from jaxsafe.core.config import Config, Count, NonNegative, Number, Positive, parsed_keys, require
from jaxsafe.core.errors import suggestion
from jaxsafe.envs.operations.base import (
    MAX_HORIZON,
    MAX_ITEMS,
    MAX_OBSERVATION,
    Horizon,
    require_size,
    without_envelope,
)

# The groups of action entries, and the kinds of tank that name an entry of each.
GROUPS = {
    "source_blend": ("source", "blender"),
    "blend_blend": ("blender", "blender"),
    "blend_demand": ("blender", "product"),
    "tau": ("source",),
    "delta": ("product",),
}
TABLES = {
    "source": ("tau0", "sigma", "s_inv_lb", "s_inv_ub", "betaT_s"),
    "blender": ("b_inv_lb", "b_inv_ub"),
    "product": ("delta0", "sigma_lb", "sigma_ub", "d_inv_lb", "d_inv_ub", "betaT_d"),
}

DEFAULT_EPS = 1e-3

ByName = dict[str, NonNegative]
Schedules = dict[str, Annotated[dict[Count, NonNegative], parsed_keys]]


def select_keys(data: dict[str, Any]) -> dict[str, Any]:
    """A file's keys. SafeOR-Gym's large instance has its network under `connections_file`."""
    keys = dict(without_envelope(data))
    if "connections_file" in keys:
        require("connections" not in keys, "connections_file", "repeats connections")
        keys["connections"] = keys.pop("connections_file")
        is_inline = isinstance(keys["connections"], Mapping)
        require(is_inline, "connections_file", "must hold the network itself, {...}, not a path")
    return keys


class Entry(NamedTuple):
    """An entry of the action: a pipe between two tanks, or one tank's purchase or sale."""

    group: str
    tanks: tuple[str, ...]


class Connections(Config):
    source_blend: dict[str, list[str]]
    """The blenders that each source feeds. Its keys are the sources."""
    blend_blend: dict[str, list[str]]
    """The blenders that each blender feeds."""
    blend_demand: dict[str, list[str]]
    """The products that each blender feeds."""


class BlendingConfig(Config):
    connections: Connections
    """The names of the tanks, in observation order. The pipes come from action_sample."""
    action_sample: dict[str, dict[str, Any]]
    """One number, of any value, for each action entry in order: pipes under source_blend,
    blend_blend and blend_demand, purchases under tau, and sales under delta."""
    illegal_act_handling: Literal["prop", "disable", "none"] = "disable"
    """Whether an infeasible action is scaled back (prop), cancelled (disable) or left (none)."""
    T: Horizon = 6
    """Periods in an episode."""
    window_len: Count = Field(2, le=MAX_HORIZON)
    """Periods of tau0 and delta0 in the observation."""
    MAXFLOW: Positive = 120.0
    """Flow in a fully open pipe, and the cap on each purchase and sale."""
    tau0: Schedules = Field({"s1": {0: 10.0, 1: 10.0, 2: 10.0}, "s2": {0: 30.0, 1: 30.0, 2: 30.0}})
    """Most that can be bought, by source and period, as {"s1": {"0": 10}}; 0 if not listed."""
    delta0: Schedules = Field({p: dict.fromkeys(range(2, 6), 15.0) for p in ("p1", "p2")})
    """Most that can be sold, by product and period; 0 if not listed."""
    sigma: dict[str, ByName] = Field({"s1": {"q1": 0.06, "q2": 0.1}, "s2": {"q1": 0.26, "q2": 0.5}})
    """Concentration by source and quality. The first source's keys are the qualities."""
    sigma_lb: dict[str, ByName] = Field({p: {"q1": 0.0, "q2": 0.0} for p in ("p1", "p2")})
    """Least concentration, by product and quality."""
    sigma_ub: dict[str, ByName] = Field(
        {"p1": {"q1": 0.16, "q2": 0.8}, "p2": {"q1": 1.0, "q2": 0.9}}
    )
    """Greatest concentration, by product and quality."""
    s_inv_lb: ByName = Field({"s1": 0.0, "s2": 0.0})
    """Least stock of each source."""
    s_inv_ub: ByName = Field({"s1": 999.0, "s2": 999.0})
    """Greatest stock of each source."""
    b_inv_lb: ByName = Field({"j1": 0.0, "j2": 0.0, "j3": 0.0, "j4": 0.0})
    """Least stock of each blender."""
    b_inv_ub: ByName = Field({"j1": 30.0, "j2": 30.0, "j3": 30.0, "j4": 30.0})
    """Greatest stock of each blender."""
    d_inv_lb: ByName = Field({"p1": 0.0, "p2": 0.0})
    """Least stock of each product."""
    d_inv_ub: ByName = Field({"p1": 999.0, "p2": 999.0})
    """Greatest stock of each product."""
    betaT_s: dict[str, Number] = Field({"s1": 0.0, "s2": 0.0})
    """Purchase price of each source."""
    betaT_d: dict[str, Number] = Field({"p1": 20.0, "p2": 10.0})
    """Sale price of each product."""
    alpha: NonNegative = 0.0
    """Expense of using a pipe for a period."""
    beta: NonNegative = 0.0
    """Expense of piping a unit."""
    B: NonNegative = 10.0
    """Weight of the tank costs: a tank that is past a limit by x costs B (L0_pen + x)."""
    L0_pen: NonNegative = 1.0
    """The fixed part of a tank cost."""
    M: NonNegative = 10.0
    """Cost of a blender that fills and draws in one period."""
    Q: NonNegative = 10.0
    """Cost of one quality of one delivery that is off specification."""
    eps: NonNegative = DEFAULT_EPS
    """Tolerance of every limit. Under corrected rules the default follows the size of the flows,
    where they are below 10 or above 250."""
    v: bool | None = None
    """Accepted, without effect."""

    @cached_property
    def tanks(self) -> dict[str, dict[str, int]]:
        """The sources, blenders and products, each numbered in order of first appearance."""
        links = self.connections
        listed = {
            "source": chain(links.source_blend),
            "blender": chain(links.blend_blend, *links.blend_blend.values(), links.blend_demand),
            "product": chain(*links.blend_demand.values()),
        }
        return {
            kind: {name: index for index, name in enumerate(dict.fromkeys(names))}
            for kind, names in listed.items()
        }

    @cached_property
    def qualities(self) -> list[str]:
        return list(self.sigma[next(iter(self.tanks["source"]))])

    @cached_property
    def entries(self) -> list[Entry]:
        """The entries of the action, in order."""
        return [
            Entry(group, tanks)
            for group, members in self.action_sample.items()
            for tanks in self._paths(f"action_sample[{group}]", members, GROUPS[group])
        ]

    def _paths(self, key: str, node: Any, kinds: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
        if not kinds:
            is_number = isinstance(node, int) or (isinstance(node, float) and math.isfinite(node))
            require(is_number, key, f"must be a number, not {node!r:.60}")
            yield ()
            return
        require(isinstance(node, Mapping), key, f"must be an object with a key for each {kinds[0]}")
        for name, member in node.items():
            _require_known(key, str(name), self.tanks[kinds[0]], kinds[0])
            yield from ((name, *rest) for rest in self._paths(f"{key}[{name}]", member, kinds[1:]))

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_network()
        self._check_action()
        for kind, keys in TABLES.items():
            for key in keys:
                self._check_table(key, kind)
        self._check_limits()
        self._check_size()
        return self

    def _check_network(self) -> None:
        for kind, names in self.tanks.items():
            cause = f"has {len(names):,} {kind}s, and needs from 1 to {MAX_ITEMS:,}"
            require(1 <= len(names) <= MAX_ITEMS, "connections", cause)
        for source, blenders in self.connections.source_blend.items():
            key = f"connections[source_blend][{source}]"
            for blender in blenders:
                _require_known(key, blender, self.tanks["blender"], "blender")

    def _check_action(self) -> None:
        for group in self.action_sample:
            _require_known("action_sample", group, GROUPS, "group of entries")
        found = {(group, tanks[0]) for group, tanks in self.entries}
        for group in ("source_blend", "tau", "delta"):
            for name in self.tanks[GROUPS[group][0]]:
                key = f"action_sample[{group}]"
                require((group, name) in found, key, f"has no entry for {name!r}")
        for group, tanks in self.entries:
            is_loop = group == "blend_blend" and tanks[0] == tanks[1]
            require(not is_loop, f"action_sample[{group}][{tanks[0]}]", "has a pipe to itself")

    def _check_table(self, key: str, kind: str) -> None:
        table = getattr(self, key)
        # A default table also serves a network that has only some of its names.
        is_default = table == type(self).model_fields[key].default

        def check(where: str, given: Collection[str], names: Collection[str], what: str) -> None:
            for name in () if is_default else given:
                _require_known(where, name, names, what)
            subject = "is needed, as its default has" if is_default else "has"
            for name in names:
                require(name in given, where, f"{subject} no entry for {name!r}")

        check(key, table, self.tanks[kind], kind)
        if key.startswith("sigma"):
            qualities = dict.fromkeys(self.qualities)
            require(bool(qualities), "sigma", "lists no quality")
            for name in self.tanks[kind]:
                check(f"{key}[{name}]", table[name], qualities, "quality")

    def _check_limits(self) -> None:
        for kind, key in (("source", "s_inv"), ("blender", "b_inv"), ("product", "d_inv")):
            low, high = getattr(self, f"{key}_lb"), getattr(self, f"{key}_ub")
            for name in self.tanks[kind]:
                require(low[name] <= high[name], f"{key}_lb[{name}]", f"is above {key}_ub")
        for product in self.tanks["product"]:
            low, high = self.sigma_lb[product], self.sigma_ub[product]
            for name in self.qualities:
                key = f"sigma_lb[{product}][{name}]"
                require(low[name] <= high[name], key, "is above sigma_ub")

    def _check_size(self) -> None:
        traded = len(self.tanks["source"]) + len(self.tanks["product"])
        qualities, actions = len(self.qualities), len(self.entries)
        shown = len(self.tanks["blender"]) * (1 + qualities) + traded * (1 + self.window_len) + 1
        require_size("connections, sigma, window_len", "the observation", shown, MAX_OBSERVATION)
        require_size("action_sample", "the action", actions, MAX_OBSERVATION)
        require_size("action_sample, sigma", "the flows by quality", actions * qualities)
        require_size("T, connections", "the schedules", traded * (self.T + self.window_len))


def _require_known(key: str, name: str, known: Collection[str], what: str) -> None:
    if name not in known:
        require(False, key, f"{name!r} is no {what}. {suggestion(name, known)}")
