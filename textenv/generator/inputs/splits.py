"""Halving a catalogue, so that training and test games share no room, furniture or object."""

from collections import defaultdict
from collections.abc import Collection

from textenv.generator.inputs.catalogue import Catalogue, Item
from textenv.generator.rng import Rng

SPLITS = ("train", "test")
_TRIES = 32


def half(catalogue: Catalogue, split: str) -> Catalogue:
    """It depends on the catalogue alone. A thing goes with the rooms where it belongs."""
    training = _training_rooms(catalogue)
    side = {room: SPLITS[room not in training] for room in catalogue.rooms}
    items: list[Item] = []
    for group in (catalogue.furniture, catalogue.objects):
        sides: dict[str, set[str]] = defaultdict(set)
        for item in group:
            sides[item.entity].update(side[home] for home in item.homes)
        chosen = {x: Rng("split", x).pick(sorted(found)) for x, found in sides.items()}
        items += [
            item._replace(homes=tuple(home for home in item.homes if side[home] == split))
            for item in group
            if chosen[item.entity] == split
        ]
        side |= {item.noun: chosen[item.entity] for item in group}
    doors = {
        path: tuple(name for name in names if Rng("split", name).pick(SPLITS) == split)
        for path, names in catalogue.doors.items()
    }
    rooms = {
        room: tuple(other for other in others if side[other] == split)
        for room, others in catalogue.rooms.items()
        if side[room] == split
    }
    return Catalogue(rooms, doors, tuple(items), catalogue.metals[SPLITS.index(split) :: 2])


def _training_rooms(catalogue: Catalogue) -> list[str]:
    """A connected half, which leaves the other half as connected as can be found."""
    rooms, rng = sorted(catalogue.rooms), Rng("split")

    def region(start: str, within: Collection[str], size: int) -> list[str]:
        found = [start]
        while len(found) < size and (
            edge := [x for r in found for x in catalogue.rooms[r] if x in within and x not in found]
        ):
            found.append(rng.pick(edge))
        return found

    def smaller_house(training: list[str]) -> int:
        rest = [room for room in rooms if room not in training]
        if not rest:
            return 0
        return min(len(training), len(region(rng.pick(rest), rest, len(rest))))

    halves = [region(rng.pick(rooms), rooms, (len(rooms) + 1) // 2) for _ in range(_TRIES)]
    return max(halves, key=smaller_house)
