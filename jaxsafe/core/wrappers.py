"""Wrappers that act inside the automatic reset, and `with_cost`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from gymnax.environments import spaces
from gymnax.environments.bsuite.deep_sea import DeepSea
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from jaxsafe.core.env import (
    ConstrainedEnv,
    Driven,
    Env,
    Scenario,
    StepResult,
    account_again,
    account_plain,
    command_of,
    cost_names,
    entry_names,
    has_stock_step,
    inside_gymnax_wrapper,
    overrides,
    saturated,
    version_of,
)
from jaxsafe.core.errors import InputError
from jaxsafe.core.structs import PyTree, as_float, strongly_typed

CostFunction = Callable[[Any, Any, Any, Any], ArrayLike]


class Wrapper(ConstrainedEnv):
    """Forwards everything to `inner`.

    Subclasses wrap `step_env`, `reset_env` and `reset_to`. The automatic reset happens once,
    outside all wrappers, so the final observation passes through each of them.
    """

    #: How results name this wrapper.
    label = "a wrapper"

    def __init__(self, inner: Env) -> None:
        # DeepSea's own step only carries two tallies over resets, and nothing reads them.
        if not has_stock_step(inner) and type(inner) is not DeepSea:
            raise InputError(
                f"{type(inner).__name__} has its own step or reset, which a jaxsafe wrapper would "
                "skip. Apply with_cost and anomalies.inject first, and gymnax's wrappers last."
            )
        self.inner = inner
        self.cost_names = cost_names(inner)
        self.observation_names = entry_names(inner, "observation")
        self.action_names = entry_names(inner, "action")
        self.actuator_names = getattr(inner, "actuator_names", ()) or self.action_names
        self.variant, self.version = getattr(inner, "variant", ""), version_of(inner)
        self.descriptions = dict(getattr(inner, "descriptions", {}))
        for name in ("training_defaults", "off_policy_defaults", "model_based_defaults"):
            setattr(self, name, dict(getattr(inner, name, {})))
        self.best_learner = getattr(inner, "best_learner", "")
        self.best_learner_needs_shield = getattr(inner, "best_learner_needs_shield", False)
        self.cost_limit = getattr(inner, "cost_limit", self.cost_limit)
        self.fixed_length = getattr(inner, "fixed_length", None)
        self.spec = getattr(inner, "spec", None)

    def __getattr__(self, name: str) -> Any:
        if name == "inner":  # not set yet, as during copying
            raise AttributeError(name)
        return getattr(self.inner, name)

    def unwrap(self, tree: PyTree) -> PyTree:
        """The inner environment's part of this wrapper's state or parameters."""
        return tree

    def reset_env(self, key: PRNGKeyArray, params: Any) -> tuple[PyTree, PyTree]:
        return strongly_typed(self.inner.reset_env(key, self.unwrap(params)))

    def step_env(self, key: PRNGKeyArray, state: Any, action: Any, params: Any) -> StepResult:
        is_ours = isinstance(self.inner, ConstrainedEnv)
        if isinstance(action, Driven) and not is_ours:
            action = saturated(action, self.action_space(params))
        result = self.inner.step_env(key, self.unwrap(state), action, self.unwrap(params))
        return strongly_typed(result if is_ours else account_plain(self.inner, result, action))

    def efforts(self, action: Any, params: Any) -> Array:
        if isinstance(self.inner, ConstrainedEnv):
            return self.inner.efforts(action, self.unwrap(params))
        return super().efforts(action, params)

    def realised(self, params: Any, state: Any) -> Any:
        if not isinstance(self.inner, ConstrainedEnv):
            return params
        usual = self.unwrap(params)
        if (actual := self.inner.realised(usual, self.unwrap(state))) is usual:
            return params
        return actual if usual is params else params.replace(inner=actual)

    def repair(self, obs: Any, action: Any, params: Any) -> Any:
        return self.inner.repair(obs, action, self.unwrap(params))

    def idle_action(self, params: Any) -> Array:
        if isinstance(self.inner, ConstrainedEnv):
            return self.inner.idle_action(self.unwrap(params))
        return super().idle_action(params)

    def get_obs(self, state: Any, params: Any = None, key: Any = None) -> PyTree:
        params = self.default_params if params is None else params
        return self.observe(jax.random.key(0) if key is None else key, state, None, params)

    def sample_scenario(self, key: PRNGKeyArray, params: Any) -> dict[str, Array]:
        require_scenarios(self)
        return self.inner.sample_scenario(key, self.unwrap(params))

    def is_random(self, params: Any) -> bool:
        return self.inner.is_random(self.unwrap(params))

    def reset_to(
        self, scenario: Scenario, params: Any, key: PRNGKeyArray | None = None
    ) -> tuple[PyTree, PyTree]:
        """Start `scenario`. `key` seeds what wrappers draw, such as the sensors that fail."""
        return reset_to(self.inner, scenario, self.unwrap(params), key)

    def observe(self, key: PRNGKeyArray, state: Any, action: Any, params: Any) -> PyTree:
        return self.inner.observe(key, self.unwrap(state), action, self.unwrap(params))

    def is_truncated(self, state: Any, params: Any) -> Array:
        return self.inner.is_truncated(self.unwrap(state), self.unwrap(params))

    def is_terminated(self, state: Any, params: Any) -> Array:
        return self.inner.is_terminated(self.unwrap(state), self.unwrap(params))

    def action_space(self, params: Any = None) -> spaces.Space:
        return self.inner.action_space(self._inner_params(params))

    def observation_space(self, params: Any = None) -> spaces.Space:
        return self.inner.observation_space(self._inner_params(params))

    @property
    def default_params(self) -> Any:
        return self.inner.default_params

    @property
    def name(self) -> str:
        return self.spec.id if self.spec else self.inner.name

    def _inner_params(self, params: Any) -> Any:
        return self.inner.default_params if params is None else self.unwrap(params)

    def _identity(self) -> tuple[Any, ...]:
        return (type(self), self.inner)

    # Environments are static arguments of `jit`: wrapping twice alike must not compile twice.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Wrapper) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())


def layers(env: Env) -> list[Wrapper]:
    """The jaxsafe wrappers round `env`, outermost first."""
    return [env, *layers(env.inner)] if isinstance(env, Wrapper) else []


def core_of(env: Env) -> Env:
    """`env` without jaxsafe's wrappers."""
    return core_of(env.inner) if isinstance(env, Wrapper) else env


def unwrapped(env: Env, tree: PyTree) -> PyTree:
    """The part of a state or of parameters that belongs to `core_of(env)`."""
    for layer in layers(env):
        tree = layer.unwrap(tree)
    return tree


def has_hook(env: Env, hook: str) -> bool:
    """Whether the environment inside jaxsafe's wrappers has one of the optional hooks."""
    return overrides(core_of(env), hook)


def wrapper_labels(env: Env) -> tuple[str, ...]:
    """The names of all wrappers round `env`, gymnax's too, outermost first."""
    if inner := inside_gymnax_wrapper(env):
        return (type(env).__name__, *wrapper_labels(inner))
    return tuple(layer.label for layer in layers(env))


def has_scenarios(env: Env) -> bool:
    """Whether `env` can replay a given scenario."""
    env = core_of(env)
    if isinstance(env, ConstrainedEnv):
        # An optimum needs them, so with that hook a `start` that draws nothing will do.
        can_start = any(overrides(env, method) for method in ("begin", "reset_to", "optimum"))
        return can_start and has_stock_step(env)
    return has_stock_step(env) and hasattr(env, "reset_to")


def require_scenarios(env: Env) -> None:
    """Refuse an environment that cannot replay a scenario."""
    if not has_scenarios(env):
        raise InputError(
            f"{env.name} cannot replay scenarios: that takes a `begin` or `reset_to` method, "
            "and no gymnax wrapper round it."
        )


def reset_to(
    env: Env, scenario: Scenario, params: Any, key: PRNGKeyArray | None
) -> tuple[PyTree, PyTree]:
    """`env.reset_to`, with the key that a `reset_to` of the user's does not take."""
    require_scenarios(env)
    is_stock = isinstance(env, ConstrainedEnv) and not overrides(env, "reset_to")
    if is_stock or isinstance(env, Wrapper):
        return env.reset_to(scenario, params, key)
    return env.reset_to(scenario, params)


class _ExtraCost(Wrapper):
    def __init__(self, inner: Env, name: str, fn: CostFunction) -> None:
        super().__init__(inner)
        if not isinstance(name, str) or not name:
            raise InputError(f"A constraint's name must be a non-empty string, not {name!r}.")
        if name in self.cost_names:
            raise InputError(f"{inner.name} already has a constraint named {name!r}.")
        self.cost_names = (*self.cost_names, name)
        self.label = f"with_cost({name})"
        self._fn = fn

    def _identity(self) -> tuple[Any, ...]:
        return (*super()._identity(), self.label, self._fn)

    def step_env(self, key: PRNGKeyArray, state: Any, action: Any, params: Any) -> StepResult:
        result = super().step_env(key, state, action, params)
        name = self.cost_names[-1]
        cost = as_float(
            self._fn(state, command_of(action), result[1], self.realised(params, state))
        )
        if cost.shape != ():
            raise InputError(f"The cost {name!r} must be a scalar, but has shape {cost.shape}.")
        return account_again(result, action, **{name: jnp.maximum(cost, 0)})


def with_cost(env: Env, name: str, fn: CostFunction) -> ConstrainedEnv:
    """Add a constraint to a jaxsafe or plain gymnax environment.

    Args:
        env: The environment, which is left unchanged. Its parameters serve the result too.
        name: The new key of `info["costs"]`.
        fn: `fn(state, action, next_state, params)` gives the size of the breach. `next_state` is
            taken before any reset. A negative value is slack and costs 0, so it offsets nothing.
            Under `scenarios=`, the series in `params` are the episode's own.
    """
    return _ExtraCost(env, name, fn)
