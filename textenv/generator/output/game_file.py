"""A finished draft in TextWorld's serialisation, with descriptions that show every state."""

from collections.abc import Iterator, Mapping
from typing import Any

from textenv.game.model import INVENTORY, PLAYER, Fact
from textenv.game.prose import article
from textenv.game.serialising import written_fact, written_quest
from textenv.generator.drafting.draft import Draft
from textenv.generator.drafting.house import House, Thing
from textenv.generator.inputs.vocabulary import FIXED, spoken
from textenv.generator.output.logic import rule_text
from textenv.generator.output.quests import placement, write_quests

# For a state that a thing starts in: those that it may show, of which the first that holds is said.
_SHOWN = {
    **dict.fromkeys(("turned_on", "turned_off"), ("turned_on", "turned_off")),
    **dict.fromkeys(("flicked_on", "flicked_off"), ("unattended", "flicked_on", "flicked_off")),
    **dict.fromkeys(("cleaned", "dirty"), ("cleaned", "dirty")),
    "raw": ("raw", "cooked", "burned"),
    "fragile": ("damaged",),
}
_IMPLIED = {"raw": "cookable", "flicked_on": "attended"}


def write_game(draft: Draft, name: str, meta: Mapping[str, Any]) -> dict[str, Any]:
    house, quests = draft.house, write_quests(draft)
    types = {PLAYER: PLAYER, INVENTORY: INVENTORY} | {x.id: x.type for x in house.things}
    infos: list[dict[str, Any]] = [{"id": x, "type": x} for x in (PLAYER, INVENTORY)]
    infos += [
        {
            **{"id": x.id, "type": x.type, "name": x.name, "indefinite": x.item.indefinite},
            "desc": _room_text(house, x) if x.type == "r" else _own_text(house, x),
        }
        for x in house.things
    ]
    channels = {str(index): channel for index, channel in quests.channels.items()}
    return {
        "version": 1,
        "world": [written_fact(types, fact) for fact in sorted(set(_facts(house)))],
        "grammar": {},
        "quests": [written_quest(types, quest) for quest in quests.quests],
        "infos": [[info["id"], info] for info in infos],
        "KB": {"logic": rule_text(), "text_grammars_path": "."},
        "objective": quests.objective,
        "metadata": {
            "uuid": name,
            "textenv": {"version": 1, **meta, "channels": channels, "proxies": quests.proxies},
        },
    }


def _facts(house: House) -> Iterator[Fact]:
    yield ("at", PLAYER, house.entrance.id)
    for room, direction, to, door in house.exits:
        yield (f"{direction}_of", to.id, room.id)
        if door:
            yield ("link", room.id, door.id, to.id)
        if not door or "open" in door.states:
            yield ("free", room.id, to.id)
    for thing in house.things:
        if thing.holder:
            yield placement(thing, thing.holder)
        if thing.is_carried:
            yield ("in", thing.id, INVENTORY)
        if thing.key:
            yield ("match", thing.key.id, thing.id)
        for state in thing.states:
            yield from ((word, thing.id) for word in (state, _IMPLIED.get(state, state)))


def _room_text(house: House, room: Thing) -> str:
    lines = [f"You are in the {room.name}."]
    for piece in house.of_type(*FIXED):
        if piece.holder is room:
            word = "in" if piece.type == "c" else "on"
            is_seen = f"{piece.id} is open and " * (piece.type == "c")
            lines.append(
                f"There is {piece.item.indefinite or article(piece.name)} {piece.name}."
                f"{_states(piece)}[if {is_seen}there is something {word} the {piece.id}] "
                f"{word.title()} the {piece.name} you see "
                f"[a list of things {word} the {piece.id}].[end if]"
            )
    for here, direction, to, door in house.exits:
        if here is room:
            way = f", through the {door.name}.{_states(door)}" if door else "."
            lines.append(f"The {to.name} is to the {direction}{way}")
    lines.append("".join(_states(thing, f"{thing.id} is visible and ") for thing in house.objects))
    return "\n\n".join(filter(None, lines))


def _own_text(house: House, thing: Thing) -> str:
    lock = next((other for other in house.things if other.key is thing), None)
    text = f"It fits the {lock.name}." if lock else f"You look at the {thing.name}."
    return text + _states(thing)


def _states(thing: Thing, proviso: str = "") -> str:
    groups = [_SHOWN[state] for state in thing.states if state in _SHOWN]
    if thing.type in ("c", "d"):
        groups.insert(0, ("locked",) * bool(thing.key) + ("open", "closed"))
    if thing.key:
        groups.append(_SHOWN["fragile"])
    subject = f"The {thing.name} {'are' if thing.is_plural else 'is'}"
    return "".join(
        "["
        + "[else ".join(
            f"if {proviso}{thing.id} is {state}] {subject} {state}." for state in map(spoken, group)
        )
        + "[end if]"
        for group in dict.fromkeys(groups)
    )
