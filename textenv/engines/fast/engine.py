"""The fast engine: the interpreter's text and score, written from the grounded logic."""

import re
from itertools import product

from textenv.engines.fast.story import EXAMINE, STOCK_REPLIES, STOCK_VERBS, Story
from textenv.engines.session import (
    LOOKS,
    NOT_NOW,
    NOT_SEEN,
    SETUP_TURNS,
    UNKNOWN_VERB,
    Reply,
    Session,
)
from textenv.game.grounding import EAT
from textenv.game.model import INVENTORY, PLAYER, Action
from textenv.game.prose import THE_END, YOU_LOST, render, score_sentence, tidy, with_quotes
from textenv.game.script import LOCK_STATES, naming

_DIRECTIONS = ("north", "south", "east", "west", "up", "down")


class FastSession(Session):
    def __init__(self, story: Story, description: bool, inventory: bool) -> None:
        super().__init__(story.model, description, inventory)
        self.story = story

    def begin(self) -> str:
        self.scene = self.story.first_scene()
        self._holders = {
            x: holder for holder, things in self.scene.contents.items() for x in things
        }
        #: The room's description and the scene's `is_plural` after it, by `is_plural` before it.
        self._views: dict[bool, tuple[str, bool]] = {}
        self._total = self._completed = 0
        #: What the quests were last judged on. Most turns leave it as it is.
        self._judged_on: tuple[int, int] | None = None
        for _ in range(SETUP_TURNS):
            self.score = self._total
            self._judge()
        return tidy(f"{self.story.objective}\n{self._look()}")

    def description(self) -> str:
        was_plural = self.scene.is_plural
        text = self._look()
        self.scene.is_plural = was_plural  # Asking for it takes no turn, and so leaves no trace.
        return text

    def _look(self) -> str:
        story, scene = self.story, self.scene
        if (was_plural := scene.is_plural) not in self._views:
            room = self._holders[PLAYER]
            text = render(story.descriptions[room], scene)
            if floor := [x for x in scene.contents[room] if x not in story.unlisted]:
                text += f"\nThere is {story.list_of(floor)} on the floor."
            self._views[was_plural] = text, scene.is_plural
        text, scene.is_plural = self._views[was_plural]
        return text

    def inventory(self) -> str:
        held = self.scene.contents[INVENTORY]
        return f"You are carrying{':' * bool(held)} {self.story.list_of(held)}."

    def respond(self, command: str, action: Action | None) -> Reply:
        if action is None:
            return self._answer_inadmissible(command.removesuffix("."))
        if action.verb in self.story.script.verbs:
            text, succeeded = self._run_script(action.verb, action.nouns)
            if succeeded:
                self._apply(action)
            return self._take_turn(text, action if succeeded else None)
        if action.verb == EAT:
            if (action.nouns[0], "edible") not in self.scene.properties:
                return self._take_turn("That's plainly inedible.")
            action = self.model.reported(self.state, action.event) or action
        self._apply(action)
        return self._take_turn(self._report(action.verb, action.nouns), action)

    def _apply(self, action: Action) -> None:
        if not action.adds | action.deletes:
            return
        story, scene = self.story, self.scene
        scene.facts, self._views = scene.facts & ~action.deletes | action.adds, {}
        for bits, arrives in ((action.deletes, False), (action.adds, True)):
            bits &= story.placement_bits
            while bits:
                thing, holder = story.placements[bits & -bits]
                bits &= bits - 1
                if arrives:
                    scene.contents[holder].insert(0, thing)
                    self._holders[thing] = holder
                else:
                    scene.contents[holder].remove(thing)

    def _report(self, verb: str, nouns: tuple[str, ...]) -> str:
        if verb in LOOKS:
            return self._look()
        if verb == "inventory":
            return self.inventory()
        if verb == EXAMINE:
            return self._examine(nouns[0])
        text = STOCK_REPLIES[verb].format(*map(self.story.definite.__getitem__, nouns))
        if verb == "open {}" and (inside := self.scene.contents[nouns[0]]):
            return f"{text[:-1]}, revealing {self.story.list_of(inside)}."
        return text

    def _examine(self, thing: str) -> str:
        story, things = self.story, self.scene.contents[thing]
        if thing in story.with_list_verbs:
            # Inform first writes it unseen, to learn if it is empty, and the verb outlasts that.
            render(story.descriptions[thing], self.scene)
        name, text = story.definite[thing], render(story.descriptions[thing], self.scene)
        mask = self.model.mask([("open", thing)]) if thing in story.containers else None
        is_open = mask is not None and not mask & ~self.scene.facts
        if things and (is_open or thing in story.supporters):
            where, verb = "In" if is_open else "On", self.scene.verb_for(things)
            return f"{text}\n{where} {name} {verb} {story.list_of(things)}.".lstrip()
        if is_open:
            return text or f"The {story.names[thing]} is empty."
        return text or f"You see nothing special about {name}."

    def _run_script(self, verb: str, nouns: tuple[str, ...]) -> tuple[str, bool]:
        story = self.story
        for thing in nouns[: story.script.verbs[verb].carried]:
            if thing not in self.scene.contents[INVENTORY]:
                return f"You need to take the {story.names[thing]} first.", False
        for thing, state in product(nouns, LOCK_STATES):
            holds = story.lock_test(thing, state)(self.scene)
            story.script.assign(self.scene.properties, thing, state, holds)
        said, succeeded = story.script.run(verb, nouns, self.scene.properties)
        self._judged_on = None
        if story.game.world.has_hidden_effects:
            self._views = {}
        bare, definite = ([names[x] for x in nouns] for names in (story.names, story.definite))
        return naming(with_quotes(said), bare, definite), succeeded

    def _answer_inadmissible(self, command: str) -> Reply:
        """Answer a command that is not admissible, as far as that takes no parser."""
        story = self.story
        if command in ("wait", "z"):
            return self._take_turn("Time passes.")
        if command in ("inventory", "i"):
            return self._take_turn(self.inventory())
        if command in ("look", "l"):
            return self._take_turn(self._look())
        if command == "goal":
            return self._take_turn(tidy(story.objective))
        if command in (f"go {direction}" for direction in _DIRECTIONS):
            return self._take_turn("You can't go that way.")
        verbs = (*story.script.verbs, *STOCK_VERBS)
        for verb in verbs:
            if match := re.fullmatch(re.escape(verb).replace(r"\{\}", "(.+)"), command):
                for nouns in product(*map(self._in_sight, match.groups())):
                    if verb == EXAMINE:
                        return self._take_turn(self._examine(nouns[0]))
                    if story.game.is_strict:
                        return Reply(NOT_NOW)
                    is_own = verb in story.script.verbs
                    return self._take_turn(self._run_script(verb, nouns)[0] if is_own else NOT_NOW)
        is_verb = any(verb.split()[0] == command.split()[0] for verb in verbs)
        return Reply(NOT_SEEN if is_verb else UNKNOWN_VERB)

    def _in_sight(self, name: str) -> list[str]:
        named = (thing for thing, own in self.story.names.items() if own.lower() == name)
        return [thing for thing in named if self.story.game.sight.sees(self.scene.facts, thing)]

    def _take_turn(self, text: str, action: Action | None = None) -> Reply:
        before = self._total
        lost = self._judge()
        won = not lost and self.model.is_complete(self._completed)
        self.score = self._total
        if self._total != before and not lost:
            text = f"{text}\n{score_sentence(self._total - before)}".lstrip()
        if won or lost:
            text += f"\n{THE_END if won else YOU_LOST}"
        return Reply(text, action, won, lost)

    def _judge(self) -> bool:
        """Score a turn as the interpreter does, by its own view of things. True if it is lost."""
        inputs = (self.scene.facts & self.story.quest_bits, self._completed)
        if inputs != self._judged_on:
            self._judged_on, self._judgement = inputs, self.story.judge(self.scene, self._completed)
        change, self._completed, lost = self._judgement
        self._total += change
        self.scene.facts &= ~self.model.momentary
        return lost
