"""Plane vectors as pairs of scalars.

Under `vmap` a scalar is one contiguous array of lanes, which XLA vectorises on a CPU. An array of
shape (2,) would interleave its entries, and every rotation would have to pick them apart.
"""

from typing import Any

from flax import struct

from jaxsafe.core.runtime.fusion import materialised
from jaxsafe.core.structs import Scalar
from jaxsafe.envs.control.trigonometry import sin_cos


class Vector(struct.PyTreeNode):
    """Its entries are scalar arrays, or Python numbers in a constant."""

    x: Any
    y: Any

    def __add__(self, other: "Vector") -> "Vector":
        return Vector(self.x + other.x, self.y + other.y)

    def __sub__(self, other: "Vector") -> "Vector":
        return Vector(self.x - other.x, self.y - other.y)

    def __mul__(self, factor: Scalar | float) -> "Vector":
        return Vector(self.x * factor, self.y * factor)

    def dot(self, other: "Vector") -> Scalar:
        return self.x * other.x + self.y * other.y

    def cross(self, other: "Vector") -> Scalar:
        return self.x * other.y - self.y * other.x

    def perpendicular(self) -> "Vector":
        """Turned a quarter counter-clockwise."""
        return Vector(-self.y, self.x)

    def turned(self, heading: "Vector") -> "Vector":
        """Rotated by the angle of the unit vector `heading`."""
        return heading * self.x + heading.perpendicular() * self.y


def heading(angle: Scalar) -> Vector:
    """The unit vector at `angle` from the x axis."""
    sin, cos = sin_cos(angle)
    return materialised(Vector(cos, sin))
