"""The config file of a task network, in SafeOR-Gym's format."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from jaxsafe.core.config import Count, NonNegative, Number, parsed_keys, require
from jaxsafe.core.errors import suggestion
from jaxsafe.envs.operations.base import MAX_HORIZON, MAX_ITEMS, MAX_OBSERVATION, require_size
from jaxsafe.envs.operations.task_network.parts import (
    FLOWS,
    Equipment,
    Part,
    Product,
    Reactant,
    ResourceTask,
    StateTask,
    Stock,
    Task,
)

_GROUPS = ("reactants", "intermediates", "products", "equipments")

DEFAULT_TOLERANCE = 1e-4

Few = Field(max_length=MAX_ITEMS)
Some = Field(min_length=1, max_length=MAX_ITEMS)
Series = Annotated[dict[str, Annotated[Number, Field(le=0)]], Field(max_length=MAX_HORIZON)]


def _period(product: str, key: str) -> int:
    """The number in a key such as "3" or "week 3"."""
    match = re.fullmatch(r"[^0-9.-]*([0-9]{1,9})[^0-9]*", key)
    if match is None:
        raise ValueError(f'demand[{product}]: {key!r:.40} is no period; number them, as "1", "2"')
    return int(match[1])


def _dates(keys: set[str]) -> dict[str, int]:
    """The rank of each key, if all are dates that begin with the year, such as "2025-01-31"."""
    numbers = {key: tuple(map(int, re.findall("[0-9]+", key[:40]))) for key in keys}
    is_date = all(re.fullmatch(r"(19|2[01])[0-9]{2}([-/.T :QW]+[0-9]{1,2})*", key) for key in keys)
    ranks = {date: rank for rank, date in enumerate(sorted(set(numbers.values())))}
    return {key: ranks[date] for key, date in numbers.items() if is_date}


class TaskNetworkConfig(Part):
    #: Whether the action has an entry for every pair of a task and an equipment.
    chooses_equipment: ClassVar[bool]

    reactants: Annotated[dict[str, Reactant], Few]
    """Raw materials by name, bought whenever they run short."""
    intermediates: Annotated[dict[str, Stock], Few]
    """Materials that tasks make and consume, by name."""
    products: Annotated[dict[str, Product], Some]
    """Materials for sale, by name."""
    equipments: Annotated[dict[str, Equipment], Few]
    """Types of equipment, by name."""
    tasks: Mapping[str, Task]
    demand: Annotated[dict[str, Series], Some]
    """By product and period, written negative, as {"1": -5, "2": 0}. The last period of any
    series is the horizon; a missing product or period is 0."""
    utility_costs: dict[str, Annotated[dict[Count, Number], parsed_keys]]
    """By utility, the price in each period, as {"1": 0.1, "2": 0.2}."""
    shortage_factor: NonNegative = 1.5
    """A unit of unserved demand loses this many times its price."""
    sanitization_cost_weight: NonNegative = 1.0
    """Weight of the costs of altered requests."""
    cost_coefficient: NonNegative = 1.0
    """Weight of every cost."""
    tolerance: NonNegative = DEFAULT_TOLERANCE
    """A stock this near a bound, or within rounding of it, counts as on it. The default is at
    most 0.001% of the episode's demand."""

    @cached_property
    def orders(self) -> dict[str, dict[int, float]]:
        """The demand, positive, by product and by period from 0. A file counts from 1 or 0."""
        orders: dict[str, dict[int, float]] = {}
        dates = _dates({key for series in self.demand.values() for key in series})
        for name, series in self.demand.items():
            orders[name] = {
                dates[key] if dates else _period(name, key): abs(x) for key, x in series.items()
            }
            require(len(orders[name]) == len(series), f"demand[{name}]", "names a period twice")
        periods = [period for series in orders.values() for period in series]
        require(bool(periods), "demand", "names no period")
        first = min(periods)
        require(first <= 1, "demand", f"periods count from 1, but its first is {first}")
        cause = f"has a period {max(periods):,}; the limit is {MAX_HORIZON:,}"
        require(max(periods) - first < MAX_HORIZON, "demand", cause)
        return {name: {t - first: x for t, x in series.items()} for name, series in orders.items()}

    @cached_property
    def horizon(self) -> int:
        return 1 + max(period for series in self.orders.values() for period in series)

    @property
    def total_demand(self) -> float:
        return math.fsum(amount for series in self.orders.values() for amount in series.values())

    @property
    def resources(self) -> dict[str, Stock]:
        return {name: x for group in _GROUPS for name, x in getattr(self, group).items()}

    @property
    def longest_task(self) -> int:
        return max(task.duration for task in self.tasks.values())

    @property
    def used_utilities(self) -> list[str]:
        return list(dict.fromkeys(name for task in self.tasks.values() for name in task.utilities))

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, times in Counter(n for group in _GROUPS for n in getattr(self, group)).items():
            require(times == 1, name, f"is in more than one of {', '.join(_GROUPS)}")
        self._check_sizes()
        for name, task in self.tasks.items():
            self._check_names(f"tasks[{name}]", task)
        for name in self.demand:
            self._require_member("demand", name, "products")
        for name in self.used_utilities:
            for period in range(1, self.horizon + 1):
                cause = f"has no price for period {period} of {self.horizon}"
                require(period in self.utility_costs[name], f"utility_costs[{name}]", cause)
        return self

    def _check_sizes(self) -> None:
        bounded = len(self.resources) - len(self.reactants)
        entries = self.longest_task * bounded + self.horizon * len(self.products)
        require_size("tasks, demand", "the observation", entries, MAX_OBSERVATION)
        modes = [(task, mode) for task in self.tasks.values() for mode in task.modes]
        require(bool(modes), "tasks", "no task can run on any equipment")
        widest = max(len(task.int_react) + len(mode.equipment) for task, mode in modes)
        require_size("tasks", "the table of their needs", len(modes) * widest)
        if self.chooses_equipment:
            pairs = len(self.tasks) * len(self.equipments)
            require_size("tasks, equipments", "the action", pairs, MAX_OBSERVATION)

    def _check_names(self, key: str, task: Task) -> None:
        for listed, _, group, _ in FLOWS:
            for name in getattr(task, listed).values():
                self._require_member(f"{key}[{listed}]", name, group)
        for mode in task.modes:
            for name in mode.equipment:
                where = "Vmax" if self.chooses_equipment else "equipments"
                self._require_member(f"{key}[{where}]", name, "equipments")
        for name in task.utilities:
            self._require_member(f"{key}[utilities]", name, "utility_costs")

    def _require_member(self, key: str, name: str, group: str) -> None:
        members = getattr(self, group)
        if name not in members:
            require(False, key, f"{name!r} is not in {group}. {suggestion(name, members)}")


class ResourceTaskConfig(TaskNetworkConfig):
    chooses_equipment = False

    tasks: Annotated[dict[str, ResourceTask], Some]
    """The tasks, by name."""


class StateTaskConfig(TaskNetworkConfig):
    chooses_equipment = True

    tasks: Annotated[dict[str, StateTask], Some]
    """The tasks, by name."""
