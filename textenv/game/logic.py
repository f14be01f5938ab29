"""A game's rule text, as TextWorld parses it, in plain tuples."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib.util import find_spec
from typing import Any, NamedTuple

from jaxsafe.core.errors import InputError
from textenv.game.model import Fact
from textenv.game.script import DEED, Script, parse_script

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


class Rule(NamedTuple):
    """Its facts have variables in place of ids."""

    name: str
    #: Each variable's type.
    variables: Mapping[str, str]
    before: tuple[Fact, ...]
    after: tuple[Fact, ...]
    #: Such as "take {o} from {c}".
    command: str
    #: How the interpreter reports it, such as "removing the {o} from the {c}".
    event: str


@dataclass(frozen=True, eq=False)
class Logic:
    rules: tuple[Rule, ...]
    #: Each type with its ancestors.
    lineage: Mapping[str, frozenset[str]]
    #: The same as the interpreter's kinds, such as "container".
    kinds: Mapping[str, frozenset[str]]
    #: For a predicate and its arguments' types, the interpreter's phrase: "The {c} is open".
    phrases: Mapping[tuple[str, ...], str]
    #: Inform 7 source: what properties each kind has, and the game's own verbs.
    definitions: str
    code: str

    @cached_property
    def script(self) -> Script:
        return parse_script(self.definitions, self.code)

    @cached_property
    def deeds(self) -> frozenset[str]:
        """The predicates that say what was just done."""
        return frozenset(key[0] for key, text in self.phrases.items() if text.startswith(DEED))


def require_textworld() -> None:
    if find_spec("textworld") is None:
        raise InputError('Text games need TextWorld: pip install "jaxsafe[text]"')


@lru_cache(maxsize=64)
def parse_logic(text: str) -> Logic:
    """Parsing takes a second, so games that share a rule text share the result."""
    from textworld.logic import GameLogic

    logic = GameLogic.parse(text)
    inform = logic.inform7
    lineage = {t.name: frozenset(parent.name for parent in t.supertypes) for t in logic.types}
    return Logic(
        rules=tuple(
            _rule(rule, inform.commands[name])
            for name, rule in logic.rules.items()
            if name in inform.commands
        ),
        lineage=lineage,
        kinds={
            name: frozenset(inform.types[t].kind for t in types if t in inform.types)
            for name, types in lineage.items()
        },
        phrases={(key.name, *key.types): entry.source for key, entry in inform.predicates.items()},
        definitions=" ".join(kind.definition or "" for kind in inform.types.values()),
        code=inform.code,
    )


def _rule(rule: Any, wording: Any) -> Rule:
    before, after = (
        tuple((p.name, *(variable.name for variable in p.parameters)) for p in side)
        for side in (rule.preconditions, rule.postconditions)
    )
    variables = {variable.name: variable.type for variable in rule.placeholders}
    return Rule(rule.name, variables, before, after, wording.command, wording.event)
