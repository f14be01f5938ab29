"""The maintenance config file, in SafeOR-Gym's format."""

from collections import Counter
from typing import Annotated, Self

from pydantic import Field, model_validator

from jaxsafe.core.config import Config, Count, NonNegative, Number, Positive, require
from jaxsafe.envs.operations.base import (
    MAX_HORIZON,
    MAX_ITEMS,
    MAX_OBSERVATION,
    MAX_STATE,
    Horizon,
    require_size,
)

# Breaking off a service costs exp(days to go), which has to fit in float32.
LONGEST_SERVICE = 70

Days = Annotated[Count, Field(le=MAX_HORIZON)]


class Compressor(Config):
    comp_id: str
    """Its name, different from the others'."""
    capacity: NonNegative
    """Output at full load, tonnes a day."""
    specific_energy: NonNegative
    """Electricity used, kWh a tonne."""
    mttf: Horizon
    """Age, in days since the last service, at which the next is due."""
    mttr: Annotated[Count, Field(ge=1, le=LONGEST_SERVICE)]
    """Days that a service takes, up to 70."""
    mntr: Days
    """Least age for a service."""
    TLCM: int = Field(ge=-LONGEST_SERVICE, le=LONGEST_SERVICE)
    """Days of service still to go at the start."""
    TSLM: Days
    """Age at the start."""
    CDM: int = Field(ge=0, le=1)
    """1 if a service may begin on the first day, otherwise 0."""


class PenaltyFactors(Config):
    maintenance_duration: NonNegative = 50.0
    """Cost of prolonging a service; times exp(days to go) for breaking one off."""
    overdue_maintenance: NonNegative = 100.0
    """Cost of a day past the deadline."""
    early_maintenance: NonNegative = 75.0
    """Cost of a request that comes too soon, for each day of age (corrected: each day early)."""
    production_in_maintenance: NonNegative = 0.1
    """Cost of a tonne asked of a compressor together with its service."""
    demand_mismatch: NonNegative = 0.5
    """Cost of a tonne between supply and demand."""


class MaintenanceConfig(Config):
    demand: list[NonNegative] = Field(max_length=MAX_STATE)
    """Tonnes wanted on each day, for at least T + window days."""
    electricity_prices: list[Number] = Field(max_length=MAX_STATE)
    """Price of a kWh on each day, for at least T + window days."""
    compressors: list[Compressor] = Field(min_length=1, max_length=MAX_ITEMS)
    """In action order; each has comp_id, capacity, specific_energy, mttf, mttr, mntr, TLCM, TSLM
    and CDM."""
    T: Horizon = 31
    """Days in an episode."""
    window: Horizon = 30
    """Days of demand and prices in the observation."""
    energy_divisor: Positive = 750.0
    """Divides specific_energy. With 1, the reward is in the currency of the prices."""
    max_purchase: NonNegative | None = None
    """Most that can be bought in a day; by default the largest capacity."""
    purchase_price: Number | None = None
    """Price of a tonne bought; by default twice the mean energy of a tonne at the mean price."""
    mismatch_tolerance: NonNegative | None = None
    """Tonnes by which supply may miss demand. By default 10; under corrected rules 0.01, or
    0.01% of the largest demand if that is less."""
    deadline_spread: Days = 2
    """Most days by which a deadline comes before mttf. GASU-v1 only."""
    penalty_factors: PenaltyFactors = PenaltyFactors()
    """Weights of the safety costs."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        entries = 2 * self.window + 3 * len(self.compressors)
        require_size("window, compressors", "the observation", entries, MAX_OBSERVATION)
        days = self.T + self.window
        for key in ("demand", "electricity_prices"):
            found = len(getattr(self, key))
            require(found >= days, key, f"needs T + window = {days} entries, but has {found}")
        name, uses = Counter(c.comp_id for c in self.compressors).most_common(1)[0]
        require(uses == 1, "compressors", f"{uses} of them have the comp_id {name!r}")
        return self
