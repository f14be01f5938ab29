"""`rollout`: a fixed number of steps in many lanes."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxsafe.core.env import Env
from jaxsafe.core.errors import InputError, suggestion, whole_number
from jaxsafe.core.policy import Policy, PolicyLike, as_policy
from jaxsafe.core.stepping import Lanes, Spares, Stepper
from jaxsafe.core.structs import PyTree, strongly_typed
from jaxsafe.core.summaries import are_figures, counted, figure, outline


class Carry(struct.PyTreeNode):
    """Where a rollout stopped: each lane's next observation, state and policy memory."""

    obs: PyTree
    state: PyTree
    memory: PyTree
    episode: Int[Array, " lanes"]
    step: Int[Array, ""]


class Trajectory(struct.PyTreeNode, repr=False):
    """The record of a rollout. `obs[t]` is what the policy saw when it chose `action[t]`."""

    obs: PyTree
    action: PyTree
    reward: Float[Array, "steps lanes"]
    cost: Float[Array, "steps lanes"]
    terminated: Bool[Array, "steps lanes"]
    truncated: Bool[Array, "steps lanes"]
    info: dict[str, Any]
    carry: Carry

    def __repr__(self) -> str:
        series = (self.reward, self.cost, self.terminated, self.truncated)
        if not are_figures(*series) or self.reward.ndim < 2:
            return outline(self)
        reward, cost, terminated, truncated = map(np.asarray, series)
        size = f"{counted(reward.shape[:-1], 'step')} in {counted(reward.shape[-1:], 'lane')}"
        ended = counted((int((terminated | truncated).sum()),), "episode")
        means = (figure(x.mean(dtype=float)) for x in (reward, cost))
        kept = f"; info: {', '.join(self.info)}" if self.info else ""
        return "<Trajectory of {}: {} ended; reward {} and cost {} a step{}>".format(
            size, ended, *means, kept
        )


def rollout(
    env: Env,
    params: Any,
    policy: PolicyLike,
    key: PRNGKeyArray,
    *,
    num_steps: int,
    num_envs: int | None = None,
    info: Sequence[str] = (),
    carry: Carry | None = None,
    reuse: Trajectory | None = None,
) -> Trajectory:
    """Play `num_steps` steps in each of `num_envs` lanes, starting new episodes as they end.

    Works under `jit` and `vmap`, and compiles once for given shapes.

    Args:
        env: A jaxsafe or gymnax environment.
        params: Its parameters.
        policy: A function `(key, obs) -> action` or a `Policy`, acting for one lane.
        key: Seeds everything. A lane's draws do not depend on the other lanes or their number.
        num_steps: Steps in each lane.
        num_envs: Lanes; by default as many as `carry` has, or 1.
        info: Entries of the step's `info` to keep, such as "costs" or "final_observation", or
            "policy_memory" for the memory after each action.
        carry: `traj.carry` of an earlier rollout, to go on from there. With the same key, the
            two parts equal one long rollout.
        reuse: An earlier trajectory of the same shape, whose `obs` and `action` are given up to
            hold the new ones. Where they are wide, that saves much of the time.
    """
    carried = None if carry is None else len(carry.episode)
    num_envs = whole_number("num_envs", (carried or 1) if num_envs is None else num_envs)
    if carried not in (None, num_envs):
        raise InputError(f"num_envs is {num_envs}, but the carry has {carried} lanes.")
    policy = as_policy(policy)
    if carry is None:
        carry = first_carry(env, params, policy, key, num_envs)
    names = (info,) if isinstance(info, str) else tuple(info)
    blank = None if reuse is None else (reuse.obs, reuse.action)
    return _rollout(
        env, params, policy, key, carry, whole_number("num_steps", num_steps), names, blank
    )


@partial(jax.jit, static_argnames=("env", "num_envs"))
def first_carry(env: Env, params: Any, policy: Policy, key: PRNGKeyArray, num_envs: int) -> Carry:
    """Every lane at the start of its first episode."""
    episode = jnp.zeros(num_envs, jnp.int32)
    lanes = Stepper(env, params, policy, key, jnp.arange(num_envs)).start(episode)
    return Carry(*lanes, episode=episode, step=jnp.uint32(0))


@partial(jax.jit, static_argnames=("env", "num_steps", "names"), donate_argnames="blank")
def _rollout(
    env: Env,
    params: Any,
    policy: Policy,
    key: PRNGKeyArray,
    carry: Carry,
    num_steps: int,
    names: tuple[str, ...],
    blank: PyTree | None,
) -> Trajectory:
    stepper = Stepper(env, params, policy, key, jnp.arange(len(carry.episode)))
    Loop = tuple[Lanes, Spares, Array, PyTree, PyTree]

    def recorded(record: PyTree, row: Array | int, new: PyTree) -> PyTree:
        write = partial(jax.lax.dynamic_update_index_in_dim, index=row, axis=0)
        return jax.tree.map(write, record, new)

    def one_step(loop: Loop, row: Array) -> tuple[Loop, tuple[Any, ...]]:
        lanes, spares, episode, obs, actions = loop
        lanes, step = stepper.advance(lanes, carry.step + row)
        lanes, spares = stepper.restart(lanes, spares, step.done, episode)
        # Recording the next observation spares XLA two copies of the last one. The final step
        # wraps round to row 0, which is written afterwards.
        obs = recorded(obs, (row + 1) % num_steps, lanes.obs)
        actions = recorded(actions, row, step.action)
        for name in names:
            if name not in step.info:
                raise InputError(f"info has no entry {name!r}. {suggestion(name, step.info)}")
        kept = {name: step.info[name] for name in names}
        record = (step.reward, step.info["cost"], step.terminated, step.truncated, kept)
        return (lanes, spares, episode + step.done, obs, actions), record

    lanes = Lanes(carry.obs, carry.state, carry.memory)
    one_row = (carry.obs, jax.eval_shape(lambda: strongly_typed(stepper.act(lanes, carry.step)[0])))
    obs, action = _room(one_row, num_steps, blank)
    (lanes, _, episode, obs, action), (reward, cost, terminated, truncated, info) = jax.lax.scan(
        one_step,
        (lanes, stepper.no_spares(lanes), carry.episode, obs, action),
        jnp.arange(num_steps, dtype=jnp.uint32),
    )
    obs = recorded(obs, 0, carry.obs)
    step = carry.step + jnp.uint32(num_steps)
    carry = Carry(*lanes, episode=episode, step=step)
    return Trajectory(obs, action, reward, cost, terminated, truncated, info, carry)


def _room(one_row: PyTree, num_steps: int, blank: PyTree | None) -> PyTree:
    """Arrays to record observations and actions in: those of `blank`, if they fit."""
    new = jax.tree.map(lambda x: jnp.zeros((num_steps, *x.shape), x.dtype), one_row)
    for name, old, needed in zip(("obs", "action"), blank or (), new, strict=False):
        found, wanted = (jax.tree.map(lambda x: f"{x.dtype} {x.shape}", t) for t in (old, needed))
        if found != wanted:
            raise InputError(f"reuse.{name} has shape {found}, not {wanted}.")
    return blank or new
