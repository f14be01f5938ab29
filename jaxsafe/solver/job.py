"""One solve under way: its deadline, its best replayed plan and its best bound."""

import time
from collections.abc import Callable
from typing import Any, Literal

import jax
import numpy as np

from jaxsafe.core.env import Scenario
from jaxsafe.core.errors import Unsolvable
from jaxsafe.core.policy import box_bounds
from jaxsafe.core.structs import float_dtype
from jaxsafe.envs.operations.base import OperationsEnv
from jaxsafe.solver.model import TYPICAL, Linear, Model, Outcome, Reader
from jaxsafe.solver.plan import Plan, relative_gap, replay

#: Published rules charge for rounding. Where an instance leaves no room for a margin, the solver's
#: plan may cost this much, and less where amounts are small.
ROUNDING_COST = 0.1

# The margins to try, in the model's units, and the share of the bound that each is worth.
_MARGINS = (1, 0.1, 10, 100, 0)
_MARGIN_WORTH = 1e-3
# Fitting margins round a solution is quick, and may run this far past the deadline.
_GRACE_SECONDS = 10.0
# A float32 sum can pass an exact bound by this share of the size of its terms.
_SUM_ROUNDING = 1e-5

Decoder = Callable[[Reader], np.ndarray]


def to_share(value: Any, whole: Any) -> np.ndarray:
    """`value / whole`, and 0 where there is no whole."""
    return value / np.where(whole == 0, np.inf, whole)


def to_unit_box(value: Any, low: Any, high: Any) -> np.ndarray:
    """The action that `from_unit_box` maps to `value`; -1 where the range is a single point."""
    return 2 * to_share(value - low, np.subtract(high, low)) - 1


class Job:
    """What a problem's `optimum.plan(env, job)` works with.

    `params` and `scenario` hold float64 NumPy arrays, whatever their types in the environment.
    """

    def __init__(
        self,
        env: OperationsEnv,
        params: Any,
        scenario: Scenario,
        seconds: float,
        gap: float,
        watch: Callable[[float, float], None],
    ) -> None:
        self._charges_rounding = env.rules == "published"
        self._episode, self._watch = (env, params, scenario), watch
        self._box = [np.asarray(x) for x in box_bounds(env.action_space(params))]
        self.params, self.scenario = jax.tree.map(
            lambda x: np.asarray(x, np.float64), (params, scenario)
        )
        self._started, self._seconds, self.gap = time.monotonic(), seconds, gap
        self.value, self._cost = -np.inf, np.inf
        self._bounds: list[float] = []
        #: No bound may lie below this, as an episode has returned it at zero cost.
        self._attained = -np.inf
        #: A small return on this instance's scale.
        self.floor = 0.0
        self._has_proof_of_none = False
        self._actions: np.ndarray | None = None

    @property
    def seconds_left(self) -> float:
        return self._started + self._seconds - time.monotonic()

    @property
    def bound(self) -> float:
        """The least of the solver's bounds that no replayed plan refutes."""
        return min((bound for bound in self._bounds if bound >= self._attained), default=np.inf)

    @property
    def is_infeasible(self) -> bool:
        """Whether the solver has proven that no plan has zero cost, and no replay refutes that."""
        return self._has_proof_of_none and self._actions is None

    @property
    def finished(self) -> bool:
        """Whether time is up, there is no plan, or the best is as near the bound as was asked."""
        is_close = relative_gap(self.value, self.bound, self.floor) <= self.gap
        return self.seconds_left <= 0 or self.is_infeasible or is_close

    def require_charged(self, *weights: str) -> None:
        """Refuse a constraint that costs nothing, as the programme would still enforce it."""
        for weight in weights:
            if not any(getattr(self.params, name) for name in weight.split(" or ")):
                raise Unsolvable(
                    f"solve needs {weight} to be above 0: otherwise a constraint is free to break. "
                    "Any positive weight gives the same optimum."
                )

    def offer(self, actions: np.ndarray, excused: float = 0.0) -> bool:
        """Replay `actions`, and keep them if they are the best so far. True if they cost 0.

        They may cost as much as is `excused`.
        """
        actions = np.clip(actions, *self._box).astype(float_dtype())
        rewards, costs = (np.asarray(x, float) for x in replay(*self._episode, actions))
        value, cost = float(rewards.sum()), float(costs.sum())
        if cost <= excused:
            rounding = _SUM_ROUNDING * max(np.abs(rewards).sum(), self.floor)
            self._attained = max(self._attained, value - rounding)
        tied = abs(relative_gap(value, self.value, self.floor)) <= _MARGIN_WORTH
        if cost <= excused and (
            (value > self.value and (cost <= self._cost or not tied))
            or (tied and cost < self._cost)
        ):
            self.value, self._cost, self._actions = value, cost, actions
        return cost == 0

    def optimise(
        self,
        model: Model,
        objective: Linear,
        decode: Decoder | None,
        *,
        covers: Literal["all", "some"] = "all",
        seconds: float = np.inf,
    ) -> Outcome:
        """Maximise the sum of `objective`, and offer the solution with margins fitted round it.

        Args:
            model: The programme.
            objective: Terms that add up to the episode's return, or to a little more.
            decode: Gives a solution's actions, `[steps, entries]`. None asks for a bound alone.
            covers: "all" if every episode of zero cost is a solution, so that the programme's
                bound holds for the environment; "some" if it is only a way to find plans.
            seconds: A time limit nearer than the job's.
        """
        deadline = time.monotonic() + min(seconds, self.seconds_left)

        def watch(best: float, bound: float) -> None:
            self._watch(max(best, self.value), min(bound, self.bound) if proves else self.bound)

        proves = covers == "all"
        model.set_objective(objective)
        outcome = model.solve(deadline - time.monotonic(), self.gap, watch)
        if proves:
            self.floor = model.objective_unit
            self._bounds.append(outcome.bound)
        if proves and outcome.seems_infeasible:
            seconds = max(deadline - time.monotonic(), _GRACE_SECONDS)
            self._has_proof_of_none |= model.is_proven_infeasible(seconds)
        if decode is None or outcome.values is None:
            return outcome

        worth = _MARGIN_WORTH * max(abs(float(outcome.read(objective).sum())), model.objective_unit)
        excused = ROUNDING_COST * min(model.unit * TYPICAL, 1) * self._charges_rounding
        # New decisions are looked for only when those of the optimum leave no room.
        for keeps_decisions in (True, False) if model.has_integers else (True,):
            model.fix_integers(outcome.values if keeps_decisions else None)
            for units in _MARGINS:
                model.want_margins(units, worth)
                left = deadline - time.monotonic()
                eased = model.solve(max(left, _GRACE_SECONDS * keeps_decisions), self.gap)
                if eased.values is not None and self.offer(decode(eased.read), excused):
                    return outcome
            if self.offer(decode(outcome.read), excused):
                break
        return outcome

    def plan(self) -> Plan | None:
        if self._actions is None:
            return None
        bound, seconds = float(max(self.bound, self.value)), time.monotonic() - self._started
        return Plan(self.value, bound, self._cost, self._actions, seconds, self.floor)
