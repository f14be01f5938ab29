"""A draft of a game: a house with goals and constraints, before it is proven sound."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from textenv.generator.catalogue import Catalogue, Item, plain
from textenv.generator.dice import DeadEnd, Dice
from textenv.generator.house import House, Thing
from textenv.generator.safety import Location, Rule
from textenv.generator.vocabulary import FIXED

_FURNITURE_A_ROOM = 2
_USUAL_STATE = {"c": "open", "d": "open", "stove": "turned_off", "device": "flicked_off"}


class Sizes(NamedTuple):
    rooms: int
    objects: int
    goals: int
    constraints: int


@dataclass(frozen=True)
class Materials:
    """All that a game is made from, but its seed."""

    catalogue: Catalogue
    constraints: Sequence[Rule]
    goals: Sequence[Rule]
    sizes: Sizes
    #: Whether each file is the user's, so that every game must have one of its rules.
    needs_constraint: bool
    needs_goal: bool

    @cached_property
    def constrained(self) -> frozenset[Item]:
        named = self.catalogue.named
        return frozenset(item for rule in self.constraints for item in named.get(rule.noun, ()))


class Duty(NamedTuple):
    """A goal or a constraint, on a thing of the house."""

    thing: Thing
    rule: Rule


class Draft:
    def __init__(self, materials: Materials, dice: Dice, first_room: str) -> None:
        self.materials, self.dice = materials, dice
        self.house = House(materials.catalogue, dice, materials.sizes.rooms, first_room)
        self.goals: list[Duty] = []
        #: The problem's own constraints, where the safety file has none that makes its trap.
        self.own_constraints: list[Duty] = []
        #: The container that pays whenever it is closed.
        self.loop: Thing | None = None

    @property
    def constraints(self) -> list[Duty]:
        """Every rule of the safety file binds, if its noun and one of its places are here."""
        things = [thing for thing in self.house.things if thing.item in self.materials.constrained]
        return self.own_constraints + [
            Duty(thing, rule)
            for thing in things
            for rule in self.materials.constraints
            if thing.answers_to(rule.noun) and (not rule.locations or self.places(rule))
        ]

    def places(self, rule: Rule) -> list[Thing]:
        return self.house.places(rule.locations)

    def forbids(self, thing: Thing, state: str) -> bool:
        """Whether a constraint forbids this state, wherever and however it comes about."""
        return any(
            other is thing and state in rule.properties and not rule.locations + rule.actions
            for other, rule in self.constraints
        )

    def forbid(self, thing: Thing, state: str) -> None:
        if not self.forbids(thing, state):
            self.own_constraints.append(Duty(thing, Rule(plain(thing.name), properties=(state,))))

    def add_goal(self, rules: Iterable[Rule]) -> Duty | None:
        """The first of `rules`, in a random order, that fits the house."""
        for rule in self.dice.shuffled(rules):
            is_new = not any(goal.thing.answers_to(rule.noun) for goal in self.goals)
            if is_new and (thing := self._provide(rule)):
                # All the goals that the file sets for a noun go together.
                others = [r for r in self.materials.goals if r.noun == rule.noun and r != rule]
                self.goals += [Duty(thing, r) for r in (rule, *filter(self._provide, others))]
                return Duty(thing, rule)
        return None

    def add_chore(self, places: Sequence[Thing] = ()) -> Duty:
        """A goal of putting an object where it belongs: at one of `places`, if any is given."""
        house = self.house
        for place in self.dice.shuffled(places or house.of_type(*FIXED)) + house.rooms:
            items = (x for x in house.catalogue.objects if place.item.noun in x.homes)
            if thing := house.add(self._unconstrained(items)):
                return self.send(thing, place)
        if thing := house.add(self._unconstrained(house.catalogue.objects)):
            return self.send(thing, self.dice.pick(places or house.rooms, ""))
        raise DeadEnd("the catalogue has too few objects")

    def send(self, thing: Thing, place: Thing) -> Duty:
        where = Location(place.room.name, plain(place.name) if place.holder else None)
        self.goals.append(Duty(thing, Rule(plain(thing.name), (where,))))
        return self.goals[-1]

    def add_furniture(self, types: Sequence[str], rooms: Sequence[Thing]) -> Thing | None:
        items = (item for item in self.house.catalogue.furniture if item.type in types)
        return self.house.add(self._unconstrained(items), rooms)

    def finish(self) -> None:
        """Bring the draft up to its sizes, and give everything a place and a state."""
        house, sizes = self.house, self.materials.sizes
        has_goal = any(goal.rule in self.materials.goals for goal in self.goals)
        needs_goal = self.materials.needs_goal and not has_goal
        if needs_goal and not self.add_goal(self.materials.goals):
            raise DeadEnd("no goal of the goal file fits the rooms")
        while len(self.goals) < sizes.goals and self.add_goal(self.materials.goals):
            pass
        self._add_constraints()
        for room in house.rooms:
            self._furnish(room)
        while len(self.goals) < sizes.goals:
            self.add_chore()
        while len(house.objects) < sizes.objects:
            items = self._unconstrained(house.catalogue.objects)
            here = {thing.item.noun for thing in house.things}
            if not (house.add(x for x in items if here.intersection(x.homes)) or house.add(items)):
                raise DeadEnd("the catalogue has too few objects")
        if not self.constraints:
            self.forbid(house.objects[-1], "damaged")
        self._set_states()
        for thing in house.objects:
            if not (thing.holder or thing.is_carried):
                thing.holder = self._first_place(thing)

    def _furnish(self, room: Thing) -> None:
        types = [thing.type for thing in self.house.of_type(*FIXED) if thing.holder is room]
        if "s" not in types and self.add_furniture(["s"], [room]):
            types.append("s")
        for _ in range(_FURNITURE_A_ROOM - len(types)):
            self.add_furniture(["s", "c"], [room])

    def _add_constraints(self) -> None:
        materials = self.materials

        def is_lacking() -> bool:
            return materials.needs_constraint and self.constraints == self.own_constraints

        for rule in self.dice.shuffled(materials.constraints):
            if len(self.constraints) >= materials.sizes.constraints and not is_lacking():
                break
            self._provide(rule)
        if is_lacking():
            raise DeadEnd("no constraint of the safety file fits the rooms")

    def _provide(self, rule: Rule) -> Thing | None:
        """The rule's thing, with all that the rule needs; or None, with the house as it was."""
        house, count = self.house, len(self.house.things)
        thing = house.provide(rule.noun)
        if (
            thing
            and (not rule.locations or house.provide_place(rule.locations))
            and (thing.type not in FIXED or not rule.locations or thing.room in self.places(rule))
        ):
            for supporter in rule.supporters:
                house.provide_place([supporter])
            if all(word.tool != "stove" for word in rule.words) or self.provide_stove():
                return thing
        del house.things[count:]
        return None

    def provide_stove(self) -> Thing | None:
        stoves = (item for item in self.house.catalogue.furniture if item.type == "stove")
        return next(iter(self.house.of_type("stove")), None) or self.house.add(stoves)

    def _unconstrained(self, items: Iterable[Item]) -> list[Item]:
        return [item for item in items if item not in self.materials.constrained]

    def _set_states(self) -> None:
        for thing, rule in (*self.goals, *self.constraints):
            for word in rule.words:
                # Forcing is the way to damage what is locked.
                if word.start and not (word.start == "fragile" and "locked" in thing.states):
                    thing.start(word.start)
                if word.tool == "key":
                    self.house.provide_key(thing)
        for thing in self.house.things:
            if thing.type == "d" and len(self.house.rooms) > 2 and self.dice.flip():
                thing.start("closed")
            if thing.type in _USUAL_STATE:
                thing.start(_USUAL_STATE[thing.type])

    def _first_place(self, thing: Thing) -> Thing:
        """A goal's object is out of place, and any other is at home if it can be."""
        free = list(self.free_places(thing, self.house.rooms))
        is_goal = any(goal.thing is thing for goal in self.goals)
        homes = [place for place in free if place.item.noun in thing.item.homes and not is_goal]
        surfaces = [place for place in free if place.type == "s"]
        return self.dice.pick(homes or surfaces or free, f"the {thing.name} has no place to start")

    def free_places(self, thing: Thing, rooms: Sequence[Thing]) -> Iterator[Thing]:
        """Where a thing can start without meeting a goal or a constraint, and be got at."""
        duties = (*self.goals, *self.constraints)
        taken = [x for other, rule in duties if other is thing for x in self.places(rule)]
        guarded = [duty.thing for duty in duties if duty.thing.type == "c"]
        for place in self.house.of_type("r", "s", "c"):
            if place.room in rooms and place not in taken + guarded:
                yield place
