"""The ground: a polyline with a flat pad in the middle."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsafe.core.runtime.fusion import materialised
from jaxsafe.core.structs import Scalar
from jaxsafe.envs.control.lunar_lander.vectors import Vector

WIDTH = 20.0
VERTICES = 11
SPACING = WIDTH / (VERTICES - 1)
HIGHEST_DRAW = 20 / 3
#: The level that the observation counts from. Smoothing leaves the pad itself 1% lower.
PAD_LEVEL = 10 / 3
_PAD_DRAWS = slice(3, 8)
_SMOOTHING = 0.33


def smoothed(draws: Float[Array, " vertices+1"]) -> Float[Array, " vertices"]:
    """The heights of the vertices, from one draw more than there are vertices."""
    draws = draws.at[_PAD_DRAWS].set(PAD_LEVEL)
    return _SMOOTHING * (jnp.roll(draws, 1) + draws + jnp.roll(draws, -1))[:VERTICES]


class Line(NamedTuple):
    """The line through a segment of the ground, with the normal that points up."""

    normal: Vector
    offset: Scalar


class Ground(NamedTuple):
    """The segment under the craft and its two neighbours, which hold all that it can reach."""

    lines: tuple[Line, ...]
    #: The ends of the middle segment.
    left: Vector
    right: Vector

    def line_under(self, point: Vector) -> Line:
        def choose(before: Scalar, middle: Scalar, after: Scalar) -> Scalar:
            return jnp.where(
                point.x < self.left.x, before, jnp.where(point.x < self.right.x, middle, after)
            )

        return jax.tree.map(choose, *self.lines)

    def gap(self, point: Vector) -> Scalar:
        """The distance of `point` above the segment under it; infinite where there is none."""
        line = self.line_under(point)
        beyond = (point.x < 0) | (point.x > WIDTH)
        return jnp.where(beyond, jnp.inf, line.normal.dot(point) - line.offset)

    def vertex_nearest(self, x: Scalar) -> Vector:
        on_left = x < self.left.x + SPACING / 2
        return jax.tree.map(lambda *ends: jnp.where(on_left, *ends), self.left, self.right)


def ground_near(x: Scalar, terrain: Float[Array, " vertices"]) -> Ground:
    """The part of `terrain` around `x`."""
    segment = jnp.clip(jnp.floor(x / SPACING), 0, VERTICES - 2)
    vertices = [
        Vector((segment + shift) * SPACING, _height(terrain, segment + shift))
        for shift in (-1, 0, 1, 2)
    ]
    vertices = materialised(vertices)
    lines = tuple(map(_line_through, vertices, vertices[1:]))
    return Ground(materialised(lines), vertices[1], vertices[2])


def _height(terrain: Float[Array, " vertices"], vertex: Scalar) -> Scalar:
    return jnp.take(terrain, vertex.astype(jnp.int32), mode="clip")


def _line_through(start: Vector, end: Vector) -> Line:
    rise = end.y - start.y
    normal = Vector(-rise, SPACING) * jax.lax.rsqrt(rise**2 + SPACING**2)
    return Line(normal, normal.dot(start))
