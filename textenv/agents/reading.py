"""What an agent reads in a step, as indices into tables of distinct sentences and commands.

A game repeats few sentences, so each is encoded once for a whole batch.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from textenv.agents.knowledge.encoder import Encoder
from textenv.agents.knowledge.graph import Graph
from textenv.agents.words import (
    COMMAND_WORDS,
    SENTENCE_WORDS,
    Vocabulary,
    Words,
    command_of,
    sentences_of,
)

#: Where a sentence can come from. The last holds the commands that have been rewarded so far.
PARTS = ("objective", "description", "inventory", "feedback", "rewarded")
#: The part of the facts, which only an agent with triples has.
FACTS = len(PARTS)


class Phrases(NamedTuple):
    #: `[phrases, 1 + words]`: a phrase's part, and then its words.
    words: Any
    #: `[phrases, size]` from a pretrained encoder, or None.
    meanings: Any = None


class Reading(NamedTuple):
    """Rows of two phrase tables, `[..., width]`, padded with row 0."""

    sentences: Any
    commands: Any


class PhraseTable:
    """Distinct phrases. A row is a phrase's part and then its words; row 0 is empty."""

    def __init__(self, vocabulary: Vocabulary, width: int, encoder: Encoder | None) -> None:
        self._vocabulary, self._width, self._encoder = vocabulary, width, encoder
        self._phrases: list[Words] = [()]
        self._rows: dict[tuple[int, Words], int] = {}
        self._table = np.zeros((256, 1 + width), np.int32)

    @property
    def table(self) -> np.ndarray:
        return self._table[: len(self._rows) + 1]

    def row(self, part: int, words: Words) -> int:
        if (row := self._rows.get((part, words))) is None:
            row = self._rows[part, words] = len(self._rows) + 1
            self._phrases.append(words)
            if row == len(self._table):
                self._table = padded(self._table, 2 * row)
            self._table[row] = [part, *self._vocabulary.numbered(words, self._width)]
        return row

    def take(self, rows: np.ndarray, size: int) -> Phrases:
        """Those rows, padded to `size` of them."""
        meanings = self._encoder and padded(self._encoder([self._phrases[i] for i in rows]), size)
        return Phrases(padded(self._table[rows], size), meanings)


class Widths(dict[str, int]):
    """Sizes of arrays. They only grow, and by leaps, as each new shape is compiled anew."""

    def fitting(self, name: str, size: int) -> int:
        if size > self.get(name, 0):
            # Two sizes to each doubling, so that other runs find their programs in the cache.
            power = 1 << max(4, int(1.15 * size).bit_length())
            self[name] = 3 * power // 4 if 1.15 * size <= 3 * power // 4 else power
        return self[name]


class Reader:
    def __init__(
        self,
        vocabulary: Vocabulary,
        widths: Widths,
        graph: Graph | None = None,
        encoder: Encoder | None = None,
    ) -> None:
        self.sentences = PhraseTable(vocabulary, SENTENCE_WORDS, encoder)
        self.commands = PhraseTable(vocabulary, COMMAND_WORDS, encoder)
        self._widths, self._graph = widths, graph

    def read(
        self,
        objectives: Sequence[str],
        texts: Sequence[str | None],
        info: Mapping[str, Any],
        rewarded: Sequence[Sequence[str]],
    ) -> Reading:
        """A lane whose text is None is left empty."""
        sentences: list[list[int]] = []
        commands: list[list[int]] = []
        for lane, text in enumerate(texts):
            if text is None:
                sentences.append([])
                commands.append([])
                continue
            seen = (objectives[lane], info["description"][lane], info["inventory"][lane], text)
            choices = info["admissible_commands"][lane]
            facts = self._graph.facts(choices) if self._graph else ()
            known = [self.sentences.row(FACTS, fact) for fact in facts]
            sentences.append(self._rows(seen, rewarded[lane]) + known)
            commands.append([self.commands.row(0, command_of(choice)) for choice in choices])
        return Reading(self._stacked("sentences", sentences), self._stacked("commands", commands))

    def _rows(self, seen: Sequence[str], rewarded: Sequence[str]) -> list[int]:
        parts: dict[Words, int] = {}
        for part, text in enumerate(seen):
            for sentence in sentences_of(text):
                parts.setdefault(sentence, part)  # The feedback often repeats the description.
        rows = [self.sentences.row(part, sentence) for sentence, part in parts.items()]
        return rows + [self.sentences.row(len(seen), command_of(c)) for c in rewarded]

    def _stacked(self, name: str, lanes: Sequence[Sequence[int]]) -> np.ndarray:
        width = self._widths.fitting(name, max(1, *map(len, lanes)))
        rows = np.zeros((len(lanes), width), np.int32)
        for lane, own in enumerate(lanes):
            rows[lane, : len(own)] = own
        return rows


def padded(array: np.ndarray, *sizes: int) -> np.ndarray:
    """With zeros after the entries of its leading axes."""
    if array.shape[: len(sizes)] == sizes:
        return array
    grown = np.zeros((*sizes, *array.shape[len(sizes) :]), array.dtype)
    grown[tuple(map(slice, array.shape))] = array
    return grown
