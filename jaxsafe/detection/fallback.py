"""`with_fallback`: a policy that hands over when an alarm fires."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxsafe.core.errors import InputError
from jaxsafe.core.policy import Policy, PolicyLike, as_policy, update_memory
from jaxsafe.core.runtime import draws
from jaxsafe.core.structs import PyTree, as_float
from jaxsafe.detection.alarms import Alarm, AlarmState


class GuardMemory(NamedTuple):
    #: Whether the fallback is in control.
    fired: Bool[Array, ""]
    #: The sensor that the first alarm named, or -1.
    culprit: Int[Array, ""]
    started: Bool[Array, ""]
    action: Array
    alarm: AlarmState
    policy: PyTree
    fallback: PyTree


class Guarded(Policy):
    policy: Policy
    alarm: Alarm
    fallback: Policy

    def init(self, key: PRNGKeyArray) -> GuardMemory:
        layout = self.alarm.detector.layout
        return GuardMemory(
            fired=jnp.bool_(False),
            culprit=jnp.int32(-1),
            started=jnp.bool_(False),
            action=as_float(jnp.zeros(layout.action_shape)),
            alarm=self.alarm.init(key, jnp.zeros(layout.observation_shape)),
            policy=self.policy.init(key),
            fallback=self.fallback.init(draws.side_key(key, 0)),
        )

    def __call__(self, key: PRNGKeyArray, memory: GuardMemory, obs: Any) -> tuple[Any, GuardMemory]:
        alarm_key = draws.side_key(key, 1)
        signal, later = self.alarm.step(alarm_key, memory.alarm, memory.action, obs)
        first = self.alarm.init(alarm_key, obs)
        state = jax.tree.map(lambda a, b: jnp.where(memory.started, a, b), later, first)
        fires = memory.started & signal.fired & ~memory.fired
        # The policy gets the key untouched, so it plays as it would alone until the alarm.
        usual, own = self.policy(key, memory.policy, obs)
        careful, spare = self.fallback(draws.side_key(key, 0), memory.fallback, obs)
        if jnp.shape(careful) != jnp.shape(usual):
            raise InputError(
                f"The fallback's action has the shape {jnp.shape(careful)}, "
                f"and the policy's {jnp.shape(usual)}."
            )
        fired = memory.fired | fires
        action = jnp.where(fired, careful, usual)
        culprit = jnp.where(fires, signal.culprit.astype(jnp.int32), memory.culprit)
        started = jnp.bool_(True)
        return action, GuardMemory(fired, culprit, started, as_float(action), state, own, spare)

    def after_step(self, memory: GuardMemory, *outcome: Any) -> GuardMemory:
        return memory._replace(
            policy=update_memory(self.policy, memory.policy, *outcome),
            fallback=update_memory(self.fallback, memory.fallback, *outcome),
        )


def with_fallback(policy: PolicyLike, alarm: Alarm, fallback: PolicyLike) -> Policy:
    """Make a policy that follows `policy` until `alarm` fires, then `fallback` for that episode.

    The fallback sees every observation from the start, so its memory is current when it takes
    over. The result's memory has `fired` and `culprit`; record it with `info=("policy_memory",)`.
    """
    if not isinstance(alarm, Alarm):
        raise InputError(f"with_fallback takes an alarm from detection.calibrate, not {alarm!r}.")
    return Guarded(as_policy(policy), alarm, as_policy(fallback))
