"""One episode with all its states, which is what every picture is drawn from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np

from jaxsafe.core.env import ConstrainedEnv, Env
from jaxsafe.core.errors import InputError, suggestion
from jaxsafe.core.formatting import format_number
from jaxsafe.core.runtime.compiling import program
from jaxsafe.core.structs import PyTree
from jaxsafe.core.wrappers import core_of, unwrapped


@dataclass(frozen=True, repr=False)
class Episode:
    """One recorded episode, as `chart` receives it.

    Step t, counted from 1, takes `action[t - 1]` and leads to `state(t)` and `obs[t]`.
    """

    env: Env
    params: Any
    states: Sequence[PyTree]
    #: What the policy observed, each flattened.
    obs: np.ndarray
    #: The action of each step.
    action: np.ndarray
    #: The reward of each step.
    reward: np.ndarray
    #: Each constraint's cost in each step.
    costs: dict[str, np.ndarray]
    #: Whether the episode ended in an accident.
    failed: bool
    #: The last nominal step, which may lie past the end; None without an anomaly.
    onset: int | None
    #: The parameters of the environment inside the wrappers: up to the onset, and after it.
    core_params: tuple[Any, Any]

    @property
    def length(self) -> int:
        """The number of steps."""
        return len(self.reward)

    @cached_property
    def cost(self) -> np.ndarray:
        return sum(self.costs.values(), np.zeros(self.length))

    def is_unsafe(self, step: int) -> bool:
        return step > 0 and bool(self.cost[step - 1] > 0)

    def is_anomalous(self, step: int) -> bool:
        return self.onset is not None and step > self.onset

    def state(self, step: int) -> PyTree:
        """The true state after `step`, whatever the sensors read."""
        return unwrapped(self.env, self.states[step])

    def params_at(self, step: int) -> Any:
        """The parameters in force at `step`, which an anomaly may have changed."""
        return self.core_params[self.is_anomalous(step)]

    def state_series(self, name: str) -> np.ndarray:
        """A field of the true state, at the start and after each step: `[steps + 1, ...]`."""
        return np.array([_field(self.state(t), name) for t in range(self.length + 1)], float)

    def param_series(self, name: str) -> np.ndarray:
        """A field of the parameters, in each step: `[steps, ...]`."""
        rows = [_field(self.params_at(t), name) for t in range(self.length + 1)]
        return np.array(rows)[1:]

    def schedule(self, name: str) -> np.ndarray:
        """A parameter that has one row for each step, with any anomaly's changes applied."""
        env, ends = core_of(self.env), [self.params_at(0), self.params_at(self.length)]
        if isinstance(env, ConstrainedEnv):
            ends = [env.realised(params, self.state(0)) for params in ends]
        table = np.array(_field(ends[0], name)[: self.length])
        if self.is_anomalous(self.length):
            later = slice(self.onset, self.length)
            table[later] = getattr(ends[1], name)[later]
        return table

    def measure(self, fn: Callable[[Any, Any, Any, Any], Any]) -> Any:
        """`fn(env, params, state, action)` for every step, stacked. The state is that before it."""
        env = core_of(self.env)
        space = env.action_space(self.params_at(0))
        # Step by step, so that no length compiles anew.
        rows = [
            jax.device_get(apply((fn, env), self.params_at(t + 1), self.state(t), action))
            for t, action in enumerate(
                self.action if self.length else [np.zeros(space.shape, space.dtype)]
            )
        ]
        return jax.tree.map(lambda *steps: np.array(steps)[: self.length], *rows)

    @property
    def title(self) -> str:
        """Names the id, the rules and the instance, as every result does."""
        spec = getattr(self.env, "spec", None)
        origin = [f"{spec.rules} rules" * spec.has_rules, spec.origin] if spec else []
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


def _field(record: Any, name: str) -> Any:
    if not hasattr(record, name):
        raise InputError(
            f"{type(record).__name__} has no field {name!r}. {suggestion(name, vars(record))}"
        )
    return getattr(record, name)


@program("env")
def apply(env: tuple[Callable[..., Any], Env], *arguments: Any) -> Any:
    """A function of an environment, compiled. Both may be the user's, so they come as a pair."""
    return env[0](env[1], *arguments)
