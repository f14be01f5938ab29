"""`rule_based_policy`: an environment's heuristic, the baseline that a learner has to beat."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import spaces
from jaxtyping import Array, PRNGKeyArray

from jaxsafe.core.env import Env, Scenario
from jaxsafe.core.errors import InputError, Unsolvable
from jaxsafe.core.policy import Policy, box_bounds
from jaxsafe.core.runtime.compiling import program
from jaxsafe.core.stepping import Stepper
from jaxsafe.core.structs import as_float
from jaxsafe.core.wrappers import core_of, has_hook, unwrapped


class HeuristicPolicy(Policy):
    """Knows the nominal parameters and counts the steps. Of an episode it has only observations."""

    env: Any = struct.field(pytree_node=False)
    params: Any

    def init(self, key: PRNGKeyArray) -> Any:
        return jnp.int32(0)

    def __call__(self, key: PRNGKeyArray, memory: Any, obs: Any) -> tuple[Array, Any]:
        env, space = self.env, self.env.action_space(self.params)
        try:
            action = jnp.asarray(env.heuristic(obs, memory, self.params))
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
            raise InputError(
                f"The heuristic of {env.name} must be JAX code, with jnp.where in place of if. "
                + str(error).splitlines()[0]
            ) from error
        if action.shape != tuple(space.shape):
            raise InputError(
                f"The heuristic of {env.name} must give an action of shape {tuple(space.shape)}, "
                f"not {action.shape}."
            )
        if isinstance(space, spaces.Discrete):
            return jnp.clip(action, 0, space.n - 1).astype(jnp.int32), memory + 1
        return jnp.clip(as_float(action), *box_bounds(space)), memory + 1


def rule_based_policy(env: Env, params: Any) -> Policy:
    """The environment's `heuristic` as a policy. Its actions are clipped to the action space.

    It works under `jit` and `vmap`, and acts on observations, so sensor faults reach it.
    """
    if not has_hook(env, "heuristic"):
        raise Unsolvable(
            f"{env.name} has no heuristic. It needs a `heuristic` method, as the operations "
            "problems have, and must not be inside a gymnax wrapper."
        )
    return HeuristicPolicy(core_of(env), unwrapped(env, params))


@program("env", "steps")
def heuristic_actions(env: Env, params: Any, scenario: Scenario, steps: int) -> Array:
    """What the heuristic does in the first `steps` of `scenario`."""
    lane = jnp.zeros(1, jnp.int32)
    stepper = Stepper(env, params, rule_based_policy(env, params), jax.random.key(0), lane)
    start = stepper.start(lane, jax.tree.map(lambda draws: draws[None], scenario))
    return jax.lax.scan(stepper.advance, start, jnp.arange(steps))[1].action[:, 0]
