"""Facts and quests in TextWorld's serialisation. `types` has each entity's type."""

from collections.abc import Mapping
from typing import Any

from textenv.game.model import Fact
from textenv.game.world import WrittenQuest


def written_fact(types: Mapping[str, str], fact: Fact) -> dict[str, Any]:
    arguments = [{"name": thing, "type": types[thing]} for thing in fact[1:]]
    return {"name": fact[0], "arguments": arguments}


def written_quest(types: Mapping[str, str], quest: WrittenQuest) -> Mapping[str, Any]:
    def event(facts: list[Fact]) -> dict[str, Any]:
        written = [written_fact(types, fact) for fact in facts]
        condition = {"name": "trigger", "preconditions": written, "postconditions": written}
        return {"commands": [], "actions": [], "condition": condition}

    return {
        "desc": "",
        "commands": [],
        "reward": quest.reward,
        "win_events": list(map(event, quest.wins)),
        "fail_events": list(map(event, quest.fails)),
        "optional": not quest.required,
        "repeatable": quest.repeatable,
    }
