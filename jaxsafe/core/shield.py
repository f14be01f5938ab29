"""Shields: an environment's `repair`, applied to every action of an environment or a policy."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from jaxsafe.core.env import ConstrainedEnv, Env, Scenario, StepResult
from jaxsafe.core.errors import InputError
from jaxsafe.core.extended import Extended
from jaxsafe.core.structs import PyTree, as_float
from jaxsafe.core.wrappers import Wrapper, has_hook, layers


class ShieldedState(Extended):
    #: The observation that the policy was last given, faults included.
    seen: PyTree


class Shielded(Wrapper):
    label = "shield"

    def unwrap(self, tree: PyTree) -> PyTree:
        return tree.inner if isinstance(tree, ShieldedState) else tree

    def reset_env(self, key: PRNGKeyArray, params: Any) -> tuple[PyTree, ShieldedState]:
        obs, state = super().reset_env(key, params)
        return obs, ShieldedState(state, obs)

    def reset_to(
        self, scenario: Scenario, params: Any, key: PRNGKeyArray | None = None
    ) -> tuple[PyTree, ShieldedState]:
        obs, state = super().reset_to(scenario, params, key)
        return obs, ShieldedState(state, obs)

    def observe(self, key: PRNGKeyArray, state: ShieldedState, action: Any, params: Any) -> PyTree:
        return state.seen

    def step_env(
        self, key: PRNGKeyArray, state: ShieldedState, action: Any, params: Any
    ) -> StepResult:
        repaired = self.repair(state.seen, action, params)
        obs, inner, reward, terminated, info = super().step_env(key, state, repaired, params)
        moved = jnp.abs(repaired - as_float(action)).sum()
        return obs, ShieldedState(inner, obs), reward, terminated, info | {"repair": moved}


def is_shielded(env: Env) -> bool:
    return any(isinstance(layer, Shielded) for layer in layers(env))


def shield(env: Env) -> ConstrainedEnv:
    """Pass every action through `env.repair`. The parameters of `env` serve the result too.

    The repair reads the observation that the policy was given, faults included, and never the
    state. `info["repair"]` is how far the action moved: the sum over its entries.
    """
    if not has_hook(env, "repair"):
        raise InputError(f"{env.name} has no shield: that takes a `repair` method.")
    return env if is_shielded(env) else Shielded(env)
