"""The `spring` backend: rigid links, held at their hinges by springs, on a flat floor.

It gives the motion of Brax's spring pipeline on these four robots, up to rounding. Where Brax
departs from the textbook, a comment says so: trained policies rest on those departures too.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsafe.core.runtime.fusion import materialised
from jaxsafe.core.structs import as_float
from jaxsafe.envs.locomotion.types import Body, LocomotionParams
from jaxsafe.envs.locomotion.vectors import Matrix, Scalar, Vector, plus, times

_UP = Vector(z=1.0)
_AXES = Vector(x=1.0), Vector(y=1.0), _UP
# A foot that slides more slowly than this feels no friction, m/s.
_STICKING = 1e-3


class Hinge(NamedTuple):
    parent: int
    #: The hinge, from the origin of the parent and of the child, each in its own frame.
    on_parent: Vector
    on_child: Vector
    #: Its axis, and two directions across it, as a right-handed frame.
    frame: tuple[Vector, ...]
    limits: tuple[float, float]
    motor: int
    gear: float
    stiffness: float
    limit_stiffness: float
    damping: float


class Ball(NamedTuple):
    """What can touch the floor: a sphere, or one end of a capsule."""

    #: From the link's origin.
    centre: Vector
    radius: float
    friction: float


class Link(NamedTuple):
    #: The centre of mass, from the origin.
    centre: Vector
    mass: float
    inverse_inertia: Matrix
    spin_damping: float
    balls: tuple[Ball, ...]
    #: None for the torso, which comes first.
    hinge: Hinge | None


class Model(NamedTuple):
    links: tuple[Link, ...]
    planar: bool
    #: Where the torso's coordinates count from.
    home: Vector
    substeps: int
    substep_seconds: float
    #: Exponential rates, per second, at which velocities and spins grow by themselves.
    velocity_growth: float
    spin_growth: float
    #: The share of its depth in the floor by which a contact is pushed out in a substep.
    push_out: float


class _Moving(NamedTuple):
    """One link's centre of mass, quaternion and motion, in the world."""

    place: Vector
    turn_w: Scalar
    turn: Vector
    spin: Vector
    velocity: Vector

    @property
    def rotation(self) -> Matrix:
        return Matrix.rotation(self.turn_w, self.turn)

    def velocity_at(self, arm: Vector) -> Vector:
        return self.velocity + self.spin.cross(arm)


def advance(
    model: Model, body: Body, control: Float[Array, " motors"], params: LocomotionParams
) -> Body:
    """The robot one step later."""
    place, turn, spin, velocity = body.internal
    flat = [
        (*place[n], *turn[n], *spin[n], *velocity[n]) for n in range(len(model.links))
    ]  # fmt: skip
    kept = (0, 2, 3, 5, 8, 10, 12) if model.planar else range(13)

    def unpacked(rows: Sequence[dict[int, Array]]) -> list[_Moving]:
        whole = ([row.get(at, 0.0) for at in range(13)] for row in rows)
        return [
            _Moving(Vector(*x[:3]), x[3], Vector(*x[4:7]), Vector(*x[7:10]), Vector(*x[10:]))
            for x in whole
        ]

    def packed(rows: Sequence[Sequence[Any]]) -> list[dict[int, Array]]:
        return [{at: row[at] for at in kept} for row in rows]

    efforts = list(control)

    def substep(rows: list[dict[int, Array]], _: None) -> tuple[list[dict[int, Array]], None]:
        return packed(
            [jax.tree.leaves(x) for x in _substep(model, unpacked(rows), efforts, params)]
        ), None

    links = unpacked(jax.lax.scan(substep, packed(flat), length=model.substeps)[0])
    parts = ((x.place, (x.turn_w, *x.turn), x.spin, x.velocity) for x in links)
    internal = tuple(as_float([list(row) for row in part]) for part in zip(*parts, strict=True))
    return Body(*_coordinates(model, links), internal)


def _substep(
    model: Model, links: list[_Moving], efforts: list[Array], params: LocomotionParams
) -> list[_Moving]:
    seconds, lightness = model.substep_seconds, 1 / as_float(params.mass_scale)
    forces, torques = _joint_loads(model, links, efforts)
    torso = links[0].rotation
    moved = []
    for number, (link, now) in enumerate(zip(model.links, links, strict=True)):
        inverse_mass, rotation = lightness / link.mass, now.rotation
        velocity = forces[number] * inverse_mass - _UP * as_float(params.gravity)
        spin = _turned(link, rotation, torques[number]) * lightness
        now = now._replace(
            velocity=_held(now.velocity + velocity * seconds), spin=_held(now.spin + spin * seconds)
        )
        velocity = now.velocity * math.exp(model.velocity_growth * seconds)
        spin = now.spin * math.exp(model.spin_growth * seconds)
        if link.balls:
            # For link n, Brax's contacts take entry n of the torso's inverse inertia matrix.
            row, column = divmod(number, 3)
            give = _turned(model.links[0], torso, _AXES[column]).dot(_AXES[row])
            push, twist = _floor_impulse(
                model, link, now, inverse_mass, times(give, lightness), params
            )
            velocity = _held(velocity + push * inverse_mass)
            spin = _held(spin + _turned(link, rotation, twist) * lightness)
        moved.append(_integrated(now._replace(velocity=velocity, spin=spin), seconds))
    return moved


def _held(vector: Vector) -> Vector:
    return Vector(*(x if isinstance(x, float) else materialised(x) for x in vector))


def _turned(link: Link, rotation: Matrix, torque: Vector) -> Vector:
    """The link's inverse inertia in the world, times `torque`."""
    rows = link.inverse_inertia.rows
    if all(row == axis * rows[0].x for row, axis in zip(rows, _AXES, strict=True)):
        return torque * rows[0].x
    return rotation @ (link.inverse_inertia @ (rotation.transposed @ torque))


def _joint_loads(
    model: Model, links: list[_Moving], efforts: list[Array]
) -> tuple[list[Vector], list[Vector]]:
    """The force on each link's centre of mass, and the torque about it."""
    forces, torques = ([Vector()] * len(links) for _ in range(2))
    if model.planar:
        torques[0] = links[0].spin * -model.links[0].spin_damping
    for number, (link, child) in enumerate(zip(model.links, links, strict=True)):
        if (hinge := link.hinge) is None:
            continue
        parent, centre = links[hinge.parent], model.links[hinge.parent].centre
        outer, inner = parent.rotation, child.rotation
        arms = outer @ (hinge.on_parent - centre), inner @ (hinge.on_child - link.centre)
        stretch = child.place - parent.place + arms[1] - arms[0]
        # Brax damps the child's origin against the hinge's mirror image in the parent's origin.
        slip = child.velocity_at(inner @ (link.centre * -1.0))
        slip -= parent.velocity_at(outer @ ((hinge.on_parent + centre) * -1.0))
        force = _held(stretch * -hinge.stiffness - slip * hinge.damping)

        angle, axis = _angle(hinge, outer, inner), outer @ hinge.frame[0]
        past_limit = angle - jnp.clip(angle, *hinge.limits)
        torque = axis * materialised(
            hinge.gear * efforts[hinge.motor] - hinge.limit_stiffness * past_limit
        )
        torque -= axis.cross(inner @ hinge.frame[0]) * hinge.stiffness
        torque -= (child.spin - parent.spin) * link.spin_damping
        forces[number] += force
        forces[hinge.parent] -= force
        torques[number] += torque + arms[1].cross(force)
        torques[hinge.parent] -= torque + arms[0].cross(force)
    return forces, torques


def _angle(hinge: Hinge, outer: Matrix, inner: Matrix) -> Array:
    _, first, second = hinge.frame
    pointer = inner @ second
    return jnp.arctan2(-pointer.dot(outer @ first), pointer.dot(outer @ second))


def _floor_impulse(
    model: Model,
    link: Link,
    now: _Moving,
    inverse_mass: Array,
    give: Scalar,
    params: LocomotionParams,
) -> tuple[Vector, Vector]:
    """The mean impulse of the link's balls that hit the floor, and its moment."""

    def softness(arm: Vector, direction: Vector) -> Scalar:
        lever = arm.cross(direction)
        return plus(inverse_mass, times(give, lever.dot(lever)))

    push, twist, hits = Vector(), Vector(), as_float(0)
    for ball in link.balls:
        arm = now.rotation @ (ball.centre - link.centre)
        gap = now.place.z + arm.z - ball.radius
        arm -= _UP * (ball.radius + gap / 2)
        velocity = now.velocity_at(arm)
        normal = (-velocity.z - model.push_out / model.substep_seconds * gap) / softness(arm, _UP)
        is_hit = (gap < 0) & (velocity.z < 0) & (normal > 0)

        sliding = Vector(velocity.x, velocity.y)
        speed = jnp.sqrt(sliding.dot(sliding))
        direction = sliding * (1 / (1e-6 + speed))
        grip = ball.friction * as_float(params.friction_scale) * normal
        drag = jnp.where(speed > _STICKING, jnp.minimum(speed / softness(arm, direction), grip), 0)
        impulse = _held((_UP * normal - direction * drag) * as_float(is_hit))
        push, twist, hits = push + impulse, twist + arm.cross(impulse), hits + is_hit
    share = 1 / jnp.maximum(hits, 1) if link.balls[1:] else 1.0
    return push * share, twist * share


def _integrated(now: _Moving, seconds: float) -> _Moving:
    half = now.spin * (seconds / 2)
    w = plus(now.turn_w, -half.dot(now.turn))
    turn = now.turn + half * now.turn_w + half.cross(now.turn)
    shrink = 1 / jnp.sqrt(w * w + turn.dot(turn))
    place = now.place + now.velocity * seconds
    return now._replace(place=place, turn_w=w * shrink, turn=turn * shrink)


def _coordinates(model: Model, links: list[_Moving]) -> tuple[Array, Array, Array]:
    """`Body.q`, `Body.qd` and `Body.torso`."""
    torso, rotation = links[0], links[0].rotation
    arm = rotation @ (model.links[0].centre * -1.0)
    origin, velocity = torso.place + arm, torso.velocity_at(arm)
    offset = origin - model.home
    q: list[Scalar] = [*offset, torso.turn_w, *torso.turn]
    qd: list[Scalar] = [*velocity, *(rotation.transposed @ torso.spin)]
    if model.planar:
        q = [offset.x, offset.z, jnp.arctan2(rotation.rows[0].z, rotation.rows[0].x)]
        qd = [velocity.x, velocity.z, torso.spin.y]
    for link, child in zip(model.links, links, strict=True):
        if (hinge := link.hinge) is not None:
            parent = links[hinge.parent]
            q.append(_angle(hinge, parent.rotation, child.rotation))
            qd.append((child.spin - parent.spin).dot(child.rotation @ hinge.frame[0]))
    return as_float(q), as_float(qd), as_float(list(origin))
