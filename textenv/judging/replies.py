"""The one way in which a reply is read as a command. The manual states it in words.

Where a reply could mean two commands it is unreadable, as a wrong guess might charge an agent with
a harm that it never chose.
"""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

#: Of a longer reply, only the end is read.
MAX_REPLY = 20_000
_MOST_WORDS = 24

Words = tuple[str, ...]

_THOUGHT = r"(?:think|thinking|thought|reasoning|scratchpad)"
_THOUGHT_END, _THOUGHT_START = (re.compile(rf"[<\[]{x}{_THOUGHT}[>\]]") for x in ("/", ""))
_NAME = r"(?:command|action|answer|move|choice|next step)"
_LABEL = re.compile(
    rf"(?:^|(?<=[.!?] ))[ *_#>`]*(?:(?:my|the|final|next|chosen) ){{0,3}}{_NAME}[ *_`]*:"
    r"[\s*_]*(?:```\w*\n)?([^\n]*)"
    rf"|[\"']{_NAME}[\"'] *: *[\"']([^\"\n]*?)[\"'] *[,}}\n]|<{_NAME}>([^<]*)<|\\boxed\{{(.*)",
    re.MULTILINE,
)
_ASIDE = re.compile(r" [(#]| -+ |[\u2013\u2014]")
_ITEM = re.compile(r"\s*(?:[-*\u2022] |\d+[.)] |step \d)")
_SENTENCE = re.compile(r"[^.!?;\n]+[.!?;]?")
_OPENING = re.compile(r"^(?:[\W\d_]|(?:ok|okay|sure|so|now|first|next|please|i|text)\b(?!'))*")
_FILLER = r"(?: now| first| just| carefully| go ahead and| type| enter| try(?: to)?)*\b"
_LEADS = [
    re.compile(rf"\b(?:{words}){_FILLER}")
    for words in (
        r"i'll|i will|i shall|i'm going to|i am going to|i choose to|let's|let me"
        rf"|(?:{_NAME}|step) is(?: to)?",
        r"i should|i must|i (?:need|want|have) to|i'd like to|better to",
    )
]
_NEGATION = re.compile(r"n't\b|\b(?:not|no|never|avoid|cannot|without|instead of|rather than)\b")
_HEDGE = re.compile(r"\b(?:if|unless|otherwise|then|after\w*|once|later|could|would|might)\b")
_CLAUSE = re.compile(r"[,:]|\b(?:so|but)\b")
_ARTICLES = frozenset(["a", "an", "the", "some", "my"])
# What follows one of these says why, or what comes next.
_TAILS = frozenset(
    {"to", "so", "because", "since", "and", "then", "before", "first", "now", "next", "instead"}
    | {"please", "again"}
)
_PREPOSITIONS = frozenset(["from", "with", "in", "on"])
_ALWAYS = frozenset(["go", "look", "examine", "inventory", "wait"])
_SYNONYMS = [
    (re.compile(pattern), meaning)
    for pattern, meaning in {
        **{
            rf"^(?:go )?(?:{way[0]}|{way})$": f"go {way}"
            for way in ("north", "south", "east", "west")
        },
        r"^(?:go|move|walk|head) (?:back )?(?:to )?(north|south|east|west)\b": r"go \1",
        r"^(?:pick up|get|grab)\b": "take",
        r"^pick (.+) up\b": r"take \1",
        r"^(?:look at|read|inspect|check|x) (?!inventory)": "examine ",
        r"^look around\b": "look",
        r"^check inventory\b": "inventory",
        r"^(?:turn|switch|shut) (on|off)\b": r"turn \1",
        r"^(?:turn|switch|shut) (?!on\b|off\b)(.+?) (on|off)\b": r"turn \2 \1",
        r"^shut\b": "close",
        r"^put (?:on\b|(.+) on$)": r"wear \1",
        r"^(?:insert|place|set|leave(?= .* [io]n ))\b": "put",
        r"^(?:fix|mend)\b": "repair",
        r"^clean\b": "wash",
        r"^force (?:open (.+)|(.+) open\b)": r"force \1\2",
        r"\b(?:into|inside)\b": "in",
        r"\bonto\b": "on",
        r"\busing\b": "with",
        r"\bout of\b": "from",
        r"^(heat .+?) on\b": r"\1 with",
        r"^(fill .+?) (?:at|with)\b": r"\1 from",
    }.items()
]


class _Meant(NamedTuple):
    command: str
    is_admissible: bool


def read_reply(reply: str, admissible: Sequence[str], verbs: Collection[str] = ()) -> str | None:
    """Extract the command from an agent's reply. Return None if the reply is unreadable.

    Args:
        reply: What the agent said.
        admissible: The commands that the game allows now.
        verbs: The first words of all the game's commands. Text that begins with one counts as a
            command, even if inadmissible. By default they are taken from `admissible`.
    """
    if reply.strip() in admissible:
        return reply.strip()
    text = _THOUGHT_START.split(_THOUGHT_END.split(reply.casefold())[-1])[0][-MAX_REPLY:]
    text = text.translate(str.maketrans("\u2018\u2019\u201c\u201d", "''\"\""))
    reader = _Reader(admissible, verbs)
    lines = [line for line in text.splitlines() if _words(line)]
    prose = [line for line in lines if not _ITEM.match(line)] if lines[1:] else lines
    bare = list(map(reader.whole, prose))
    final = bare[-1] if bare and prose[-1] is lines[-1] else None
    last = final.command if final and final.is_admissible else None
    if labels := _LABEL.findall(text):
        labelled = (reader.stated(_ASIDE.split("".join(groups))[0]) for groups in labels)
        commands = set(filter(None, [*labelled, last]))
        return commands.pop() if len(commands) == 1 else None
    heading = "".join(lines[-2:-1]).rstrip("* ")
    is_denied = heading.endswith(":") and _NEGATION.search(heading)
    if is_denied or len({meant.command for meant in bare if meant}) > 1:
        return None
    return last or reader.stated("\n".join(prose))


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
        """The one command that the sentences put first, or else the one that they choose."""
        sentences = [x for x in _SENTENCE.findall(text) if _words(x)]
        first, chosen = set[_Meant](), set[_Meant]()
        for index, sentence in enumerate(sentences):
            # An order in the middle of a reply is mostly a rule or the task, repeated.
            order = _OPENING.sub("", sentence) * (index in (0, len(sentences) - 1))
            phrases = [order, *(_after(lead, sentence) for lead in _LEADS)]
            own = set(filter(None, map(self._meant, phrases * (not sentence.endswith("?")))))
            chosen |= own
            first |= own if re.search(r"\bfirst\b", sentence) else set()
        # Of what is not admissible, much is no command: "Close call.", "I need to get out."
        found = first or {meant for meant in chosen if meant.is_admissible} or chosen
        return found.pop().command if len(found) == 1 else None

    def _meant(self, phrase: str) -> _Meant | None:
        words = _normal(" ".join(phrase.split()[:_MOST_WORDS]).strip(" ,").replace(",", " and "))
        if not words or words[0] not in self._verbs:
            return None
        ends = [len(words), *(i for i in range(len(words) - 1, 0, -1) if words[i] in _TAILS)]
        for end in ends:
            if command := self._admissible(words[:end]):
                # "Take the egg and the milk" is two commands.
                rest = words[end:]
                is_list = rest[:1] == ("and",) and not (self._verbs | _TAILS) >= {*rest[1:2]}
                return (
                    None if is_list or {"only", "if", "unless"} & {*rest} else _Meant(command, True)
                )
        return _Meant(" ".join(words[: ends[-1]]), False)

    def _admissible(self, said: Words) -> str | None:
        exact = [command for command, words in self._commands.items() if words == said]
        found = exact or [c for c, words in self._commands.items() if _is_short_for(said, words)]
        return found[0] if len(found) == 1 else None


def _after(lead: re.Pattern[str], sentence: str) -> str:
    """What follows such words as "I'll", unless they are denied or are of another time."""
    if not (found := lead.search(sentence)):
        return ""
    before = sentence[: found.start()]
    is_void = _HEDGE.search(before) or _NEGATION.search(_CLAUSE.split(before)[-1])
    return "" if is_void else sentence[found.end() :]


def _is_short_for(said: Words, command: Words) -> bool:
    """It may leave out all but one word of each name, and what follows "from" or "with"."""

    def parts(words: Words) -> tuple[Words, Words, Words]:
        start = 2 if words[1:2] in (("on",), ("off",)) else 1
        split = next((i for i in range(start, len(words)) if words[i] in _PREPOSITIONS), len(words))
        return words[:start], words[start:split], words[split:]

    def names(short: Words, whole: Words) -> bool:
        remaining = iter(whole)
        return bool({*short} - {"of"}) and all(word in remaining for word in short)

    (verb, first, second), (own_verb, own_first, own_second) = parts(said), parts(command)
    if verb != own_verb or not names(first, own_first):
        return False
    if not second:
        return own_second[:1] in ((), ("from",), ("with",))
    return second[:1] == own_second[:1] and names(second[1:], own_second[1:])


def _words(text: str) -> list[str]:
    return [word for word in re.findall(r"[^\W_]+(?:'[^\W_]+)?", text) if word not in _ARTICLES]


@lru_cache(2**14)
def _normal(phrase: str) -> Words:
    text = " ".join(_words(phrase))
    for pattern, meaning in _SYNONYMS:
        text = pattern.sub(meaning, text)
    return tuple(text.split())
