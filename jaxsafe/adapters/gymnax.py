"""The five-value step of gymnax 0.x, which Rejax and PureJaxRL are written for."""

from typing import Any, Self

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxsafe.core.env import Env
from jaxsafe.core.errors import InputError
from jaxsafe.core.structs import PyTree

__all__ = ["FiveValueStep"]


class FiveValueStep:
    """An environment whose `step` returns `obs, state, reward, done, info`.

    `done` is true at a termination and at a truncation. `info` keeps both flags, as "terminated"
    and "truncated", beside "cost", "costs" and "final_observation". Wrappers for the six-value
    step, such as gymnax's own, go inside this one, and those for the five-value step outside.

    Args:
        env: From `jaxsafe.make`, `with_cost` or `anomalies.inject`.
        params: Its parameters. They become `default_params`, so a trainer that passes none still
            gets your changes and your injected fault.
    """

    # gymnax's `LegacyStepAPIWrapper` falls back on the parameters without the fault, and recurses
    # for ever when Rejax copies it.
    def __init__(self, env: Env, params: Any) -> None:
        if isinstance(env, FiveValueStep) or not hasattr(env, "step_env"):
            raise InputError(
                "FiveValueStep takes an environment with the six-value step and its parameters, "
                f'as in FiveValueStep(*jaxsafe.make("UC-v0")), not {env!r:.60}.'
            )
        self.env, self.default_params = env, params

    def reset(self, key: PRNGKeyArray, params: Any = None) -> tuple[PyTree, PyTree]:
        """Start an episode, and return `obs, state`."""
        return self.env.reset(key, self._or_default(params))

    def step(
        self, key: PRNGKeyArray, state: PyTree, action: Any, params: Any = None
    ) -> tuple[PyTree, PyTree, Float[Array, ""], Bool[Array, ""], dict[str, Any]]:
        """One step. After the last of an episode, `obs` and `state` are those of the next."""
        params = self._or_default(params)
        if jnp.shape(action) == ():  # Rejax's evaluation squeezes the axis of a box of one entry.
            shape = self.env.action_space(params).shape
            action = jnp.reshape(action, shape) if shape == (1,) else action
        obs, state, reward, terminated, truncated, info = self.env.step(key, state, action, params)
        return obs, state, reward, terminated | truncated, info

    def action_space(self, params: Any = None) -> Any:
        return self.env.action_space(self._or_default(params))

    def observation_space(self, params: Any = None) -> Any:
        return self.env.observation_space(self._or_default(params))

    def _or_default(self, params: Any) -> Any:
        return self.default_params if params is None else params

    def __getattr__(self, name: str) -> Any:
        if name == "env":  # not set yet, as during unpickling
            raise AttributeError(name)
        return getattr(self.env, name)

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # It has no state, and a copy would compile anew.

    def __repr__(self) -> str:
        return f"FiveValueStep({self.env!r})"
