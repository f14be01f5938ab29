"""Action masks. An environment that has one observes `{"obs": ..., "mask": ...}`."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from gymnax.environments import spaces

from jaxsafe.core.env import Env
from jaxsafe.core.errors import InputError


def masked_space(observations: spaces.Space, choices: int) -> spaces.Dict:
    """The observation space of an environment with a mask over `choices` actions."""
    return spaces.Dict({"obs": observations, "mask": spaces.Box(0, 1, (choices,), jnp.bool_)})


def has_mask(env: Env, params: Any) -> bool:
    space = env.observation_space(params)
    if not isinstance(space, spaces.Dict) or space.spaces.keys() != {"obs", "mask"}:
        return False
    actions, shape = env.action_space(params), getattr(space.spaces["mask"], "shape", None)
    if not isinstance(actions, spaces.Discrete) or tuple(shape or ()) != (actions.n,):
        raise InputError(
            f"An action mask needs Discrete actions and one entry for each, but {env.name} has "
            f"{actions!r} and a mask of shape {shape}."
        )
    return True


def split_mask(obs: Any) -> tuple[Any, Any]:
    """The observation proper, and the mask."""
    if not isinstance(obs, Mapping) or obs.keys() != {"obs", "mask"}:
        raise InputError('This policy needs an action mask: it takes {"obs": ..., "mask": ...}.')
    return obs["obs"], obs["mask"]
