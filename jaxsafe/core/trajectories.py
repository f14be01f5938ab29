"""`rollout`: a fixed number of steps in many lanes."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxsafe.core.devices import SMALL_KERNELS, sole_device
from jaxsafe.core.env import Env
from jaxsafe.core.errors import InputError, suggestion, whole_number
from jaxsafe.core.loops import by_platform, unrolled
from jaxsafe.core.memory import reserve
from jaxsafe.core.policy import Policy, PolicyLike, as_policy
from jaxsafe.core.stepping import Lanes, Spares, Step, Stepper
from jaxsafe.core.structs import PyTree, entries
from jaxsafe.core.summaries import are_figures, counted, figure, outline

FIELDS = ("obs", "action", "reward", "cost", "terminated", "truncated")

# Up to this many numbers in all lanes, a step fits in one core's cache.
_SMALL_BATCH = 2**18
# A lane's state this large, and several times its observation, holds a long scenario. Drawing that
# at every step would make a step's time grow with the horizon, so there an accelerator waits too.
_LARGE_STATE = 4_096

#: The kept fields and "info", for one step or for all.
Record = dict[str, PyTree]
#: The lanes, and the number of each one's episode.
Position = tuple[Lanes, Int[Array, " lanes"]]


class Kept(NamedTuple):
    """What a rollout records."""

    fields: frozenset[str]
    info: tuple[str, ...]

    def row(self, obs: PyTree, step: Step) -> Record:
        for name in self.info:
            if name not in step.info:
                raise InputError(f"info has no entry {name!r}. {suggestion(name, step.info)}")
        figures = step._asdict() | {"obs": obs, "cost": step.info["cost"]}
        info = {name: step.info[name] for name in self.info}
        return {name: figures[name] for name in self.fields} | {"info": info}


class Carry(struct.PyTreeNode):
    """Where a rollout stopped: each lane's next observation, state and policy memory."""

    obs: PyTree
    state: PyTree
    memory: PyTree
    episode: Int[Array, " lanes"]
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
    reward: Float[Array, "steps lanes"]
    cost: Float[Array, "steps lanes"]
    terminated: Bool[Array, "steps lanes"]
    truncated: Bool[Array, "steps lanes"]
    info: dict[str, Any]
    carry: Carry

    def __repr__(self) -> str:
        kept = {name: x for name in FIELDS[2:] if (x := getattr(self, name)) is not None}
        if not kept or not are_figures(*kept.values()) or any(x.ndim < 2 for x in kept.values()):
            return outline(self)
        kept, facts = jax.device_get(kept), []
        if "terminated" in kept and "truncated" in kept:
            ended = int((kept["terminated"] | kept["truncated"]).sum())
            facts.append(f"{counted((ended,), 'episode')} ended")
        if names := [name for name in ("reward", "cost") if name in kept]:
            means = (f"{name} {figure(kept[name].mean(dtype=float))}" for name in names)
            facts.append(f"{' and '.join(means)} a step")
        if self.info:
            facts.append(f"info: {', '.join(self.info)}")
        shape = next(iter(kept.values())).shape
        size = f"{counted(shape[:-1], 'step')} in {counted(shape[-1:], 'lane')}"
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
    """Play `num_steps` steps in each of `num_envs` lanes, starting new episodes as they end.

    Works under `jit` and `vmap`, and compiles once for given shapes.

    Args:
        env: A jaxsafe or gymnax environment.
        params: Its parameters.
        policy: A function `(key, obs) -> action` or a `Policy`, acting for one lane.
        key: Seeds everything. A lane's draws do not depend on the other lanes or their number.
        num_steps: Steps in each lane.
        num_envs: Lanes; by default as many as `carry` has, or 1.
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
        raise InputError(f"num_envs is {num_envs}, but the carry has {carried} lanes.")
    policy = as_policy(policy)
    if carry is None:
        carry = first_carry(env, params, policy, key, num_envs)
    num_steps, fields = whole_number("num_steps", num_steps), _names(keep)
    for name in set(fields) - set(FIELDS):
        raise InputError(f"keep: a trajectory has no field {name!r}. {suggestion(name, FIELDS)}")
    task, kept = (env, params, policy, key, carry), Kept(frozenset(fields), _names(info))
    device = sole_device(task[1:])
    is_small = device and device.platform == "cpu" and entries(carry) <= _SMALL_BATCH
    room = _room(task, kept, num_steps, reuse, device)
    return (_small_rollout if is_small else _rollout)(*task, kept, num_steps, room)


def _names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


@partial(jax.jit, static_argnames=("env", "num_envs"))
def first_carry(env: Env, params: Any, policy: Policy, key: PRNGKeyArray, num_envs: int) -> Carry:
    """Every lane at the start of its first episode."""
    episode = jnp.zeros(num_envs, jnp.int32)
    lanes = Stepper.of(env, params, policy, key, jnp.arange(num_envs)).start(episode)
    return Carry(**lanes._asdict(), episode=episode, step=jnp.uint32(0))


def _room(
    task: tuple[Any, ...],
    kept: Kept,
    num_steps: int,
    reuse: Trajectory | None,
    device: jax.Device | None,
) -> Record:
    """The arrays to record in, with None for those that the program is to allocate."""
    shapes = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct((num_steps, *x.shape), x.dtype),
        _first_row.eval_shape(*task, kept),
    )
    given = {}
    for name in ("obs", "action") if reuse else ():
        if name in shapes and (old := getattr(reuse, name)) is not None:
            found, wanted = (
                jax.tree.map(lambda x: f"{x.dtype} {x.shape}", t) for t in (old, shapes[name])
            )
            if found != wanted:
                raise InputError(f"reuse.{name} has shape {found}, not {wanted}.")
            given[name] = old
    shapes = {name: shape for name, shape in shapes.items() if name not in given}
    return given | jax.tree.map(lambda x: device and reserve(x.shape, x.dtype, device), shapes)


@partial(jax.jit, static_argnames=("env", "kept"))
def _first_row(
    env: Env, params: Any, policy: Policy, key: PRNGKeyArray, carry: Carry, kept: Kept
) -> Record:
    stepper = Stepper.of(env, params, policy, key, jnp.arange(len(carry.episode)))
    return kept.row(carry.obs, stepper.advance(carry.lanes, carry.step)[1])


def _play(
    env: Env,
    params: Any,
    policy: Policy,
    key: PRNGKeyArray,
    carry: Carry,
    kept: Kept,
    num_steps: int,
    room: Record,
) -> Trajectory:
    stepper = Stepper.of(env, params, policy, key, jnp.arange(len(carry.episode)))
    record = jax.tree.map(
        lambda row, given: (
            jnp.zeros((num_steps, *row.shape), row.dtype) if given is None else given
        ),
        _first_row.eval_shape(env, params, policy, key, carry, kept),
        room,
    )
    guarded, straight = (partial(form, stepper, kept, num_steps) for form in (_guarded, _straight))
    if entries(carry.state) > max(_LARGE_STATE * len(carry.episode), 4 * entries(carry.obs)):
        straight = guarded
    (lanes, episode), record = by_platform(carry, record, cpu=guarded, accelerator=straight)
    carry = Carry(**lanes._asdict(), episode=episode, step=carry.step + jnp.uint32(num_steps))
    fields: Record = dict.fromkeys(FIELDS)
    return Trajectory(**fields | record, carry=carry)


_compiled = partial(
    jax.jit, _play, static_argnames=("env", "kept", "num_steps"), donate_argnames="room"
)
_rollout, _small_rollout = _compiled(), _compiled(compiler_options=SMALL_KERNELS)


def _guarded(
    stepper: Stepper, kept: Kept, num_steps: int, carry: Carry, record: Record
) -> tuple[Position, Record]:
    """Draws starts only when one is needed."""
    Loop = tuple[Lanes, Spares, Array, Record]

    def written(record: Record, number: Array | int, row: Record) -> Record:
        write = partial(jax.lax.dynamic_update_index_in_dim, index=number, axis=0)
        return record | {
            n: jax.tree.map(write, record[n], x) for n, x in row.items() if n in record
        }

    def one_step(loop: Loop, number: Array) -> tuple[Loop, None]:
        lanes, spares, episode, record = loop
        lanes, step = stepper.advance(lanes, carry.step + number)
        lanes, spares = stepper.restart_from_spares(lanes, spares, step.done, episode)
        # Recording the next observation spares XLA two copies of the last one. The final step
        # wraps round to row 0, which is written afterwards.
        row = kept.row(lanes.obs, step)
        record = written(record, (number + 1) % num_steps, {"obs": row.pop("obs", None)})
        return (lanes, spares, episode + step.done, written(record, number, row)), None

    loop = carry.lanes, stepper.no_spares(carry.lanes), carry.episode, record
    numbers = jnp.arange(num_steps, dtype=jnp.uint32)
    lanes, _, episode, record = jax.lax.scan(one_step, loop, numbers)[0]
    return (lanes, episode), written(record, 0, {"obs": carry.obs})


def _straight(
    stepper: Stepper, kept: Kept, num_steps: int, carry: Carry, record: Record
) -> tuple[Position, Record]:
    """Draws every lane's next start at every step, and so has nothing to ask."""

    def one_step(position: Position, number: Array) -> tuple[Position, Record]:
        before, episode = position
        lanes, step = stepper.advance(before, carry.step + number)
        lanes = stepper.restart(lanes, step.done, stepper.start(episode + 1))
        return (lanes, episode + step.done), kept.row(before.obs, step)

    return unrolled(one_step, (carry.lanes, carry.episode), num_steps, record)
