"""Whole episodes under a fault, with the steps at which things went wrong and were noticed."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxsafe.algorithms.constraints import Limits
from jaxsafe.anomalies.injection import NEVER
from jaxsafe.core.env import Env, side_stream
from jaxsafe.core.evaluation import Evaluation, no_totals, share_of
from jaxsafe.core.loops import repeat_while
from jaxsafe.core.policy import Policy
from jaxsafe.core.stepping import Lanes, Stepper, select
from jaxsafe.detection.alarms import Alarm


class Events(NamedTuple):
    """For each episode. Steps count from 1, and what did not happen is at `NEVER`."""

    totals: Evaluation
    onset: Int[Array, " episodes"]
    #: The first step after the onset with a cost or an accident.
    violation: Int[Array, " episodes"]
    #: The step at which the cost passed its limit, or an accident ended the episode.
    breach: Int[Array, " episodes"]
    #: The first step after the onset whose observation fired the alarm, and the sensor it named.
    alarm: Int[Array, " episodes"]
    culprit: Int[Array, " episodes"]
    #: Whether the alarm fired up to the onset.
    false_alarm: Bool[Array, " episodes"]


def watch(
    env: Env,
    params: Any,
    policy: Policy,
    alarm: Alarm | None,
    limits: Limits,
    key: PRNGKeyArray,
    episodes: int,
) -> Events:
    """Play the episodes that `evaluate` would, in an injected environment. For use under `jit`."""
    numbers = jnp.arange(episodes, dtype=jnp.int32)
    stepper = Stepper(env, params, policy, key, numbers)
    lanes = stepper.start(jnp.zeros_like(numbers))

    def alarm_keys(time: Array | int) -> PRNGKeyArray:
        return jax.random.split(jax.random.fold_in(side_stream(key, 0), time), episodes)

    Loop = tuple[Array, Lanes, Any, Events]

    def one_step(loop: Loop, step_number: Array) -> Loop:
        running, lanes, state, old = loop
        lanes, step = stepper.advance(lanes, step_number)
        time, is_late = step_number.astype(jnp.int32) + 1, step.info["anomalous"]

        def first(so_far: Array, happens: Array) -> Array:
            return jnp.minimum(so_far, jnp.where(happens, time, NEVER))

        share = share_of(step)
        totals = jax.tree.map(jnp.add, old.totals, share)
        is_over = (limits.limited(totals.cost, totals.costs) > limits.values).any(axis=-1)
        has_cost = (limits.limited(share.cost, share.costs) > 0).any(axis=-1)
        new = old._replace(
            totals=totals,
            onset=step.info["onset"],
            violation=first(old.violation, is_late & (has_cost | share.failed)),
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
        return running & ~step.done, lanes, state, select(running, new, old)

    never, no = jnp.full_like(numbers, NEVER), jnp.zeros(episodes, bool)
    nothing = Events(no_totals(stepper, lanes), never, never, never, never, never, no)
    state = None if alarm is None else jax.vmap(alarm.init)(alarm_keys(0), lanes.obs)
    start = ~no, lanes, state, nothing
    return repeat_while(lambda loop, _: loop[0].any(), one_step, start, stepper.most_steps)[3]
