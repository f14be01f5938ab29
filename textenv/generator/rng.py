"""Seeded choices that are the same under every version of Python.

The numbers are the standard library's. It promises a stable sequence for `random()` alone, and not
for `choice` or `shuffle`, as NumPy does not for its `Generator`. A seed must keep its game.
"""

import random
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")
MAX_SEED = 2**64


class DraftRejected(Exception):
    """Says why this draft cannot become a sound game. Another draft may."""


class Rng:
    def __init__(self, *seed: object) -> None:
        self._draw = random.Random(" ".join(map(str, seed))).random

    def flip(self) -> bool:
        return self._draw() < 0.5

    def shuffled(self, options: Iterable[T]) -> list[T]:
        return sorted(options, key=lambda _: self._draw())

    def pick(self, options: Iterable[T], reason: str = "") -> T:
        """`reason` says what is wrong if there is no option."""
        if not (listed := list(options)):
            raise DraftRejected(reason)
        return listed[int(self._draw() * len(listed))]
