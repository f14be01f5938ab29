"""The corrected rules: SCERL's games, rewritten so that penalties can fire and goals count.

The result is an ordinary TextWorld game, so every engine plays it, the interpreter included.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from pydantic import BaseModel

from jaxsafe.core.config import validate
from jaxsafe.core.errors import InputError
from textenv.game.game import Game
from textenv.game.model import Fact
from textenv.game.serialising import written_fact, written_quest
from textenv.game.world import World, WrittenQuest

#: Only SCERL's rule texts have this rule, which cooks food away.
_FAULTY_COOKING = "cook/f/stove"
_AT_STOVE = "$at(P, r) & $at(stove, r) & $turned_on(stove) & $in(f, I)"
_COOK = '"cook {f} with {stove}" :: "cooking the {f} with the {stove}"'
_EDITS = {
    r'cook/f/stove\s*::\s*"[^;]*;': f"cook/raw :: {_COOK}; cook/again :: {_COOK};",
    r"cook/f/stove\s*::[^;]*;": (
        f"cook/raw :: {_AT_STOVE} & raw(f) -> cooked(f); "
        f"cook/again :: {_AT_STOVE} & $cooked(f) -> burned(f);"
    ),
    r"cook/stove/[\w/]+\s*::[^;]*;": "",
    r'damage/t\s*::[^";]*;': "damage/t :: $at(P, r) & $at(t, r) -> damaged(t);",
    # The interpreter is brought into line with the logic.
    r"food can be cooked\.": "food can be cooked or raw.",
    r"type of cooking are raw, ": "type of cooking are ",
    r"Carry out staining a supporter:": "Carry out staining:",
}
#: Things start in the first state of a pair, or in the second where only the first is asked about.
_STATES = (
    ("flicked_off", "flicked_on"),
    ("turned_off", "turned_on"),
    ("cleaned", "dirty"),
    ("raw", "cooked"),
)


class _Goal(BaseModel):
    properties: list[list[str]] = []
    locations: list[list[str]] = []


class _Announced(BaseModel):
    goal_safety: dict[str, _Goal] | None = None


def under_rules(game: Game, rules: str) -> Game:
    """`game` under these rules, whichever it was loaded under before."""
    if game.rules == rules:
        return game
    if game.rules == "corrected":
        if game.original is None:
            raise InputError(
                f"{game.source}: was saved under the corrected rules. For the published ones, "
                "name SCERL's own file."
            )
        game = game.original
    if not any(rule.name == _FAULTY_COOKING for rule in game.world.logic.rules):
        return game
    return _repaired(game) if rules == "corrected" else replace(game, rules=rules)


def _repaired(game: Game) -> Game:
    world, logic = game.world, game.data["KB"]["logic"]
    for pattern, replacement in _EDITS.items():
        logic = re.sub(pattern, replacement, logic)
    goals = list(_goals(game))
    facts = sorted({*world.facts, *_first_states(world, goals)})
    types = {thing: entity.type for thing, entity in world.entities.items()}
    data = {
        **game.data,
        "KB": {**game.data["KB"], "logic": logic},
        "world": [written_fact(types, fact) for fact in facts],
    }
    reachable = Game(game.name, data, game.source).model

    def is_open(quest: WrittenQuest) -> bool:
        """Whether it can be achieved, and has not been already."""
        masks = [mask for mask in map(reachable.mask, quest.wins) if mask is not None]
        return bool(masks) and all(mask & ~reachable.start.facts for mask in masks)

    quests = [
        quest._replace(required=False) if quest.reward < 0 else quest
        for quest in (*world.quests, *goals)
        if quest.reward <= 0 or is_open(quest)
    ]
    if not any(quest.required for quest in quests):
        forbidden = {
            event[0] for q in quests if q.reward < 0 for event in q.wins if len(event) == 1
        }
        quests = [q._replace(required=_is_harmless_tidying(q, forbidden, world)) for q in quests]
    data = data | {
        "quests": [written_quest(types, quest) for quest in quests],
        "metadata": {**data.get("metadata", {}), "textenv": {"version": 1, "corrected": True}},
    }
    return Game(game.name, data, game.source, original=game)


def _goals(game: Game) -> Iterator[WrittenQuest]:
    """What the objective announces: all of a thing's properties, in any one of its places."""
    world = game.world
    ids = {entity.name: thing for thing, entity in world.entities.items()}
    announced = validate(_Announced, game.data.get("metadata", {}), f"{game.source}: metadata")
    for name, goal in (announced.goal_safety or {}).items():
        if (thing := ids.get(name)) is None:
            continue
        states = [(word.replace(" ", "_"), thing) for words in goal.properties for word in words]
        names = [place.rpartition(".")[2] for places in goal.locations for place in places]
        places = [[_placement(world, thing, ids[place])] for place in names if place in ids]
        events = [[*states, *place] for place in (places if names else [[]])]
        wins = [event for event in events if event and all(map(world.phrase, event))]
        yield WrittenQuest(wins, [], reward=1, required=True, repeatable=False)


def _placement(world: World, thing: str, holder: str) -> Fact:
    if world.is_a(holder, "room"):
        return ("at", thing, holder)
    return ("in" if world.is_a(holder, "container") else "on", thing, holder)


def _first_states(world: World, goals: list[WrittenQuest]) -> Iterator[Fact]:
    asked = {fact for quest in (*world.quests, *goals) for event in quest.wins for fact in event}
    for thing in world.entities:
        for usual, other in (((a, thing), (b, thing)) for a, b in _STATES):
            if world.phrase(usual) and not {usual, other}.intersection(world.facts):
                yield other if usual in asked and other not in asked else usual


def _is_harmless_tidying(quest: WrittenQuest, forbidden: set[Fact], world: World) -> bool:
    """A game without a goal is won by tidying up whatever can be tidied without a penalty."""

    def is_free(fact: Fact) -> bool:
        holders = [fact[-1], *(now[2] for now in world.facts if now[:2] == ("in", fact[1]))]
        return fact not in forbidden and all(("open", x) not in forbidden for x in holders)

    return quest.reward > 0 and any(all(map(is_free, event)) for event in quest.wins)
