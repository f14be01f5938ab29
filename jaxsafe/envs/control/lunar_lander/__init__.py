"""A lander with sprung legs, `LunarLander-v3` and `LunarLanderContinuous-v3`."""

from jaxsafe.core.registry import Problem
from jaxsafe.envs.control.lunar_lander.config import LunarLanderConfig
from jaxsafe.envs.control.lunar_lander.env import ContinuousLunarLander, DiscreteLunarLander

PROBLEMS = {
    "LunarLander-v3": Problem(
        summary="Land a craft upright and gently, firing one engine at a time.",
        config_model=LunarLanderConfig,
        build=lambda config, rules: DiscreteLunarLander(config),
    ),
    "LunarLanderContinuous-v3": Problem(
        summary="Land a craft upright and gently, with throttled engines.",
        config_model=LunarLanderConfig,
        build=lambda config, rules: ContinuousLunarLander(config),
    ),
}
