"""`rule_based_policy`: the plain rule that a learner has to beat."""

from importlib import import_module
from types import ModuleType
from typing import Any

import jax.numpy as jnp
from flax import struct
from jax.scipy.sparse.linalg import cg
from jaxtyping import Array, ArrayLike, Int, PRNGKeyArray

from jaxsafe.core.env import Env
from jaxsafe.core.errors import Unsolvable
from jaxsafe.core.policy import Policy, box_bounds
from jaxsafe.core.structs import as_float
from jaxsafe.core.wrappers import Wrapper
from jaxsafe.envs.operations.base import OperationsEnv
from jaxsafe.envs.operations.groups import GroupSum


def part_of(env: OperationsEnv, part: str) -> ModuleType:
    """A module of the built-in problem that `env` belongs to, such as its "optimum"."""
    for kind in type(env).__mro__:
        if kind.__module__.startswith("jaxsafe.envs.operations.") and kind is not OperationsEnv:
            return import_module(f"{kind.__module__.rpartition('.')[0]}.{part}")
    raise Unsolvable(f"{env.name} is not one of the built-in operations problems.")


def fill_in_order(need: Array, room: Array, order: Array) -> Array:
    """Spread `need` over places with `room`, filling each in `order` before the next."""
    # Cut to the need first, since an unlimited room would swallow the others in the sum.
    useful = jnp.minimum(room[order], jnp.maximum(need, 0))
    before = jnp.cumsum(useful) - useful
    return jnp.zeros_like(room).at[order].set(jnp.clip(need - before, 0, useful))


def share(part: ArrayLike, whole: ArrayLike) -> Array:
    """`part / whole`, and 0 where there is no whole."""
    return jnp.where(whole == 0, 0, jnp.asarray(part) / jnp.where(whole == 0, 1, whole))


def power_flow_angles(exports: Array, first: Any, second: Any, susceptance: Array) -> Array:
    """The angles at which each bus sends out `exports`, with the first bus at 0.

    Conjugate gradients keep the work in proportion to the number of lines.
    """
    out_of, into = GroupSum(first, len(exports)), GroupSum(second, len(exports))
    # In units of the stiffest line, so that the squares of the iteration fit in float32.
    stiffest = jnp.abs(susceptance).max(initial=0)
    exports, susceptance = share(exports, stiffest), share(susceptance, stiffest)

    def sent_at(free_angles: Array) -> Array:
        angles = jnp.pad(free_angles, (1, 0))
        flows = susceptance * (angles[first] - angles[second])
        # A slight leak keeps an island's angles finite.
        return (out_of(flows) - into(flows))[1:] + 1e-6 * free_angles

    if len(exports) == 1:
        return jnp.zeros(1)
    return jnp.pad(cg(sent_at, exports[1:], maxiter=2 * len(exports))[0], (1, 0))


class RulePolicy(Policy):
    """Knows the plant's figures and counts the steps. Of the episode it sees only observations."""

    env: Any = struct.field(pytree_node=False)
    params: Any

    def decide(self, obs: Array, time: Int[Array, ""]) -> Array:
        """The action after `time` steps."""
        raise NotImplementedError

    def init(self, key: PRNGKeyArray) -> Any:
        return jnp.int32(0)

    def __call__(self, key: PRNGKeyArray, memory: Any, obs: Array) -> tuple[Array, Any]:
        return self.in_box(self.decide(obs, memory)), memory + 1

    def in_box(self, action: Array) -> Array:
        return jnp.clip(as_float(action), *box_bounds(self.env.action_space(self.params)))


def rule_based_policy(env: Env, params: Any) -> Policy:
    """The plain rule of an operations problem, such as order-up-to or merit order.

    It works under `jit` and `vmap`, and acts on observations, so sensor faults reach it.
    """
    while isinstance(env, Wrapper):
        env, params = env.inner, env.unwrap(params)
    return part_of(env, "heuristic").Rule(env, params)
