"""The resources and tasks of a task network's config file."""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, model_validator

from jaxsafe.core.config import Config, Count, NonNegative, Number, require
from jaxsafe.envs.operations.base import MAX_ITEMS, Horizon

# SafeOR-Gym's files carry these, and counts named n_*, but it never reads them.
_UNREAD = ("elec_cost", "inventory_cost", "used", "produced")

#: For each of a task's lists of materials: its key, the key of its amounts, its group and its sign.
FLOWS = (
    ("raws", "raw_dist", "reactants", -1),
    ("int_react", "int_react_dist", "intermediates", -1),
    ("int_prod", "int_prod_dist", "intermediates", 1),
    ("prods", "prod_dist", "products", 1),
)

#: Names, written as {"0": name, "1": name}.
Listed = dict[str, str]
Units = Annotated[Count, Field(le=MAX_ITEMS)]


class Part(Config):
    @model_validator(mode="before")
    @classmethod
    def _drop_unread_keys(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        return {k: v for k, v in data.items() if k not in _UNREAD and not str(k).startswith("n_")}


class Stock(Part):
    X0: NonNegative
    """Opening stock."""
    Xmin: NonNegative
    """Least stock."""
    Xmax: NonNegative
    """Greatest stock."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.Xmin <= self.Xmax, "Xmin", f"{self.Xmin:g} is above Xmax, {self.Xmax:g}")
        return self


class Reactant(Stock):
    Xmin: Number
    """Without effect."""
    Xmax: Number
    """Without effect."""
    cost: Annotated[Number, Field(le=0)]
    """Price of a unit bought, written negative."""


class Product(Stock):
    cost: NonNegative
    """Selling price of a unit."""


class Equipment(Stock):
    X0: Units
    """Idle units at the start."""
    Xmin: Units
    """Units that must stay idle."""
    Xmax: NonNegative
    """Most idle units."""


class Mode(NamedTuple):
    """One way to run a task: a live entry of the action."""

    equipment: list[str]
    smallest: float
    largest: float


class Task(Part):
    raws: Listed
    """The reactants consumed, as {"0": name}."""
    raw_dist: dict[str, NonNegative]
    """Units of each consumed by a unit of batch."""
    int_react: Listed
    """The intermediates consumed."""
    int_react_dist: dict[str, NonNegative]
    """Units of each consumed by a unit of batch."""
    int_prod: Listed
    """The intermediates made."""
    int_prod_dist: dict[str, NonNegative]
    """Units of each made by a unit of batch."""
    prods: Listed
    """The products made."""
    prod_dist: dict[str, NonNegative]
    """Units of each made by a unit of batch."""
    utilities: dict[str, NonNegative] = Field({})
    """Units of each utility used by a unit of batch."""

    @property
    def gross(self) -> list[tuple[str, float]]:
        """Each material made, and each consumed as a negative amount."""
        return [
            (name, sign * amount)
            for listed, amounts, _, sign in FLOWS
            for name in getattr(self, listed).values()
            if (amount := getattr(self, amounts)[name])
        ]

    @property
    def net(self) -> dict[str, float]:
        """Made less consumed, by material. One on both sides counts on one side only."""
        net: dict[str, float] = {}
        for listed, amounts, _, sign in FLOWS:
            for name in getattr(self, listed).values():
                net[name] = net.get(name, 0) + sign * getattr(self, amounts)[name]
        return {name: amount for name, amount in net.items() if amount}

    @property
    def duration(self) -> int:
        """Periods for which a batch holds its equipment."""
        raise NotImplementedError

    def delay(self, material: str) -> int:
        raise NotImplementedError

    @property
    def modes(self) -> list[Mode]:
        raise NotImplementedError

    @model_validator(mode="after")
    def _check_amounts(self) -> Self:
        for listed, amounts, _, _ in FLOWS:
            names = list(getattr(self, listed).values())
            require(len(set(names)) == len(names), listed, "names a material twice")
            for name in names:
                require(name in getattr(self, amounts), amounts, f"has no entry for {name!r}")
        for mode in self.modes:
            cause = f"{mode.smallest:g} is above Vmax, {mode.largest:g}"
            require(mode.smallest <= mode.largest, "Vmin", cause)
            require(len(set(mode.equipment)) == len(mode.equipment), "equipments", "repeats a name")
        return self


class ResourceTask(Task):
    tau: Horizon
    """Periods that a batch takes."""
    Vmin: NonNegative
    """Smallest batch."""
    Vmax: NonNegative
    """Largest batch."""
    equipments: Listed
    """A batch holds one unit of each of these."""

    @property
    def duration(self) -> int:
        return self.tau

    def delay(self, material: str) -> int:
        return self.tau

    @property
    def modes(self) -> list[Mode]:
        return [Mode(list(self.equipments.values()), self.Vmin, self.Vmax)]


class StateTask(Task):
    p: Annotated[dict[str, Horizon], Field(min_length=1)]
    """Periods until each output arrives. A batch holds its equipment for the longest entry."""
    Vmin: dict[str, NonNegative]
    """Smallest batch on each equipment; 0 if not listed."""
    Vmax: dict[str, NonNegative]
    """Largest batch on each equipment. Its keys say where the task can run."""
    equipments: Listed
    """Without effect: Vmax places the task."""

    @property
    def duration(self) -> int:
        return max(self.p.values())

    def delay(self, material: str) -> int:
        return self.p.get(material, self.duration)

    @property
    def modes(self) -> list[Mode]:
        return [
            Mode([name], self.Vmin.get(name, 0), self.Vmax.get(name, 0))
            for name in self.Vmax | self.Vmin
        ]

    @model_validator(mode="after")
    def _check_delays(self) -> Self:
        for name, amount in self.net.items():
            require(amount < 0 or name in self.p, "p", f"has no delay for the output {name!r}")
        return self
