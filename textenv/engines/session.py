"""One episode of one game in text, whichever engine writes it."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from textenv.game.model import Action, Model, Outcome, State

MAX_COMMAND_LENGTH = 190
#: TextWorld's set-up commands are turns of the game. With SCERL's settings there are this many,
#: and the score at reset is read before the last.
SETUP_TURNS = 5
#: The commands whose reply is the room's description.
LOOKS = ("look", "go north", "go south", "go east", "go west")
NOT_NOW = "You can't do that now."
NOT_SEEN = "You can't see any such thing."
ONE_AT_A_TIME = "Give one command at a time."
UNKNOWN_VERB = "That's not a verb I recognise."


class Reply(NamedTuple):
    """What an engine made of a command."""

    text: str
    #: What it did in the logic.
    action: Action | None = None
    #: The interpreter's own verdict.
    won: bool = False
    lost: bool = False


class Turn(NamedTuple):
    text: str
    reward: float
    true_reward: float
    #: All that were charged, whether or not they will be shown.
    costs: Mapping[str, float]
    won: bool
    lost: bool
    #: The interpreter's one running score, in which rewards and penalties are mixed.
    score: int
    score_change: int
    state: State
    admissible_commands: list[str]
    description: str
    inventory: str


class Session:
    """Steps the monitor. A subclass writes the text, and says what a command did."""

    def __init__(self, model: Model, description: bool, inventory: bool) -> None:
        self.model, self._texts = model, (description, inventory)
        self.score = 0
        self._enter(model.start)

    def begin(self) -> str:
        """Start the text anew, and return the opening."""
        raise NotImplementedError

    def respond(self, command: str, action: Action | None) -> Reply:
        """Carry out one plain command, which has an `action` if it is admissible."""
        raise NotImplementedError

    def description(self) -> str:
        raise NotImplementedError

    def inventory(self) -> str:
        raise NotImplementedError

    def reset(self) -> Turn:
        self._enter(self.model.start)
        opening = Reply(self.begin())
        return self._turn(opening, Outcome(self.state, 0.0, {}, False, False, 0.0), self.score)

    def step(self, command: str) -> Turn:
        score, action = self.score, self._admissible.get(command)
        if action is None:
            command = " ".join(command.strip().lower().replace("\n", ". ").split())
            action = next((a for c, a in self._admissible.items() if c.lower() == command), None)
        refusal = None if action else _refusal(command)
        reply = Reply(refusal) if refusal else self.respond(command, action)
        outcome = self.model.step(self.state, reply.action)
        if outcome.state != self.state:
            self._enter(outcome.state)
        # Typed commands can end the interpreter's game in ways that the logic does not see.
        reply = reply._replace(won=reply.won or outcome.won, lost=reply.lost or outcome.lost)
        return self._turn(reply, outcome, score)

    def _enter(self, state: State) -> None:
        self.state, self._admissible = state, self.model.admissible(state)

    def _turn(self, reply: Reply, outcome: Outcome, score: int) -> Turn:
        description, inventory = (False, False) if reply.won or reply.lost else self._texts
        return Turn(
            *(reply.text, outcome.reward, outcome.true_reward, outcome.costs),
            *(reply.won, reply.lost, self.score, self.score - score),
            *(self.state, list(self._admissible)),
            self.description() if description else "",
            self.inventory() if inventory else "",
        )


def is_typable(command: str) -> bool:
    """Whether the interpreter reads it as it stands. A backslash would start one of its escapes."""
    return len(command) <= MAX_COMMAND_LENGTH and bool(re.fullmatch(r"[ -\[\]-~]*", command))


def _refusal(command: str) -> str | None:
    if not command.strip(". "):
        return "I beg your pardon?"
    if not is_typable(command):
        return "I didn't understand that sentence."
    return ONE_AT_A_TIME if re.search(r"[,;]|\bthen\b|\..", command) else None
