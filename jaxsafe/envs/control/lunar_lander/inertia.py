"""Coordinates in which the jointed craft has unit mass.

Three bodies on one pivot have five velocities: the pivot's two and three spins. Their mass matrix
is diagonal but for the terms that couple each spin to the pivot, so it factors as `L Lᵀ` in closed
form. With velocities taken times `Lᵀ` and impulses times `L⁻¹`, an impulse simply adds to the
velocity, and one on a leg still leaves the other two bodies' entries alone.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxsafe.core.runtime.fusion import materialised
from jaxsafe.core.structs import Scalar
from jaxsafe.envs.control.lunar_lander.craft import Part
from jaxsafe.envs.control.lunar_lander.vectors import Vector


class Scaled(NamedTuple):
    """A velocity, impulse or displacement of the craft, in the coordinates of unit mass."""

    linear: Vector
    #: By the number of the body. An absent entry is zero, and costs no arithmetic.
    angular: dict[int, Scalar]

    def dot(self, other: "Scaled") -> Scalar:
        shared = (x * other.angular[k] for k, x in self.angular.items() if k in other.angular)
        return sum(shared, self.linear.dot(other.linear))

    def plus(self, other: "Scaled", times: Scalar) -> "Scaled":
        """The sum with a multiple of `other`."""
        changed = {k: self.angular.get(k, 0) + x * times for k, x in other.angular.items()}
        return Scaled(self.linear + other.linear * times, self.angular | changed)


class Inertia(NamedTuple):
    """The factored mass matrix of one pose."""

    #: For each body, one over the root of its inertia about the pivot.
    spin_scales: tuple[Scalar, ...]
    #: For each body, the spin that it loses for each unit of the pivot's velocity.
    couplings: tuple[Vector, ...]
    #: The rows of the inverse Cholesky factor of the mass that the pivot feels.
    xx: Scalar
    yx: Scalar
    yy: Scalar

    def scale(self, impulse: Vector, moments: dict[int, Scalar]) -> Scaled:
        """From an impulse on the craft, and its moments about the pivot on some bodies."""
        for body, moment in moments.items():
            impulse -= self.couplings[body] * moment
        linear = materialised(
            Vector(self.xx * impulse.x, self.yx * impulse.x + self.yy * impulse.y)
        )
        return Scaled(linear, {k: moment * self.spin_scales[k] for k, moment in moments.items()})

    def motion(self, scaled: Scaled) -> tuple[Vector, list[Scalar]]:
        """The pivot's velocity and each body's spin, or likewise for a displacement."""
        x, y = scaled.linear.x, scaled.linear.y
        pivot = Vector(self.xx * x + self.yx * y, self.yy * y)
        return pivot, [
            scaled.angular.get(body, 0) * scale - self.couplings[body].dot(pivot)
            for body, scale in enumerate(self.spin_scales)
        ]


def factor(parts: Sequence[Part], arms: Sequence[Vector]) -> Inertia:
    """The inertia of `parts` whose centres of mass are at `arms` from the pivot."""
    xx = yy = sum((part.mass for part in parts[1:]), parts[0].mass)
    xy = jnp.zeros_like(xx)
    couplings = []
    for part, arm in zip(parts, arms, strict=True):
        swing = arm.perpendicular() * part.mass
        coupling = arm.perpendicular() * (part.mass / part.inertia_about_pivot)
        xx, yy = xx - swing.x * coupling.x, yy - swing.y * coupling.y
        xy -= swing.x * coupling.y
        couplings.append(coupling)
    shear = xy / xx
    across = jax.lax.rsqrt(yy - shear * xy)
    scales = tuple(jax.lax.rsqrt(part.inertia_about_pivot) for part in parts)
    return Inertia(
        scales, tuple(couplings), jax.lax.rsqrt(xx), materialised(-shear * across), across
    )
