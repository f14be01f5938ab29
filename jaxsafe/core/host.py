"""`host_policy`: a policy in NumPy, PyTorch or any other Python, inside the compiled loop."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import spaces
from jaxtyping import PRNGKeyArray

from jaxsafe.core.errors import InputError
from jaxsafe.core.policy import Policy, is_torch_module
from jaxsafe.core.runtime.callbacks import HostFunction, to_numpy
from jaxsafe.core.stepping import ACTING
from jaxsafe.core.structs import PyTree


class HostPolicy(Policy):
    memory: PyTree
    function: HostFunction = struct.field(pytree_node=False)
    action_space: Any = struct.field(pytree_node=False)

    def init(self, key: PRNGKeyArray) -> PyTree:
        return self.memory

    def __call__(self, key: PRNGKeyArray, *memory_and_obs: Any) -> Any:
        """Without a memory it also stands in for a plain function `(key, obs) -> action`."""
        *given, obs = memory_and_obs
        memory, space = given[0] if given else self.memory, self.action_space
        if not given and memory is not None:
            raise InputError("This policy has a memory. Call it as policy(key, memory, obs).")
        if stepper := ACTING.get():
            stepper.calls_host = True
            space = stepper.env.action_space(stepper.params)
        if space is None:
            raise InputError(
                "Outside jaxsafe's own loops, a host policy must know the shape of its actions: "
                "give host_policy action_space=env.action_space(params)."
            )
        shapes = jax.eval_shape(lambda key, memory: (space.sample(key), memory), key, memory)
        choices = space.n if isinstance(space, spaces.Discrete) else None
        results = self.function(shapes, choices, jax.random.key_data(key), memory, obs)
        return results if given else results[0]


def host_policy(
    fn: Callable[..., Any],
    *,
    memory: PyTree = None,
    with_keys: bool = False,
    action_space: Any = None,
) -> Policy:
    """A policy from any batched Python function or PyTorch module.

    It is called once a step for all copies, and runs the episodes that a JAX policy would with the
    same key. It may read changing values, such as weights under training, without compiling anew.

    Args:
        fn: `fn(obs) -> actions`, both with a leading axis of copies, whose size varies between
            calls. A function gets NumPy arrays. A module gets tensors of its own device and dtype,
            and runs in evaluation mode without gradients.
        memory: One copy's memory at the start of each episode: an array, or a tuple or dictionary
            of them. Then it is `fn(obs, memory) -> (actions, memory)`, all with that leading axis.
        with_keys: Also pass `keys=`, a row of unsigned integers for each copy, from which a policy
            that samples can draw reproducibly, as in `numpy.random.default_rng(keys[row])`.
        action_space: Needed only to call the policy outside `rollout`, `evaluate` and the like.
    """
    if not callable(fn):
        hint = (
            " For this one: host_policy(lambda obs: model.predict(obs, deterministic=True)[0])."
            * hasattr(fn, "predict")
        )
        raise InputError(f"host_policy takes a function or module, not {type(fn).__name__}.{hint}")
    call = partial(_call_module, fn) if is_torch_module(fn) else fn
    return HostPolicy(
        jax.tree.map(lambda x: jnp.asarray(to_numpy(x)), memory),
        HostFunction(partial(_act, call, with_keys)),
        action_space,
    )


def _act(
    fn: Callable[..., Any],
    with_keys: bool,
    shapes: PyTree,
    choices: Any,
    keys: Any,
    memory: PyTree,
    obs: PyTree,
) -> PyTree:
    options = {"keys": keys} if with_keys else {}
    results = (fn(obs, **options), None) if memory is None else fn(obs, memory, **options)
    if not isinstance(results, tuple | list) or len(results) != 2:
        raise InputError("A host policy with a memory must return the pair (actions, memory).")
    parts = zip(("actions", "memory"), shapes, results, strict=True)
    actions, memory = (_checked(*part, len(keys)) for part in parts)
    if choices is not None and (is_unknown := (actions < 0) | (actions >= choices)).any():
        raise InputError(
            f"The host policy chose the action {actions[is_unknown][0]}, but they run from 0 to "
            f"{choices[0] - 1}."
        )
    return actions, memory


def _checked(noun: str, shapes: PyTree, results: Any, lanes: int) -> PyTree:
    """`results` in exactly those shapes and dtypes. Axes of size 1 may be missing or extra."""

    def convert(shape: jax.ShapeDtypeStruct, result: Any) -> np.ndarray:
        wanted, is_discrete = (lanes, *shape.shape), shape.dtype.kind in "iu"
        try:
            array = to_numpy(result)
        except (TypeError, ValueError, RuntimeError):
            array = np.empty((), object)
        if array.dtype.kind not in "biuf":
            raise InputError(
                f"A host policy must return its {noun} as one array of numbers, of shape {wanted}, "
                f"not as this {type(result).__name__}."
            )
        if array.squeeze().shape != tuple(size for size in wanted if size != 1):
            hint = " For a discrete action, take the argmax." * (is_discrete and array.ndim > 1)
            raise InputError(
                f"The host policy returned {noun} of shape {array.shape} for {lanes} copies. "
                f"The shape must be {wanted}.{hint}"
            )
        if is_discrete and array.dtype.kind == "f" and (array != array.round()).any():
            raise InputError(f"The host policy's {noun} must be whole numbers, not fractions.")
        return array.reshape(wanted).astype(shape.dtype)

    structure: Any = jax.tree.structure(shapes)
    try:
        leaves = structure.flatten_up_to(results)
    except ValueError as error:
        raise InputError(f"The host policy's {noun} must keep this structure: {error}") from None
    return structure.unflatten(map(convert, jax.tree.leaves(shapes), leaves))


def _call_module(module: Any, *arguments: PyTree, **options: Any) -> Any:
    """In training mode, dropout would be on, and batch norm would mix lanes and learn from them."""
    floats = (x for x in (*module.parameters(), *module.buffers()) if x.is_floating_point())
    torch, weight = sys.modules["torch"], next(floats, None)

    def tensor(array: np.ndarray) -> Any:
        dtype = weight.dtype if weight is not None and array.dtype.kind == "f" else None
        return torch.as_tensor(array, dtype=dtype, device=getattr(weight, "device", None))

    training = [part for part in module.modules() if part.training]
    module.eval()
    try:
        with torch.no_grad():
            return module(*jax.tree.map(tensor, arguments), **options)
    finally:
        for part in training:
            part.training = True
