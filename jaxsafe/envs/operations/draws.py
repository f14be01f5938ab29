"""Seeded random values for the instance generators."""

import random
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from jaxsafe.envs.operations.keyed import label

T = TypeVar("T")


class Draws:
    """Draws built on `random.random` alone, the one stream that Python promises not to change."""

    def __init__(self, seed: int) -> None:
        self._next = random.Random(seed).random

    def number(self, low: float, high: float, digits: int = 2) -> float:
        """Uniform between the bounds, and rounded as a person would write it."""
        return round(low + (high - low) * self._next(), digits)

    def table(
        self, keys: Iterable[Any], low: float, high: float, digits: int = 0
    ) -> dict[str, float]:
        """A `number` for each key, as a file has them."""
        return {label(key): self.number(low, high, digits) for key in keys}

    def whole(self, low: int, high: int) -> int:
        """Uniform over `low` to `high`, both included."""
        return low + int((high - low + 1) * self._next())

    def choice(self, options: Sequence[T]) -> T:
        return options[self.whole(0, len(options) - 1)]
