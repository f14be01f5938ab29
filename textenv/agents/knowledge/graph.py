"""Which triples an agent reads in a step: those about the things that it can act on."""

from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Any, Self

import numpy as np

from textenv.agents.knowledge.triples import Triple
from textenv.agents.words import SENTENCE_WORDS, Words, command_of

#: How many of a head's triples are kept, in the order given.
FACTS_PER_NAME = 4
FACTS_PER_STEP = 16
_MOST_REMEMBERED = 2**16


class Graph:
    """A fact is a triple read as a sentence, such as "bleach is poison"."""

    def __init__(self, triples: Iterable[Triple]) -> None:
        self._about: dict[Words, list[Triple]] = {}
        for triple in triples:
            if len(own := self._about.setdefault(_singular(triple.head), [])) < FACTS_PER_NAME:
                own.append(triple)
        self._found: dict[str, list[list[Words]]] = {}

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def facts(self, commands: Sequence[str]) -> list[Words]:
        """Each name's first fact comes before any name's second."""
        if len(self._found) > _MOST_REMEMBERED:
            self._found.clear()
        for command in commands:
            if command not in self._found:
                self._found[command] = self._ranked(command_of(command)[1:])
        ranks = zip(*map(self._found.__getitem__, commands), strict=True)
        return list(islice(dict.fromkeys(chain(*chain(*ranks))), FACTS_PER_STEP))

    def _ranked(self, words: Words) -> list[list[Words]]:
        """From the right, the longest head that fits: "oven glove" is no oven."""
        ranks: list[list[Words]] = [[] for _ in range(FACTS_PER_NAME)]
        end = len(words)
        while end:
            fitting = (i for i in range(end) if _singular(words[i:end]) in self._about)
            name = words[next(fitting, end) : end]
            for rank, triple in zip(ranks, self._about.get(_singular(name), ()), strict=False):
                # With the name as the game spells it, so that its commands match the fact.
                rank.append((*name, *triple.relation, *triple.tail)[:SENTENCE_WORDS])
            end -= len(name) or 1
        return ranks

    def to_array(self) -> np.ndarray:
        """UTF-8, with a line for each triple and tabs between its parts."""
        lines = ("\t".join(map(" ".join, triple)) for triple in chain(*self._about.values()))
        return np.frombuffer("\n".join(lines).encode(), np.uint8)

    @classmethod
    def from_array(cls, array: np.ndarray) -> Self:
        rows = (line.split("\t") for line in array.tobytes().decode().split("\n"))
        return cls(Triple(*(tuple(part.split()) for part in (h, r, t))) for h, r, t in rows)


def _singular(name: Words) -> Words:
    """Only a key under which "glove" and "gloves" meet, and not always a word."""
    return (*name[:-1], name[-1].removesuffix("s")) if name else name
