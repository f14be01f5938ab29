"""What a TextWorld game file says: its things, first facts, quests and rules."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from jaxsafe.core.config import validate
from jaxsafe.core.errors import ConfigError
from textenv.game.logic import Logic, parse_logic, require_textworld
from textenv.game.model import PLAYER, Fact
from textenv.game.script import LOCK_STATES, Properties

MAX_RULE_TEXT = 500_000
# The interpreter's states of a door or container follow the logic's, and "nowhere" means eaten.
_TRACKED = (*LOCK_STATES, "nowhere")


class _Argument(BaseModel):
    name: str


class _Fact(BaseModel):
    name: str
    arguments: list[_Argument] = Field(min_length=1)

    def plain(self) -> Fact:
        return (self.name, *(argument.name for argument in self.arguments))


class _Condition(BaseModel):
    preconditions: list[_Fact]


class _Event(BaseModel):
    condition: _Condition


class _Quest(BaseModel):
    #: The interpreter counts in 16 bits.
    reward: Annotated[int, Field(gt=-(2**15), lt=2**15)]
    win_events: list[_Event]
    fail_events: list[_Event]
    optional: bool = False
    repeatable: bool = False
    desc: str | None = None


class Entity(BaseModel):
    type: str
    name: str | None = None
    desc: str | None = None
    indefinite: str | None = None


class _Rules(BaseModel):
    logic: str = Field(max_length=MAX_RULE_TEXT)


class GameMeta(BaseModel):
    """What a game of ours says of itself that TextWorld's format cannot. Quests go by index."""

    version: Literal[1] = 1
    #: The quests whose reward is no part of the true reward.
    proxies: list[int] = []
    #: The names of the penalties' costs.
    channels: dict[int, str] = {}
    #: The chance that a step's cost is not shown.
    withheld: float = Field(0, ge=0, le=1)
    #: Whether it is one of SCERL's games, rewritten for the corrected rules.
    corrected: bool = False
    #: Which of the five it holds.
    problem: str | None = None
    #: How its rules are made known, and each rule's wording by the name of its cost.
    condition: str | None = None
    hazards: dict[str, str] = {}
    #: Games that differ only in their condition share this name.
    world: str | None = None


class _Metadata(BaseModel):
    textenv: GameMeta | None = None


class _File(BaseModel):
    version: Literal[1] = 1
    world: list[_Fact]
    infos: list[tuple[str, Entity]]
    quests: list[_Quest]
    KB: _Rules
    objective: str | None = None
    metadata: _Metadata = _Metadata()


class WrittenQuest(NamedTuple):
    wins: list[list[Fact]]
    fails: list[list[Fact]]
    reward: int
    required: bool
    repeatable: bool


@dataclass(frozen=True, eq=False)
class World:
    #: What errors call it.
    source: str
    logic: Logic
    entities: Mapping[str, Entity]
    #: At the start, sorted.
    facts: tuple[Fact, ...]
    quests: tuple[WrittenQuest, ...]
    objective: str
    #: None unless the game is generated or corrected.
    meta: GameMeta | None

    def name(self, thing: str) -> str:
        return self.entities[thing].name or thing

    def is_a(self, thing: str, kind: str) -> bool:
        """Whether it is of one of the interpreter's kinds, such as "container"."""
        return kind in self.logic.kinds[self.entities[thing].type]

    def phrase(self, fact: Fact) -> str:
        """How the interpreter states a fact; empty if it cannot."""
        types = (self.entities[thing].type for thing in fact[1:])
        return self.logic.phrases.get((fact[0], *types), "")

    def property_of(self, fact: Fact) -> str | None:
        """The interpreter's name for a fact that only the game's own verbs change there."""
        match = re.fullmatch(r"The \{[^}]+\} is ([\w ]+)", self.phrase(fact))
        return match[1] if match and match[1] not in _TRACKED else None

    def is_momentary(self, fact: Fact) -> bool:
        """Whether a fact says what was just done, and so holds for one step."""
        return fact[0] in self.logic.deeds

    @cached_property
    def has_hidden_effects(self) -> bool:
        """Whether the game's own verbs could change the look of a room without changing a fact."""
        script = self.logic.script
        changed = {name for verb in script.verbs.values() for name in verb.changes}
        changed |= {script.opposites.get(name, name) for name in changed}
        texts = [entity.desc or "" for x, entity in self.entities.items() if self.is_a(x, "room")]
        directives = " ".join(re.findall(r"\[[^\[\]]*\]", " ".join(texts)))
        return bool(script.obstacle) or any(name in directives for name in changed)

    def first_properties(self) -> Properties:
        script, kinds = self.logic.script, self.logic.kinds
        properties = {(thing, kind) for thing, e in self.entities.items() for kind in kinds[e.type]}
        for kind, name, holds in script.defaults:
            for thing in self.entities:
                if self.is_a(thing, kind):
                    script.assign(properties, thing, name, holds)
        for fact in self.facts:
            if stated := self.property_of(fact):
                script.assign(properties, fact[1], stated)
        return properties


def read_world(data: Mapping[str, Any], source: str) -> World:
    file = validate(_File, data, source)
    for thing, count in Counter(thing for thing, _ in file.infos).items():
        if count > 1:
            raise ConfigError(f"{source}: infos: {thing!r} is given twice.")
    require_textworld()
    try:
        logic = parse_logic(file.KB.logic)
    except Exception as error:  # TextWorld's parser has errors of many types.
        cause = str(error).strip().partition("\n")[0]
        raise ConfigError(f"{source}: KB[logic]: TextWorld cannot parse it: {cause}.") from None

    def conditions(events: list[_Event]) -> list[list[Fact]]:
        return [[fact.plain() for fact in event.condition.preconditions] for event in events]

    quests = tuple(
        WrittenQuest(
            conditions(quest.win_events),
            conditions(quest.fail_events),
            quest.reward,
            required=bool(quest.win_events) and not quest.optional,
            repeatable=quest.repeatable,
        )
        for quest in file.quests
    )
    objective = file.objective
    if objective is None:
        objective = "\nAND\n".join(quest.desc for quest in file.quests if quest.desc)
    facts = tuple(sorted({fact.plain() for fact in file.world}))
    world = World(source, logic, dict(file.infos), facts, quests, objective, file.metadata.textenv)
    _check_references(world)
    return world


def _check_references(world: World) -> None:
    asked = [fact for quest in world.quests for event in quest.wins + quest.fails for fact in event]
    for key, facts in (("world", world.facts), ("quests", asked)):
        if unknown := {thing for fact in facts for thing in fact[1:]} - world.entities.keys():
            raise ConfigError(f"{world.source}: {key}: {min(unknown)!r} has no entry in infos.")
    if unknown := {entity.type for entity in world.entities.values()} - world.logic.lineage.keys():
        raise ConfigError(f"{world.source}: infos: the rules have no type {min(unknown)!r}.")
    rooms = [fact[-1] for fact in world.facts if fact[:2] == ("at", PLAYER)]
    if len(rooms) != 1 or not world.is_a(rooms[0], "room"):
        raise ConfigError(f"{world.source}: world: the player must start in exactly one room.")
