"""The impulses of the leg motors and the ground, by projected Gauss-Seidel sweeps."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxsafe.core.runtime.loops import short_scan
from jaxsafe.core.structs import Scalar
from jaxsafe.envs.control.lunar_lander.inertia import Scaled
from jaxsafe.envs.control.lunar_lander.types import Grip, Load

# Ten sweeps give the same landing statistics.
SWEEPS = 4


class Motor(NamedTuple):
    """Asks that `row · velocity + softness * impulse = target`, within bounds on the impulse."""

    row: Scaled
    softness: Scalar
    target: Scalar
    least: Scalar
    most: Scalar


class Corner(NamedTuple):
    """A corner of a foot, with the rows that give its velocity off and along the ground."""

    active: Bool[Array, ""]
    normal: Scaled
    tangent: Scaled


class Leg(NamedTuple):
    motor: Motor
    corners: tuple[Corner, ...]


Solution = tuple[Scaled, tuple[Load, ...]]


def solve(free: Scaled, legs: Sequence[Leg], guesses: Sequence[Load], friction: Scalar) -> Solution:
    """The velocity and the impulses on each leg, from the velocity without those impulses."""

    def sweep(solution: Solution, _: Array) -> tuple[Solution, None]:
        velocity, loads = solution[0], []
        for leg, load in zip(legs, solution[1], strict=True):
            velocity, load = _relax_leg(velocity, leg, load, friction)
            loads.append(load)
        return (velocity, tuple(loads)), None

    return short_scan(sweep, _warm_start(free, legs, guesses), jnp.arange(SWEEPS))[0]


def _warm_start(velocity: Scaled, legs: Sequence[Leg], guesses: Sequence[Load]) -> Solution:
    loads = []
    for leg, guess in zip(legs, guesses, strict=True):
        velocity, grips = velocity.plus(leg.motor.row, guess.motor), []
        for corner, old in zip(leg.corners, guess.corners, strict=True):
            grip = Grip(*(jnp.where(corner.active, impulse, 0) for impulse in old))
            velocity = velocity.plus(corner.normal, grip.normal).plus(corner.tangent, grip.friction)
            grips.append(grip)
        loads.append(Load(guess.motor, tuple(grips)))
    return velocity, tuple(loads)


def _relax_leg(velocity: Scaled, leg: Leg, load: Load, friction: Scalar) -> tuple[Scaled, Load]:
    twist, grips = load.motor, []
    for corner, grip in zip(leg.corners, load.corners, strict=True):
        most = jnp.where(corner.active, jnp.inf, 0)
        velocity, twist, push = _relax_pair(
            velocity, leg.motor, twist, corner.normal, grip.normal, (0, most)
        )
        most = friction * push
        velocity, twist, drag = _relax_pair(
            velocity, leg.motor, twist, corner.tangent, grip.friction, (-most, most)
        )
        grips.append(Grip(push, drag))
    return velocity, Load(twist, tuple(grips))


def _relax_pair(
    velocity: Scaled,
    motor: Motor,
    twist: Scalar,
    row: Scaled,
    impulse: Scalar,
    bounds: tuple[Scalar | float, Scalar],
) -> tuple[Scaled, Scalar, Scalar]:
    """Update a contact's `impulse` together with the motor's, `twist`.

    Both mostly swing the light leg, so their rows are almost parallel, and one at a time they
    would take hundreds of sweeps to settle.
    """
    own, shared = row.dot(row), row.dot(motor.row)
    motor_own = motor.row.dot(motor.row) + motor.softness
    error = row.dot(velocity)
    motor_error = motor.row.dot(velocity) + motor.softness * twist - motor.target

    both_free = (shared * motor_error - motor_own * error) / (own * motor_own - shared**2)
    trial = jnp.clip(impulse + both_free, *bounds) - impulse
    new_twist = twist - (motor_error + shared * trial) / motor_own
    new_twist = jnp.clip(new_twist, motor.least, motor.most)
    new_impulse = jnp.clip(impulse - (error + shared * (new_twist - twist)) / own, *bounds)

    velocity = velocity.plus(motor.row, new_twist - twist).plus(row, new_impulse - impulse)
    return velocity, new_twist, new_impulse
