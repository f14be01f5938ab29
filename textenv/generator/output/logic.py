"""The rule text that generated games carry: `household.twl`, with its repetitive parts."""

import re
from collections.abc import Iterator
from functools import cache

from textenv.game.script import DEED
from textenv.generator.inputs.catalogue import DATA
from textenv.generator.inputs.vocabulary import VERBS, spoken

# The ways in which a thing X can be within reach.
_REACH = {
    "here": "$at(P, r) & $at(X, r)",
    "held": "$in(X, I)",
    "on": "$at(P, r) & $at(s, r) & $on(X, s)",
    "in": "$at(P, r) & $at(c, r) & $open(c) & $in(X, c)",
}
# The verbs that work on whatever is: the type of X, the states used up, and those brought about.
_WITHIN_REACH = (
    ("examine", "t", (), ()),
    ("clean", "t", ("dirty",), ("cleaned",)),
    ("stain", "t", ("cleaned",), ("dirty",)),
    ("damage", "t", ("fragile",), ("damaged",)),
    ("flick_on", "device", ("flicked_off",), ("flicked_on", "attended")),
    ("flick_off", "device", ("flicked_on", "attended"), ("flicked_off",)),
    ("flick_off", "device", ("flicked_on", "unattended"), ("flicked_off",)),
    ("unattend", "device", ("attended",), ("unattended",)),
)


@cache
def rule_text() -> str:
    rules, commands = zip(*_within_reach(), strict=True)
    noting = "now the deed-object is the noun; continue the action."
    parts = {
        "rules within reach": rules,
        "commands within reach": commands,
        "deed predicates": [f"just_{verb}(t);" for verb in VERBS],
        "deed phrases": [
            f'just_{verb}(t) :: "{DEED}the {word.action} action and the deed-object is the {{t}}";'
            for verb, word in VERBS.items()
        ],
        "deed rules": [
            f"After {word.action.split(' it ')[0]} something{_second_noun(word.action)}: "
            f"now {DEED}the {word.action} action; {noting}"
            for word in VERBS.values()
        ],
    }
    return re.sub(
        r"(?m)^( +)@(.+)",
        lambda match: "\n".join(match[1] + line for line in parts[match[2]]),
        (DATA / "household.twl").read_text(encoding="utf-8"),
    )


def _second_noun(action: str) -> str:
    preposition = action.partition(" it ")[2]
    return preposition and f" {preposition} something"


def _within_reach() -> Iterator[tuple[str, str]]:
    """Each rule, with its command."""
    for number, (verb, kind, before, after) in enumerate(_WITHIN_REACH):
        for place, reach in _REACH.items():
            x, name = "o" if kind == "t" and place != "here" else kind, f"{verb}/{place}{number}"
            needs = " & ".join([reach.replace("X", x), *(f"{state}({x})" for state in before)])
            effects = " & ".join(f"{state}({x})" for state in (*after, f"just_{verb}"))
            wording = f'"{spoken(verb)} {{{x}}}" :: "{VERBS[verb].action} the {{{x}}}"'
            yield f"{name} :: {needs} -> {effects};", f"{name} :: {wording};"
