"""The config file of a task network, in SafeOR-Gym's format. File order sets every index."""

from collections import Counter
from collections.abc import Mapping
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

Few = Field(max_length=MAX_ITEMS)
Some = Field(min_length=1, max_length=MAX_ITEMS)
Series = Annotated[dict[str, Annotated[Number, Field(le=0)]], Field(max_length=MAX_HORIZON)]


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
    """By product, written negative, as {"1": -5, "2": 0} in period order. The first series sets
    the horizon; a missing product or tail is 0."""
    utility_costs: dict[str, Annotated[dict[Count, Number], parsed_keys]]
    """By utility, the price in each period, as {"1": 0.1, "2": 0.2}."""
    shortage_factor: NonNegative = 1.5
    """A unit of unserved demand loses this many times its price."""
    sanitization_cost_weight: NonNegative = 1.0
    """Weight of the costs of altered requests."""
    cost_coefficient: NonNegative = 1.0
    """Weight of every cost."""
    tolerance: NonNegative = 1e-4
    """A stock this near a bound counts as on it. It grows in step with stocks above 500."""

    @property
    def horizon(self) -> int:
        return len(next(iter(self.demand.values())))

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
        require(self.horizon > 0, "demand", "its first series is empty")
        for name, series in self.demand.items():
            self._require_member("demand", name, "products")
            cause = f"has {len(series)} periods, but the first series sets {self.horizon}"
            require(len(series) <= self.horizon, f"demand[{name}]", cause)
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
