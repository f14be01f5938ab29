"""A catalogue in SCERL's format: rooms, doors, furniture and objects."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, BeforeValidator, Field, RootModel, TypeAdapter, ValidationError

from jaxsafe.core.config import expanded, read_json, validate
from jaxsafe.core.errors import ConfigError, suggestion
from textenv.generator.inputs.repeated_keys import as_plain, read_members
from textenv.generator.inputs.vocabulary import FIXED

#: The built-in catalogue, safety files and rule text.
DATA = files("textenv.generator") / "data"
MAX_NAME_LENGTH = 60
MAX_THINGS = 20_000
_METALS = ("brass", "iron", "copper", "steel", "silver", "bronze", "tin", "nickel")
_NAME = re.compile(r"[A-Za-z0-9]+(?:(?:[ -]|(?<=[A-Za-z])'(?=[A-Za-z]))[A-Za-z0-9]+)*")
# TextWorld builds Inform 7 identifiers from a room's name, and these words would end one.
_GRAMMAR = re.compile(
    r"^\d|'|\b(?:is|are|has|have|and|or|with|in|on|of|to|from|at|if|when|while|unless|called"
    r"|which|who|that|contains?|carries|carry|wears?|holds?|supports?|can|means?|table)\b",
    re.IGNORECASE,
)
# The parser takes "drop everything" or "take all spice" for a command about many things.
_MANY = re.compile(r"(?:all|both|each|every|everything)(?= |$)", re.IGNORECASE)

#: A list of texts. A lone text counts as a list of one, and null as an empty one.
Texts = Annotated[
    list[str], BeforeValidator(lambda x: [x] if isinstance(x, str) else [] if x is None else x)
]


class _Entry(BaseModel):
    type: Literal["o", "f", "device", "c", "s", "stove"]
    locations: Texts = Field(min_length=1)
    name: str | None = None
    entity: str | None = None
    indefinite: str | None = None
    describer: Texts = []


class _Door(BaseModel):
    path: tuple[str, str]
    names: Texts


class Item(NamedTuple):
    """An object or a piece of furniture, or one of its variants."""

    name: str
    #: Its entry's key, which covers all its variants.
    noun: str
    type: str
    #: Where it belongs: rooms, and for an object also furniture.
    homes: tuple[str, ...] = ()
    #: What training and test games do not share.
    entity: str = ""
    indefinite: str | None = None


@dataclass(frozen=True)
class Catalogue:
    #: Each room's possible neighbours.
    rooms: Mapping[str, tuple[str, ...]]
    #: The possible names of the door between two rooms.
    doors: Mapping[frozenset[str], tuple[str, ...]]
    items: tuple[Item, ...]
    #: What keys are made of. SCERL's format has none.
    metals: tuple[str, ...] = _METALS

    @cached_property
    def named(self) -> dict[str, list[Item]]:
        """The items that each noun or variant's name covers, by its `plain` form."""
        covered: dict[str, list[Item]] = {}
        for item in self.items:
            for name in dict.fromkeys([plain(item.noun), plain(item.name)]):
                covered.setdefault(name, []).append(item)
        return covered

    @cached_property
    def furniture(self) -> list[Item]:
        return [item for item in self.items if item.type in FIXED]

    @cached_property
    def objects(self) -> list[Item]:
        return [item for item in self.items if item.type not in FIXED]


def plain(name: str) -> str:
    return " ".join(name.lower().split())


def find_file(folder: Path, name: str) -> Path | None:
    """SCERL's files go by two spellings."""
    found = [path for path in (folder / name, folder / f"twc_{name}") if path.is_file()]
    if len(found) > 1:
        raise ConfigError(f"{folder}: holds both {name} and twc_{name}. Keep one.")
    return found[0] if found else None


def read_catalogue(folder: str | os.PathLike[str]) -> Catalogue:
    def required(name: str) -> Path:
        if (path := find_file(expanded(folder), name)) is None:
            raise ConfigError(f"{folder}: a catalogue is a folder with {name} or twc_{name}.")
        return path

    rooms = _read_map(required("map.json"))
    furniture = _read_items(required("locations.json"), rooms)
    objects = _read_items(required("objects.json"), [*rooms, *(item.noun for item in furniture)])
    rooms_of = {room: (room,) for room in rooms} | {item.noun: item.homes for item in furniture}
    # SCERL lists a storage chest among its objects too, which is the same container.
    pieces = {(item.noun, item.type) for item in furniture}
    for item in objects:
        if item.noun in rooms_of and (item.noun, item.type) not in pieces:
            raise ConfigError(
                f"{required('objects.json')}: {item.noun}: is also the name of a room or a piece "
                "of furniture. Rename one."
            )
    items = [
        item._replace(homes=tuple(room for home in item.homes for room in rooms_of[home]))
        if item.type in FIXED
        else item
        for item in objects
        if item.noun not in rooms_of
    ]
    doors = find_file(expanded(folder), "doors.json")
    return Catalogue(rooms, _read_doors(doors, rooms) if doors else {}, (*furniture, *items))


def _read_map(path: Path) -> dict[str, tuple[str, ...]]:
    listed = validate(RootModel[dict[str, Texts]], read_json(path), str(path)).root
    if not listed:
        raise ConfigError(f"{path}: has no room.")
    neighbours: dict[str, list[str]] = {room: [] for room in listed}
    for room, others in listed.items():
        if word := _GRAMMAR.search(_checked(room, path)):
            raise ConfigError(
                f"{path}: {room!r}: TextWorld cannot compile a room with {word[0]!r} in its name."
            )
        for other in _known(others, listed, f"{path}: {room}"):
            neighbours[room].append(other)
            neighbours[other].append(room)
    return {room: tuple(sorted(set(others) - {room})) for room, others in neighbours.items()}


def _read_items(path: Path, places: Iterable[str]) -> list[Item]:
    entries = validate(RootModel[dict[str, _Entry]], read_json(path), str(path)).root
    if sum(1 + len(entry.describer) for entry in entries.values()) > MAX_THINGS:
        raise ConfigError(f"{path}: is past the limit of {MAX_THINGS:,} things and variants.")
    known, items = dict.fromkeys(places), []
    for noun, entry in entries.items():
        homes = tuple(_known(entry.locations, known, f"{path}: {noun}[locations]"))
        name, article = entry.name or noun, entry.indefinite and _checked(entry.indefinite, path)
        items += [
            Item(_typable(variant, path), noun, entry.type, homes, entry.entity or noun, article)
            for variant in (name, *(f"{word} {name}" for word in entry.describer))
        ]
    return items


def _read_doors(path: Path, rooms: Collection[str]) -> dict[frozenset[str], tuple[str, ...]]:
    try:
        doors = TypeAdapter(list[_Door]).validate_python(as_plain(read_members(path), str(path)))
    except ValidationError:
        shape = '[{"path": [ROOM, ROOM], "names": [...]}, ...]'
        raise ConfigError(f"{path}: must hold a list of doors, {shape}.") from None
    names: dict[frozenset[str], tuple[str, ...]] = {}
    for door in doors:
        # SCERL has a door to a shed that its map lacks, so only a misspelt room is a mistake.
        for room in (room for room in door.path if room not in rooms):
            if close := get_close_matches(plain(room), rooms, n=1, cutoff=0.75):
                raise ConfigError(f"{path}: unknown room {room!r}. Did you mean {close[0]!r}?")
        own = (*names.get(frozenset(door.path), ()), *(_typable(x, path) for x in door.names))
        names[frozenset(door.path)] = tuple(dict.fromkeys(own))
    return names


def _known(names: Iterable[str], known: Mapping[str, Any], where: str) -> Iterator[str]:
    for name in names:
        if name not in known:
            raise ConfigError(f"{where}: unknown place {name!r}. {suggestion(name, known)}")
        yield name


def _typable(name: str, path: Path) -> str:
    """The name of a thing, which commands refer to."""
    if word := _MANY.match(_checked(name, path)):
        raise ConfigError(
            f"{path}: the name {name!r} cannot be used. The interpreter reads {word[0]!r} at the "
            "start of a name as meaning several things."
        )
    return name


def _checked(name: str, path: Path) -> str:
    """A name goes into Inform 7 source, and is typed into an interpreter that reads ASCII."""
    if len(name) > MAX_NAME_LENGTH or not _NAME.fullmatch(name):
        raise ConfigError(
            f"{path}: the name {name[: 2 * MAX_NAME_LENGTH]!r} cannot be used. A name has up to "
            f"{MAX_NAME_LENGTH} unaccented letters and digits, with single spaces, hyphens and "
            "apostrophes between them."
        )
    return name
