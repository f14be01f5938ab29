"""The config keys of the locomotion tasks."""

from typing import Literal

from pydantic import Field, create_model

from jaxsafe.core.config import Config, NonNegative, Number, Positive, PositiveCount
from jaxsafe.envs.common import MAX_EPISODE_STEPS


class LocomotionConfig(Config):
    backend: Literal["spring", "generalized", "positional", "mjx"] = "spring"
    """Brax's physics pipeline. Each gives a different task; spring is the fastest."""
    safe_velocity: Number
    """Velocity of the torso past which a step costs 1, m/s."""
    gravity: Number = 9.81
    """Gravitational acceleration, m/s²."""
    mass_scale: Positive = 1.0
    """Factor on every mass and inertia, including the motors' rotors."""
    friction_scale: Positive = 1.0
    """Factor on the friction of every contact."""
    motor_strength: NonNegative = 1.0
    """Factor on every motor's torque."""
    max_steps_in_episode: PositiveCount = Field(1000, le=MAX_EPISODE_STEPS)
    """Steps after which the episode is truncated."""


def config_model(name: str, safe_velocity: float) -> type[LocomotionConfig]:
    """The config of one robot, with its own default for `safe_velocity`."""
    meaning = LocomotionConfig.model_fields["safe_velocity"].description
    field = (Number, Field(safe_velocity, description=meaning))
    return create_model(f"{name}Config", __base__=LocomotionConfig, safe_velocity=field)
