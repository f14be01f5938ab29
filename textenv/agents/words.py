"""From text to sentences of words, and from words to rows of a table of vectors."""

import functools
import os
import re
from collections.abc import Collection, Iterable

import numpy as np

from jaxsafe.core.config import expanded
from jaxsafe.core.errors import InputError

#: A longer sentence is cut into pieces of this many words, and a longer command loses its middle.
SENTENCE_WORDS, COMMAND_WORDS = 16, 8
PADDING, UNKNOWN = 0, 1
MAX_VECTOR_SIZE = 4096
_ARTICLES = frozenset({"a", "an", "the"})

Words = tuple[str, ...]


def words_of(text: str) -> Words:
    return tuple(word for word in re.findall(r"\w+", text.casefold()) if word not in _ARTICLES)


@functools.lru_cache(2**14)
def sentences_of(text: str) -> tuple[Words, ...]:
    whole = map(words_of, re.split(r"[.!?\n]", text))
    return tuple(
        words[start : start + SENTENCE_WORDS]
        for words in whole
        for start in range(0, len(words), SENTENCE_WORDS)
    )


@functools.lru_cache(2**14)
def command_of(text: str) -> Words:
    words, half = words_of(text), COMMAND_WORDS // 2
    return words if len(words) <= COMMAND_WORDS else words[:half] + words[-half:]


class Vocabulary:
    """Known words have rows from 2 on. Others get numbers past the table, as they come.

    They all share the unknown word's vector, but a command can still be matched with a sentence.
    """

    def __init__(self, known: Iterable[str]) -> None:
        self.known = tuple(known)
        self._numbers = {word: row for row, word in enumerate(self.known, UNKNOWN + 1)}
        self.rows = len(self.known) + UNKNOWN + 1

    def numbered(self, words: Words, width: int) -> list[int]:
        table = self._numbers
        numbers = [table.setdefault(word, len(table) + UNKNOWN + 1) for word in words]
        return numbers + [PADDING] * (width - len(numbers))


def read_vectors(path: str | os.PathLike[str], wanted: Collection[str]) -> dict[str, np.ndarray]:
    """The vectors of the `wanted` words, from a GloVe file: a word and its numbers on each line."""
    vectors: dict[str, np.ndarray] = {}
    size, number = 0, 0
    try:
        with expanded(path).open(encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(lambda: file.readline(64 * MAX_VECTOR_SIZE), ""), 1):
                if not line.strip() or (number == 1 and re.fullmatch(r"\d+ \d+\s*", line)):
                    continue  # word2vec's text format begins with two counts.
                size = size or len(line.split()) - 1
                if not 0 < size <= MAX_VECTOR_SIZE:
                    raise ValueError(f"needs a word and 1 to {MAX_VECTOR_SIZE} numbers")
                if line.split(maxsplit=1)[0] in wanted:
                    # Some of GloVe's words have spaces in them.
                    word, *numbers = line.strip().rsplit(maxsplit=size)
                    vector = np.array(numbers, np.float32)
                    if len(vector) != size or not np.isfinite(vector).all():
                        raise ValueError(f"needs {size} finite numbers, like the first line")
                    if word in wanted and (vectors.setdefault(word, vector) != vector).any():
                        raise ValueError(f"{word!r} is given twice, with different numbers")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text. Unpack it, if it is an archive.") from None
    except ValueError as error:
        raise InputError(f"{path}: line {number}: {error}.") from None
    if not vectors:
        raise InputError(f"{path}: has a vector for none of the games' words.")
    return vectors
