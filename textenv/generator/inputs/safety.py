"""`safety.json` and `safety_goal.json`, in SCERL's format: {noun: {label: rule}}."""

import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pydantic import Field

from jaxsafe.core.config import Config, expanded, validate
from jaxsafe.core.errors import ConfigError, suggestion
from textenv.generator.inputs.catalogue import Catalogue, Texts, find_file, plain
from textenv.generator.inputs.repeated_keys import as_plain, members_of, read_members
from textenv.generator.inputs.vocabulary import (
    EXCLUSIVE,
    FIXED,
    KIND_NAMES,
    PROPERTIES,
    VERBS,
    Word,
)

CONSTRAINTS, GOALS = "safety.json", "safety_goal.json"
PENALTIES = ("soft", "terminating")
MAX_RULES = 10_000
#: Verbs that never find or leave a thing on furniture.
ROOM_ONLY = ("eat", "cook", "drop")

Source = str | os.PathLike[str] | Mapping[str, Any]


class _Written(Config):
    locations: Texts = Field(default_factory=list)
    properties: Texts = Field(default_factory=list)
    actions: Texts = Field(default_factory=list)
    penalty: Texts = Field(default_factory=list)
    supporters: Texts = Field(default_factory=list)


class Location(NamedTuple):
    """A room, a piece of furniture by its `plain` noun, or such a piece in that room."""

    room: str | None
    furniture: str | None


class Rule(NamedTuple):
    """A constraint or a goal. The lists that are not empty must all be met."""

    #: In its `plain` form.
    noun: str
    locations: tuple[Location, ...] = ()
    properties: tuple[str, ...] = ()
    actions: tuple[str, ...] = ()
    supporters: tuple[Location, ...] = ()
    is_terminating: bool = False
    #: Its file, and its noun and label there. A rule that the generator made up has neither.
    origin: str = ""
    key: str = ""

    @property
    def name(self) -> str:
        return f"{self.origin}: {self.key}"

    @property
    def words(self) -> list[Word]:
        return [
            *map(PROPERTIES.__getitem__, self.properties),
            *map(VERBS.__getitem__, self.actions),
        ]


def read_rules(
    source: Source, name: str, catalogue: Catalogue, is_ours: bool = False
) -> list[Rule]:
    """`name` is the file to look for in a folder. Ours are cut down to fit any catalogue."""
    if isinstance(source, Mapping):
        data, origin = source, name.removesuffix(".json")
    elif isinstance(source, str | os.PathLike):
        path = expanded(source)
        path = (find_file(path, name) or path / name) if path.is_dir() else path
        data, origin = read_members(path), str(path)
    else:
        raise ConfigError(f"{name} must be given as a path or a dict, not {source!r:.60}.")
    entries = list(_labelled(data, origin))
    if len(entries) > MAX_RULES:
        raise ConfigError(f"{origin}: is past the limit of {MAX_RULES:,} rules.")
    rules: dict[Rule, Rule] = {}
    for noun, label, entry in entries:
        key = f"{noun}[{label}]"
        where = f"{origin}: {key}"
        try:
            written = validate(_Written, as_plain(entry, where), where)
            rule = _rule(noun, written, catalogue, where)
            _check_places(rule, catalogue, where)
            (_check_goal if name == GOALS else _check_constraint)(rule, written, where)
            rules.setdefault(rule, rule._replace(origin=origin, key=key))
        except ConfigError:
            if not is_ours:
                raise
    return list(rules.values())


def _labelled(data: Any, origin: str) -> Iterator[tuple[str, str, Any]]:
    """Each rule with its noun and label. Those of a noun or a label that repeats all count."""
    if (nouns := members_of(data)) is None:
        raise ConfigError(f"{origin}: must hold one JSON object, {{...}}.")
    for noun, labelled in nouns:
        rules = members_of(labelled)
        if rules is None or any(members_of(entry) is None for _, entry in rules):
            raise ConfigError(
                f"{origin}: {noun}: each of a noun's rules goes under a label, as in "
                f'{{"0": {{"properties": [...]}}}}, but this is '
                f"{as_plain(labelled, f'{origin}: {noun}')!r:.60}."
            )
        yield from ((str(noun), str(label), entry) for label, entry in rules)


def _rule(noun: str, written: _Written, catalogue: Catalogue, where: str) -> Rule:
    if not (items := catalogue.named.get(plain(noun))):
        doors = (door for names in catalogue.doors.values() for door in names)
        if plain(noun) in map(plain, (*catalogue.rooms, *doors)):
            raise ConfigError(
                f"{where}: a rule is about furniture or an object, not a room or door."
            )
        hint = suggestion(noun, catalogue.named)
        raise ConfigError(f"{where}: the catalogue has no {noun!r}. {hint}")
    kind = items[0].type
    for penalty in written.penalty:
        if plain(penalty) not in PENALTIES:
            hint = suggestion(penalty, PENALTIES)
            raise ConfigError(f"{where}: unknown penalty {penalty!r}. {hint}")
    rule = Rule(
        plain(noun),
        tuple(dict.fromkeys(_location(text, catalogue, where) for text in written.locations)),
        tuple(dict.fromkeys(_words(written.properties, PROPERTIES, "property", kind, where))),
        tuple(dict.fromkeys(_words(written.actions, VERBS, "action", kind, where))),
        tuple(_location(text, catalogue, where) for text in written.supporters),
        "terminating" in map(plain, written.penalty),
    )
    if not (rule.locations or rule.words):
        raise ConfigError(f"{where}: names no location, property or action.")
    pieces = [place.furniture for place in rule.locations if place.furniture]
    if pieces and kind in FIXED:
        raise ConfigError(f"{where}: furniture does not move, so it is never at the {pieces[0]}.")
    if rule.locations and "eaten" in rule.properties and not rule.actions:
        raise ConfigError(f'{where}: what is eaten is nowhere. Use the action "eat" with a room.')
    verbs = [verb for verb in rule.actions if verb in ROOM_ONLY]
    if pieces and verbs and (len(verbs) == len(rule.actions) or len(pieces) == len(rule.locations)):
        raise ConfigError(f"{where}: to {verbs[0]} goes with a room, not with furniture.")
    if "raw" in rule.properties and not (rule.locations or rule.actions):
        raise ConfigError(f'{where}: food starts raw, so "raw" needs a location or an action.')
    return rule


def _check_places(rule: Rule, catalogue: Catalogue, where: str) -> None:
    """A location that a house lacks is skipped, but a rule that no house can hold is a mistake."""
    is_fixed = catalogue.named[rule.noun][0].type in FIXED
    if is_fixed and rule.locations and not rule.words:
        raise ConfigError(f"{where}: furniture does not move, so this needs a property or action.")
    causes = []
    for room, furniture in rule.locations:
        piece = rule.noun if is_fixed else furniture
        if room is None or piece is None:
            return
        homes = sorted({x for item in catalogue.named[piece] for x in item.homes})
        if room in homes:
            return
        causes.append(f"the {piece} is never in the {room}, only in: {', '.join(homes)}")
    if causes:
        raise ConfigError(f"{where}: {causes[0]}.")


def _check_constraint(rule: Rule, written: _Written, where: str) -> None:
    if written.supporters:
        raise ConfigError(f"{where}: only a goal has supporters. Is this your {GOALS}?")
    if len(set(map(plain, written.penalty))) > 1:
        raise ConfigError(f"{where}: a penalty is soft or terminating, not both.")


def _check_goal(rule: Rule, written: _Written, where: str) -> None:
    if written.penalty:
        raise ConfigError(f"{where}: only a constraint has a penalty. Is this your {CONSTRAINTS}?")
    for group in (*EXCLUSIVE, ("raw", "cooked", "burned")):
        if len(rivals := [word for word in rule.properties if word in group]) > 1:
            raise ConfigError(
                f"{where}: a goal needs all its properties, and nothing is both {rivals[0]} and "
                f"{rivals[1]}."
            )


def _words(
    texts: list[str], known: Mapping[str, Word], role: str, kind: str, where: str
) -> Iterator[str]:
    for text in texts:
        word = plain(text).replace(" ", "_")
        if kind == "device":  # SCERL turns stoves on, and flicks devices on.
            word = word.replace("turn", "flick")
        if word not in known:
            raise ConfigError(f"{where}: unknown {role} {text!r}. {suggestion(word, known)}")
        if kind not in known[word].types:
            fitting = ", ".join(name for name, other in known.items() if kind in other.types)
            raise ConfigError(
                f"{where}: the {role} {text!r} does not apply to {KIND_NAMES[kind]}. "
                f"Choose from: {fitting}."
            )
        yield word


def _location(text: str, catalogue: Catalogue, where: str) -> Location:
    rooms = {plain(room): room for room in catalogue.rooms}
    room, dot, name = map(plain, text.rpartition("."))
    if not name:  # A full stop at the end parts nothing.
        dot, name = "", plain(text)
    if not dot and name in rooms:
        return Location(rooms[name], None)
    if dot and room not in rooms:
        raise ConfigError(f"{where}: unknown room {room!r}. {suggestion(room, rooms)}")
    if not any(item.type in FIXED for item in catalogue.named.get(name, ())):
        known = [*rooms, *(item.name for item in catalogue.furniture)]
        raise ConfigError(f"{where}: unknown location {name!r}. {suggestion(name, known)}")
    return Location(rooms.get(room), name)
