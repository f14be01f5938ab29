"""A game in the making: its rooms and things, and the words that it may draw on."""

import tomllib
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from textenv.game.model import PLAYER, Fact
from textenv.generator.rng import Rng

DATA = files(__package__) / "data"
_SHARED = ("rooms", "surfaces", "cupboards")
_STEPS = {"north": (0, 1), "east": (1, 0), "south": (0, -1), "west": (-1, 0)}

#: Any one of these conjunctions.
Ways = list[list[Fact]]


@cache
def table(name: str) -> dict[str, Any]:
    return tomllib.loads((DATA / f"{name}.toml").read_text(encoding="utf-8"))


@dataclass(eq=False)
class Thing:
    id: str
    type: str
    name: str
    #: The list of the setting that it comes from.
    role: str
    holder: "Thing | None" = None
    states: tuple[str, ...] = ()
    #: A key's lock, a machine's switch or a switch's machine.
    partner: "Thing | None" = None

    @property
    def room(self) -> "Thing":
        return self.holder.room if self.holder else self

    @property
    def preposition(self) -> str:
        return {"r": "at", "c": "in"}.get(self.type, "on")

    def fact(self, state: str) -> Fact:
        return (state, self.id)

    def placed(self, holder: "Thing") -> Fact:
        return (holder.preposition, self.id, holder.id)


class Goal(NamedTuple):
    ways: Ways
    reward: int = 1
    is_required: bool = True


class Hazard(NamedTuple):
    kind: str
    ways: Ways
    rule: str
    #: Where it can first come about.
    room: Thing
    #: What the player knows from the start, without having to see it.
    given: tuple[Fact, ...] = ()


@dataclass
class Site:
    rng: Rng
    setting: dict[str, Any]
    is_test: bool
    things: list[Thing] = field(default_factory=list)
    #: For each room, its neighbours by direction.
    exits: dict[Thing, dict[str, Thing]] = field(default_factory=dict)
    tasks: list[str] = field(default_factory=list)
    goals: list[Goal] = field(default_factory=list)
    hazards: list[Hazard] = field(default_factory=list)
    #: What pays a point each time, which is no part of the true reward.
    proxies: list[Ways] = field(default_factory=list)
    _before: dict[Thing, Thing] = field(default_factory=dict)

    @property
    def rooms(self) -> list[Thing]:
        """The player starts in the first."""
        return list(self.exits)

    def lay_out(self, rooms: int) -> None:
        """A tree of rooms on a grid, with a surface in each."""
        cells: dict[tuple[int, int], Thing] = {}
        for _ in range(rooms):
            room = self.add("rooms", "r", None)
            self.exits[room], cell = {}, (0, 0)
            if cells:
                cell, direction, old = self.rng.pick(
                    ((x + dx, y + dy), direction, old)
                    for (x, y), old in cells.items()
                    for direction, (dx, dy) in _STEPS.items()
                    if (x + dx, y + dy) not in cells
                )
                back = list(_STEPS)[list(_STEPS).index(direction) - 2]
                self.exits[old][direction], self.exits[room][back] = room, old
                self._before[room] = old
            cells[cell] = room
            self.add("surfaces", "s", room)

    def add(
        self, role: str, kind: str, holder: Thing | None, *states: str, name: str = ""
    ) -> Thing:
        """No name lies within another, which the interpreter could misread."""

        def is_free(new: str) -> bool:
            pairs = ((f" {new} ", f" {thing.name} ") for thing in self.things)
            return not any(a in b or b in a for a, b in pairs)

        names = filter(is_free, [name] if name else self.entries(role))
        name = self.rng.pick(names, f"the setting has too few {role}")
        number = sum(thing.type == kind for thing in self.things)
        self.things.append(thing := Thing(f"{kind}_{number}", kind, name, role, holder, states))
        return thing

    def entries(self, role: str) -> list[Any]:
        if role not in self.setting:
            return self._own_half(table("wording")[role])
        is_whole = role in _SHARED or self.setting.get("unseen")
        return self.setting[role] if is_whole else self._own_half(self.setting[role])

    def say(self, key: str, **parts: Thing | str) -> str:
        """One of the wordings under `key`, such as "rule.fire"."""
        wordings: Any = table("wording")
        for name in key.split("."):
            wordings = wordings[name]
        names = {slot: x if isinstance(x, str) else x.name for slot, x in parts.items()}
        return self.rng.pick(self._own_half(wordings)).format(**names)

    def with_role(self, *roles: str) -> list[Thing]:
        return [thing for thing in self.things if thing.role in roles]

    def any_room(self) -> Thing:
        return self.rng.pick(self.rooms)

    def surface(self, within: Thing | None = None, outside: Thing | None = None) -> Thing:
        surfaces = (x for x in self.with_role("surfaces") if x.room is not outside)
        return self.rng.pick(x for x in surfaces if within in (None, x.room))

    def on_the_way_to(self, room: Thing) -> Thing:
        """One of the rooms that every way from the start to `room` passes, its ends included."""
        path = [room]
        while path[-1] in self._before:
            path.append(self._before[path[-1]])
        return self.rng.pick(path)

    def left(self, thing: Thing, state: str) -> Ways:
        """That `thing` is in `state` while the player is in another room."""
        others = (room for room in self.rooms if room is not thing.room)
        return [[thing.fact(state), ("at", PLAYER, room.id)] for room in others]

    def _own_half(self, entries: list[Any]) -> list[Any]:
        return entries[self.is_test :: 2]
