"""Which rooms a house must have for its rules."""

from collections.abc import Collection, Iterable, Sequence

from textenv.generator.dice import DeadEnd, Dice
from textenv.generator.inputs.catalogue import Catalogue, Item
from textenv.generator.inputs.safety import Location, Rule
from textenv.generator.inputs.vocabulary import FIXED

_TRIES = 32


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
    rules: Sequence[Rule], catalogue: Catalogue, dice: Dice, usual: int, most: int
) -> list[str]:
    """Connected rooms that meet every need of the rules: up to `usual`, or else few more."""
    found = []
    for _ in range(_TRIES):
        if len(rooms := _covering(rules, catalogue, dice, most)) <= usual:
            return rooms
        found.append(rooms)
    return min(found, key=len)


def _covering(rules: Sequence[Rule], catalogue: Catalogue, dice: Dice, most: int) -> list[str]:
    chosen: list[str] = []
    for rule, rooms in dice.shuffled((r, x) for r in rules for x in needs(r, catalogue)):
        way = _way(chosen, rooms, catalogue, dice) if chosen else [dice.pick(sorted(rooms), "")]
        if way is None or len(chosen := chosen + way) > most:
            raise DeadEnd(f"{rule.name} does not fit into {most} room{'s' * (most > 1)}")
    return chosen or [dice.pick(catalogue.rooms, "")]


def _way(
    start: Sequence[str], ends: Collection[str], catalogue: Catalogue, dice: Dice
) -> list[str] | None:
    """The fewest further rooms that lead from `start` to one of `ends`."""
    ways: dict[str, list[str]] = {room: [] for room in dice.shuffled(start)}
    queue = list(ways)
    for room in queue:
        if room in ends:
            return ways[room]
        for other in dice.shuffled(catalogue.rooms[room]):
            if other not in ways:
                ways[other] = [*ways[room], other]
                queue.append(other)
    return None
