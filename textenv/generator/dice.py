"""Random choices that are the same under every version of Python."""

import random
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


class DeadEnd(Exception):
    """Says why this draft cannot become a sound game. Another draft may."""


class Dice:
    """Python promises only that `random()` keeps its sequence, so nothing else is used."""

    def __init__(self, *seed: object) -> None:
        self._draw = random.Random(" ".join(map(str, seed))).random

    def flip(self) -> bool:
        return self._draw() < 0.5

    def shuffled(self, options: Iterable[T]) -> list[T]:
        return sorted(options, key=lambda _: self._draw())

    def pick(self, options: Iterable[T], lacking: str) -> T:
        """`lacking` says what is wrong if there is no option."""
        if not (listed := list(options)):
            raise DeadEnd(lacking)
        return listed[int(self._draw() * len(listed))]
