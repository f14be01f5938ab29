"""`rollout`: a fixed number of steps in many environment copies."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxsafe.core.env import Env
from jaxsafe.core.errors import InputError, suggestion, whole_number
from jaxsafe.core.formatting import are_concrete, counted, format_number, outline
from jaxsafe.core.policy import Policy, PolicyLike, as_policy
from jaxsafe.core.rollout_loop import Record, Recorder, Selected
from jaxsafe.core.runtime.compiling import program
from jaxsafe.core.runtime.devices import SMALL_KERNELS, sole_cpu
from jaxsafe.core.runtime.memory import LEAST_ENTRIES, reserve
from jaxsafe.core.stepping import Lanes, Stepper
from jaxsafe.core.structs import PyTree, as_float, entries

FIELDS = ("obs", "action", "reward", "cost", "terminated", "truncated")

# Up to this many numbers in all lanes, a step fits in one core's cache.
_SMALL_BATCH = 2**18


class Carry(struct.PyTreeNode):
    """Where a rollout stopped: each copy's next observation, state and policy memory."""

    obs: PyTree
    state: PyTree
    memory: PyTree
    episode: Int[Array, " num_envs"]
    step: Int[Array, ""]

    @property
    def lanes(self) -> Lanes:
        return Lanes(self.obs, self.state, self.memory)


class Trajectory(struct.PyTreeNode, repr=False):
    """The record of a rollout. `obs[t]` is what the policy saw when it chose `action[t]`.

    A field that the rollout did not `keep` is None.
    """

    obs: PyTree
    action: PyTree
    reward: Float[Array, "steps num_envs"]
    cost: Float[Array, "steps num_envs"]
    terminated: Bool[Array, "steps num_envs"]
    truncated: Bool[Array, "steps num_envs"]
    info: dict[str, Any]
    carry: Carry

    def __repr__(self) -> str:
        selected = {name: x for name in FIELDS[2:] if (x := getattr(self, name)) is not None}
        if (
            not selected
            or not are_concrete(*selected.values())
            or any(x.ndim < 2 for x in selected.values())
        ):
            return outline(self)
        selected, facts = jax.device_get(selected), []
        if "terminated" in selected and "truncated" in selected:
            ended = int((selected["terminated"] | selected["truncated"]).sum())
            facts.append(f"{counted((ended,), 'episode')} ended")
        if names := [name for name in ("reward", "cost") if name in selected]:
            means = (f"{name} {format_number(selected[name].mean(dtype=float))}" for name in names)
            facts.append(f"{' and '.join(means)} a step")
        if self.info:
            facts.append(f"info: {', '.join(self.info)}")
        shape = next(iter(selected.values())).shape
        size = f"{counted(shape[:-1], 'step')} in {counted(shape[-1:], 'environment')}"
        return f"<Trajectory of {size}{': ' * bool(facts)}{'; '.join(facts)}>"


def rollout(
    env: Env,
    params: Any,
    policy: PolicyLike,
    key: PRNGKeyArray,
    *,
    num_steps: int,
    num_envs: int | None = None,
    keep: Sequence[str] = FIELDS,
    info: Sequence[str] = (),
    carry: Carry | None = None,
    reuse: Trajectory | None = None,
) -> Trajectory:
    """Run `num_steps` steps in `num_envs` environment copies, which reset as episodes end.

    Works under `jit` and `vmap`, and compiles once for given shapes.

    Args:
        env: A jaxsafe or gymnax environment.
        params: Its parameters.
        policy: A function `(key, obs) -> action` or a `Policy`, acting for one copy.
        key: Seeds everything. A copy's draws do not depend on the other copies or their number.
        num_steps: Steps in each copy.
        num_envs: Environment copies; by default as many as `carry` has, or 1.
        keep: The fields to record, such as `("reward", "cost")`; the others are None. Leaving out
            a wide `obs` saves most of the memory, and the time to write it.
        info: Entries of the step's `info` to keep, such as "costs" or "final_observation", or
            "policy_memory" for the memory after each action.
        carry: `traj.carry` of an earlier rollout, to go on from there. With the same key, the
            two parts equal one long rollout.
        reuse: An earlier trajectory of the same shape, whose `obs` and `action` are given up to
            hold the new ones, so that no second record is allocated.
    """
    carried = None if carry is None else len(carry.episode)
    num_envs = whole_number("num_envs", (carried or 1) if num_envs is None else num_envs)
    if carried not in (None, num_envs):
        raise InputError(f"num_envs is {num_envs}, but the carry has {carried} copies.")
    policy = as_policy(policy)
    if carry is None:
        carry = first_carry(env, params, policy, key, num_envs)
    num_steps, asked = whole_number("num_steps", num_steps), _names(keep)
    for name in set(asked) - set(FIELDS):
        raise InputError(f"keep: a trajectory has no field {name!r}. {suggestion(name, FIELDS)}")
    selected = Selected(tuple(name for name in FIELDS if name in asked), _names(info))
    task = env, params, policy, key, carry
    cpu = sole_cpu(task[1:])
    is_large = num_steps * entries(carry.obs) >= LEAST_ENTRIES
    buffers = _buffers(task, selected, num_steps, reuse, cpu) if reuse or (cpu and is_large) else {}
    play = _small_rollout if cpu and entries(carry) <= _SMALL_BATCH else _rollout
    return play(*task, selected, num_steps, buffers)


def _names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


@program("env", "num_envs")
def first_carry(env: Env, params: Any, policy: Policy, key: PRNGKeyArray, num_envs: int) -> Carry:
    """Every lane at the start of its first episode."""
    episode = jnp.zeros(num_envs, jnp.int32)
    lanes = Stepper(env, params, policy, key, jnp.arange(num_envs)).start(episode)
    return Carry(**lanes._asdict(), episode=episode, step=jnp.uint32(0))


def _buffers(
    task: tuple[Any, ...],
    selected: Selected,
    num_steps: int,
    reuse: Trajectory | None,
    cpu: jax.Device | None,
) -> Record:
    """The arrays to record in, with None for those that the program is to allocate."""
    rows, buffers = _first_rows.eval_shape(*task), {}
    for name in (name for name in selected.fields if name in rows):
        shapes = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((num_steps, *x.shape), x.dtype), rows[name]
        )
        if name in ("obs", "action") and (old := getattr(reuse, name, None)) is not None:
            found, wanted = (
                jax.tree.map(lambda x: f"{x.dtype} {x.shape}", tree) for tree in (old, shapes)
            )
            if found != wanted:
                raise InputError(f"reuse.{name} has shape {found}, not {wanted}.")
            buffers[name] = old
        elif cpu:
            buffers[name] = jax.tree.map(lambda x: reserve(x.shape, x.dtype, cpu), shapes)
    return buffers


@program("env")
def _first_rows(env: Env, params: Any, policy: Policy, key: PRNGKeyArray, carry: Carry) -> Record:
    """For the shapes of those fields that can be found without tracing the environment."""
    stepper = Stepper(env, params, policy, key, jnp.arange(len(carry.episode)))
    action, number = stepper.act(carry.lanes, carry.step)[0], as_float(carry.episode)
    return {"obs": carry.obs, "action": action, "reward": number, "cost": number}


def _play(
    env: Env,
    params: Any,
    policy: Policy,
    key: PRNGKeyArray,
    carry: Carry,
    selected: Selected,
    num_steps: int,
    buffers: Record,
) -> Trajectory:
    stepper = Stepper(env, params, policy, key, jnp.arange(len(carry.episode)))
    recorder = Recorder(stepper, selected, carry.step, num_steps)
    (lanes, episode), record = recorder.play((carry.lanes, carry.episode), buffers)
    carry = Carry(**lanes._asdict(), episode=episode, step=carry.step + jnp.uint32(num_steps))
    fields: Record = dict.fromkeys(FIELDS)
    return Trajectory(**fields | record, carry=carry)


_compiled = partial(program, "env", "selected", "num_steps", donate_argnames="buffers")
_rollout, _small_rollout = _compiled()(_play), _compiled(compiler_options=SMALL_KERNELS)(_play)
