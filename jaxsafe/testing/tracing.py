"""Checks on the traced program, which run none of it."""

import copy
import dataclasses
import re
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsafe.core.env import Env, has_stock_step, inside_gymnax_wrapper
from jaxsafe.core.policy import random_policy
from jaxsafe.core.structs import PyTree
from jaxsafe.testing.probe import Probe, expect, same_structure


def example_call(env: Env, params: Any) -> tuple[Any, PyTree, PyTree, PyTree]:
    """A key, and the types of a first observation, a first state and an action."""
    key = jax.random.key(0)
    obs, state = jax.eval_shape(lambda params: env.reset(key, params), params)
    return key, obs, state, jax.eval_shape(random_policy(env, params), key, obs)


def one_trace(probe: Probe) -> None:
    """Later steps and other parameter values reuse the first step's trace."""
    env, params = probe.env, probe.params
    for name in _static_floats(params):
        expect(False, f"{name} is a static field of params, so each new value compiles anew")
    traces: list[None] = []

    @jax.jit
    def step(*arguments: Any) -> PyTree:
        traces.append(None)
        return env.step(*arguments)[1]

    key, _, state, action = example_call(env, params)
    for _ in range(3):
        state = step.eval_shape(key, state, action, params)
    expect(
        len(traces) == 1, "the state that step returns has other types than reset's, so it retraces"
    )
    step.eval_shape(key, state, action, jax.tree.map(_nudged, params))
    expect(len(traces) == 1, "other parameter values made step trace again")


def _nudged(leaf: Any) -> Any:
    return leaf * 1.01 if jnp.issubdtype(jnp.result_type(leaf), jnp.floating) else leaf


def _static_floats(node: Any) -> Iterator[str]:
    for field in dataclasses.fields(node) if dataclasses.is_dataclass(node) else ():
        value = getattr(node, field.name)
        if field.metadata.get("pytree_node", True):
            yield from _static_floats(value)
        elif isinstance(value, float):
            yield field.name


def no_callbacks(probe: Probe) -> None:
    """Neither reset nor step calls back to the host."""
    env, params = probe.env, probe.params
    key, _, state, action = example_call(env, params)
    program = jax.make_jaxpr(lambda *step: (env.reset(key, params), env.step(*step)))
    text = str(program(key, state, action, params))
    call = re.search(r"\b(\w+_callback|debug_print)\[", text)
    expect(call is None, f"the program calls the host, through {call and call[1]}")


def dtypes(probe: Probe) -> None:
    """Reset and step give equal trees, shapes and dtypes, with x64 off and on."""
    env = probe.env
    while inner := inside_gymnax_wrapper(env):  # Their own records are float32 in either mode.
        env = inner
    for x64 in (False, True):
        # JAX would reuse its conversions of the environment's NumPy tables from the other mode.
        env = copy.deepcopy(env)
        with jax.enable_x64(x64):
            mode = f"with x64 {'on' if x64 else 'off'}"
            for params in _in_each_precision(probe.params, x64):
                try:
                    _compare_types(env, params, mode)
                except TypeError as error:
                    expect(False, f"{mode}, tracing fails: {str(error).splitlines()[0]}")


def _in_each_precision(params: Any, x64: bool) -> Iterator[Any]:
    """Parameters may have been made before or after x64 was switched on."""
    for dtype in (np.float32, np.float64) if x64 else (np.float32,):

        def convert(leaf: Any, dtype: Any = dtype) -> Any:
            if not isinstance(leaf, jax.Array) or not jnp.issubdtype(leaf.dtype, jnp.floating):
                return leaf
            return jnp.asarray(np.asarray(leaf, dtype))

        yield jax.tree.map(convert, params)


def _compare_types(env: Env, params: Any, mode: str) -> None:
    key, obs, state, action = example_call(env, params)
    first = {"obs": obs, "state": state}
    if has_stock_step(env):
        # gymnax's `step` would refuse a mismatch too, but without naming the leaf.
        obs_after, state_after, *_ = jax.eval_shape(env.step_env, key, state, action, params)
        _expect_same_types(first, {"obs": obs_after, "state": state_after}, mode)
    obs_after, state_after, reward, *flags, _ = jax.eval_shape(env.step, key, state, action, params)
    _expect_same_types(first, {"obs": obs_after, "state": state_after}, mode)
    is_float = jnp.issubdtype(reward.dtype, jnp.floating)
    expect(is_float and reward.shape == (), f"{mode}, the reward is {_type(reward)}, not one float")
    for flag in flags:
        expect(_type(flag) == "bool[]", f"{mode}, an end flag is {_type(flag)}, not bool[]")


def _expect_same_types(reset: PyTree, step: PyTree, mode: str) -> None:
    expect(same_structure(reset, step), f"{mode}, reset and step return different trees")
    for (path, a), b in zip(jax.tree.leaves_with_path(reset), jax.tree.leaves(step), strict=True):
        where = path[0].key + jax.tree_util.keystr(path[1:])
        cause = f"{mode}, {where} is {_type(a)} from reset, {_type(b)} from step"
        if {a.dtype.name, b.dtype.name} == {"float32", "float64"}:
            cause += ". Users may turn x64 on, so name no float width: write jnp.zeros(())"
        expect(_type(a) == _type(b), cause)


def _type(leaf: Any) -> str:
    return f"{leaf.dtype}{list(leaf.shape)}"
