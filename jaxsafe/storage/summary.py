"""What readers of `summary.json` rely on. The file holds more."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from jaxsafe.core.config import require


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

    @model_validator(mode="after")
    def _describes_its_bound(self) -> Self:
        given = self.model_fields_set | set(self.model_extra or ())
        for key in ("episodes", "proven", "knows_future"):
            require(key in given or "bound" not in given, key, "is missing")
        return self


class Summary(_Open):
    steps: int
    seconds: float
    seeds: list[_Result]
    optimum: _Optimum = _Optimum()
