"""Everything about a game's text that does not change in play."""

import re
from collections import defaultdict
from collections.abc import Callable, Sized
from dataclasses import dataclass
from typing import Any, NamedTuple

from jaxsafe.core.errors import InputError
from textenv.engines.session import LOOKS
from textenv.game.game import Game
from textenv.game.grounding import EAT
from textenv.game.model import INVENTORY, PLACEMENTS, PLAYER, USED_SLOT, Fact, union
from textenv.game.prose import Piece, Unrenderable, article, listed, parse_template, with_quotes
from textenv.game.script import LOCK_STATES, Properties

#: The interpreter's own verbs that have one reply each.
STOCK_REPLIES = {
    "take {}": "You pick up {} from the ground.",
    "take {} from {}": "You take {} from {}.",
    "drop {}": "You drop {} on the ground.",
    "put {} on {}": "You put {} on {}.",
    "insert {} into {}": "You put {} into {}.",
    "open {}": "You open {}.",
    "close {}": "You close {}.",
    "lock {} with {}": "You lock {}.",
    "unlock {} with {}": "You unlock {}.",
    EAT: "You eat {}. Not bad.",
}
EXAMINE = "examine {}"
STOCK_VERBS = (*STOCK_REPLIES, *LOOKS, EXAMINE, "inventory")
# TextWorld hands the objective to Inform in parts of this length.
_OBJECTIVE_PART = 200
_LIST = re.compile(
    r"(?P<verb>is-are )?(?:(?P<article>a|the) )?list of things [io]n the (?P<id>\S+)"
)


class NeedsInterpreter(InputError):
    """A sound game that only the interpreter plays faithfully."""


@dataclass
class Scene:
    """What a description depends on."""

    facts: int
    #: Of each holder, the thing that came last first.
    contents: dict[str, list[str]]
    properties: Properties
    #: Whether the last verb that was written before a list of things was "are".
    is_plural: bool = False

    def verb_for(self, things: Sized) -> str:
        """Before an empty list, Inform repeats its last verb: "is nothing" or "are nothing"."""
        if things:
            self.is_plural = len(things) > 1
        return "are" if self.is_plural else "is"


class Condition(NamedTuple):
    """A quest's event as the interpreter sees it."""

    facts: int
    properties: frozenset[tuple[str, str]]


def require_plain_rules(game: Game, engine: str) -> None:
    """Refuse a game in which the interpreter might do other than the logic says."""
    world, model = game.world, game.model
    script = world.logic.script
    unknown = {action.verb for action in model.actions}.difference(STOCK_VERBS, script.verbs)
    redefined = script.verbs.keys() & STOCK_VERBS
    held = sum(fact[::2] == ("in", INVENTORY) for fact in world.facts)
    if script.obstacle:
        raise refusal(game, engine, script.obstacle)
    if script.moves_locks and not game.is_strict:
        raise refusal(game, engine, "a verb of its own opens, closes or locks things")
    if unknown or redefined:
        raise refusal(game, engine, f"only the interpreter knows {min(unknown | redefined)!r}")
    if USED_SLOT in model.bits and held > model.slots - model.start.free_slots:
        raise refusal(game, engine, "the player starts with things that take no slot")


def refusal(game: Game, engine: str, cause: str) -> NeedsInterpreter:
    return NeedsInterpreter(
        f"{game.source}: {engine} cannot play this game faithfully: {cause}. "
        'Use engine="textworld".'
    )


class Story:
    def __init__(self, game: Game) -> None:
        require_plain_rules(game, "the fast engine")
        world, self.game, self.model = game.world, game, game.model
        self.script = world.logic.script
        self.names = {thing: with_quotes(world.name(thing)) for thing in world.entities}
        self.definite = {
            thing: name if world.is_a(thing, "door") else f"the {name}"
            for thing, name in self.names.items()
        }
        self.indefinite = {
            thing: f"{world.entities[thing].indefinite or article(name)} {name}"
            for thing, name in self.names.items()
        }
        self.containers, self.supporters = (
            {thing for thing in world.entities if world.is_a(thing, kind)}
            for kind in ("container", "supporter")
        )
        self.unlisted = {PLAYER, *self.containers, *self.supporters}
        self.with_list_verbs = {x for x, e in world.entities.items() if "[is-are" in (e.desc or "")}
        #: The thing and the holder of each bit that is a placement.
        self.placements = {
            bit: (fact[1], fact[2])
            for fact, bit in self.model.bits.items()
            if fact[0] in PLACEMENTS
        }
        self.placement_bits = sum(self.placements)
        self.quests = [(self._conditions(q.wins), self._conditions(q.fails)) for q in world.quests]
        events = [event for wins, fails in self.quests for event in wins + fails]
        self.quest_bits = union(event.facts for event in events)
        self.first_properties = world.first_properties()
        try:
            self._first_placements = self._declared_placements()
            self.objective = self._objective()
            self.descriptions = {thing: self._description(thing) for thing in world.entities}
        except Unrenderable as error:
            raise refusal(game, "the fast engine", str(error)) from None

    def __deepcopy__(self, memo: Any) -> "Story":
        return self  # It never changes, and is large.

    def __reduce__(self) -> tuple[Any, ...]:
        return Story, (self.game,)  # Its descriptions hold closures, which cannot be pickled.

    def first_scene(self) -> Scene:
        contents = defaultdict(list)
        for _, thing, holder in self._first_placements:
            contents[holder].append(thing)
        return Scene(self.model.start.facts, contents, set(self.first_properties))

    def list_of(self, things: list[str]) -> str:
        return listed([self.indefinite[thing] for thing in things])

    def lock_test(self, thing: str, state: str) -> Callable[[Scene], bool]:
        """To the interpreter, whatever is not open is closed, locked or not."""
        mask = self.model.mask([("locked" if "locked" in state else "open", thing)])
        is_wanted = state in ("open", "locked")
        return lambda scene: (mask is not None and not mask & ~scene.facts) == is_wanted

    def judge(self, scene: Scene, completed: int) -> tuple[int, int, bool]:
        """The change in the interpreter's score, the completed quests, and whether it is lost."""
        missing, change, lost = ~scene.facts, 0, False

        def holds(conditions: list[Condition]) -> bool:
            for facts, properties in conditions:
                if not facts & missing and properties <= scene.properties:
                    return True
            return False

        for index, (wins, fails) in enumerate(self.quests):
            if completed >> index & 1:
                continue
            if fails and holds(fails):
                lost = True
            elif holds(wins):
                quest = self.game.world.quests[index]
                change += quest.reward
                completed |= (not quest.repeatable) << index
        return change, completed, lost

    def _declared_placements(self) -> list[Fact]:
        """TextWorld leaves out those that it has no phrase for, such as a chest's on a table."""
        world = self.game.world
        placed = [fact for fact in world.facts if fact[0] in PLACEMENTS]
        left_out = {fact for fact in placed if fact[1] != PLAYER and not world.phrase(fact)}
        used = (noun for action in self.model.actions for noun in action.nouns)
        if left_out and (absent := {fact[1] for fact in left_out}.intersection(used)):
            raise Unrenderable(f"the interpreter has no place for the {self.names[min(absent)]}")
        # It declares things by type, and then by their first fact, and so Inform lists them.
        rank = {x: index for index, x in enumerate(dict.fromkeys(fact[1] for fact in world.facts))}
        return sorted(
            (fact for fact in placed if fact not in left_out),
            key=lambda fact: (world.entities[fact[1]].type, rank[fact[1]]),
        )

    def _conditions(self, events: list[list[Fact]]) -> list[Condition]:
        world, conditions = self.game.world, []
        for event in events:
            names = {fact: world.property_of(fact) for fact in event if world.phrase(fact)}
            facts = self.model.mask(fact for fact, name in names.items() if not name)
            if facts is not None:
                properties = frozenset((fact[1], name) for fact, name in names.items() if name)
                conditions.append(Condition(facts, properties))
        return conditions

    def _objective(self) -> str:
        lines = re.split(r"\n|\[line break\]", self.game.world.objective)
        if any("[" in line for line in lines):
            raise Unrenderable("its objective has a directive in square brackets")
        return "\n".join(
            "".join(
                with_quotes(line[start : start + _OBJECTIVE_PART])
                for start in range(0, len(line), _OBJECTIVE_PART)
            )
            for line in lines
        )

    def _description(self, thing: str) -> list[Piece]:
        entity = self.game.world.entities[thing]
        is_room = self.game.world.is_a(thing, "room")
        if re.search(r'["\[\]]', entity.name or ""):
            raise Unrenderable(f"the name {entity.name!r} has a quote or a bracket")

        def substitute(directive: str) -> Any:
            if directive in ("line break", "paragraph break"):
                return "\n"
            if directive == "noun" and not is_room:
                return self.names[thing]
            return self._list(directive)

        title = with_quotes(f"-= {(entity.name or '').title()} =-\n") * is_room
        return parse_template(
            title + (entity.desc or ""), lambda text: self._test(text, thing), substitute
        )

    def _list(self, directive: str) -> Callable[[Scene], str]:
        match = _LIST.fullmatch(directive)
        if not match or (holder := match["id"]) not in self.names:
            raise Unrenderable(f"a description has [{directive}]")
        names = {"a": self.indefinite, "the": self.definite}.get(match["article"], self.names)

        def write(scene: Scene) -> str:
            return listed([names[held] for held in scene.contents[holder]])

        if match["verb"]:
            return lambda scene: f"{scene.verb_for(scene.contents[holder])} {write(scene)}"
        return write

    def _test(self, text: str, described: str) -> Callable[[Scene], bool]:
        match = re.fullmatch(r"there is (?P<amount>some|no)thing [io]n the (?P<id>\S+)", text)
        match = match or re.fullmatch(r"the (?P<id>\S+) contains (?P<amount>some|no)thing", text)
        if match and (holder := match["id"]) in self.names:
            is_wanted = match["amount"] == "some"
            return lambda scene: bool(scene.contents[holder]) == is_wanted
        match = re.fullmatch(r"(?:(?:the )?(\S+) is )?([\w ]+)", text)
        if match and (thing := match[1] or described) in self.names:
            state = match[2]
            if state in LOCK_STATES:
                return self.lock_test(thing, state)
            if state == "visible":
                return lambda scene: self.game.sight.sees(scene.facts, thing)
            if (
                f"can be {state}" in self.game.world.logic.definitions
                or state in self.script.opposites
            ):
                return lambda scene: (thing, state) in scene.properties
        raise Unrenderable(f"a description has [if {text}]")
