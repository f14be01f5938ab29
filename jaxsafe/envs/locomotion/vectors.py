"""Vectors and rotations whose entries are separate scalars, of which known zeros cost nothing.

Under `vmap`, each entry is one array over the lanes, so all arithmetic is elementwise and fuses.
An entry that is a Python float is folded while tracing: a planar robot pays for two dimensions.
"""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import jax
from jaxtyping import Array

Scalar = Array | float

# A model's constants are rounded, so an axis can be off its plane by this much.
_NEGLIGIBLE = 1e-6


def _is(value: Scalar, constant: float) -> bool:
    return isinstance(value, float) and value == constant


def times(a: Scalar, b: Scalar) -> Scalar:
    if _is(a, 0) or _is(b, 0):
        return 0.0
    return b if _is(a, 1) else a if _is(b, 1) else a * b


def plus(*terms: Scalar) -> Scalar:
    return functools.reduce(lambda a, b: b if _is(a, 0) else a if _is(b, 0) else a + b, terms)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Vector:
    x: Scalar = 0.0
    y: Scalar = 0.0
    z: Scalar = 0.0

    @classmethod
    def constant(cls, values: Iterable[Any]) -> Self:
        return cls(*(float(value) if abs(value) > _NEGLIGIBLE else 0.0 for value in values))

    def __iter__(self) -> Iterator[Scalar]:
        return iter((self.x, self.y, self.z))

    def __add__(self, other: "Vector") -> "Vector":
        return Vector(*map(plus, self, other))

    def __sub__(self, other: "Vector") -> "Vector":
        return self + Vector(*(-entry for entry in other))

    def __mul__(self, factor: Scalar) -> "Vector":
        return Vector(*(times(entry, factor) for entry in self))

    def dot(self, other: "Vector") -> Scalar:
        return plus(*map(times, self, other))

    def cross(self, other: "Vector") -> "Vector":
        def entry(a: Scalar, b: Scalar, c: Scalar, d: Scalar) -> Scalar:
            return plus(times(a, b), -times(c, d))

        return Vector(
            entry(self.y, other.z, self.z, other.y),
            entry(self.z, other.x, self.x, other.z),
            entry(self.x, other.y, self.y, other.x),
        )


@dataclass(frozen=True)
class Matrix:
    rows: tuple[Vector, ...]

    @classmethod
    def rotation(cls, w: Scalar, axis: Vector) -> Self:
        """That of the unit quaternion with the scalar part `w` and the vector part `axis`."""
        (xx, xy, xz), (_, yy, yz), (_, _, zz), (wx, wy, wz) = (
            axis * times(2.0, entry) for entry in (*axis, w)
        )
        rows = (
            Vector(plus(1.0, -yy, -zz), plus(xy, -wz), plus(xz, wy)),
            Vector(plus(xy, wz), plus(1.0, -xx, -zz), plus(yz, -wx)),
            Vector(plus(xz, -wy), plus(yz, wx), plus(1.0, -xx, -yy)),
        )
        return cls(rows)

    @property
    def transposed(self) -> "Matrix":
        return Matrix(tuple(Vector(*column) for column in zip(*self.rows, strict=True)))

    def __matmul__(self, vector: Vector) -> Vector:
        return Vector(*(row.dot(vector) for row in self.rows))
