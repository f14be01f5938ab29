"""Policies: what chooses one lane's actions."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import spaces
from jaxtyping import Array, Float, PRNGKeyArray

from jaxsafe.core.env import Env
from jaxsafe.core.errors import InputError
from jaxsafe.core.masks import has_mask, split_mask
from jaxsafe.core.runtime import draws
from jaxsafe.core.structs import PyTree, as_float

# Running sums are slow, so a mask is searched block by block.
_BLOCK = 16


class Policy(struct.PyTreeNode):
    """A policy with weights and a memory, acting for one environment copy.

    Annotated fields of a subclass are pytree leaves, so new weights do not recompile.
    """

    def init(self, key: PRNGKeyArray) -> PyTree:
        """The memory at the start of each episode."""
        return ()

    def __call__(self, key: PRNGKeyArray, memory: Any, obs: Any) -> tuple[Any, PyTree]:
        """Return the action and the next memory."""
        raise NotImplementedError

    def after_step(
        self, memory: Any, reward: Array, cost: Array, costs: Mapping[str, Array]
    ) -> PyTree:
        """The memory once the step's outcome is known, for a policy that keeps a budget."""
        return memory


PolicyLike = Policy | Callable[[PRNGKeyArray, Any], Any]


class MemorylessPolicy(Policy):
    """A `Policy` that can also stand in for a plain function `(key, obs) -> action`."""

    def act(self, key: PRNGKeyArray, obs: Any) -> Any:
        """Choose the action."""
        raise NotImplementedError

    def __call__(self, key: PRNGKeyArray, *memory_and_obs: Any) -> Any:
        *memory, obs = memory_and_obs
        action = self.act(key, obs)
        return (action, *memory) if memory else action


class _Function(MemorylessPolicy):
    fn: jax.tree_util.Partial

    def act(self, key: PRNGKeyArray, obs: Any) -> Any:
        return self.fn(key, obs)


class _Opaque(Policy):
    """An object with the methods of a `Policy` that is no pytree: its weights are constants."""

    policy: Any = struct.field(pytree_node=False)

    def init(self, key: PRNGKeyArray) -> PyTree:
        return self.policy.init(key)

    def __call__(self, key: PRNGKeyArray, memory: Any, obs: Any) -> tuple[Any, PyTree]:
        return self.policy(key, memory, obs)

    def after_step(self, memory: Any, *outcome: Any) -> PyTree:
        return update_memory(self.policy, memory, *outcome)


def update_memory(policy: Any, memory: Any, *outcome: Any) -> PyTree:
    """`policy.after_step`, which a user's policy may lack."""
    return policy.after_step(memory, *outcome) if hasattr(policy, "after_step") else memory


def is_torch_module(thing: Any) -> bool:
    return "torch" in sys.modules and isinstance(thing, sys.modules["torch"].nn.Module)


def as_policy(policy: Any) -> Policy:
    """Either kind of policy as a pytree with `init`, fit to be an argument of `jit`."""
    if not callable(policy):
        raise InputError(
            "A policy is a function (key, obs) -> action or a jaxsafe.Policy, "
            f"not {type(policy).__name__}."
        )
    if is_torch_module(policy):
        raise InputError("A PyTorch module becomes a policy with jaxsafe.host_policy(module).")
    is_pytree = not jax.tree_util.all_leaves([policy])
    if hasattr(policy, "init"):
        return policy if is_pytree else _Opaque(policy)
    return _Function(policy if is_pytree else jax.tree_util.Partial(policy))


class _UniformChoice(MemorylessPolicy):
    choices: int = struct.field(pytree_node=False)

    def act(self, key: PRNGKeyArray, obs: Any) -> Array:
        return jax.random.randint(key, (), 0, self.choices, jnp.int32)


class _UniformAllowed(MemorylessPolicy):
    def act(self, key: PRNGKeyArray, obs: Any) -> Array:
        """One draw picks the n-th allowed action; a draw for each action would cost far more."""
        allowed = jnp.asarray(split_mask(obs)[1], bool)
        blocks = jnp.pad(allowed, (0, -len(allowed) % _BLOCK)).reshape(-1, _BLOCK)
        counts = blocks.sum(axis=1, dtype=jnp.int32)
        running = jax.lax.associative_scan(jnp.add, counts)
        total = running[-1]
        rank = jnp.minimum((draws.uniform(key, ()) * total).astype(jnp.int32), total - 1)
        is_before = running <= rank
        block, rank = is_before.sum(), rank - (counts * is_before).sum()
        within = jax.lax.associative_scan(jnp.add, blocks[block].astype(jnp.int32))
        return (block * _BLOCK + (within <= rank).sum()).astype(jnp.int32)


class _UniformBox(MemorylessPolicy):
    low: Float[Array, "*shape"]
    high: Float[Array, "*shape"]

    def act(self, key: PRNGKeyArray, obs: Any) -> Array:
        def draw() -> Array:
            share = draws.uniform(key, self.low.shape)
            return jnp.minimum(self.low + share * (self.high - self.low), self.high)

        def draw_once() -> Array:
            """XLA would hash anew for each use of the action, but never fuses across a branch."""
            return jax.lax.cond((self.low < self.high).any(), draw, lambda: self.low)

        # A GPU would wait for the host at every branch.
        return jax.lax.platform_dependent(cpu=draw_once, default=draw)


def box_bounds(space: spaces.Box) -> tuple[Array, Array]:
    """The lower and upper bound of every entry."""
    return (
        jnp.broadcast_to(as_float(space.low), space.shape),
        jnp.broadcast_to(as_float(space.high), space.shape),
    )


def finite_range(low: Array, high: Array) -> tuple[Array, Array]:
    """The bounds, with each infinite one set 2 from the other, or to ±1 when both are."""
    low = jnp.where(jnp.isfinite(low), low, jnp.where(jnp.isfinite(high), high - 2, -1))
    return low, jnp.where(jnp.isfinite(high), high, low + 2)


def random_policy(env: Env, params: Any) -> MemorylessPolicy:
    """Actions drawn uniformly from the action space, or from those that a mask allows.

    See `finite_range` for unbounded entries.
    """
    space = env.action_space(params)
    if isinstance(space, spaces.Discrete) and has_mask(env, params):
        return _UniformAllowed()
    if isinstance(space, spaces.Discrete):
        return _UniformChoice(int(space.n))
    if isinstance(space, spaces.Box):
        return _UniformBox(*finite_range(*box_bounds(space)))
    raise InputError(f"random_policy takes a Discrete or Box action space, not {space!r}.")
