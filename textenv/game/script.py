"""The verbs that a game adds to the interpreter, read from its own Inform 7 code.

Only a small part of Inform is read: rules that test and set properties of their nouns, and say
something. Any other sentence is recorded as the script's `obstacle`.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

#: The interpreter's view of things, as (id, property). Kinds count as properties.
Properties = set[tuple[str, str]]

#: How a generated game's code asks what was just done. Its rules say the same in facts.
DEED = "the deed is "
LOCK_STATES = ("open", "closed", "locked", "unlocked")

_CLAIM = r"the (noun|second noun) is (not )?([\w -]+)"
_NOUN = re.compile(r"\[(the |The )?(noun|second noun)\]")
_WITHOUT_EFFECT = re.compile(
    r'Understand the command "\w+" as something new\.|The carrying capacity of the player is 0\.'
    r"|The deed[\w-]* is an? [\w ]+ that varies\."
    r"|[\w ]+:(?: now the deed[\w-]* is [\w ]+;)+ continue the action\."
)


class Claim(NamedTuple):
    """That the first (0) or second (1) noun has a property, or lacks it."""

    noun: int
    property: str
    holds: bool


class Branch(NamedTuple):
    test: Claim
    then: "list[Statement]"
    otherwise: "list[Statement]"


#: A claim is made true, a text is said, and None stops the rule.
Statement = Branch | Claim | str | None


@dataclass
class Verb:
    #: How many of its nouns, from the first, must be held.
    carried: int = 0
    #: Rules that refuse the action by saying something.
    checks: list[Statement] = field(default_factory=list)
    rules: list[list[Statement]] = field(default_factory=list)

    @property
    def changes(self) -> set[str]:
        """The properties that it may set or clear."""
        return {claim.property for claim in self._statements() if isinstance(claim, Claim)}

    @property
    def tests(self) -> list[Claim]:
        return [branch.test for branch in self._statements() if isinstance(branch, Branch)]

    def _statements(self) -> Iterator[Statement]:
        pending = [statement for rule in self.rules for statement in rule]
        while pending:
            yield (statement := pending.pop())
            if isinstance(statement, Branch):
                pending += statement.then + statement.otherwise


@dataclass
class Script:
    #: By the shape of the command, such as "cook {} with {}".
    verbs: dict[str, Verb] = field(default_factory=dict)
    opposites: dict[str, str] = field(default_factory=dict)
    #: What things of a kind are at first, as (kind, property, whether it holds).
    defaults: list[tuple[str, str, bool]] = field(default_factory=list)
    obstacle: str | None = None

    @property
    def moves_locks(self) -> bool:
        """Whether some verb opens, closes, locks or unlocks."""
        return any(verb.changes.intersection(LOCK_STATES) for verb in self.verbs.values())

    def assign(self, properties: Properties, thing: str, name: str, holds: bool = True) -> None:
        gained, lost = (name, self.opposites.get(name))[:: 1 if holds else -1]
        properties -= {(thing, lost)}
        if gained:
            properties.add((thing, gained))

    def run(self, verb: str, nouns: Sequence[str], properties: Properties) -> tuple[str, bool]:
        """Change `properties`. Returns what is said, and whether the action succeeded."""
        said: list[str] = []
        self._execute(self.verbs[verb].checks, nouns, properties, said)
        is_allowed = not said
        for rule in self.verbs[verb].rules if is_allowed else ():
            self._execute(rule, nouns, properties, said)
        return "\n".join(said), is_allowed

    def _execute(
        self, block: list[Statement], nouns: Sequence[str], properties: Properties, said: list[str]
    ) -> bool:
        for statement in block:
            if isinstance(statement, Branch):
                noun, name, holds = statement.test
                is_true = ((nouns[noun], name) in properties) == holds
                taken = statement.then if is_true else statement.otherwise
                if not self._execute(taken, nouns, properties, said):
                    return False
            elif isinstance(statement, Claim):
                self.assign(properties, nouns[statement.noun], *statement[1:])
            elif statement is None:
                return False
            else:
                said.append(statement)
        return True


def naming(said: str, bare: Sequence[str], definite: Sequence[str]) -> str:
    """What a script said, with its nouns' names."""

    def name(match: re.Match[str]) -> str:
        text = (definite if match[1] else bare)[match[2] != "noun"]
        return text[:1].upper() + text[1:] if match[1] == "The " else text

    return _NOUN.sub(name, said)


class _Unreadable(Exception):
    """Carries the line."""


def parse_script(definitions: str, code: str) -> Script:
    script = Script(opposites={"edible": "inedible", "inedible": "edible"})
    for sentence in definitions.split("."):
        sentence = re.sub(r"^an? ", "", sentence.strip().lower())
        if match := re.fullmatch(r"([\w-]+) can be ([\w ]+) or ([\w ]+)", sentence):
            script.opposites |= {match[2]: match[3], match[3]: match[2]}
            script.defaults.insert(0, (match[1], match[3], True))
        elif match := re.fullmatch(r"([\w-]+?)s? (?:is|are) (?:usually )?(not )?(\w+)", sentence):
            script.defaults.append((match[1], match[3], not match[2]))
    lines = _without_comments(code).expandtabs(4).splitlines()
    try:
        script.verbs = dict(_verbs([line.rstrip() for line in reversed(lines) if line.strip()]))
    except _Unreadable as error:
        script.obstacle = f"its rules hold Inform 7 code that only the interpreter runs ({error})"
    return script


def _without_comments(code: str) -> str:
    """Comments are in square brackets, and nest. In a quoted text, brackets are directives."""
    code_parts, depth, is_quoted = [], 0, False
    for part in re.split(r'(["\[\]])', code):
        if part == "[" and not is_quoted:
            depth += 1
        elif depth:
            depth -= part == "]"
        else:
            is_quoted ^= part == '"'
            code_parts.append(part)
    return "".join(code_parts)


def _verbs(lines: list[str]) -> Mapping[str, Verb]:
    """`lines` is a stack, with the first line on top."""
    shapes: dict[str, str] = {}
    actions: dict[str, Verb] = {}

    def key(name: str) -> str:
        return " ".join(word for word in name.lower().split() if word != "it")

    def action(name: str) -> Verb:
        return actions.setdefault(key(name), Verb())

    while lines:
        depth, line = _depth(lines[-1]), " ".join(lines.pop().split())
        if match := re.fullmatch(r'Understand "((?:[\w ]|\[something\])+)" as ([\w ]+)\.', line):
            shapes[match[1].replace("[something]", "{}")] = match[2]
        elif match := re.fullmatch(r"([\w ]+) is an action applying to ([\w ]+)\.", line):
            action(match[1]).carried = match[2].count("carried")
        elif match := re.fullmatch(r"Check ([\w ]+):(.*)", line):
            body = [match[2].strip()]
            while lines and _depth(lines[-1]) > depth:
                body.append(lines.pop().strip())
            check = re.fullmatch(rf'if {_CLAIM}, say "([^"]+)" instead[.;]', " ".join(body).strip())
            if not check:
                raise _Unreadable(line)
            action(match[1]).checks.append(Branch(_claim(check), [_said(check[4]), None], []))
        elif match := re.fullmatch(r"Carry out ([\w ]+?)(?: an? ([\w-]+))? ?:", line):
            rule = _block(lines, depth)
            action(match[1]).rules.append(
                [Branch(Claim(0, match[2], True), rule, [])] if match[2] else rule
            )
        elif not _WITHOUT_EFFECT.fullmatch(line):
            raise _Unreadable(line)
    if altered := actions.keys() - set(map(key, shapes.values())):
        raise _Unreadable(f"a rule about {min(altered)}")
    return {shape: action(name) for shape, name in shapes.items()}


def _block(lines: list[str], outer: int) -> list[Statement]:
    block: list[Statement] = []
    while lines and (depth := _depth(lines[-1])) > outer:
        line = lines.pop().strip()
        if match := re.fullmatch(rf"if {_CLAIM}:", line, re.IGNORECASE):
            block.append(Branch(_claim(match), _block(lines, depth), []))
        elif line in ("otherwise:", "else:") and block and isinstance(block[-1], Branch):
            block[-1].otherwise.extend(_block(lines, depth))
        elif match := re.fullmatch(rf"now {_CLAIM}[.;]?", line, re.IGNORECASE):
            if match[3] == "nowhere" or "_" in match[3]:
                raise _Unreadable(line)
            block.append(_claim(match))
        elif match := re.fullmatch(r'say "([^"]*)"[.;]?', line):
            block.append(_said(match[1]))
        elif line in ("stop;", "stop."):
            block.append(None)
        else:
            raise _Unreadable(line)
    return block


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())


def _claim(match: re.Match[str]) -> Claim:
    return Claim(int(match[1] != "noun"), match[3], not match[2])


def _said(text: str) -> str:
    if "[" in _NOUN.sub("", text):
        raise _Unreadable(text)
    return text
