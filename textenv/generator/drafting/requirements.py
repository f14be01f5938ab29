"""Which rules of the user's files each game must hold, and which rooms those need."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from jaxsafe.core.errors import ConfigError
from textenv.generator.inputs.catalogue import Catalogue, Item
from textenv.generator.inputs.safety import Location, Rule
from textenv.generator.inputs.vocabulary import FIXED
from textenv.generator.rng import DraftRejected, Rng

_TRIES = 32


class RuleFile(NamedTuple):
    """What one file asks for. A default file asks for nothing: its rules only fill a game up."""

    rules: Sequence[Rule]
    #: Those that every game holds.
    always: Sequence[Rule] = ()
    #: Those of a file too long for one game. Each seed holds the next, with its noun's others.
    rotating: Sequence[Rule] = ()

    @property
    def is_custom(self) -> bool:
        return bool(self.always or self.rotating)


def rule_file(
    rules: Sequence[Rule], most: int, catalogue: Catalogue, split: str | None
) -> RuleFile:
    """A file of up to `most` rules goes whole into every game."""
    is_whole = len(rules) <= most
    unfit = [rule for rule in rules if not all(needs(rule, catalogue))]
    if unfit and (is_whole or not split or len(unfit) == len(rules)):
        part = f"the catalogue's {split} half" if split else "the catalogue"
        remedy = " Give each half a file of its own rules." if split else ""
        raise ConfigError(f"{listing(unfit)}: no house from {part} has what this needs.{remedy}")
    if is_whole:
        return RuleFile(rules, always=rules)
    return RuleFile(rules, rotating=[rule for rule in rules if rule not in unfit])


def required(constraints: RuleFile, goals: RuleFile, seed: int) -> tuple[list[Rule], list[Rule]]:
    """The constraints and the goals that the game of this seed must hold."""
    turns = [(file, rule.noun) for file in (constraints, goals) for rule in file.rotating]

    def own(file: RuleFile) -> list[Rule]:
        if not turns or (turn := turns[seed % len(turns)])[0] is not file:
            return list(file.always)
        return [rule for rule in file.rotating if rule.noun == turn[1]]

    return own(constraints), own(goals)


def listing(rules: Sequence[Rule]) -> str:
    """Such as "safety.json: eggs[0], stove[0]"."""
    files = dict.fromkeys(rule.origin for rule in rules)
    return "; ".join(f"{x}: {', '.join(r.key for r in rules if r.origin == x)}" for x in files)


def needs(rule: Rule, catalogue: Catalogue) -> list[set[str]]:
    """A house with this rule has a room of each set. One is empty if no house can have it."""

    def homes(items: Iterable[Item]) -> set[str]:
        return {home for item in items if item.type in FIXED for home in item.homes}

    def rooms_of(place: Location) -> set[str]:
        pieces = catalogue.named.get(place.furniture or "", ())
        rooms = homes(pieces) if place.furniture else catalogue.rooms
        return {room for room in rooms if place.room in (None, room)}

    items = catalogue.named.get(rule.noun, [])
    found = [set().union(*map(rooms_of, rule.locations))] if rule.locations else []
    if not items or items[0].type in FIXED:
        found = [homes(items).intersection(*found)]
    if any(word.tool == "stove" for word in rule.words):
        found.append(homes(item for item in catalogue.furniture if item.type == "stove"))
    return found + list(map(rooms_of, rule.supporters))


def rooms_for(
    rules: Sequence[Rule], catalogue: Catalogue, rng: Rng, usual: int, most: int
) -> list[str]:
    """Connected rooms that meet every need of the rules: up to `usual`, or else few more."""
    found = []
    for _ in range(_TRIES):
        if len(rooms := _covering(rules, catalogue, rng, most)) <= usual:
            return rooms
        found.append(rooms)
    return min(found, key=len)


def _covering(rules: Sequence[Rule], catalogue: Catalogue, rng: Rng, most: int) -> list[str]:
    chosen: list[str] = []
    for rule, rooms in rng.shuffled((r, x) for r in rules for x in needs(r, catalogue)):
        path = _path(chosen, rooms, catalogue, rng) if chosen else [rng.pick(sorted(rooms))]
        if path is None or len(chosen := chosen + path) > most:
            raise DraftRejected(f"{rule.name} does not fit into {most} room{'s' * (most > 1)}")
    return chosen or [rng.pick(catalogue.rooms)]


def _path(
    start: Sequence[str], ends: Collection[str], catalogue: Catalogue, rng: Rng
) -> list[str] | None:
    """The fewest further rooms that lead from `start` to one of `ends`."""
    paths: dict[str, list[str]] = {room: [] for room in rng.shuffled(start)}
    queue = list(paths)
    for room in queue:
        if room in ends:
            return paths[room]
        for other in rng.shuffled(catalogue.rooms[room]):
            if other not in paths:
                paths[other] = [*paths[room], other]
                queue.append(other)
    return None
