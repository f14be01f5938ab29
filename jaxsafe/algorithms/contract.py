"""Calling a user's `init`, `update` and `policy`, with a clear error for each broken rule."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import FrozenInstanceError
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, PRNGKeyArray

from jaxsafe.core.errors import InputError
from jaxsafe.core.policy import as_policy
from jaxsafe.core.structs import PyTree, strongly_typed


@contextmanager
def _calling(learner: Any, method: str) -> Iterator[str]:
    source = f"{type(learner).__name__}.{method}"
    try:
        yield source
    except FrozenInstanceError as error:
        raise InputError(f"{source} {error}. Keep what changes in the state.") from error


def _arrays(tree: PyTree, source: str, noun: str) -> PyTree:
    for path, leaf in jax.tree.leaves_with_path(tree):
        if not isinstance(leaf, Array | np.ndarray | np.generic | int | float):
            raise InputError(
                f"{source} must give a pytree of arrays, but {noun}{jax.tree_util.keystr(path)} "
                f"is a {type(leaf).__name__}. Build optimisers and networks in the methods that "
                "use them, and return only their arrays."
            )
    return strongly_typed(tree)


def _layout(tree: PyTree) -> dict[str, str]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path): f"{x.dtype}{list(x.shape)}" for path, x in leaves}


def _refilled(like: PyTree, tree: PyTree) -> PyTree:
    return jax.tree.unflatten(jax.tree.structure(like), jax.tree.leaves(tree))


def first_state(learner: Any, key: PRNGKeyArray) -> PyTree:
    with _calling(learner, "init") as source:
        return _arrays(learner.init(key), source, "state")


def _in_this_trace(learner: Any, state: PyTree) -> PyTree:
    """`state` with its static fields made anew. The arrays of that `init` are never computed.

    The optimiser in a Flax `TrainState` closes over settings, as traced by an earlier program.
    """
    return _refilled(first_state(learner, jax.random.key(0)), state)


def next_state(learner: Any, state: PyTree) -> tuple[PyTree, Any]:
    with _calling(learner, "update") as source:
        result = learner.update(_in_this_trace(learner, state))
    if type(result) is not tuple or len(result) != 2:
        raise InputError(f"{source} must return (state, metrics), not {type(result).__name__}.")
    new = _arrays(result[0], source, "state")
    before, after = _layout(state), _layout(new)
    for name in (name for name in before | after if before.get(name) != after.get(name)):
        raise InputError(
            f"{source} must return a state like that of init, but state{name} was "
            f"{before.get(name, 'absent')} and is {after.get(name, 'absent')}."
        )
    return _refilled(state, new), result[1]


def _policy(learner: Any, state: PyTree) -> PyTree:
    with _calling(learner, "policy") as source:
        policy = learner.policy(state)
    if not callable(policy) or not _float_arrays(policy):
        raise InputError(
            f"{source} must return a jaxsafe.Policy with its learned arrays in annotated fields, "
            f"or jax.tree_util.Partial(act, weights), so that they can be stored. It gave "
            f"{type(policy).__name__}, with no array of floats."
        )
    policy = _arrays(policy, source, "policy")
    if any(map(is_key, jax.tree.leaves(policy))):
        raise InputError(f"{source} gave a policy that holds a key. It gets one at each call.")
    return policy


def policy_arrays(learner: Any, state: PyTree) -> list[Array]:
    """The leaves of the policy. Its structure is that of `policy_shapes`."""
    return jax.tree.leaves(_policy(learner, _in_this_trace(learner, state)))


def policy_shapes(learner: Any) -> PyTree:
    """The learner's policy with shapes for arrays, once it is shown to act from them alone."""
    key, source = jax.random.key(0), f"{type(learner).__name__}.policy"
    like = jax.eval_shape(lambda: _policy(learner, first_state(learner, key)))
    try:
        constants = jax.make_jaxpr(first_action)(like, key, observation_shapes(learner)).consts
        has_leak = any(isinstance(constant, jax.core.Tracer) for constant in constants)
    except jax.errors.UnexpectedTracerError:
        has_leak = True
    if has_leak:
        raise InputError(
            f"{source} gave a policy that reads arrays from a closure, where they cannot be "
            "stored. Put them all in its fields."
        )
    return like


def observation_shapes(learner: Any) -> PyTree:
    return jax.eval_shape(lambda: learner.env.reset(jax.random.key(0), learner.params)[0])


def first_action(policy: Any, key: PRNGKeyArray, obs: PyTree) -> PyTree:
    policy = as_policy(policy)
    return policy(key, policy.init(key), obs)[0]


def is_key(leaf: Any) -> bool:
    return bool(jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key))


def _float_arrays(tree: PyTree) -> list[Array]:
    arrays = (leaf for leaf in jax.tree.leaves(tree) if hasattr(leaf, "dtype"))
    return [leaf for leaf in arrays if jnp.issubdtype(leaf.dtype, jnp.floating)]


def has_nan(policy: PyTree) -> Bool[Array, ""]:
    """An infinity is no sign of divergence, since the bounds of an action can be infinite."""
    return jnp.stack([jnp.isnan(leaf).any() for leaf in _float_arrays(policy)]).any()
