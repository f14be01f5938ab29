"""The capacity-expansion config file, in SafeOR-Gym's format."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from jaxsafe.core.config import Config, Count, NonNegative, Number, PositiveCount, require
from jaxsafe.envs.operations.base import MAX_ITEMS, MAX_OBSERVATION, Horizon, require_size
from jaxsafe.envs.operations.keyed import Series, require_each, require_known, require_periods
from jaxsafe.envs.operations.units import AMPLE

# Counts are held as floats, and float32 is exact well past this.
MAX_GENERATORS = 1_000_000
DEFAULT_EPS, DEFAULT_TOLERANCE = 1e-3, 1e-4

#: An action entry: a generator type and a region, or the name of a line.
ActionEntry = tuple[str, str] | str


class InstallCost(Config):
    generators: dict[str, NonNegative]
    """Expense of one generator, by type."""
    transmission: dict[str, NonNegative]
    """Expense of building each line."""


class CapacityExpansionConfig(Config):
    T: Horizon = 1
    """Periods in an episode."""
    gencap: dict[str, NonNegative]
    """Capacity of one generator, by type. Its keys are the types, in order."""
    maxgen: dict[str, dict[str, Count]]
    """Most generators allowed, by type and region. More than a million means no limit."""
    tlcap: dict[str, NonNegative]
    """Flow limit of each candidate line, as {"north_south": 5}. Its keys are the lines, if any."""
    installcost: InstallCost
    """Building expenses."""
    demand: dict[str, Series]
    """Base demand by region and period, as {"north": {"1": 5}}. Its keys are the regions."""
    action_sample: dict[Literal["addgen", "powflow"], dict[str, Any]]
    """The action's order: addgen by type and region, and powflow by line. Values are ignored."""
    window_len: PositiveCount = 2
    """Periods of demand in the observation."""
    D: NonNegative = 10.0
    """Weight of the square of each violation."""
    P: NonNegative = 10.0
    """Fixed charge for each violation."""
    eps: NonNegative = DEFAULT_EPS
    """A flow of this size or less counts as none, and builds no line. Under corrected rules the
    default is at most 0.01% of the largest demand."""
    shortfall_tolerance: NonNegative = DEFAULT_TOLERANCE
    """Unmet demand of this size or less is free, as is rounding. The default is at most 0.001% of
    the largest demand. Corrected rules only."""
    env_type: Literal["deterministic", "stochastic-iid", "stochastic-noniid"] = "deterministic"
    """Whether demand is fixed, has independent noise, or has noise that lingers."""
    demand_sigma: NonNegative = 0.0
    """Standard deviation of each period's noise, as a share of base demand."""
    demand_rho: Number = Field(0.0, gt=-1, lt=1)
    """Share of the noise that lingers into the next period under "stochastic-noniid"."""
    demand_spike_prob: NonNegative = Field(0.0, le=1)
    """Chance of a spike in each region and period."""
    demand_spike_scale: Number = 0.0
    """Size of a spike, as a share of base demand."""

    @property
    def is_random(self) -> bool:
        return self.env_type != "deterministic"

    @cached_property
    def most_generators(self) -> list[list[int]]:
        """`maxgen` by type and region, with an ample count where it stands for no limit."""
        peak = sum(max(series.values()) for series in self.demand.values())

        def count(most: int, size: float) -> int:
            ample = math.ceil(min(AMPLE * peak / size, MAX_GENERATORS)) if size else 0
            return most if most <= MAX_GENERATORS else ample

        return [
            [count(self.maxgen[kind][region], size) for region in self.demand]
            for kind, size in self.gencap.items()
        ]

    @property
    def sites(self) -> list[tuple[str, str]]:
        """Every generator type with every region, type by type."""
        return [(kind, region) for kind in self.gencap for region in self.demand]

    @property
    def line_ends(self) -> list[list[str]]:
        """The regions that each line runs from and to."""
        return [line.split("_") for line in self.tlcap]

    @property
    def action_entries(self) -> list[ActionEntry]:
        """The leaves of `action_sample`, depth first."""
        entries: list[ActionEntry] = []
        for block, members in self.action_sample.items():
            if block == "powflow":
                entries += members
            else:
                entries += [(kind, region) for kind in members for region in members[kind]]
        return entries

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(bool(self.gencap), "gencap", "lists no generator type")
        require(bool(self.demand), "demand", "lists no region")
        self._check_sizes()
        for region, series in self.demand.items():
            cause = "has an underscore, which is reserved for joining the ends of a line"
            require("_" not in region, f"demand[{region}]", cause)
            require_periods(f"demand[{region}]", series, self.T)
        self._check_lines()
        self._check_sites("maxgen", self.maxgen)
        self._check_sites("action_sample[addgen]", self.action_sample.get("addgen", {}))
        require_each("installcost[generators]", self.installcost.generators, self.gencap, "type")
        return self

    def _check_sizes(self) -> None:
        regions = len(self.demand)
        require_size("demand", "the list of regions", regions, MAX_ITEMS)
        require_size("tlcap", "the list of lines", len(self.tlcap), MAX_ITEMS)
        entries = regions * (len(self.gencap) + self.window_len) + len(self.tlcap)
        require_size("gencap, demand, window_len", "the observation", entries, MAX_OBSERVATION)
        require_size("T, demand", "an episode's demand", self.T * regions)

    def _check_lines(self) -> None:
        for line, ends in zip(self.tlcap, self.line_ends, strict=True):
            key = f"tlcap[{line}]"
            require(len(ends) == 2, key, 'a line is named "from_to", such as "north_south"')
            if any(end not in self.demand for end in ends):
                require_known(key, ends, self.demand, "region")
            require(ends[0] != ends[1], key, "joins a region to itself")
        flows = self.action_sample.get("powflow", {})
        require_each("action_sample[powflow]", flows, self.tlcap, "line")
        require_each("installcost[transmission]", self.installcost.transmission, self.tlcap, "line")

    def _check_sites(self, key: str, by_type: Mapping[str, Any]) -> None:
        require_each(key, by_type, self.gencap, "type")
        for kind, by_region in by_type.items():
            require(isinstance(by_region, Mapping), f"{key}[{kind}]", "must be an object, {...}")
            require_each(f"{key}[{kind}]", by_region, self.demand, "region")
