"""The first state of an episode.

Gymnasium shoves the hull and takes one hidden step, which also snaps the legs onto their joints.
The outcome is affine in the shove and the turbulence, and the values here are its coefficients
at the default masses.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxsafe.core.runtime.fusion import materialised
from jaxsafe.core.structs import as_float, float_dtype
from jaxsafe.envs.control.lunar_lander.forces import gusts
from jaxsafe.envs.control.lunar_lander.terrain import HIGHEST_DRAW, VERTICES, smoothed
from jaxsafe.envs.control.lunar_lander.types import (
    TIME_STEP,
    Body,
    Grip,
    Load,
    LunarLanderParams,
    LunarLanderState,
)
from jaxsafe.envs.control.lunar_lander.vectors import Vector

LARGEST_SHOVE = 1000.0
_LARGEST_PHASE = 9999
_FITTED_GRAVITY = -10.0


def draw_start(key: PRNGKeyArray, params: LunarLanderParams, windy: bool) -> LunarLanderState:
    """A start over new terrain. A key gives the same terrain and shove with and without wind."""
    draws = jax.random.uniform(key, (VERTICES + 5,), float_dtype())
    heights, shove, phases = jnp.split(draws, [VERTICES + 1, VERTICES + 3])
    phases = (2 * _LARGEST_PHASE * phases).astype(jnp.int32) - _LARGEST_PHASE
    return launch(
        smoothed(HIGHEST_DRAW * heights),
        LARGEST_SHOVE * (2 * shove - 1),
        tuple(phases) if windy else (),
        params,
    )


def launch(
    terrain: Float[Array, " vertices"],
    shove: Float[Array, "2"],
    wind_phases: tuple[Int[Array, ""], ...],
    params: LunarLanderParams,
) -> LunarLanderState:
    """The state after the hidden step, in which the force `shove` acts on the hull."""
    zero, no = as_float(0), jnp.bool_(False)
    wind, torque = gusts(wind_phases, params) if wind_phases else (zero, zero)
    p, q = materialised(((shove[0] + wind) / LARGEST_SHOVE, shove[1] / LARGEST_SHOVE))
    extra_drop = (params.gravity - _FITTED_GRAVITY) * TIME_STEP**2

    angle, spin = -0.009250 * p + 0.00045 * torque, -0.457877 * p + 0.021754 * torque
    climb = params.gravity * TIME_STEP + 4.033161 * q
    leg_drift, leg_swing = 3.706773 * p + 0.015507 * torque, -0.291139 * p + 0.013832 * torque
    bodies = (
        Body(angle, Vector(4.042799 * p - 0.00046 * torque, climb), spin),
        Body(angle + 0.491878 - 0.002746 * p, Vector(leg_drift, climb + leg_swing), spin),
        Body(angle - 0.492152 - 0.002751 * p, Vector(leg_drift, climb - leg_swing), spin),
    )
    return LunarLanderState(
        pivot=Vector(10 + 0.079827 * p, 13.335469 + 0.080663 * q + extra_drop),
        bodies=bodies,
        loads=(Load(zero, (Grip(zero, zero),) * 2),) * 2,
        springs=(zero, zero),
        touching=(no, no),
        grazing=no,
        steps_at_rest=jnp.int32(0),
        terrain=terrain,
        wind_phases=tuple(phase + 1 for phase in wind_phases),
        time=jnp.int32(0),
    )
