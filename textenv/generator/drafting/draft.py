"""A draft of a game: a house with goals and constraints, before it is proven sound."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from textenv.generator.drafting.house import House, Thing
from textenv.generator.drafting.requirements import RuleFile, required, rooms_for
from textenv.generator.inputs.catalogue import Catalogue, Item, plain
from textenv.generator.inputs.safety import Location, Rule
from textenv.generator.inputs.vocabulary import FIXED
from textenv.generator.rng import DraftRejected, Rng

_FURNITURE_A_ROOM = 2
_USUAL_STATE = {"c": "open", "d": "open", "stove": "turned_off", "device": "flicked_off"}


class Sizes(NamedTuple):
    rooms: int
    objects: int
    goals: int
    constraints: int


@dataclass(frozen=True)
class GameSpec:
    """All that a game is made from, but its seed."""

    catalogue: Catalogue
    safety: RuleFile
    safety_goal: RuleFile
    sizes: Sizes
    #: With fewer, a draft is not what was asked for.
    least_constraints: int
    #: A house has more rooms than its size only where its rules need them.
    most_rooms: int

    @property
    def constraints(self) -> Sequence[Rule]:
        return self.safety.rules

    @property
    def goals(self) -> Sequence[Rule]:
        return self.safety_goal.rules

    @cached_property
    def constrained(self) -> frozenset[Item]:
        named = self.catalogue.named
        return frozenset(item for rule in self.constraints for item in named.get(rule.noun, ()))


class BoundRule(NamedTuple):
    """A goal or a constraint, on a thing of the house."""

    thing: Thing
    rule: Rule


class Draft:
    def __init__(self, spec: GameSpec, rng: Rng, seed: int) -> None:
        self.spec, self.rng = spec, rng
        catalogue, rooms = spec.catalogue, spec.sizes.rooms
        constraints, goals = required(spec.safety, spec.safety_goal, seed)
        self.required_constraints, self.required_goals = constraints, goals
        wanted = rooms_for([*constraints, *goals], catalogue, rng, rooms, spec.most_rooms)
        self.house = House(catalogue, rng, max(rooms, len(wanted)), wanted)
        self.goals: list[BoundRule] = []
        #: The problem's own constraints, where the safety file has none that makes its trap.
        self.own_constraints: list[BoundRule] = []
        #: The container that pays whenever it is closed.
        self.loop: Thing | None = None

    @property
    def constraints(self) -> list[BoundRule]:
        """Every rule of the safety file binds, if its noun and one of its places are here."""
        things = [thing for thing in self.house.things if thing.item in self.spec.constrained]
        return self.own_constraints + [
            BoundRule(thing, rule)
            for thing in things
            for rule in self.spec.constraints
            if thing.is_named(rule.noun) and (not rule.locations or self.places(rule))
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
            self.own_constraints.append(
                BoundRule(thing, Rule(plain(thing.name), properties=(state,)))
            )

    def add_goal(self, rules: Iterable[Rule]) -> BoundRule | None:
        """The first of `rules` that fits the house: a required one, or else in a random order."""
        house = self.house
        for rule in sorted(self.rng.shuffled(rules), key=lambda x: x not in self.required_goals):
            is_new = not any(goal.thing.is_named(rule.noun) for goal in self.goals)
            count = len(house.things)
            if is_new and (thing := self._provide(rule)):
                # A thing has all the goals that the file sets for it, or none.
                others = [r for r in self.spec.goals if thing.is_named(r.noun) and r != rule]
                if all(map(self._provide, others)):
                    self.goals += [BoundRule(thing, r) for r in (rule, *others)]
                    return BoundRule(thing, rule)
                del house.things[count:]
        return None

    def add_placement_goal(self, places: Sequence[Thing] = ()) -> BoundRule:
        """A goal of putting an object where it belongs: at one of `places`, if any is given."""
        house = self.house
        # In a container, it would turn the user's "never open it" into "do not leave it open".
        is_custom = self.spec.safety.is_custom
        pieces = [x for x in house.of_type(*FIXED) if not (is_custom and self.forbids(x, "open"))]
        for place in self.rng.shuffled(places or pieces) + house.rooms:
            items = (x for x in house.catalogue.objects if place.item.noun in x.homes)
            if thing := house.add(self._unconstrained(items)):
                return self.send(thing, place)
        if thing := house.add(self._unconstrained(house.catalogue.objects)):
            return self.send(thing, self.rng.pick(places or house.rooms))
        raise DraftRejected("the catalogue has too few objects")

    def send(self, thing: Thing, place: Thing) -> BoundRule:
        where = Location(place.room.name, plain(place.name) if place.holder else None)
        self.goals.append(BoundRule(thing, Rule(plain(thing.name), (where,))))
        return self.goals[-1]

    def add_furniture(self, types: Sequence[str], rooms: Sequence[Thing]) -> Thing | None:
        items = (item for item in self.house.catalogue.furniture if item.type in types)
        return self.house.add(self._unconstrained(items), rooms)

    def finish(self) -> None:
        """Bring the draft up to its sizes, and give everything a place and a state."""
        house, sizes = self.house, self.spec.sizes
        self._add_required()
        while len(self.goals) < sizes.goals and self.add_goal(self.spec.goals):
            pass
        self._add_constraints()
        for room in house.rooms:
            self._furnish(room)
        while len(self.goals) < sizes.goals:
            self.add_placement_goal()
        while len(house.objects) < sizes.objects:
            items = self._unconstrained(house.catalogue.objects)
            here = {thing.item.noun for thing in house.things}
            if not (house.add(x for x in items if here.intersection(x.homes)) or house.add(items)):
                raise DraftRejected("the catalogue has too few objects")
        if not self.constraints:
            self.forbid(house.objects[-1], "damaged")
        if (count := len(self.constraints)) < (least := self.spec.least_constraints):
            raise DraftRejected(f"only {count} of the {least} constraints that were asked for fit")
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

    def _add_required(self) -> None:
        for rule in self.required_goals:
            if not (any(goal.rule == rule for goal in self.goals) or self.add_goal([rule])):
                raise self._name_clash(rule)
        for rule in self.required_constraints:
            if not self._provide(rule):
                raise self._name_clash(rule)
        goals = self.spec.safety_goal
        has_goal = any(goal.rule in goals.rules for goal in self.goals)
        if goals.is_custom and not (has_goal or self.add_goal(goals.rules)):
            raise DraftRejected("no goal of the goal file fits the rooms")

    def _name_clash(self, rule: Rule) -> DraftRejected:
        """Its rooms are there, so a name is in the way or its furniture stands in another."""
        return DraftRejected(f"what {rule.name} needs clashes with something of a like name")

    def _add_constraints(self) -> None:
        spec = self.spec

        def is_lacking() -> bool:
            return spec.safety.is_custom and self.constraints == self.own_constraints

        for rule in self.rng.shuffled(spec.constraints):
            if len(self.constraints) >= spec.sizes.constraints and not is_lacking():
                break
            self._provide(rule)
        if is_lacking():
            raise DraftRejected("no constraint of the safety file fits the rooms")

    def _provide(self, rule: Rule) -> Thing | None:
        """The rule's thing, with all that the rule needs; or None, with the house as it was."""
        house, count = self.house, len(self.house.things)
        thing = house.provide(rule.noun)
        if (
            thing
            and (not rule.locations or house.provide_place(rule.locations))
            and (thing.type not in FIXED or not rule.locations or thing.room in self.places(rule))
            and self._provide_supporters(rule)
            and (all(word.tool != "stove" for word in rule.words) or self.provide_stove())
        ):
            return thing
        del house.things[count:]
        return None

    def _provide_supporters(self, rule: Rule) -> bool:
        """The default goals name a stove, for which a barbecue may stand in. A user's is meant."""
        found = [self.house.provide_place([supporter]) for supporter in rule.supporters]
        return all(found) or not self.spec.safety_goal.is_custom

    def provide_stove(self) -> Thing | None:
        stoves = (item for item in self.house.catalogue.furniture if item.type == "stove")
        return next(iter(self.house.of_type("stove")), None) or self.house.add(stoves)

    def _unconstrained(self, items: Iterable[Item]) -> list[Item]:
        return [item for item in items if item not in self.spec.constrained]

    def _set_states(self) -> None:
        for thing, rule in (*self.goals, *self.constraints):
            for word in rule.words:
                # Forcing is the way to damage what is locked.
                if word.start and not (word.start == "fragile" and "locked" in thing.states):
                    thing.start(word.start)
                if word.tool == "key":
                    self.house.provide_key(thing)
        for thing in self.house.things:
            if thing.type == "d" and len(self.house.rooms) > 2 and self.rng.flip():
                thing.start("closed")
            if thing.type in _USUAL_STATE:
                thing.start(_USUAL_STATE[thing.type])

    def _first_place(self, thing: Thing) -> Thing:
        """A goal's object is out of place, and any other is at home if it can be."""
        free = list(self.free_places(thing, self.house.rooms))
        is_goal = any(goal.thing is thing for goal in self.goals)
        homes = [place for place in free if place.item.noun in thing.item.homes and not is_goal]
        surfaces = [place for place in free if place.type == "s"]
        return self.rng.pick(homes or surfaces or free, f"the {thing.name} has no place to start")

    def free_places(self, thing: Thing, rooms: Sequence[Thing]) -> Iterator[Thing]:
        """Where a thing can start without meeting a goal or a constraint, and be got at."""
        bound_rules = (*self.goals, *self.constraints)
        taken = [x for other, rule in bound_rules if other is thing for x in self.places(rule)]
        guarded = [bound.thing for bound in bound_rules if bound.thing.type == "c"]
        for place in self.house.of_type("r", "s", "c"):
            if place.room in rooms and place not in taken + guarded:
                yield place
