"""A house under construction: its rooms, and the things in them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from textenv.generator.inputs.catalogue import Catalogue, Item, plain
from textenv.generator.inputs.safety import Location
from textenv.generator.inputs.vocabulary import EXCLUSIVE, FIXED
from textenv.generator.rng import DraftRejected, Rng

STEPS = {"north": (0, 1), "south": (0, -1), "east": (1, 0), "west": (-1, 0)}
OPPOSITE = {"north": "south", "south": "north", "east": "west", "west": "east"}
# The interpreter tells words apart by this many letters.
_LETTERS = 9


@dataclass(eq=False)
class Thing:
    """A room, a door, a piece of furniture or an object."""

    id: str
    item: Item
    holder: "Thing | None" = None
    states: list[str] = field(default_factory=list)
    key: "Thing | None" = None
    is_carried: bool = False

    @property
    def name(self) -> str:
        return self.item.name

    @property
    def type(self) -> str:
        return self.item.type

    @property
    def room(self) -> "Thing":
        return self.holder.room if self.holder else self

    @property
    def is_plural(self) -> bool:
        is_counted = self.item.indefinite in (None, "a", "an")
        return not is_counted and bool(re.search("[^s]s$", self.name))

    def is_named(self, noun: str) -> bool:
        return noun in (plain(self.item.noun), plain(self.name))

    def start(self, state: str) -> None:
        """Start in this state, unless one that excludes it was chosen first."""
        rivals = next((group for group in EXCLUSIVE if state in group), (state,))
        if not set(rivals).intersection(self.states):
            self.states.append(state)


class Exit(NamedTuple):
    room: Thing
    direction: str
    to: Thing
    door: Thing | None


class House:
    def __init__(self, catalogue: Catalogue, rng: Rng, rooms: int, wanted: Sequence[str]) -> None:
        """A tree of rooms on a grid, grown over the catalogue's neighbours: `wanted` ones first."""
        self.catalogue, self.rng = catalogue, rng
        self.things: list[Thing] = []
        self.exits: list[Exit] = []
        self.entrance = self._new(Item(wanted[0], wanted[0], "r"))
        cells = {self.entrance: (0, 0)}
        while len(cells) < rooms:
            names, taken = [room.name for room in cells], cells.values()
            room, name, direction, cell = rng.pick(
                (
                    (room, name, direction, (x + right, y + up))
                    for room, (x, y) in cells.items()
                    for name in catalogue.rooms[room.name]
                    for direction, (right, up) in STEPS.items()
                    if name not in names and (x + right, y + up) not in taken
                    if name in wanted or len(cells) >= len(wanted)
                ),
                f"the map does not connect {rooms} rooms",
            )
            cells[new := self._new(Item(name, name, "r"))] = cell
            door = self._door(frozenset([room.name, name]))
            self.exits += [
                Exit(room, direction, new, door),
                Exit(new, OPPOSITE[direction], room, door),
            ]

    def of_type(self, *types: str) -> list[Thing]:
        return [thing for thing in self.things if thing.type in types]

    @property
    def rooms(self) -> list[Thing]:
        return self.of_type("r")

    @property
    def objects(self) -> list[Thing]:
        return self.of_type("o", "f", "device", "k")

    def admits(self, item: Item, rooms: Iterable[Thing] | None = None) -> bool:
        """No name may lie within another, or the interpreter could misread a command."""
        if item.type in FIXED and not any(r.name in item.homes for r in rooms or self.rooms):
            return False
        own = _words(item.name)
        others = [thing for thing in self.things if thing.type != "r"]
        return not any(
            item.noun == other.item.noun or own <= (words := _words(other.name)) or words <= own
            for other in others
        )

    def add(self, items: Iterable[Item], rooms: Sequence[Thing] | None = None) -> Thing | None:
        """One of `items`, if any fits. Furniture goes into one of `rooms`; an object waits."""
        item = next((x for x in self.rng.shuffled(items) if self.admits(x, rooms)), None)
        if item is None:
            return None
        thing = self._new(item)
        if item.type in FIXED:
            homes = [room for room in rooms or self.rooms if room.name in item.homes]
            thing.holder = self.rng.pick(homes)
        return thing

    def provide(self, noun: str, rooms: Sequence[Thing] | None = None) -> Thing | None:
        """The thing that a noun names, which is added if it is not there and fits."""
        there = (thing for thing in self.things if thing.type != "r" and thing.is_named(noun))
        return next(there, None) or self.add(self.catalogue.named.get(noun, ()), rooms)

    def places(self, locations: Iterable[Location]) -> list[Thing]:
        """Those that the house has."""
        found = (
            thing
            for room, noun in locations
            for thing in (self.of_type(*FIXED) if noun else self.rooms)
            if room in (None, thing.room.name) and (noun is None or thing.is_named(noun))
        )
        return list(dict.fromkeys(found))

    def provide_place(self, locations: Sequence[Location]) -> bool:
        """Whether the house has one of `locations`, after adding one if need be."""
        for name, noun in self.rng.shuffled(locations):
            rooms = [room for room in self.rooms if name in (None, room.name)]
            if noun and rooms and not self.places(locations):
                self.provide(noun, rooms)
        return bool(self.places(locations))

    def provide_key(self, container: Thing) -> Thing:
        if container.key is None:
            container.key = self.add(Item(f"{x} key", x, "k") for x in self.catalogue.metals)
        if container.key is None:
            raise DraftRejected(f"no name is left for a key to the {container.name}")
        return container.key

    def _door(self, path: frozenset[str]) -> Thing | None:
        names = self.catalogue.doors.get(path, ())
        if (door := self.add(Item(name, name, "d") for name in names)) is None and names:
            raise DraftRejected(
                f"the name of the {names[0]} lies within another door's, or the reverse"
            )
        return door

    def _new(self, item: Item) -> Thing:
        self.things.append(Thing(f"{item.type}_{len(self.of_type(item.type))}", item))
        return self.things[-1]


def _words(name: str) -> set[str]:
    return {word[:_LETTERS] for word in name.lower().split()}
