"""The interpreter engine: the compiled game in a Z-machine, followed by the monitor."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from textenv.engines.session import (
    LOOKS,
    NOT_NOW,
    ONE_AT_A_TIME,
    SETUP_TURNS,
    UNKNOWN_VERB,
    Reply,
    Session,
    is_typable,
)
from textenv.game.model import INVENTORY, Action, Model
from textenv.game.prose import SCORE_SENTENCE, THE_END, YOU_LOST, tidy

# Left to itself, the machine seeds a game's random text from the clock.
_SEED = 1
# Commands that write files, or change the session and not the game. The parser reads nine letters.
_OUT_OF_WORLD = re.compile(
    r"(save|restore|restart|quit|q|undo|script|transcrip\w*|oops|o|again|g|tw-\S*|restrict|enable"
    r"|disable|print_sta\w*|notify|brief|normal|superbrie\w*|short|verbose|long)\b"
)
_IDLE = re.compile(r"looking|examining|taking inventory|waiting|printing|displaying|requesting")
_TRACE = re.compile(r"\[[^\]]*\]")
_SUCCESS = re.compile(r"\[(?!\(\d+\))([^\]]*) - succeeded\]")
_COUNTERS = re.compile(r"<score>\s*(-?\d+)\s*</score>\s*<moves>.*?</moves>", re.DOTALL)
_LAST_SCORE = re.compile(rf"{re.escape(YOU_LOST)}\s*You scored (?:a total of )?(-?\d+)")
_PARSER_NOTES = re.compile(r"\A(\(.*\)\n)+")
_LOGO = re.compile(r"\A.*\$\$\$\$\$\$\$ *\n", re.DOTALL)
_ENDING = re.compile(rf"({re.escape(THE_END)}|{re.escape(YOU_LOST)}).*", re.DOTALL)


@dataclass
class Program:
    """All that a worker needs of a game."""

    path: str
    model: Model
    handles: Mapping[str, str]
    is_strict: bool
    #: Whether its text could change while its facts do not.
    has_hidden_effects: bool
    #: Replies to "look" and "inventory" at the start.
    first_replies: dict[str, str] = field(default_factory=dict)
    #: The opening text, the score and the machine's state, once some lane has started the game.
    opening: tuple[str, int, Any] | None = None


class Machine:
    """One lane's Z-machine, which holds one game at a time."""

    def __init__(self) -> None:
        self._path = ""
        self._frotz: Any = None

    def loaded(self, path: str) -> Any:
        from jericho import FrotzEnv

        if path != self._path:
            with warnings.catch_warnings(action="ignore"):  # that Jericho does not know the game
                if self._frotz is None:
                    self._frotz = FrotzEnv(path, _SEED)
                else:
                    self._frotz.load(path, _SEED)
            self._path = path
        return self._frotz


class InterpreterSession(Session):
    def __init__(
        self, program: Program, machine: Machine, description: bool, inventory: bool
    ) -> None:
        super().__init__(program.model, description, inventory)
        self._program, self._frotz = program, machine.loaded(program.path)
        self._held = sum(b for fact, b in self.model.bits.items() if fact[::2] == ("in", INVENTORY))
        #: Replies to "look" and "inventory", for as long as they stay true.
        self._replies: dict[str, str] = {}

    def begin(self) -> str:
        if self._program.opening is None:
            text = _LOGO.sub("", self._frotz.reset()[0])
            for _ in range(SETUP_TURNS - 1):
                score = _COUNTERS.search(self._send("tw-extra-infos score"))
            self._send("tw-trace-actions")
            self._program.opening = (
                _clean(text),
                int(score[1]) if score else 0,
                self._frotz.get_state(),
            )
        text, self.score, self._snapshot = self._program.opening
        self._frotz.set_state(self._snapshot)
        self._replies = dict(self._program.first_replies)
        if not self._replies:
            self._program.first_replies = {x: self._peek(x) for x in ("look", "inventory")}
        return text

    def description(self) -> str:
        return self._peek("look")

    def inventory(self) -> str:
        return self._peek("inventory")

    def respond(self, command: str, action: Action | None) -> Reply:
        if action is None and _OUT_OF_WORLD.match(command):
            return Reply(UNKNOWN_VERB)
        raw = self._send(command) if is_typable(command) else ""
        if action and action.is_reported and action.event not in _events(raw):
            # The parser can misread an admissible command, where one name lies within another.
            self._frotz.set_state(self._snapshot)
            raw = self._send(action.verb.format(*map(self._program.handles.get, action.nouns)))
        text, score = _clean(raw), _LAST_SCORE.search(raw) or _COUNTERS.search(raw)
        text = _PARSER_NOTES.sub("", text) if action else text
        won, lost = THE_END in text, YOU_LOST in text
        effects = [event for event in _events(raw) if not _IDLE.match(event)]
        done = [a for event in _events(raw) if (a := self.model.reported(self.state, event))]
        if not done and action and not action.is_reported:
            done = [action]
        if not (score or won or lost):  # No turn was taken, and the parser may await an answer.
            return self._undo(text)
        if action is None and len(effects) > 1:
            return self._undo(ONE_AT_A_TIME)
        if self._program.is_strict and effects and not done:
            return self._undo(NOT_NOW)
        self.score = int(score[1]) if score else self.score
        self._snapshot = self._frotz.get_state()
        self._invalidate(done[0] if done else None, bool(effects))
        if done and done[0].verb in LOOKS and not self._program.has_hidden_effects:
            self._replies["look"] = SCORE_SENTENCE.sub("", _PARSER_NOTES.sub("", text))
        return Reply(text, done[0] if done else None, won, lost)

    def _invalidate(self, action: Action | None, did_something: bool) -> None:
        """Looking costs the interpreter ten times what other commands do, so it is not repeated."""
        if self._program.has_hidden_effects or (did_something and action is None):
            self._replies.clear()
        elif action and (changes := action.adds | action.deletes):
            self._replies.pop("look", None)
            if changes & self._held:
                self._replies.pop("inventory", None)

    def _send(self, command: str) -> str:
        return self._frotz.step(command)[0]

    def _undo(self, text: str) -> Reply:
        self._frotz.set_state(self._snapshot)
        return Reply(text)

    def _peek(self, command: str) -> str:
        """The reply to a command, without spending a turn."""
        if command not in self._replies:
            self._replies[command] = SCORE_SENTENCE.sub("", _clean(self._send(command)))
            self._frotz.set_state(self._snapshot)
        return self._replies[command]


def _events(raw: str) -> list[str]:
    return [event.lower() for event in _SUCCESS.findall(raw)]


def _clean(raw: str) -> str:
    """Without the prompt, the status line, the traces and the closing menu."""
    text = raw.rpartition("\n>")[0] or raw
    return tidy(_ENDING.sub(r"\1", _TRACE.sub("", _COUNTERS.sub("", text))))
