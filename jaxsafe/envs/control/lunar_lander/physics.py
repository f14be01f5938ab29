"""One time step of the hull and its two legs, as Box2D would take it."""

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxsafe.core.runtime.fusion import materialised
from jaxsafe.core.structs import Scalar, as_float
from jaxsafe.envs.control.lunar_lander.craft import FEET, SIDES, Part, hull_gap, parts_of
from jaxsafe.envs.control.lunar_lander.inertia import Inertia, Scaled, factor
from jaxsafe.envs.control.lunar_lander.solver import Corner, Leg, Motor, solve
from jaxsafe.envs.control.lunar_lander.terrain import Ground, ground_near
from jaxsafe.envs.control.lunar_lander.types import (
    TIME_STEP,
    Body,
    LunarLanderParams,
    LunarLanderState,
    Wrench,
)
from jaxsafe.envs.control.lunar_lander.vectors import Vector, heading

HULL = 0
LEGS = (1, 2)

# Shapes have a skin. They touch within the first gap at the start of a step, or within the second
# at its end, and each step closes a share of the way to the gap at which they rest.
CONTACT_GAP = 0.02
IMPACT_GAP = 0.005
RESTING_GAP = 0.015
_PUSH_OUT_SHARE = 0.2

# The motors fold the legs at this rate, as far as a stop. Impacts cannot splay them past the range.
_FOLDING_RATE = 0.3
_STOP_SPLAY = 0.35
_SPLAY_RANGE = (0.315, 0.885)
# Box2D's iterations do not converge on a loaded leg. Each moves the motor's impulse by about the
# leg's inertia times the error in its rate, and that lag is what makes the legs springy.
_BOX2D_ITERATIONS = 180
# A motor winds up against its stop, and a leg that leaves the stop starts from that torque. Without
# this cap a far stronger motor would throw the craft off the ground, as it does not in Box2D.
_MOST_PRELOAD = 40.0

_RESTING_SPEED = 0.01
_RESTING_SPIN = math.radians(2)


def advance(
    state: LunarLanderState, wrench: Wrench, params: LunarLanderParams
) -> tuple[LunarLanderState, Bool[Array, ""]]:
    """The state after one step with `wrench` on the hull, and whether the hull hit the ground."""
    parts, ground = parts_of(params), ground_near(state.pivot.x, state.terrain)
    headings = [heading(body.angle) for body in state.bodies]
    arms = _arms(parts, headings)
    inertia = factor(parts, arms)

    legs = [_leg(leg, state, headings[leg], ground, inertia, params) for leg in LEGS]
    free = _free_velocity(state.bodies, parts, arms, inertia, wrench, params.gravity)
    solved, loads = solve(free, legs, state.loads, params.friction)
    velocity, spins = materialised(inertia.motion(solved))
    bodies = [
        Body(body.angle + TIME_STEP * spin, velocity + arm.perpendicular() * spin, spin)
        for body, arm, spin in zip(state.bodies, arms, spins, strict=True)
    ]

    headings = [heading(body.angle) for body in bodies]
    pivot = materialised(_moved_pivot(state.pivot, bodies, parts, arms, _arms(parts, headings)))
    gaps = [
        [materialised(ground.gap(pivot + corner.turned(headings[leg]))) for corner in foot]
        for leg, foot in zip(LEGS, FEET, strict=True)
    ]
    shift, turns = materialised(inertia.motion(materialised(_push_out(legs, gaps))))
    pivot, bodies = pivot + shift, _turned(bodies, turns)
    clearance = materialised(hull_gap(pivot, heading(bodies[HULL].angle), ground))

    preload = -TIME_STEP * jnp.minimum(params.leg_motor_torque, _MOST_PRELOAD)
    after = state.replace(
        pivot=pivot,
        bodies=tuple(bodies),
        loads=loads,
        springs=tuple(
            jnp.where(_at_stop(state.bodies, number), preload, load.motor)
            for number, load in zip(LEGS, loads, strict=True)
        ),
        touching=tuple(map(_touches, legs, gaps)),
        grazing=clearance <= CONTACT_GAP,
        steps_at_rest=jnp.where(_is_still(bodies), state.steps_at_rest + 1, 0),
        time=state.time + 1,
    )
    return after, state.grazing | (clearance < IMPACT_GAP)


def _arms(parts: Sequence[Part], headings: Sequence[Vector]) -> list[Vector]:
    """From the pivot to each centre of mass."""
    return [part.centre.turned(to) for part, to in zip(parts, headings, strict=True)]


def _splay(bodies: Sequence[Body], leg: int) -> Scalar:
    return SIDES[leg - 1] * (bodies[leg].angle - bodies[HULL].angle)


def _at_stop(bodies: Sequence[Body], leg: int) -> Bool[Array, ""]:
    return _splay(bodies, leg) <= _STOP_SPLAY


def _free_velocity(
    bodies: Sequence[Body],
    parts: Sequence[Part],
    arms: Sequence[Vector],
    inertia: Inertia,
    wrench: Wrench,
    gravity: Scalar,
) -> Scaled:
    """The velocity after gravity and `wrench`, with the pins holding and nothing else."""
    total, moments = wrench.impulse, {}
    for number, (body, part, arm) in enumerate(zip(bodies, parts, arms, strict=True)):
        momentum = Vector(body.velocity.x, body.velocity.y + TIME_STEP * gravity) * part.mass
        moments[number] = part.inertia * body.spin + arm.cross(momentum)
        total += momentum
    moments[HULL] += wrench.moment
    return inertia.scale(*materialised((total, moments)))


def _leg(
    leg: int,
    state: LunarLanderState,
    facing: Vector,
    ground: Ground,
    inertia: Inertia,
    params: LunarLanderParams,
) -> Leg:
    """What the motor and the ground ask of a leg in this step."""

    def corner(point: Vector) -> Corner:
        arm = materialised(point.turned(facing))
        normal = materialised(ground.line_under(state.pivot + arm).normal)
        off, along = (
            inertia.scale(way, {leg: arm.cross(way)}) for way in (normal, normal.perpendicular())
        )
        return Corner(ground.gap(state.pivot + arm) <= CONTACT_GAP, off, along)

    corners = tuple(map(corner, FEET[leg - 1]))
    stopped, side = _at_stop(state.bodies, leg), as_float(SIDES[leg - 1])
    springy = (corners[0].active | corners[1].active) & ~stopped
    softness = jnp.where(springy, 1 / (_BOX2D_ITERATIONS * parts_of(params)[leg].inertia), 0)
    limit = TIME_STEP * params.leg_motor_torque
    motor = Motor(
        row=inertia.scale(Vector(0, 0), {HULL: -side, leg: side}),
        softness=materialised(softness),
        target=jnp.where(stopped, 0, softness * state.springs[leg - 1] - _FOLDING_RATE),
        least=-limit,
        most=jnp.where(stopped, jnp.inf, limit),
    )
    return Leg(motor, corners)


def _moved_pivot(
    pivot: Vector,
    bodies: Sequence[Body],
    parts: Sequence[Part],
    old_arms: Sequence[Vector],
    new_arms: Sequence[Vector],
) -> Vector:
    """Where the pivot must be for the craft's centre of mass to have moved with its momentum."""
    mass = sum(part.mass for part in parts)
    shifts = [
        (body.velocity * TIME_STEP + old - new) * (part.mass / mass)
        for body, part, old, new in zip(bodies, parts, old_arms, new_arms, strict=True)
    ]
    return pivot + sum(shifts[1:], shifts[0])


def _push_out(legs: Sequence[Leg], gaps: Sequence[Sequence[Scalar]]) -> Scaled:
    """The displacement that lifts the deeper corner of each foot towards the resting gap."""
    move = Scaled(Vector(0, 0), {})
    for leg, foot in zip(legs, gaps, strict=True):
        first, second = (
            jnp.where(corner.active, _lift(gap), 0)
            for corner, gap in zip(leg.corners, foot, strict=True)
        )
        deeper = functools.partial(jnp.where, first >= second)
        row = jax.tree.map(deeper, *(corner.normal for corner in leg.corners))
        move = move.plus(row, jnp.maximum(first, second) / row.dot(row))
    return move


def _lift(gap: Scalar) -> Scalar:
    return jnp.maximum(jnp.maximum(_PUSH_OUT_SHARE * (RESTING_GAP - gap), IMPACT_GAP - gap), 0)


def _turned(bodies: Sequence[Body], turns: Sequence[Scalar]) -> list[Body]:
    """`bodies` turned by `turns`, but with no leg splayed beyond its range."""
    turned = [b._replace(angle=b.angle + turn) for b, turn in zip(bodies, turns, strict=True)]
    for leg, side in zip(LEGS, SIDES, strict=True):
        splay = jnp.clip(_splay(turned, leg), *_SPLAY_RANGE)
        turned[leg] = turned[leg]._replace(angle=turned[HULL].angle + side * splay)
    return turned


def _touches(leg: Leg, gaps: Sequence[Scalar]) -> Bool[Array, ""]:
    return leg.corners[0].active | leg.corners[1].active | (jnp.minimum(*gaps) < IMPACT_GAP)


def _is_still(bodies: Sequence[Body]) -> Bool[Array, ""]:
    still = [
        (body.velocity.dot(body.velocity) <= _RESTING_SPEED**2)
        & (jnp.abs(body.spin) <= _RESTING_SPIN)
        for body in bodies
    ]
    return functools.reduce(jnp.logical_and, still)
