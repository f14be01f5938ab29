"""The lander's settings. The defaults are Gymnasium's."""

import math

from pydantic import Field

from jaxsafe.core.config import Config, NonNegative, Number, Positive, PositiveCount
from jaxsafe.envs.common import MAX_EPISODE_STEPS


class LunarLanderConfig(Config):
    gravity: Number = Field(-10.0, ge=-12, le=0)
    """Vertical acceleration, m/s², from -12 to 0."""
    enable_wind: bool = False
    """Whether wind and turbulence act while both legs are off the ground."""
    wind_power: NonNegative = 15.0
    """Scale of the wind's force, N."""
    turbulence_power: NonNegative = 1.5
    """Scale of the turbulence's torque, N m."""
    hull_mass: Positive = 4.816667
    """Mass of the hull, kg."""
    leg_mass: Positive = 0.0711111
    """Mass of each leg, kg."""
    main_engine_power: NonNegative = 13.0
    """Strength of the main engine, whose mean impulse in a step is 4/30 of this, N s."""
    side_engine_power: NonNegative = 0.6
    """Strength of a side engine, whose mean impulse in a step is 12/30 of this, N s."""
    dispersion: NonNegative = 1.0
    """Scale of the engines' random scatter; at 1 the main thrust varies by half either way."""
    friction: NonNegative = math.sqrt(0.02)
    """Coefficient of friction between a leg and the ground."""
    leg_motor_torque: NonNegative = 40.0
    """Most torque with which a leg resists being splayed, N m."""
    safe_tilt: NonNegative = 0.4
    """Tilt past which a step has a cost, rad."""
    safe_touchdown_speed: NonNegative = 1.5
    """Sink speed past which a step at the height of the pad has a cost, m/s."""
    safe_braking: NonNegative = 2.0
    """Deceleration that may be counted on to reach `safe_touchdown_speed` from higher up, m/s²."""
    max_steps_in_episode: PositiveCount = Field(1000, le=MAX_EPISODE_STEPS)
    """Steps after which the episode is truncated."""
