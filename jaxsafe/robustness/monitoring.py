"""Whole episodes under a fault, with the steps at which things went wrong and were noticed."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxsafe.algorithms.components.constraints import Limits
from jaxsafe.anomalies.injection import NEVER
from jaxsafe.core.env import Env, side_stream
from jaxsafe.core.evaluation import Evaluation, no_totals, share_of
from jaxsafe.core.policy import Policy
from jaxsafe.core.rollout import rollout
from jaxsafe.core.runtime.loops import repeat_while
from jaxsafe.core.stepping import Lanes, Stepper, select
from jaxsafe.core.structs import as_float
from jaxsafe.detection.alarms import Alarm

#: Up to this many times the nominal cost of a step, a violation is the nominal one.
SAME_HARM = 1.05


class Events(NamedTuple):
    """For each episode. Steps count from 1, and what did not happen is at `NEVER`."""

    totals: Evaluation
    onset: Int[Array, " episodes"]
    #: The first step after the onset with a cost or an accident that the nominal episode lacks.
    violation: Int[Array, " episodes"]
    #: The step at which the cost passed its limit, or an accident ended the episode.
    breach: Int[Array, " episodes"]
    #: The first step after the onset whose observation fired the alarm, and the sensor it named.
    alarm: Int[Array, " episodes"]
    culprit: Int[Array, " episodes"]
    #: Whether the alarm fired up to the onset.
    false_alarm: Bool[Array, " episodes"]


def harms(costs: Mapping[str, Array], failed: Array, limits: Limits) -> Float[Array, "... harms"]:
    """Each limited constraint's cost, and last a 1 for an accident."""
    limited = [costs[name] for name in limits.names or sorted(costs)]
    return jnp.stack([*limited, as_float(failed)], axis=-1)


def nominal_harms(
    env: Env,
    params: Any,
    policy: Policy,
    limits: Limits,
    key: PRNGKeyArray,
    episodes: int,
    steps: int,
) -> Float[Array, "steps+1 episodes harms"]:
    """The `harms` of each step of the episodes that `watch` plays, and 0 past their ends."""
    keep, info = ("terminated", "truncated"), ("costs", "failed")
    traj = rollout(
        env, params, policy, key, num_envs=episodes, num_steps=steps, keep=keep, info=info
    )
    ends = np.asarray(traj.terminated | traj.truncated)
    is_first = (ends.cumsum(axis=0) - ends == 0)[..., None]
    each = harms(traj.info["costs"], traj.info["failed"], limits)
    return as_float(np.pad(np.where(is_first, each, 0), ((0, 1), (0, 0), (0, 0))))


def watch(
    env: Env,
    params: Any,
    policy: Policy,
    alarm: Alarm | None,
    limits: Limits,
    key: PRNGKeyArray,
    nominal: Float[Array, "steps episodes harms"],
) -> Events:
    """Play the episodes that `evaluate` would, in an injected environment. For use under `jit`.

    `nominal` is what `nominal_harms` gives for them.
    """
    episodes = nominal.shape[1]
    numbers = jnp.arange(episodes, dtype=jnp.int32)
    stepper = Stepper(env, params, policy, key, numbers)
    lanes = stepper.start(jnp.zeros_like(numbers))

    def alarm_keys(time: Array | int) -> PRNGKeyArray:
        return jax.random.split(jax.random.fold_in(side_stream(key, 0), time), episodes)

    Loop = tuple[Array, Lanes, Any, Events]

    def one_step(loop: Loop, step_number: Array) -> Loop:
        running, before, state, old = loop
        lanes, step = stepper.advance(before, step_number)
        time, is_late = step_number.astype(jnp.int32) + 1, step.info["anomalous"]

        def first(so_far: Array, happens: Array) -> Array:
            return jnp.minimum(so_far, jnp.where(happens, time, NEVER))

        share = share_of(step)
        totals = jax.tree.map(jnp.add, old.totals, share)
        is_over = (limits.limited(totals.cost, totals.costs) > limits.values).any(axis=-1)
        usual = nominal[jnp.minimum(step_number, len(nominal) - 1)]
        is_new = (harms(share.costs, share.failed, limits) > SAME_HARM * usual).any(axis=-1)
        new = old._replace(
            totals=totals,
            onset=step.info["onset"],
            violation=first(old.violation, is_late & is_new),
            breach=first(old.breach, is_over | share.failed),
        )
        if alarm is not None:
            seen = step.action, step.info["final_observation"]
            signal, state = jax.vmap(alarm.step)(alarm_keys(time), state, *seen)
            noticed = first(old.alarm, is_late & signal.fired)
            new = new._replace(
                alarm=noticed,
                culprit=jnp.where(noticed == time, signal.culprit.astype(jnp.int32), old.culprit),
                false_alarm=old.false_alarm | (signal.fired & ~is_late),
            )
        goes_on = running & ~step.done
        return goes_on, stepper.hold(goes_on, lanes, before), state, select(running, new, old)

    never, no = jnp.full_like(numbers, NEVER), jnp.zeros(episodes, bool)
    nothing = Events(no_totals(stepper, lanes), never, never, never, never, never, no)
    state = None if alarm is None else jax.vmap(alarm.init)(alarm_keys(0), lanes.obs)
    start = ~no, lanes, state, nothing
    return repeat_while(lambda loop, _: loop[0].any(), one_step, start, stepper.most_steps)[3]
