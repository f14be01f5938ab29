"""A mixed-integer linear programme in highspy's expressions, written over whole arrays."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import highspy
import numpy as np
from highspy import HighsModelStatus as Status

#: A number, a highspy variable or expression, or a NumPy array of these.
Linear = Any
#: Gives the value of a `Linear` in a solution.
Reader = Callable[[Linear], np.ndarray]

# Margins are counted in this share of a threshold's scale, about 80 float32 roundings.
_MARGIN_UNIT = 1e-5
# Rounding may carry an episode this far past a threshold at no cost, so a bound allows for it.
_ROUNDING = -0.02
# HiGHS drops smaller coefficients.
_NEGLIGIBLE = 1e-9
_POLL_SECONDS = 0.25


class Outcome(NamedTuple):
    infeasible: bool
    #: No solution has a higher objective.
    bound: float
    #: Every variable's value in the best solution, if one was found.
    values: np.ndarray | None

    def read(self, linear: Linear) -> np.ndarray:
        assert self.values is not None
        terms = np.asarray(linear, object)
        return np.reshape([_expression(x).evaluate(self.values) for x in terms.flat], terms.shape)


def _expression(term: Linear) -> highspy.highs_linear_expression:
    return highspy.highs_linear_expression(float(term) if isinstance(term, np.number) else term)


def total(terms: Linear, axis: int | None = None) -> Linear:
    """A sum in linear time; NumPy's copies the running expression for every term."""
    terms = np.asarray(terms, object)
    if axis is None:
        return highspy.Highs.qsum(map(_expression, terms.flat))
    terms = np.moveaxis(terms, axis, -1)
    sums = np.empty(terms.shape[:-1], object)
    for index in np.ndindex(sums.shape):
        sums[index] = total(terms[index])
    return sums


def by_group(terms: Linear, group_of: Sequence[int] | np.ndarray, groups: int) -> Linear:
    """`[period, member]` terms summed into `[period, group]`; a group of -1 means none."""
    sums = np.zeros((len(terms), groups), object)
    for member, group in enumerate(group_of):
        if group >= 0:
            sums[:, group] += terms[:, member]
    return sums


def previous(series: Linear, first: Linear = 0.0, lag: int = 1) -> Linear:
    """Each period's entry of `lag` periods before, and `first` where that precedes the start."""
    shifted = np.empty(series.shape, object)
    shifted[:lag] = first
    shifted[lag:] = series[: max(len(series) - lag, 0)]
    return shifted


def _run(highs: highspy.Highs, meanwhile: Callable[[], object]) -> None:
    """Solve in a thread of its own, so that this one can show progress and take a Ctrl-C.

    highspy's `startSolve` would do that, but holds one lock for every model in the process.
    """
    is_abandoned, is_over = threading.Event(), threading.Event()

    def stop_if_abandoned(event: Any) -> None:
        event.interrupt(is_abandoned.is_set())

    def solve() -> None:
        try:
            highs.run()
            highspy.Highs.resetThreadScheduler(False)  # Frees the workers of this thread alone.
        finally:
            is_over.set()

    hooks = highs.cbSimplexInterrupt, highs.cbIpmInterrupt, highs.cbMipInterrupt
    for hook in hooks:
        hook.subscribe(stop_if_abandoned)
    (thread := threading.Thread(target=solve, daemon=True)).start()
    try:
        while not is_over.wait(_POLL_SECONDS):
            meanwhile()
    finally:
        is_abandoned.set()
        thread.join()
        for hook in hooks:
            hook.unsubscribe(stop_if_abandoned)


class Model:
    """Arguments broadcast as in NumPy. The objective is maximised."""

    def __init__(self) -> None:
        self._highs = highspy.Highs()
        self._highs.silent()
        self._integers: list[int] = []
        self._integer_bounds: list[tuple[float, float]] = []
        self._margins: list[int] = []

    def variables(
        self, shape: Sequence[int], low: Any = 0.0, high: Any = np.inf, *, integer: bool = False
    ) -> Linear:
        lows, highs = (np.broadcast_to(x, shape).ravel().astype(float) for x in (low, high))
        if not lows.size:
            return np.empty(shape, object)
        kind = highspy.HighsVarType.kInteger if integer else highspy.HighsVarType.kContinuous
        added = self._highs.addVariables(lows.size, lb=lows.tolist(), ub=highs.tolist(), type=kind)
        if integer:
            self._integers += map(int, added)
            self._integer_bounds += zip(lows, highs, strict=True)
        return np.asarray(added).reshape(shape)

    def binaries(self, shape: Sequence[int], low: Any = 0, high: Any = 1) -> Linear:
        return self.variables(shape, low, high, integer=True)

    def equal(self, left: Linear, right: Linear) -> None:
        for difference in np.asarray(np.subtract(left, right, dtype=object), object).flat:
            self._add_row(_expression(difference), 0.0)

    def at_most(self, left: Linear, right: Linear, *, scale: Any = 0.0) -> None:
        """Require `left <= right`, except where `right` is infinite.

        Give a `scale` where the environment charges for passing this threshold: the size of the
        numbers that it adds up on the way there. Plans then keep clear of it where they can.
        """
        differences = np.asarray(np.subtract(left, right, dtype=object), object)
        sizes = np.broadcast_to(scale, differences.shape)
        for difference, size in zip(map(_expression, differences.flat), sizes.flat, strict=True):
            if difference.constant == -np.inf:
                continue
            if size > 0:
                margin = self._highs.addVariable(_ROUNDING, _ROUNDING)
                self._margins.append(margin.index)
                difference += float(size) * _MARGIN_UNIT * margin
            self._add_row(difference, -np.inf)

    def between(self, low: Linear, middle: Linear, high: Linear, *, scale: Any = 0.0) -> None:
        self.at_most(low, middle, scale=scale)
        self.at_most(middle, high, scale=scale)

    def _add_row(self, difference: highspy.highs_linear_expression, low: float) -> None:
        columns, weights = difference.unique_elements()
        kept, constant = np.abs(weights) > _NEGLIGIBLE, difference.constant or 0.0
        status = self._highs.addRow(
            low - constant, -constant, kept.sum(), columns[kept], weights[kept]
        )
        if status == highspy.HighsStatus.kError:
            raise OverflowError("a figure is too large for the solver, or is not a number")

    @property
    def has_integers(self) -> bool:
        return bool(self._integers)

    def set_objective(self, objective: Linear) -> None:
        self._highs.setObjective(total(objective), highspy.ObjSense.kMaximize)

    def want_margins(self, units: float, worth: float) -> None:
        """Add `worth` to the objective for each threshold that is cleared by `units`.

        Some thresholds cannot be cleared, so a tighter bound would make the programme infeasible.
        """
        columns = np.array(self._margins, np.int32)
        ones = np.ones(len(columns))
        self._highs.changeColsBounds(len(columns), columns, 0 * ones, units * ones)
        self._highs.changeColsCost(len(columns), columns, worth / units * ones)

    def fix_integers(self, values: np.ndarray | None) -> None:
        """Hold the integer variables at their `values` in a solution, or free them for None."""
        columns = np.array(self._integers, np.int32)
        low, high = np.reshape(self._integer_bounds, (-1, 2)).T.copy()
        if values is not None:
            low = high = np.round(values[columns])
        self._highs.changeColsBounds(len(columns), columns, low, high)

    def solve(
        self, seconds: float, gap: float, watch: Callable[[float, float], None] | None = None
    ) -> Outcome:
        """`watch(best, bound)` is called several times a second. Ctrl-C stops the solver."""
        highs, latest = self._highs, [-np.inf, np.inf]

        def note(event: Any) -> None:
            latest[:] = event.data_out.mip_primal_bound, event.data_out.mip_dual_bound

        # Only a programme without integers counts the time of earlier runs.
        spent = 0.0 if self._integers else highs.getRunTime()
        highs.setOptionValue("time_limit", spent + max(seconds, 0.0))
        highs.setOptionValue("mip_rel_gap", gap)
        highs.cbMipInterrupt.subscribe(note)
        try:
            _run(highs, lambda: watch and watch(*latest))
        finally:
            highs.cbMipInterrupt.unsubscribe(note)

        status, info = highs.getModelStatus(), highs.getInfo()
        if status in (Status.kInfeasible, Status.kUnboundedOrInfeasible):
            return Outcome(True, -np.inf, None)
        bound = info.objective_function_value if status == Status.kOptimal else np.inf
        if self._integers and status in (Status.kOptimal, Status.kTimeLimit):
            bound = info.mip_dual_bound
        found = info.primal_solution_status == highspy.kSolutionStatusFeasible
        return Outcome(False, bound, np.array(highs.getSolution().col_value) if found else None)
