"""What `scenarios=` may say."""

import os
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NaiveDatetime, model_validator

from jaxsafe.core.config import Config, NonNegative, Number, expanded, read_json, require, validate
from jaxsafe.core.errors import InputError, suggestion

SYNTHETIC = "synthetic"
#: Of all the columns in use together. A run folder holds them in its `run.json`.
MAX_VALUES = 2_000_000
_ABOUT_A_FILE = ("columns", "time_column", "timezone", "day_first", "decimal")


class Settings(Config):
    spread: NonNegative = Field(1.0, le=3)
    """Multiplies every variation and forecast error."""
    file: str | None = None
    """A CSV file of hourly data. Without it or `hourly`, the scenarios are synthetic."""
    columns: dict[str, str] | None = None
    """The column of each series or entry, as {"demand": "Load (MW)"}."""
    scale: dict[str, Number | Literal["mean", "peak"]] | None = None
    """A factor for each, or "mean" or "peak" to match that of the instance's own series."""
    period_hours: Literal[1, 2, 3, 4, 6, 8, 12, 24] | None = None
    """The hours in a period, for a problem whose step is neither an hour nor a day."""
    time_column: str | None = None
    timezone: str | None = None
    day_first: bool | None = None
    decimal: Literal[".", ","] | None = None
    hourly: dict[str, Annotated[list[Number], Field(max_length=MAX_VALUES)]] | None = None
    """In place of a file: each series' or entry's values, hour by hour."""
    start: NaiveDatetime | None = None
    """The first hour of `hourly`."""
    name: str | None = None
    """What results call these scenarios."""
    about: str | None = None
    """What results say of the data: by default its columns, their factors and its windows."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.file is None or self.hourly is None, "hourly", "stands in place of a file")
        require((self.hourly is None) == (self.start is None), "start", "goes with hourly")
        for key in _ABOUT_A_FILE:
            require(self.file is not None or getattr(self, key) is None, key, "needs a file")
        for key in ("scale", "period_hours"):
            require(self.has_data or getattr(self, key) is None, key, "needs a file")
        return self

    @property
    def has_data(self) -> bool:
        return self.file is not None or self.hourly is not None

    @property
    def label(self) -> str:
        if self.name or self.file:
            return self.name or Path(self.file or "").name
        spread = f", spread {self.spread:g}" * (self.spread != 1)
        return ("given hours" if self.has_data else SYNTHETIC) + spread

    def stored(
        self, start: datetime | None = None, hourly: Any = None, about: str = ""
    ) -> dict[str, Any]:
        """Settings that give the same scenarios and need no file, from the scaled `hourly`."""
        kept = self.model_dump(include={"spread", "period_hours"}, exclude_defaults=True)
        if start is not None:
            kept |= {"about": self.about or about, "start": start.isoformat()}
            kept["scale"] = dict.fromkeys(hourly, 1)
            kept["hourly"] = {key: values.tolist() for key, values in hourly.items()}
        return {"name": self.label, **kept}


def as_mapping(scenarios: Any, folder: Path = Path()) -> dict[str, Any]:
    """The settings that a value of `scenarios=` stands for, with its paths taken from `folder`."""
    if isinstance(scenarios, Mapping):
        if isinstance(file := scenarios.get("file"), str | os.PathLike):
            return {**scenarios, "file": str(folder / expanded(file))}
        return dict(scenarios)
    if not isinstance(scenarios, str | os.PathLike):
        raise InputError(
            f'scenarios is "synthetic", a file or a dictionary, not {type(scenarios).__name__}.'
        )
    if scenarios == SYNTHETIC:
        return {}
    path = folder / expanded(scenarios)
    if not path.suffix and not os.path.lexists(path):
        hint = suggestion(str(scenarios), [SYNTHETIC])
        raise InputError(f"scenarios: {str(scenarios)!r} is no file. {hint}")
    if path.suffix.lower() == ".json":
        validate(Settings, settings := read_json(path), str(path))
        return as_mapping(settings, path.parent)
    return {"file": str(path)}


def read_settings(scenarios: Any) -> Settings:
    return validate(Settings, as_mapping(scenarios), "scenarios")
