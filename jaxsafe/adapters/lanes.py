"""Lanes that a Python loop steps: the state behind every adapter."""

import copy
from functools import partial, wraps
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces
from jaxtyping import Array, Bool, Int

from jaxsafe.adapters.cpu import device_scope, synchronous_cpu
from jaxsafe.adapters.packing import Packing
from jaxsafe.core.env import Env
from jaxsafe.core.errors import InputError
from jaxsafe.core.policy import Policy
from jaxsafe.core.runtime.compiling import revision_of, tracing_afresh
from jaxsafe.core.runtime.forks import refuse_fork
from jaxsafe.core.stepping import Lanes, Stepper, select
from jaxsafe.core.structs import PyTree, as_float, float_dtype, strongly_typed

# The first four are returned apart. "differs" would take a second step of the environment.
_LEFT_OUT = {"terminated", "truncated", "final_observation", "policy_memory", "differs"}


class Outcome(NamedTuple):
    """One step of every lane, before any reset."""

    obs: PyTree
    reward: Any
    terminated: Any
    truncated: Any
    info: dict[str, Any]


class Carry(NamedTuple):
    """The lanes' state. With `has_own_seed`, each has its own `key_data` and `step`."""

    state: PyTree
    key_data: Array
    episode: Int[Array, " lanes"]
    step: Int[Array, "..."]
    #: Such a lane draws as the first, whatever its place.
    has_own_seed: Bool[Array, " lanes"] | None = None


class _GivenAction(Policy):
    """Its memory is the action that the caller gave."""

    def __call__(self, key: Array, memory: Any, obs: Any) -> tuple[Any, PyTree]:
        return memory, ()


def _stepper(env: Env, params: Any, carry: Carry) -> Stepper:
    key, numbers = jax.random.wrap_key_data(carry.key_data), jnp.arange(len(carry.episode))
    if carry.has_own_seed is None:
        return Stepper(env, params, _GivenAction(), key, numbers)

    def streams(key: Array, number: Array) -> tuple[Array, Array]:
        single = Stepper(env, params, _GivenAction(), key, number[None])
        return single.start_keys[0], single.step_keys[0]

    stepper = Stepper(env, params, _GivenAction(), key[0], numbers)
    numbers = jnp.where(carry.has_own_seed, 0, numbers)
    stepper.start_keys, stepper.step_keys = jax.vmap(streams)(key, numbers)
    return stepper


def _start(env: Env, params: Any, carry: Carry, scenarios: Any) -> tuple[Carry, PyTree]:
    obs, state, _ = _stepper(env, params, carry).start(carry.episode, scenarios)
    return carry._replace(state=state), obs


def _advance(env: Env, params: Any, carry: Carry, actions: Array) -> tuple[Carry, Outcome]:
    lanes, step = _stepper(env, params, carry).advance(Lanes((), carry.state, actions), carry.step)
    info = {name: entry for name, entry in step.info.items() if name not in _LEFT_OUT}
    ends = step.terminated, step.truncated
    outcome = Outcome(step.info["final_observation"], as_float(step.reward), *ends, info)
    return carry._replace(state=lanes.state, step=carry.step + 1), outcome


class HostLanes:
    """Takes and gives NumPy arrays, with one jitted call for a step and no automatic reset.

    Seed `s` gives the draws of `rollout` with `jax.random.key(s)`.
    """

    compiler_options: dict[str, Any] | None = None

    def __init__(self, env: Env, params: Any, count: int) -> None:
        refuse_fork()
        self.env, self.count = env, count
        space = env.action_space(params)
        if not isinstance(space, spaces.Box | spaces.Discrete):
            raise InputError(f"The adapters take a Discrete or Box action space, not {space!r}.")
        self._choices = space.n if isinstance(space, spaces.Discrete) else None
        self._actions = jax.ShapeDtypeStruct(
            (count, *space.shape), jax.dtypes.canonicalize_dtype(space.dtype)
        )
        if jnp.issubdtype(self._actions.dtype, jnp.floating):
            self._actions = self._actions.update(dtype=float_dtype())

        params = strongly_typed(params)
        with tracing_afresh(env):
            carry, _ = jax.eval_shape(partial(_start, env), params, self._empty_carry(0), None)
            _, outcome = jax.eval_shape(partial(_advance, env), params, carry, self._actions)
        self._params, self._carries, self._outcomes = map(Packing, (params, carry, outcome))
        self.params = params
        self._carry: list[Array] | None = None
        # For each lane, the scenarios that its episode was started from, if any.
        self._scenarios = np.full(count, None)
        self._revision: int | None = None
        self._compile_if_stale()

    def _compile_if_stale(self) -> None:
        """Compile anew if what a user's environment reads has changed since the last reset."""
        if (revision := revision_of(self.env)) == self._revision:
            return

        def compiled(function: Any) -> Any:
            @wraps(function)
            def traced(*arguments: Any) -> Any:
                with tracing_afresh(self.env):
                    result = function(*arguments)
                revision_of(self.env, revision)  # What it changed by running is no new value.
                return result

            return jax.jit(traced, compiler_options=self.compiler_options)

        programs = self._packed_start, self._packed_restart, self._packed_step
        self._seeded, self._restart, self._step = map(compiled, programs)
        self._revision = revision

    def __deepcopy__(self, memo: Any) -> Self:
        """Shares the compiled programs, as a search may copy an environment at every step."""
        clone = object.__new__(type(self))
        vars(clone).update(vars(self), _scenarios=copy.copy(self._scenarios))
        return clone

    def __reduce__(self) -> tuple[Any, ...]:
        built_from = self.env, jax.device_get(self.params), self.count
        return (
            type(self),
            built_from,
            (self._carry and self._carries.fetch(self._carry), self._scenarios),
        )

    def __setstate__(self, state: tuple[Carry | None, np.ndarray]) -> None:
        carry, self._scenarios = state
        self._carry = carry and self._send(self._carries, carry)

    @property
    def params(self) -> Any:
        return self._unpacked_params

    @params.setter
    def params(self, params: Any) -> None:
        with device_scope(self.count):
            params = strongly_typed(params)
        if _signature(params) != _signature(getattr(self, "_unpacked_params", params)):
            raise InputError("New params must have the fields, shapes and types of the old ones.")
        self._unpacked_params, self._packed_params = params, self._send(self._params, params)

    @property
    def has_started(self) -> bool:
        return self._carry is not None

    @property
    def state(self) -> PyTree:
        """Of every lane, on the host."""
        return self._carries.fetch(self._carry or []).state

    @state.setter
    def state(self, state: PyTree) -> None:
        carry = self._carries.fetch(self._carry or [])._replace(state=state)
        self._carry = self._send(self._carries, carry)

    def _send(self, packing: Packing, tree: PyTree) -> list[Array]:
        device = synchronous_cpu() if self.count == 1 else None
        return jax.device_put(packing.pack(jax.device_get(tree), np), device)

    def scenario(self, lane: int) -> dict[str, Any]:
        """The draws of a lane's present episode."""
        if (given := self._scenarios[lane]) is not None:
            return {name: np.array(draws[lane]) for name, draws in given.items()}
        carry = self._carries.fetch(self._carry or [])
        with device_scope(self.count):
            key = _stepper(self.env, self.params, carry).reset_keys(carry.episode)[lane]
            return self.env.sample_scenario(key, self.params)

    def seed(self, seed: int, scenarios: Any = None) -> PyTree:
        """Start every lane's first episode, and return the observations."""
        self._compile_if_stale()
        self._carry, obs = self._seeded(self._packed_params, self._empty_carry(seed), scenarios)
        self._scenarios[:] = scenarios
        return jax.tree.map(np.array, obs)

    def restart(self, chosen: np.ndarray, scenarios: Any = None) -> PyTree:
        """Start the next episode of the chosen lanes. Only their observations count."""
        self._compile_if_stale()
        self._carry, obs = self._restart(self._packed_params, self._carry, chosen, scenarios)
        self._scenarios[chosen] = scenarios
        return jax.tree.map(np.array, obs)

    def step(self, actions: Any) -> Outcome:
        """`actions` has a row for each lane."""
        # A copy, as JAX may read the caller's array in place.
        actions = self._checked(actions, self._actions.shape).astype(self._actions.dtype)
        self._carry, outcome = self._step(self._packed_params, self._carry, actions)
        return self._outcomes.fetch(outcome)

    def uncount_step(self, chosen: np.ndarray) -> None:
        """The last step did not count for these lanes. Lanes of one seed count it all the same."""

    def _checked(self, actions: Any, shape: tuple[int, ...]) -> np.ndarray:
        actions = np.asarray(actions)
        if actions.shape != shape or actions.dtype.kind not in "fiub":
            has_only_row = self.count == 1 and shape == self._actions.shape
            raise InputError(
                f"{self.env.name} takes {self.count} numeric action(s) of shape "
                f"{self._actions.shape[1:]}, not {actions.dtype} of shape "
                f"{actions.shape[has_only_row:]}."
            )
        if self._choices is not None:
            wrong = (actions < 0) | (actions >= self._choices) | (actions != np.floor(actions))
            if wrong.any():
                raise InputError(
                    f"{self.env.name} takes a whole number from 0 to {self._choices - 1} as its "
                    f"action, not {actions[wrong][0]}."
                )
        return actions

    def _key_data(self, seed: int) -> Any:
        with device_scope(self.count):
            key = jax.random.key(np.uint32(seed % 2**32))
            while seed := seed >> 32:
                key = jax.random.fold_in(key, np.uint32(seed % 2**32))
            return jax.device_get(jax.random.key_data(key))

    def _empty_carry(self, seed: int) -> Carry:
        counters: Any = np.zeros(self.count, np.int32), np.uint32(0)
        return Carry(None, self._key_data(seed), *counters)

    def _packed_start(self, params: Any, carry: Carry, scenarios: Any) -> tuple[Any, PyTree]:
        carry, obs = _start(self.env, self._params.unpack(params), carry, scenarios)
        return self._carries.pack(carry), obs

    def _packed_restart(
        self, params: Any, packed: Any, chosen: Array, scenarios: Any
    ) -> tuple[Any, PyTree]:
        old = self._carries.unpack(packed)
        following = old._replace(episode=old.episode + chosen)
        new, obs = _start(self.env, self._params.unpack(params), following, scenarios)
        return self._carries.pack(new._replace(state=select(chosen, new.state, old.state))), obs

    def _packed_step(self, params: Any, packed: Any, actions: Array) -> Any:
        carry = self._carries.unpack(packed)
        carry, outcome = _advance(self.env, self._params.unpack(params), carry, actions)
        return self._carries.pack(carry), self._outcomes.pack(outcome)


def _signature(tree: PyTree) -> Any:
    leaves, structure = jax.tree.flatten(tree)
    return structure, [(leaf.shape, leaf.dtype) for leaf in leaves]
