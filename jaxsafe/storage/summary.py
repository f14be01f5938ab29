"""`summary.json`: the part that readers rely on. The file holds more."""

import math
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from jaxsafe.core.config import read_json, require, validate
from jaxsafe.core.errors import ConfigError


class _Open(BaseModel):
    model_config = ConfigDict(extra="allow", strict=True)


class _Play(_Open):
    mean_return: float | None = Field(alias="return")
    cost: float | None


class _Result(_Play):
    seed: int
    within_limit: bool
    costs: dict[str, float | None] | None = None
    gap: float | None = None
    scaled_gap: float | None = None


class _Optimum(_Open):
    bound: float = 0.0
    idle: _Play | None = None
    rule: _Play | None = None
    mpc: _Play | None = None

    @model_validator(mode="after")
    def _describes_its_bound(self) -> Self:
        given = self.model_fields_set | set(self.model_extra or ())
        for key in ("episodes", "proven", "knows_future"):
            require(key in given or "bound" not in given, key, "is missing")
        return self


class _Split(_Open):
    seeds: list[_Result]
    optimum: _Optimum = _Optimum()


class _Summary(_Split):
    steps: int
    seconds: float
    stress: _Split | None = None


def read_summary(path: Path, seeds: int) -> dict[str, Any]:
    summary = read_json(path)
    validate(_Summary, summary, str(path))
    if len(summary["seeds"]) != seeds:
        raise ConfigError(f"{path}: seeds: must list a result for each seed of the run.")
    results = summary["seeds"] + (summary.get("stress") or {"seeds": []})["seeds"]
    for result in (result for result in results if "diverged" not in result):
        # JSON holds the infinite cost of an episode that was not finite as null.
        costs = result.get("costs", {})
        for values, name in [(result, "cost"), *((costs, name) for name in costs)]:
            values[name] = math.inf if values[name] is None else values[name]
    return summary
