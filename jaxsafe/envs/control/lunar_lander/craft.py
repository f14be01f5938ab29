"""The craft's shape and the spread of its mass. Points are measured from the pivot."""

import functools
import math
from typing import NamedTuple

import jax.numpy as jnp

from jaxsafe.core.structs import Scalar
from jaxsafe.envs.control.lunar_lander.terrain import Ground
from jaxsafe.envs.control.lunar_lander.types import LunarLanderParams
from jaxsafe.envs.control.lunar_lander.vectors import Vector

#: Gymnasium draws the craft in pixels of this size.
PIXEL = 1 / 30
#: A leg's splay is its angle to the hull times this: the right leg, then the left.
SIDES = (1, -1)
#: How far the middle of a leg hangs below the pivot.
LEG_DROP = 18 * PIXEL

# Counter-clockwise.
HULL_OUTLINE = tuple(
    Vector(x, y) * PIXEL for x, y in [(-14, 17), (-17, 0), (-17, -10), (17, -10), (17, 0), (14, 17)]
)
HULL_CENTRE = Vector(0.0, 0.101307)
LEG_CENTRES = tuple(Vector(side * 20 * PIXEL, -LEG_DROP) for side in SIDES)
_LEG_HALF_SIZE = Vector(2, 8) * PIXEL
#: The two lower corners of each leg.
FEET = tuple(
    tuple(centre + Vector(edge * _LEG_HALF_SIZE.x, -_LEG_HALF_SIZE.y) for edge in (-1, 1))
    for centre in LEG_CENTRES
)
# Moments of inertia for each kilogram, about the centres of mass.
_HULL_GYRATION = 0.1627435
_LEG_GYRATION = _LEG_HALF_SIZE.dot(_LEG_HALF_SIZE) / 3


class Part(NamedTuple):
    """The mass of a body, its inertia about its centre of mass, and where that centre is."""

    mass: Scalar
    inertia: Scalar
    centre: Vector

    @property
    def inertia_about_pivot(self) -> Scalar:
        return self.inertia + self.mass * self.centre.dot(self.centre)


def parts_of(params: LunarLanderParams) -> tuple[Part, ...]:
    """The hull and the two legs, each of uniform density."""
    hull = Part(params.hull_mass, params.hull_mass * _HULL_GYRATION, HULL_CENTRE)
    legs = (Part(params.leg_mass, params.leg_mass * _LEG_GYRATION, at) for at in LEG_CENTRES)
    return hull, *legs


def hull_gap(pivot: Vector, heading: Vector, ground: Ground) -> Scalar:
    """The least distance of a hull's corner above the ground, or of a peak outside the hull."""
    corners = [ground.gap(pivot + corner.turned(heading)) for corner in HULL_OUTLINE]
    offset = ground.vertex_nearest(pivot.x) - pivot
    peak = Vector(heading.dot(offset), heading.cross(offset))
    edges = zip(HULL_OUTLINE, HULL_OUTLINE[1:] + HULL_OUTLINE[:1], strict=True)
    outside = [(peak - start).cross(_unit(end - start)) for start, end in edges]
    return functools.reduce(jnp.minimum, corners, functools.reduce(jnp.maximum, outside))


def _unit(constant: Vector) -> Vector:
    return constant * (1 / math.hypot(constant.x, constant.y))
