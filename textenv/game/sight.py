"""What the player can see. A *way* is a set of facts that suffices, as bits of the model."""

from collections import defaultdict
from functools import cached_property

from textenv.game.model import INVENTORY, PLACEMENTS, PLAYER, Fact, Model
from textenv.game.world import World


class Sight:
    """In sight are the room, its doors, and what is held, lies about or is in an open container."""

    def __init__(self, world: World, model: Model) -> None:
        self._world, self._model = world, model
        self._facts = sorted(
            f for f in (*model.facts, *model.constants) if not world.is_momentary(f)
        )
        self._places: dict[str, list[Fact]] = defaultdict(list)
        for fact in self._facts:
            if _is_placement(fact) or fact[0] == "link":
                self._places[fact[2 if fact[0] == "link" else 1]].append(fact)

    @cached_property
    def things(self) -> dict[str, list[int]]:
        """For each thing, the ways to see it."""
        return {thing: self._ways(thing, ()) for thing in self._places if thing != PLAYER}

    @cached_property
    def facts(self) -> dict[Fact, list[int]]:
        """For each placement and property that can be seen, the ways to see that it holds."""
        ways = {}
        for fact in self._facts:
            if _is_placement(fact):
                ways[fact] = self._both(fact, self._ways_into(fact[2], ()))
            elif len(fact) == 2 and fact[1] in self.things and self._world.phrase(fact):
                ways[fact] = self._both(fact, self.things[fact[1]])
        return {fact: found for fact, found in ways.items() if found}

    def sees(self, facts: int, thing: str) -> bool:
        return any(not way & ~facts for way in self.things.get(thing, ()))

    def _ways(self, thing: str, within: tuple[str, ...]) -> list[int]:
        if thing in within:
            return []
        return [
            way
            for fact in self._places.get(thing, ())
            for way in self._both(
                fact, self._ways_into(fact[1 if fact[0] == "link" else 2], (*within, thing))
            )
        ]

    def _ways_into(self, holder: str, within: tuple[str, ...]) -> list[int]:
        if holder == INVENTORY:
            return [0]
        if self._world.is_a(holder, "room"):
            return self._both(("at", PLAYER, holder), [0])
        ways = self._ways(holder, within)
        return self._both(("open", holder), ways) if self._world.is_a(holder, "container") else ways

    def _both(self, fact: Fact, ways: list[int]) -> list[int]:
        mask = self._model.mask([fact])
        return [] if mask is None else [mask | way for way in ways]


def _is_placement(fact: Fact) -> bool:
    return fact[0] in PLACEMENTS and len(fact) == 3
