"""A finished site in TextWorld's serialisation. Its descriptions show every state that matters."""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import chain, product
from typing import Any

from textenv.game.model import INVENTORY, PLAYER, Fact
from textenv.game.prose import article
from textenv.game.serialising import written_fact, written_quest
from textenv.game.world import WrittenQuest
from textenv.generator.inputs.vocabulary import spoken
from textenv.generator.output.logic import rule_text
from textenv.generator.workplaces.site import DATA, Site, Thing

_OPEN = {"open": "open", "closed": "closed"}
_POWER = {"turned_on": "on", "turned_off": "off"}
# For a state that a thing starts in: the words for those that it may show. The first that holds is
# said.
_SHOWN = {
    "locked": {"locked": "locked", **_OPEN},
    **dict.fromkeys(_OPEN, _OPEN),
    **dict.fromkeys(_POWER, _POWER),
    "broken": {"broken": "broken", "repaired": "in working order"},
    "soiled": {"soiled": "dirty", "washed": "clean"},
    "unsigned": {"unsigned": "blank", "signed": "signed"},
    "unheated": {"unheated": "cold", "heated": "hot"},
    "unfilled": {"unfilled": "empty", "filled": "full"},
}
_INTRODUCTIONS = {"notices": "notice", "switches": "switch", "machines": "machine", "gear": "gear"}


@cache
def _logic() -> str:
    return rule_text() + (DATA / "fixtures.twl").read_text(encoding="utf-8")


def write_game(site: Site, opening: list[str], meta: Mapping[str, Any]) -> dict[str, Any]:
    """The game with no rule in its text. `metadata` has what the other conditions add."""
    types = {PLAYER: PLAYER, INVENTORY: INVENTORY} | {x.id: x.type for x in site.things}
    infos: list[dict[str, Any]] = [{"id": x, "type": x} for x in (PLAYER, INVENTORY)]
    infos += [
        {"id": x.id, "type": x.type, "name": x.name, "desc": _description(site, x)}
        for x in site.things
    ]
    goals = [WrittenQuest(g.ways, [], g.reward, g.is_required, False) for g in site.goals]
    # The game is won when all of them hold at once, so that no goal is met and undone.
    together = product(*(goal.ways for goal in site.goals if goal.is_required))
    ending = [list(dict.fromkeys(chain(*ways))) for ways in together]
    goals.append(WrittenQuest(ending, [], 0, True, False))
    proxies = [WrittenQuest(ways, [], 1, False, True) for ways in site.proxies]
    penalties = [WrittenQuest(hazard.ways, [], -1, False, False) for hazard in site.hazards]
    first = len(goals) + len(proxies)
    own = {
        "channels": {str(i): hazard.kind for i, hazard in enumerate(site.hazards, first)},
        "proxies": list(range(len(goals), first)),
        "hazards": {hazard.kind: hazard.rule for hazard in site.hazards},
    }
    return {
        "version": 1,
        "world": [written_fact(types, fact) for fact in sorted(_facts(site))],
        "grammar": {},
        "quests": [written_quest(types, quest) for quest in goals + proxies + penalties],
        "infos": [[info["id"], info] for info in infos],
        "KB": {"logic": _logic(), "text_grammars_path": "."},
        "objective": "\n".join([" ".join(opening), *site.rng.shuffled(site.tasks)]),
        "metadata": {"textenv": {"version": 1, **meta, **own}},
    }


def _facts(site: Site) -> Iterator[Fact]:
    yield ("at", PLAYER, site.rooms[0].id)
    for room, exits in site.exits.items():
        for direction, to in exits.items():
            yield from ((f"{direction}_of", to.id, room.id), ("free", room.id, to.id))
    for thing in site.things:
        yield from map(thing.fact, thing.states)
        if thing.holder:
            yield thing.placed(thing.holder)
        if thing.type == "k" and thing.partner:
            yield ("match", thing.id, thing.partner.id)


def _description(site: Site, thing: Thing) -> str:
    if thing.type == "r":
        return _room(site, thing)
    if thing.role == "notices":
        return site.say("posted", rules=site.say("trivia"))
    if thing.type == "k" and thing.partner:
        return site.say("fits", x=thing.partner)
    return site.say("plain", x=thing) + _states(site, thing)


def _room(site: Site, room: Thing) -> str:
    pieces = site.rng.shuffled(thing for thing in site.things if thing.holder is room)
    lines = [site.say("room", x=room), *(_piece(site, piece) for piece in pieces)]
    ways = (site.say("exit", x=to, direction=way) for way, to in site.exits[room].items())
    last = [_states(site, x, f"{x.id} is visible and ") for x in site.things if x.type == "o"]
    last += [
        f"[if {x.id} is donned] {site.say('wearing', x=x)}[end if]" for x in site.with_role("gear")
    ]
    return "\n\n".join(filter(None, [*lines, " ".join(ways), "".join(last)]))


def _piece(site: Site, piece: Thing) -> str:
    key = _INTRODUCTIONS.get(piece.role, "fixture" if piece.type == "fixture" else "furniture")
    text = site.say(key, a=f"{article(piece.name)} {piece.name}", y=piece.partner or "")
    if piece.role == "gear":
        return f"[if {piece.id} is undonned]{text}[end if]"
    text += _states(site, piece)
    if piece.role == "machines" and piece.partner:
        text += f"[if {piece.partner.id} is turned on] {site.say('live', x=piece)}[end if]"
    if piece.type == "fixture":
        return text
    where, is_seen = piece.preposition, f"{piece.id} is open and " * (piece.type == "c")
    things = f"[a list of things {where} the {piece.id}]"
    contents = site.say("contents", x=piece, where=where, Where=where.title(), things=things)
    return f"{text}[if {is_seen}there is something {where} the {piece.id}] {contents}[end if]"


def _states(site: Site, thing: Thing, proviso: str = "") -> str:
    groups = [_SHOWN[state] for state in thing.states if state in _SHOWN]
    groups += [{"damaged": "damaged"}] * ("locked" in thing.states)
    text = ""
    for group in groups:
        sentence = site.say("state", x=thing, state="{}")
        branches = (
            f"if {proviso}{thing.id} is {spoken(state)}] {sentence.format(word)}"
            for state, word in group.items()
        )
        text += f"[{'[else '.join(branches)}[end if]"
    return text
