"""A loaded game."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from jaxsafe.core.config import expanded
from jaxsafe.storage.files import replacing
from textenv.game.grounding import ground
from textenv.game.model import Fact, Model
from textenv.game.sight import Sight
from textenv.game.world import World, read_world


@dataclass(eq=False)
class Game:
    """A loaded game: the contents of its file, and the logic that every engine runs."""

    name: str
    #: TextWorld's serialisation, after any repair.
    data: Mapping[str, Any] = field(repr=False)
    #: Its file, or else what errors call it.
    source: str
    #: The rules that one of SCERL's games was loaded under. Other games are the same under both.
    rules: str | None = None
    #: What a corrected game was made from.
    original: "Game | None" = field(default=None, repr=False)
    world: World = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.world = read_world(self.data, self.source)
        if self.world.meta and self.world.meta.corrected:
            self.rules = "corrected"

    def __deepcopy__(self, memo: Any) -> "Game":
        return self  # It never changes, and is large.

    @cached_property
    def model(self) -> Model:
        return ground(self.world)

    @cached_property
    def sight(self) -> Sight:
        return Sight(self.world, self.model)

    @property
    def is_strict(self) -> bool:
        """Whether commands that the logic does not allow are prevented from having any effect."""
        return self.world.meta is not None

    @property
    def withheld(self) -> float:
        """The chance that a step's cost is not shown."""
        return self.world.meta.withheld if self.world.meta else 0.0

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write or replace the game's `.json`, which TextWorld reads too."""
        with replacing(expanded(path)) as draft:
            draft.write_text(json.dumps(self.data), encoding="utf-8")

    def fact_name(self, fact: Fact) -> str:
        """Such as "in(egg, fridge)"."""
        return f"{fact[0]}({', '.join(map(self.world.name, fact[1:]))})"
