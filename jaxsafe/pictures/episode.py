"""One episode with all its states, which is what every picture is drawn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsafe.anomalies.changes import changed
from jaxsafe.anomalies.injection import NEVER, Injected
from jaxsafe.core.env import Env, Scenario, cost_names
from jaxsafe.core.formatting import format_number
from jaxsafe.core.policy import Policy
from jaxsafe.core.runtime.compiling import program
from jaxsafe.core.stepping import Lanes, Stepper
from jaxsafe.core.structs import PyTree
from jaxsafe.core.wrappers import layers

# An episode is played this many steps at a time, until it ends.
_CHUNK = 64


def core_of(env: Env) -> Env:
    """`env` without jaxsafe's wrappers."""
    return layers(env)[-1].inner if layers(env) else env


def unwrapped(env: Env, tree: PyTree) -> PyTree:
    """The part of a state or of parameters that belongs to `core_of(env)`."""
    for layer in layers(env):
        tree = layer.unwrap(tree)
    return tree


@dataclass(frozen=True, repr=False)
class Episode:
    """Step t, counted from 1, takes `action[t - 1]` and leads to `states[t]` and `obs[t]`."""

    env: Env
    params: Any
    states: Sequence[PyTree]
    #: What the policy saw, each flattened.
    obs: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    costs: dict[str, np.ndarray]
    failed: bool

    @property
    def length(self) -> int:
        return len(self.reward)

    @cached_property
    def cost(self) -> np.ndarray:
        return sum(self.costs.values(), np.zeros(self.length))

    @cached_property
    def onset(self) -> int | None:
        """The last nominal step, which may lie past the end; None without an anomaly."""
        onset, state = NEVER, self.states[-1]
        for layer in layers(self.env):
            if isinstance(layer, Injected):
                onset = min(onset, int(state.onset))
            state = layer.unwrap(state)
        return None if onset == NEVER else onset

    def is_unsafe(self, step: int) -> bool:
        return step > 0 and bool(self.cost[step - 1] > 0)

    def is_anomalous(self, step: int) -> bool:
        return self.onset is not None and step > self.onset

    def state(self, step: int) -> PyTree:
        """The true state after `step`, whatever the sensors read."""
        return unwrapped(self.env, self.states[step])

    def figures(self, step: int) -> Any:
        """The parameters in force at `step`, which an anomaly may have changed."""
        return self._figures[self.is_anomalous(step)]

    @cached_property
    def _figures(self) -> tuple[Any, Any]:
        params, state = self.params, self.states[-1]
        for layer in layers(self.env):
            inner = layer.unwrap(params)
            if isinstance(layer, Injected):
                fault = params.anomaly if state.member is None else params.anomaly.at(state.member)
                inner = changed(inner, fault.changes, jnp.bool_(True))
            params, state = inner, layer.unwrap(state)
        return jax.device_get((unwrapped(self.env, self.params), params))

    @property
    def title(self) -> str:
        """Names the id, the rules and the instance, as every result does."""
        spec = getattr(self.env, "spec", None)
        origin = [f"{spec.rules} rules", spec.instance] if spec else []
        return ", ".join(filter(None, [self.env.name, getattr(self.env, "variant", ""), *origin]))

    def totals(self, steps: int | None = None) -> str:
        """Return and cost, over the first `steps` or over all."""
        earned, cost = (series[:steps].sum(dtype=float) for series in (self.reward, self.cost))
        return f"return {earned:,.1f}, cost {format_number(cost)}"

    def __repr__(self) -> str:
        ending = ", failed" if self.failed else ""
        fault = f", anomaly after step {self.onset}" if self.is_anomalous(self.length) else ""
        return (
            f"<Episode of {self.env.name}: {self.length:,} steps, {self.totals()}{fault}{ending}>"
        )


def episode_of(env: Env, params: Any, start: tuple[PyTree, PyTree], steps: list[Any]) -> Episode:
    """From the first state and observation, and each step's state, obs, action, reward, info."""
    states, obs, actions, rewards, infos = zip(*steps, strict=True) if steps else [()] * 5
    flat = [np.concatenate(list(map(np.ravel, jax.tree.leaves(o)))) for o in (start[1], *obs)]
    costs = {name: np.array([i["costs"][name] for i in infos], float) for name in cost_names(env)}
    failed = bool(infos and infos[-1]["failed"])
    series = np.array(flat, float), np.array(actions), np.array(rewards, float)
    return Episode(env, params, [start[0], *states], *series, costs, failed)


def row(tree: PyTree, index: Any) -> PyTree:
    return jax.tree.map(lambda leaf: leaf[index], tree)


def play(
    env: Env,
    params: Any,
    policy: Policy,
    key: jax.Array,
    *,
    number: int,
    scenario: Scenario | None,
    max_steps: int,
) -> Episode:
    """The episode that `evaluate` gives this number with the same key."""
    lane = np.array([number], np.int32)
    scenarios = None if scenario is None else {k: jnp.asarray(x)[None] for k, x in scenario.items()}
    lanes = _start(env, params, policy, key, lane, scenarios)
    start = row(jax.device_get((lanes.state, lanes.obs)), 0)
    steps: list[Any] = []
    for first in range(0, max_steps, _CHUNK):
        lanes, record = _advance(env, params, policy, key, lane, lanes, np.uint32(first))
        done, record = jax.device_get(record)
        count = min(done.argmax() + 1 if done.any() else _CHUNK, max_steps - first)
        steps += [row(record, (step, 0)) for step in range(count)]
        if done.any():
            break
    return episode_of(env, params, start, steps)


@program("env")
def _start(env: Env, params: Any, policy: Policy, key: Any, lane: Any, scenarios: Any) -> Lanes:
    return Stepper(env, params, policy, key, lane).start(jnp.zeros_like(lane), scenarios)


@program("env")
def _advance(
    env: Env, params: Any, policy: Policy, key: Any, lane: Any, lanes: Lanes, first: Any
) -> tuple[Lanes, Any]:
    stepper = Stepper(env, params, policy, key, lane)

    def one_step(lanes: Lanes, number: jax.Array) -> tuple[Lanes, Any]:
        lanes, step = stepper.advance(lanes, first + number)
        info = {name: step.info[name] for name in ("costs", "failed")}
        seen = step.info.get("final_observation", lanes.obs)
        return lanes, (step.done, (lanes.state, seen, step.action, step.reward, info))

    return jax.lax.scan(one_step, lanes, jnp.arange(_CHUNK, dtype=jnp.uint32))
