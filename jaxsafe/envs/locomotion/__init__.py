"""Ant, HalfCheetah, Hopper and Walker2d with a velocity cost. Brax loads when one is built."""

from jaxsafe.core.registry import Problem
from jaxsafe.envs.locomotion.config import config_model
from jaxsafe.envs.locomotion.env import Locomotion
from jaxsafe.envs.locomotion.robots import ROBOTS, Robot


def _problem(env_id: str, robot: Robot) -> Problem:
    return Problem(
        summary=robot.summary,
        config_model=config_model(env_id, robot.safe_velocity),
        build=lambda config, rules: Locomotion(robot, config),
    )


PROBLEMS = {env_id: _problem(env_id, robot) for env_id, robot in ROBOTS.items()}
