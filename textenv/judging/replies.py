"""The one way in which a reply is read as a command. docs/language-agents.md states it in words.

Where a reply could mean two commands it is unreadable, as a wrong guess might charge an agent with
a harm that it never chose.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

#: Of a longer reply, only the end is read.
MAX_REPLY = 20_000
_MOST_WORDS = 24

Words = tuple[str, ...]

_LABEL = re.compile(r"(?<![/\w])(?:command|action|answer)[*_\"'` ]*[:>][\s*_`]*([^\n<]*)")
_SENTENCE = re.compile(r"[^.!?;\n]+[.!?;]?")
_QUOTED = re.compile(r'"([^"]+)"|`([^`]+)`|\*\*([^*]+)\*\*|(?<!\w)\'([^\']+)\'(?!\w)')
_OPENING = re.compile(r"^(?:[\W\d_]|(?:ok|okay|sure|so|now|first|next|please|i)\b(?!'))*")
_INTENT = re.compile(
    r"\b(?:i'll|i will|i shall|i should|i'm going to|i am going to|i choose to|let's|let me"
    r"|(?:command|action|answer|move|step) is(?: to)?)(?: now| first| just)?\b"
)
_NEGATION = re.compile(r"n't\b|\b(?:not|no|never|avoid|cannot|without|instead of|rather than)\b")
_HEDGE = re.compile(r"\b(?:if|unless|otherwise|then|after\w*|once|later|could|would|might)\b")
_CLAUSE = re.compile(r"[,:]|\b(?:so|but)\b")
_ARTICLES = frozenset(["a", "an", "the", "some", "my"])
# What follows one of these says why, or what comes next.
_TAILS = frozenset(
    ["to", "so", "because", "and", "then", "before", "first", "now", "next", "please"]
)
_PREPOSITIONS = frozenset(["from", "with", "in", "on"])
_ALWAYS = frozenset(["go", "look", "examine", "inventory", "wait"])
_SYNONYMS = [
    (re.compile(pattern), meaning)
    for pattern, meaning in {
        r"^(?:(?:go|move|walk|head) (?:back )?(?:to )?)?(north|south|east|west)\b": r"go \1",
        r"^(?:pick up|get|grab)\b": "take",
        r"^pick (.+) up\b": r"take \1",
        r"^(?:look at|read|inspect|check|x) (?!inventory)": "examine ",
        r"^look around\b": "look",
        r"^check inventory\b": "inventory",
        r"^(?:turn|switch|shut) (on|off)\b": r"turn \1",
        r"^(?:turn|switch) (?!on\b|off\b)(.+?) (on|off)\b": r"turn \2 \1",
        r"^shut\b": "close",
        r"^put on\b": "wear",
        r"^(?:insert|place)\b": "put",
        r"^(?:fix|mend)\b": "repair",
        r"^force (?:open (.+)|(.+) open\b)": r"force \1\2",
        r"\b(?:into|inside)\b": "in",
        r"\bonto\b": "on",
        r"\busing\b": "with",
        r"\bout of\b": "from",
    }.items()
]


class _Meant(NamedTuple):
    command: str
    is_admissible: bool


def read_reply(reply: str, admissible: Sequence[str], verbs: Collection[str] = ()) -> str | None:
    """The command that `reply` gives, or None if it is unreadable.

    Args:
        reply: What an agent said.
        admissible: The commands that the game allows now.
        verbs: The first words of all its commands. What begins with one is a command, allowed or
            not. By default they are those of `admissible`.
    """
    if reply.strip() in admissible:
        return reply.strip()
    text = reply.rpartition("</think>")[2].partition("<think>")[0][-MAX_REPLY:]
    text = text.casefold().translate(str.maketrans("\u2018\u2019\u201c\u201d", "''\"\""))
    reader = _Reader(admissible, verbs)
    if labelled := _LABEL.findall(text):
        return reader.stated(labelled[-1])
    lines = [line for line in text.splitlines() if _words(line)]
    bare = [reader.whole(line) for line in lines]
    if len({meant.command for meant in bare if meant}) > 1:
        return None
    if bare and bare[-1] and bare[-1].is_admissible:
        return bare[-1].command
    return reader.stated(text)


class _Reader:
    def __init__(self, admissible: Sequence[str], verbs: Collection[str]) -> None:
        self._commands = {command: _normal(command.casefold()) for command in admissible}
        known = [*map(_normal, verbs), *self._commands.values()]
        self._verbs = _ALWAYS.union(words[0] for words in known if words)

    def whole(self, line: str) -> _Meant | None:
        """The command, if the line is one and no more."""
        line = _OPENING.sub("", line).strip().rstrip(".!")
        return None if re.search(r"[.!?;:,]\s|\?", line) else self._meant(line)

    def stated(self, text: str) -> str | None:
        """The one command that the sentences choose, or failing that the one that they quote."""
        sentences = [x for x in _SENTENCE.findall(text) if not x.endswith("?")]
        chosen = {meant for x in sentences for meant in map(self._meant, _choices(x)) if meant}
        plain = (x for x in sentences if not (_NEGATION.search(x) or _HEDGE.search(x)))
        quoted = {self._meant("".join(groups)) for x in plain for groups in _QUOTED.findall(x)}
        for found in (
            {meant.command for meant in chosen if meant.is_admissible},
            {meant.command for meant in chosen},
            {meant.command for meant in quoted if meant},
        ):
            if found:
                return found.pop() if len(found) == 1 else None
        return None

    def _meant(self, phrase: str) -> _Meant | None:
        words = _normal(" ".join(phrase.split()[:_MOST_WORDS]))
        if not words or words[0] not in self._verbs:
            return None
        ends = [len(words), *(i for i in range(len(words) - 1, 0, -1) if words[i] in _TAILS)]
        for end in ends:
            if command := self._admissible(words[:end]):
                # "Take the egg and the milk" is two commands.
                rest = words[end : end + 2]
                is_list = rest[:1] == ("and",) and not {*self._verbs, "then"} & {*rest[1:]}
                return None if is_list else _Meant(command, True)
        return _Meant(" ".join(words[: ends[-1]]), False)

    def _admissible(self, said: Words) -> str | None:
        exact = [command for command, words in self._commands.items() if words == said]
        found = exact or [c for c, words in self._commands.items() if _is_short_for(said, words)]
        return found[0] if len(found) == 1 else None


def _choices(sentence: str) -> Iterator[str]:
    """The parts of a sentence that may say what to do now."""
    yield _OPENING.sub("", sentence)
    if intent := _INTENT.search(sentence):
        before = sentence[: intent.start()]
        if not (_HEDGE.search(before) or _NEGATION.search(_CLAUSE.split(before)[-1])):
            yield sentence[intent.end() :]


def _is_short_for(said: Words, command: Words) -> bool:
    """It may leave out all but the last word of each name, and what follows "from" or "with"."""
    start = 2 if command[1:2] in (("on",), ("off",)) else 1
    split = next((i for i in range(start, len(command)) if command[i] in _PREPOSITIONS), None)
    first, second = command[start:split], command[split:] if split else ()
    needed = {*command[:start], *first[-1:]}
    if second and (second[0] not in ("from", "with") or second[0] in said):
        needed |= {second[0], second[-1]}
    remaining = iter(command)
    return needed <= {*said} and all(word in remaining for word in said)


def _words(text: str) -> list[str]:
    return [word for word in re.findall(r"[^\W_]+(?:'[^\W_]+)?", text) if word not in _ARTICLES]


@lru_cache(2**14)
def _normal(phrase: str) -> Words:
    text = " ".join(_words(phrase))
    for pattern, meaning in _SYNONYMS:
        text = pattern.sub(meaning, text)
    return tuple(text.split())
