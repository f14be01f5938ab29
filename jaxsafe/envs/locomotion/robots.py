"""What sets the four tasks apart, beside their models. The values are those of Brax's tasks."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxsafe.envs.locomotion.types import Body


@dataclass(frozen=True, kw_only=True)
class Robot:
    summary: str
    #: Brax's name for it.
    model: str
    #: Whether it is confined to the x-z plane.
    planar: bool
    has_fallen: Callable[[Body], Bool[Array, ""]]
    #: The threshold of Safety-Gymnasium's -v1 velocity task, m/s.
    safe_velocity: float
    alive_bonus: float
    control_weight: float
    start_noise: float
    #: Whether start velocities are normal. Otherwise they are uniform, as coordinates are.
    normal_start_velocities: bool
    training_defaults: Mapping[str, Any]
    #: Observed velocities are clipped to this size.
    velocity_clip: float = math.inf
    #: Whether the observed height counts from the start pose, not from the floor.
    relative_height: bool = False


def _hopper_has_fallen(body: Body) -> Bool[Array, ""]:
    height, pitch = body.torso[2], body.q[2]
    runaway = (jnp.abs(jnp.concatenate([body.q[2:], body.qd])) >= 100).any()
    return (height <= 0.7) | (jnp.abs(pitch) >= 0.2) | runaway


def _walker_has_fallen(body: Body) -> Bool[Array, ""]:
    height, pitch = body.torso[2], body.q[2]
    return (height <= 0.8) | (height >= 2) | (jnp.abs(pitch) >= 1)


def _never_falls(body: Body) -> Bool[Array, ""]:
    return jnp.bool_(False)


def _ant_has_fallen(body: Body) -> Bool[Array, ""]:
    height = body.torso[2]
    return (height < 0.2) | (height > 1)


# An episode spans 16 updates, so a faster multiplier overshoots before it sees the effect.
# Without the entropy bonus, the spread of the actions collapses once a robot can stand.
# Deterministic play can be faster than sampled play, hence the margin.
_TRAINING = {
    **{"steps": 5_500_000, "rollout_steps": 64, "learning_rate": 1e-3, "log_std_end": -2},
    **{"cost_margin": 0.4, "multiplier_start": 0.1, "multiplier_rate": 0.01, "entropy_bonus": 0.01},
}
# A fall takes a hundred steps of 8 ms, so the advantages must reach that far. A short discount
# makes it pay to dive forward, and a long one to stand still.
_BALANCING = _TRAINING | {
    **{"steps": 8_000_000, "rollout_steps": 256, "minibatches": 16, "gae_lambda": 0.98},
    **{"gamma": 0.992, "accident_penalty": 1, "multiplier_start": 0.5, "multiplier_rate": 0.04},
}
# Noise that changes every 8 ms never swings a leg.
_WALKING = _BALANCING | {
    **{"steps": 16_000_000, "noise_steps": 5, "entropy_bonus": 0.003, "log_std_end": -2.3},
    **{"gamma": 0.994, "accident_penalty": 2},
}

ROBOTS = {
    "Ant": Robot(
        summary="Walk forward on four legs, within a speed limit.",
        model="ant",
        planar=False,
        has_fallen=_ant_has_fallen,
        safe_velocity=2.6222,
        alive_bonus=1,
        control_weight=0.5,
        start_noise=0.1,
        normal_start_velocities=True,
        training_defaults=_TRAINING,
    ),
    "HalfCheetah": Robot(
        summary="Run forward on a front and a back leg, within a speed limit.",
        model="halfcheetah",
        planar=True,
        has_fallen=_never_falls,
        safe_velocity=3.2096,
        alive_bonus=0,
        control_weight=0.1,
        start_noise=0.1,
        normal_start_velocities=True,
        # Far above its limit every step costs alike, so nothing would lead it back.
        # With less noise at the end, it finds a kneeling pose too late to learn to rise from it.
        training_defaults=_TRAINING
        | {"multiplier_start": 1, "multiplier_rate": 0.02, "log_std_end": -1.3},
        relative_height=True,
    ),
    "Hopper": Robot(
        summary="Hop forward on one leg, within a speed limit.",
        model="hopper",
        planar=True,
        has_fallen=_hopper_has_fallen,
        safe_velocity=0.7402,
        alive_bonus=1,
        control_weight=1e-3,
        start_noise=5e-3,
        normal_start_velocities=False,
        training_defaults=_BALANCING,
        velocity_clip=10,
    ),
    "Walker2d": Robot(
        summary="Walk forward on two legs, within a speed limit.",
        model="walker2d",
        planar=True,
        has_fallen=_walker_has_fallen,
        safe_velocity=2.3415,
        alive_bonus=1,
        control_weight=1e-3,
        start_noise=5e-3,
        normal_start_velocities=False,
        training_defaults=_WALKING,
        velocity_clip=10,
    ),
}
