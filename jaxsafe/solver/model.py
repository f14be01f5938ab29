"""A mixed-integer linear programme in highspy's expressions, written over whole arrays."""

import threading
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxsafe.core.errors import Unsolvable
from jaxsafe.core.structs import ROUNDING


class _Highspy:
    """highspy, imported at its first use: an environment with a programme steps without it."""

    def __getattr__(self, name: str) -> Any:
        try:
            setattr(self, name, found := getattr(import_module("highspy"), name))
        except ImportError:
            raise Unsolvable(
                'Optima need the HiGHS solver: pip install "jaxsafe[solvers]"'
            ) from None
        return found


if TYPE_CHECKING:
    import highspy
else:
    highspy = _Highspy()

#: A number, a highspy variable or expression, or a NumPy array of these.
Linear = Any
#: Gives the value of a `Linear` in a solution.
Reader = Callable[[Linear], np.ndarray]

#: The solver sees a typical amount as this many of its units.
TYPICAL = 64.0
# A limit past this many units stands for "unlimited". Leaving it out can only raise a bound.
_OUT_OF_REACH = 1e7
# Margins are counted in this share of a threshold's scale, about 80 float32 roundings.
_MARGIN_UNIT = 1e-5
# Rounding may carry an episode this many margins past what is forgiven, so a bound allows for it.
_ROUNDING = 0.02
# HiGHS drops smaller coefficients.
_NEGLIGIBLE = 1e-9
_POLL_SECONDS = 0.25


class Outcome(NamedTuple):
    #: The solver said so, or "unbounded or infeasible". `is_proven_infeasible` settles it.
    seems_infeasible: bool
    #: No solution has a higher objective.
    bound: float
    #: Every variable's value in the best solution, if one was found.
    values: np.ndarray | None

    def read(self, linear: Linear) -> np.ndarray:
        assert self.values is not None
        terms = np.asarray(linear, object)
        return np.reshape([_expression(x).evaluate(self.values) for x in terms.flat], terms.shape)


def _expression(term: Linear) -> "highspy.highs_linear_expression":
    return highspy.highs_linear_expression(float(term) if isinstance(term, np.number) else term)


def _differences(left: Linear, right: Linear) -> np.ndarray:
    differences: Linear = np.asarray(left, object) - np.asarray(right, object)
    return np.asarray(differences, object)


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


def _run(highs: "highspy.Highs", meanwhile: Callable[[], object]) -> None:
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
    """A mixed-integer linear programme. Variables are NumPy arrays, and arguments broadcast.

    Callers speak in the instance's units. HiGHS, whose tolerances are absolute, sees each variable
    in a unit of its own, and each row and the objective divided by the size of their terms.

    Args:
        size: A typical amount of what the problem makes or moves.
    """

    def __init__(self, size: float = TYPICAL) -> None:
        self._highs = highspy.Highs()
        self._highs.silent()
        #: The unit of `amounts`.
        self.unit = float(size) / TYPICAL if 0 < size < np.inf else 1.0
        #: The unit of the objective: what a typical variable adds to it.
        self.objective_unit = 1.0
        self._units: list[float] = []
        self._integer_bounds: dict[int, tuple[float, float]] = {}
        #: How far below 0 each margin's variable may go in a bound.
        self._margins: dict[int, float] = {}

    def variables(
        self,
        shape: Sequence[int],
        low: Any = 0.0,
        high: Any = np.inf,
        *,
        unit: float = 1.0,
        integer: bool = False,
    ) -> Linear:
        """An array of new variables within the bounds. HiGHS counts them in `unit`."""
        lows, highs = (np.broadcast_to(x, shape).ravel().astype(float) / unit for x in (low, high))
        if not lows.size:
            return np.empty(shape, object)
        lows[lows < -_OUT_OF_REACH], highs[highs > _OUT_OF_REACH] = -np.inf, np.inf
        kind = highspy.HighsVarType.kInteger if integer else highspy.HighsVarType.kContinuous
        added = self._highs.addVariables(lows.size, lb=lows.tolist(), ub=highs.tolist(), type=kind)
        self._units += [unit] * lows.size
        if integer:
            self._integer_bounds |= zip(map(int, added), zip(lows, highs, strict=True), strict=True)
        return np.asarray(added).reshape(shape)

    def amounts(self, shape: Sequence[int], low: Any = 0.0, high: Any = np.inf) -> Linear:
        """Variables for amounts of the model's `size`."""
        return self.variables(shape, low, high, unit=self.unit)

    def binaries(self, shape: Sequence[int], low: Any = 0, high: Any = 1) -> Linear:
        """Variables that are 0 or 1."""
        return self.variables(shape, low, high, integer=True)

    def equal(self, left: Linear, right: Linear) -> None:
        """Require `left == right`."""
        for difference in _differences(left, right).flat:
            self._add_row(_expression(difference), is_equation=True)

    def at_most(
        self, left: Linear, right: Linear, *, scale: Any = 0.0, forgiven: Any = None
    ) -> None:
        """Require `left <= right`, except where `right` is infinite.

        Give a `scale` where the environment charges for passing this threshold: the size of the
        numbers that it adds up on the way there. Plans then keep clear of it where they can, and
        bounds allow for what the environment has `forgiven`, by default rounding at that scale.
        """
        differences = _differences(left, right)
        forgiven = ROUNDING * np.asarray(scale) if forgiven is None else forgiven
        sizes, leeways = (np.broadcast_to(x, differences.shape).flat for x in (scale, forgiven))
        for term, size, leeway in zip(differences.flat, sizes, leeways, strict=True):
            difference = _expression(term)
            if difference.constant != -np.inf:
                self._add_row(difference, margin=size * _MARGIN_UNIT, forgiven=leeway)

    def between(self, low: Linear, middle: Linear, high: Linear, **margins: Any) -> None:
        """`at_most` on both sides of `middle`."""
        self.at_most(low, middle, **margins)
        self.at_most(middle, high, **margins)

    def _terms(self, linear: "highspy.highs_linear_expression") -> tuple[np.ndarray, np.ndarray]:
        """The columns of an expression, and their weights in the solver's units."""
        columns, weights = linear.unique_elements()
        return columns, weights * np.array([self._units[column] for column in columns.tolist()])

    def _add_row(
        self,
        difference: "highspy.highs_linear_expression",
        *,
        is_equation: bool = False,
        margin: float = 0.0,
        forgiven: float = 0.0,
    ) -> None:
        (columns, weights), limit = self._terms(difference), -(difference.constant or 0.0)
        is_real = np.array([x not in self._integer_bounds for x in columns.tolist()], bool)
        sizes = np.abs(weights)
        size = sizes[is_real].max(initial=0) or sizes.max(initial=0) or margin or abs(limit) or 1.0
        if not is_equation and limit > _OUT_OF_REACH * max(size, sizes.max(initial=0)):
            return
        if margin > 0:
            least = -(_ROUNDING + forgiven / margin)
            column = int(self.variables((1,), least, least)[0])
            self._margins[column] = least
            columns, weights = np.append(columns, np.int32(column)), np.append(weights, margin)
        nonzero, limit = np.abs(weights) > _NEGLIGIBLE * size, limit / size
        low = limit if is_equation else -np.inf
        status = self._highs.addRow(
            low, limit, nonzero.sum(), columns[nonzero], weights[nonzero] / size
        )
        if status == highspy.HighsStatus.kError or not np.isfinite(weights).all():
            raise OverflowError("a number is too large for the solver, or is NaN")

    @property
    def has_integers(self) -> bool:
        return bool(self._integer_bounds)

    def set_objective(self, objective: Linear) -> None:
        """Called once, after the last variable is added."""
        summed = total(objective)
        columns, weights = self._terms(summed)
        sizes = np.abs(weights[weights != 0])
        # The median, since one prohibitive price must not make all the others look like 0.
        self.objective_unit = unit = float(np.median(sizes)) if sizes.size else 1.0
        self._highs.changeColsCost(len(columns), columns, weights / unit)
        self._highs.changeObjectiveOffset((summed.constant or 0.0) / unit)
        self._highs.changeObjectiveSense(highspy.ObjSense.kMaximize)

    def want_margins(self, units: float, worth: float) -> None:
        """Add `worth` to the objective for each threshold that is cleared by `units`.

        Some thresholds cannot be cleared, so a tighter bound would make the programme infeasible.
        With 0 `units`, thresholds may be passed by rounding, and that is kept as small as can be.
        """
        columns = np.array(list(self._margins), np.int32)
        ones = np.ones(len(columns))
        low = 0 * ones if units else np.array(list(self._margins.values()))
        gain = worth / self.objective_unit / (units or _ROUNDING)
        self._highs.changeColsBounds(len(columns), columns, low, units * ones)
        self._highs.changeColsCost(len(columns), columns, gain * ones)

    def fix_integers(self, values: np.ndarray | None) -> None:
        """Hold the integer variables at their `values` in a solution, or free them for None."""
        columns = np.array(list(self._integer_bounds), np.int32)
        low, high = np.reshape(list(self._integer_bounds.values()), (-1, 2)).T.copy()
        if values is not None:
            low = high = np.round(values[columns])
        self._highs.changeColsBounds(len(columns), columns, low, high)

    def solve(
        self, seconds: float, gap: float, watch: Callable[[float, float], None] | None = None
    ) -> Outcome:
        """`watch(best, bound)` is called several times a second. Ctrl-C stops the solver."""
        highs, latest, unit = self._highs, [-np.inf, np.inf], self.objective_unit

        def note(event: Any) -> None:
            latest[:] = event.data_out.mip_primal_bound * unit, event.data_out.mip_dual_bound * unit

        # Only a programme without integers counts the time of earlier runs.
        spent = 0.0 if self.has_integers else highs.getRunTime()
        highs.setOptionValue("time_limit", spent + max(seconds, 0.0))
        highs.setOptionValue("mip_rel_gap", gap)
        highs.cbMipInterrupt.subscribe(note)
        try:
            _run(highs, lambda: watch and watch(*latest))
        finally:
            highs.cbMipInterrupt.unsubscribe(note)

        statuses, status, info = highspy.HighsModelStatus, highs.getModelStatus(), highs.getInfo()
        if status in (statuses.kInfeasible, statuses.kUnboundedOrInfeasible):
            return Outcome(True, np.inf, None)
        bound = info.objective_function_value if status == statuses.kOptimal else np.inf
        if self.has_integers and status in (statuses.kOptimal, statuses.kTimeLimit):
            bound = info.mip_dual_bound
        found = info.primal_solution_status == highspy.kSolutionStatusFeasible
        values = np.multiply(highs.getSolution().col_value, self._units) if found else None
        return Outcome(False, bound * unit, values)

    def is_proven_infeasible(self, seconds: float) -> bool:
        """Whether a copy without the objective, which cannot be unbounded, has no solution."""
        programme, highs = self._highs.getLp(), highspy.Highs()
        programme.col_cost_ = np.zeros(programme.num_col_)
        highs.silent()
        highs.passModel(programme)
        highs.setOptionValue("time_limit", max(seconds, 0.0))
        _run(highs, lambda: None)
        return bool(highs.getModelStatus() == highspy.HighsModelStatus.kInfeasible)
