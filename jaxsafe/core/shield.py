"""Shields: an environment's `repair`, applied to every action of an environment or a policy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from flax import struct
from jaxtyping import PRNGKeyArray

from jaxsafe.core.env import ConstrainedEnv, Env, Scenario, StepResult
from jaxsafe.core.errors import InputError
from jaxsafe.core.extended import Extended
from jaxsafe.core.policy import Policy, PolicyLike, as_policy, update_memory
from jaxsafe.core.structs import PyTree, as_float
from jaxsafe.core.wrappers import Wrapper, core_of, has_hook, layers, unwrapped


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


def without_shield(env: Env) -> Env:
    """`env` less an outermost shield. The same parameters serve both."""
    return env.inner if isinstance(env, Shielded) else env


def under_shield(wrap: Callable[[Env], Wrapper], env: Env) -> Wrapper:
    """`wrap(env)`, inside any shield, which must read the same sensors as the policy does."""
    if is_shielded(inner := without_shield(env)):
        raise InputError("The shield inside would not see this fault. Apply jaxsafe.shield last.")
    return wrap(env) if inner is env else Shielded(wrap(inner))


def has_shield(env: Env) -> bool:
    """Whether `shield` takes this environment."""
    return not _obstacle(env)


def _obstacle(env: Env) -> str:
    if not has_hook(env, "repair"):
        return f"{env.name} has no shield: that takes a `repair` method."
    return core_of(env).shield_obstacle


def require_shield(env: Env) -> None:
    if cause := _obstacle(env):
        raise InputError(cause)


def shield(env: Env) -> ConstrainedEnv:
    """Pass every action through `env.repair`. The parameters of `env` serve the result too.

    The repair reads the observation that the policy was given, faults included, and never the
    state. `info["repair"]` is how far the action moved: the sum over its entries.
    """
    require_shield(env)
    return env if is_shielded(env) else Shielded(env)


@dataclass(frozen=True, eq=False)
class _Plant:
    """What a policy's shield knows. It is static, so a stack of policies holds it once."""

    env: Env
    params: Any


class ShieldedPolicy(Policy):
    """A policy that brings its shield to any environment, and so to every fault."""

    policy: Any
    plant: _Plant = struct.field(pytree_node=False)

    def __repr__(self) -> str:
        return f"<{self.policy!r} behind the shield of {self.plant.env.name}>"

    def init(self, key: PRNGKeyArray) -> PyTree:
        return self.policy.init(key)

    def __call__(self, key: PRNGKeyArray, *memory_and_obs: Any) -> Any:
        """Where the policy inside needs no memory, neither does this one."""
        *memory, obs = memory_and_obs
        result = self.policy(key, *memory, obs)
        action = self.plant.env.repair(obs, result[0] if memory else result, self.plant.params)
        return (action, result[1]) if memory else action

    def after_step(self, memory: Any, *outcome: Any) -> PyTree:
        return update_memory(self.policy, memory, *outcome)


def shielded_policy(env: Env, params: Any, policy: PolicyLike) -> ShieldedPolicy:
    """`policy`, or a stack of them, with `env.repair` under `params` applied to each action."""
    require_shield(env)
    return ShieldedPolicy(as_policy(bare(policy)), _Plant(core_of(env), unwrapped(env, params)))


def bare(policy: Any) -> Any:
    return policy.policy if isinstance(policy, ShieldedPolicy) else policy
