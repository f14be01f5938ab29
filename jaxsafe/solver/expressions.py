"""Linear expressions, light enough to fill arrays of a million."""

from collections.abc import Iterable, Sequence
from itertools import chain
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

# The built-in types come first, as a test for them is several times faster.
_NUMBERS = (float, int, Real, np.bool_)


class Expression:
    """`constant` plus each weight times the variable in its column, which may occur twice."""

    __slots__ = ("columns", "constant", "weights")

    def __init__(
        self, columns: tuple[int, ...], weights: tuple[float, ...], constant: float = 0.0
    ) -> None:
        self.columns, self.weights, self.constant = columns, weights, constant

    def __add__(self, other: Any) -> "Expression":
        if type(other) is Expression:
            columns, weights = self.columns + other.columns, self.weights + other.weights
            return Expression(columns, weights, self.constant + other.constant)
        if isinstance(other, _NUMBERS):
            return Expression(self.columns, self.weights, self.constant + float(other))
        return NotImplemented

    def __mul__(self, other: Any) -> "Expression":
        if type(other) is Expression:
            if self.columns and other.columns:
                raise TypeError("A product of two variables is not linear.")
            return other * self.constant if other.columns else self * other.constant
        if not isinstance(other, _NUMBERS):
            return NotImplemented
        if (factor := float(other)) == 0:
            return _ZERO
        weights = tuple([factor * weight for weight in self.weights])
        return Expression(self.columns, weights, self.constant and factor * self.constant)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Expression":
        return Expression(self.columns, tuple([-x for x in self.weights]), -self.constant)

    def __sub__(self, other: Any) -> "Expression":
        return self.__add__(-1 * other if isinstance(other, np.bool_) else -other)

    def __rsub__(self, other: Any) -> "Expression":
        return (-self).__add__(other)

    def __truediv__(self, other: Any) -> "Expression":
        return self * (1 / float(other)) if isinstance(other, _NUMBERS) else NotImplemented

    def __bool__(self) -> bool:
        raise TypeError("A variable has no truth value until the program is solved.")

    def __repr__(self) -> str:
        terms = (f"{w:g} x{c}" for c, w in zip(self.columns, self.weights, strict=True))
        return " + ".join([*terms, f"{self.constant:g}"])


_ZERO = Expression((), ())


def as_expression(term: Any) -> Expression:
    return term if type(term) is Expression else Expression((), (), float(term))


def summed(terms: Iterable[Any]) -> Expression:
    """A sum in linear time."""
    columns: list[int] = []
    weights: list[float] = []
    constant = 0.0
    for term in terms:
        if type(term) is Expression:
            columns += term.columns
            weights += term.weights
            constant += term.constant
        else:
            constant += float(term)
    return Expression(tuple(columns), tuple(weights), constant)


class Matrix(NamedTuple):
    """Expressions as sparse rows. The first three arrays have an entry for each term."""

    rows: np.ndarray
    columns: np.ndarray
    weights: np.ndarray
    constants: np.ndarray

    @classmethod
    def of(cls, expressions: Sequence[Expression]) -> "Matrix":
        lengths = np.array([len(x.columns) for x in expressions], int)
        return cls(
            np.repeat(np.arange(len(lengths)), lengths),
            np.fromiter(chain.from_iterable([x.columns for x in expressions]), int),
            np.fromiter(chain.from_iterable([x.weights for x in expressions]), float),
            np.array([x.constant for x in expressions], float),
        )

    def merged(self) -> "Matrix":
        """With one term for each row and column, in that order."""
        width = self.columns.max(initial=0) + 1
        places, place_of = np.unique(self.rows * width + self.columns, return_inverse=True)
        weights = np.bincount(place_of, self.weights, len(places)).astype(float)
        return Matrix(places // width, places % width, weights, self.constants)

    def at(self, values: np.ndarray) -> np.ndarray:
        """Each row's value, where the variables have these `values`."""
        terms = self.weights * values[self.columns]
        return self.constants + np.bincount(self.rows, terms, len(self.constants))

    def largest(self, sizes: np.ndarray) -> np.ndarray:
        """The largest of the terms' `sizes` in each row, or 0."""
        result = np.zeros(len(self.constants))
        np.maximum.at(result, self.rows, sizes)
        return result
