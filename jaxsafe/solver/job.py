"""One solve under way: its deadline, its best replayed plan and its best bound."""

import time
from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal, NoReturn

import jax
import numpy as np
from gymnax.environments import spaces

from jaxsafe.core.env import Env, Scenario
from jaxsafe.core.errors import InputError, Unsolvable
from jaxsafe.core.policy import box_bounds
from jaxsafe.core.structs import ROUNDING, float_dtype
from jaxsafe.solver.model import TYPICAL, Linear, Model, Outcome, Reader
from jaxsafe.solver.plan import Plan, Replay, first_state, most_steps, relative_gap, replay

# The margins to try, in the model's units, and the share of the bound that each is worth.
_MARGINS = (1, 0.1, 10, 100, 0)
_MARGIN_WORTH = 1e-3
# Fitting margins round a solution is quick, and may run this far past the deadline.
_GRACE_SECONDS = 10.0
# The linear relaxation may take this long whatever the deadline, so that there is a bound.
_BOUND_SECONDS = 30.0
# HiGHS leaves an integer variable up to a tenth of this from a whole number.
_WHOLE = 1e-5
# A float32 sum can pass an exact bound by this share of the size of its terms.
_SUM_ROUNDING = 1e-5

Decoder = Callable[[Reader], np.ndarray]


def on_host(leaf: Any) -> np.ndarray:
    """As a NumPy array, with float64 for any float."""
    array = np.asarray(leaf)
    return array.astype(np.float64) if array.dtype.kind == "f" else array


def require_limits(time_limit: float, gap: float) -> None:
    if not time_limit > 0 or not 0 <= gap < 1:
        raise InputError(
            f"time_limit must be above 0 and gap in [0, 1), not {time_limit} and {gap}."
        )


def margin_worth(model: Model, value: float) -> float:
    """What clearing a threshold adds to an objective that has reached `value`."""
    return _MARGIN_WORTH * max(abs(value), model.objective_unit)


class Job:
    """The argument of an environment's `optimum` method. It replays every plan to check it.

    Give an exact method's result to `submit`, or a `Model` to `optimise`. Raise
    `jaxsafe.Infeasible` on proof that no plan has zero cost.
    """

    #: The parameters as NumPy arrays, with float64 for every float.
    params: Any
    #: The episode's random draws, also as NumPy arrays.
    scenario: dict[str, np.ndarray]
    #: The maximum number of steps in an episode.
    horizon: int
    #: A plan this close to the bound, as a share of it, is good enough.
    gap: float
    #: Whether a program or proof that a replay refutes is an error. Otherwise it is dropped.
    strict: bool = True
    # The cost that a program's plan may have, and less where amounts are small.
    rounding_cost = 0.0

    def __init__(
        self,
        env: Env,
        params: Any,
        scenario: Scenario,
        seconds: float,
        gap: float,
        watch: Callable[[float, float], None],
    ) -> None:
        self._env, self._episode, self._watch = env, (params, scenario), watch
        self._space, self.horizon = env.action_space(params), most_steps(env, params)
        self.params, self.scenario = jax.tree.map(on_host, (params, scenario))
        self._started, self._seconds, self.gap = time.monotonic(), seconds, gap
        self.value, self._cost = -np.inf, np.inf
        self._bounds: list[float] = []
        # No bound may lie below this, as an episode has returned it at zero cost.
        self._attained = -np.inf
        # A small return on this instance's scale.
        self.floor = 0.0
        self.has_proof_of_none = False
        self._actions: np.ndarray | None = None
        # Why the last plan that was offered is not safe.
        self._fault = ""

    @cached_property
    def state(self) -> Any:
        """The state that the plan starts from, as NumPy arrays."""
        params, scenario = self._episode
        return jax.tree.map(on_host, first_state(self._env, params, scenario))

    @property
    def seconds_left(self) -> float:
        """Seconds until the time limit. Your own search must watch this and stop in time."""
        return self._started + self._seconds - time.monotonic()

    @property
    def bound(self) -> float:
        """The least of the solver's bounds that no replayed plan refutes."""
        return min((bound for bound in self._bounds if bound >= self._attained), default=np.inf)

    @property
    def is_infeasible(self) -> bool:
        """Whether the solver has proven that no plan has zero cost, and no replay refutes that."""
        return self.has_proof_of_none and self._actions is None

    @property
    def finished(self) -> bool:
        """Whether time is up, there is no plan, or the best is as near the bound as was asked."""
        is_close = relative_gap(self.value, self.bound, self.floor) <= self.gap
        return self.seconds_left <= 0 or self.is_infeasible or is_close

    def submit(self, actions: Any, bound: float = np.inf) -> None:
        """Submit a plan. It must reach the episode's end with no cost and no accident.

        Args:
            actions: One for each step, inside the action space. Those after the end are ignored.
            bound: No episode of zero cost returns more. An exact method gives its own value.
        """
        if np.ndim(bound) or np.asarray(bound).dtype.kind not in "iuf" or np.isnan(bound):
            self._refuse(f"gave a bound that is no number: {bound!r:.60}")
        actions = self._as_actions(actions)
        if isinstance(self._space, spaces.Box):
            low, high = (np.asarray(x, float) for x in box_bounds(self._space))
            slack = ROUNDING * np.maximum(np.abs(actions), 1)
            self._require_inside(actions, (actions >= low - slack) & (actions <= high + slack))
        if not self.offer(actions):
            self._refuse(f"gave a plan that {self._fault}")
        self._bounds.append(float(bound))

    def offer(self, actions: Any, excused: float = 0.0) -> bool:
        """Replay a candidate, clipped to the box, and keep it if it is the best safe one so far.

        Returns True if it is safe and has zero cost. A cost of up to `excused` is tolerated.
        """
        actions = self._as_actions(actions)
        if isinstance(self._space, spaces.Box):
            actions = np.clip(actions, *map(np.asarray, box_bounds(self._space)))
            actions = actions.astype(float_dtype())
        # Plans of similar lengths share a compiled replay.
        count = len(actions)
        padded = count if self._env.fixed_length else 2 ** (count - 1).bit_length()
        script = actions[np.minimum(np.arange(padded), count - 1)]
        played = jax.device_get(replay(self._env, *self._episode, script))
        played = jax.tree.map(lambda x: x[:count], played)
        rewards = played.reward.astype(float)
        value, cost = float(rewards.sum()), float(played.cost.sum(dtype=float))
        self._fault = _fault_of(played)
        if not (cost <= excused and played.done.any()) or played.failed.any():
            return False
        rounding = _SUM_ROUNDING * max(np.abs(rewards).sum(), self.floor)
        self._attained = max(self._attained, value - rounding)
        tied = abs(relative_gap(value, self.value, self.floor)) <= _MARGIN_WORTH
        if (value > self.value and (cost <= self._cost or not tied)) or (
            tied and cost < self._cost
        ):
            self.value, self._cost, self._actions = value, cost, actions[: played.done.argmax() + 1]
        return cost == 0

    def _as_actions(self, actions: Any) -> np.ndarray:
        try:
            array, shape = np.asarray(actions, float), tuple(self._space.shape)
        except (TypeError, ValueError):
            self._refuse(f"gave a plan that is no array of numbers: {actions!r:.60}")
        if array.shape[1:] != shape or not array.ndim or not len(array):
            wanted = ", ".join(["steps", *map(str, shape)])
            self._refuse(f"gave a plan of shape {list(array.shape)}, not [{wanted}]")
        if isinstance(self._space, spaces.Box):
            return array
        whole = np.round(array)
        is_whole = np.abs(array - whole) <= _WHOLE
        self._require_inside(array, is_whole & (whole >= 0) & (whole < self._space.n))
        return whole.astype(np.int32)

    def _require_inside(self, actions: np.ndarray, is_inside: np.ndarray) -> None:
        for at in np.argwhere(~is_inside)[:1]:
            where = f"{actions[tuple(at)]:g} in step {at[0] + 1}"
            self._refuse(f"gave a plan with {where}, which is outside the action space")

    def _refuse(self, cause: str) -> NoReturn:
        raise Unsolvable(f"The optimum of {self._env.name} {cause}.")

    def optimise(
        self,
        model: Model,
        objective: Linear,
        decode: Decoder | None,
        *,
        covers: Literal["all", "some"] = "all",
        seconds: float = np.inf,
    ) -> Outcome:
        """Maximise the sum of `objective`, and offer the solution with a margin for rounding.

        Args:
            model: The program.
            objective: Terms that add up to the episode's return, or to a little more.
            decode: `decode(value)` gives a solution's actions, where `value(x)` reads variables
                or expressions. None asks for a bound alone.
            covers: "all" if every episode of zero cost is a solution, so that the program's
                bound holds for the environment; "some" if it is only a way to find plans.
            seconds: A time limit shorter than the job's.
        """
        deadline = time.monotonic() + min(seconds, self.seconds_left)

        def watch(best: float, bound: float) -> None:
            self._watch(max(best, self.value), min(bound, self.bound) if proves else self.bound)

        proves = covers == "all"
        model.set_objective(objective)
        grace = _BOUND_SECONDS * proves
        outcome = model.solve(deadline - time.monotonic(), self.gap, watch, grace=grace)
        if proves:
            self.floor = model.objective_unit
            self._bounds.append(outcome.bound)
        if proves and outcome.seems_infeasible:
            seconds = max(deadline - time.monotonic(), _GRACE_SECONDS)
            self.has_proof_of_none |= model.is_proven_infeasible(seconds)
        if decode is None or outcome.values is None:
            return outcome

        worth = margin_worth(model, float(outcome.read(objective).sum()))
        excused = self.rounding_cost * min(model.unit * TYPICAL, 1)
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
                return outcome
        if self.strict and proves:
            self._refuse(
                f"has a program whose solution {self._fault}. It lacks a constraint, or, if "
                "that is rounding, a `scale` in `at_most`"
            )
        return outcome

    def plan(self) -> Plan | None:
        if self._actions is None:
            return None
        refutation = f"but a plan returns {self.value:.8g} at zero cost when it is replayed"
        if self.strict and self.has_proof_of_none:
            self._refuse(f"found that no plan is safe, {refutation}")
        if self.strict and (least := min(self._bounds, default=np.inf)) < self._attained:
            self._refuse(f"gave a bound of {least:.8g}, {refutation}")
        bound, seconds = float(max(self.bound, self.value)), time.monotonic() - self._started
        return Plan(self.value, bound, self._cost, self._actions, seconds, self.floor)


def _fault_of(played: Replay) -> str:
    """What is wrong with a replayed plan, if anything."""
    for step in np.flatnonzero(played.failed | (played.cost != 0))[:1]:
        costs = ", ".join(f"{k} {x[step]:.3g}" for k, x in played.costs.items() if x[step])
        return f"has a cost in step {step + 1} ({costs})" if costs else f"fails in step {step + 1}"
    return (
        "" if played.done.any() else f"stops after step {len(played.done)}, before the episode ends"
    )
