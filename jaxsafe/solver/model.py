"""A mixed-integer linear program for HiGHS, written over whole arrays."""

import threading
import time
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxsafe.core.errors import Unsolvable
from jaxsafe.core.structs import ROUNDING
from jaxsafe.solver.duality import dual_bound
from jaxsafe.solver.expressions import Expression, Matrix, as_expression, summed


class _Highspy:
    """highspy, imported at its first use: an environment with a program steps without it."""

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

#: A number, a variable or an expression, or a NumPy array of these.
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
_TOO_LARGE = "a number is too large for the solver, or is NaN"
# HiGHS drops smaller coefficients.
_NEGLIGIBLE = 1e-9
_POLL_SECONDS = 0.25
# With this many integers, the search starts from a solution near that of the relaxation.
_MANY_INTEGERS = 500
# Finding it may take this share of the time left.
_START_SHARE = 0.5
# A relaxed integer this near a whole number is taken as decided.
_DECIDED = 1e-4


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
        return Matrix.of([*map(as_expression, terms.flat)]).at(self.values).reshape(terms.shape)


def _differences(left: Linear, right: Linear) -> np.ndarray:
    differences: Linear = np.asarray(left, object) - np.asarray(right, object)
    return np.asarray(differences, object)


def total(terms: Linear, axis: int | None = None) -> Linear:
    """A sum in linear time; NumPy's copies the running expression for every term."""
    terms = np.asarray(terms, object)
    if axis is None:
        return summed(terms.flat)
    terms = np.moveaxis(terms, axis, -1)
    sums = np.empty(terms.shape[:-1], object)
    for index in np.ndindex(sums.shape):
        sums[index] = summed(terms[index])
    return sums


def by_group(terms: Linear, group_of: Sequence[int] | np.ndarray, groups: int) -> Linear:
    """`[period, member]` terms summed into `[period, group]`; a group of -1 means none."""
    sums = np.zeros((len(terms), groups), object)
    members: dict[int, list[int]] = {}
    for member, group in enumerate(group_of):
        members.setdefault(int(group), []).append(member)
    for group, columns in members.items():
        if group >= 0:
            sums[:, group] = total(terms[:, columns], 1)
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


def _require_taken(status: "highspy.HighsStatus") -> None:
    if status == highspy.HighsStatus.kError:
        raise OverflowError(_TOO_LARGE)


class Model:
    """A mixed-integer linear program. Variables are NumPy arrays, and arguments broadcast.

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
        self._is_fixed = False
        # HiGHS takes columns and rows far faster in one batch, so they wait here until needed.
        self._new_bounds: list[tuple[np.ndarray, np.ndarray]] = []
        self._new_rows: list[Expression] = []
        #: For each of those rows: whether it is an equation, its margin, and that one's column.
        self._new_kinds: list[np.ndarray] = []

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
        lows[lows < -_OUT_OF_REACH], highs[highs > _OUT_OF_REACH] = -np.inf, np.inf
        columns = self._add_columns(lows, highs, unit)
        if integer:
            self._integer_bounds |= zip(columns, zip(lows, highs, strict=True), strict=True)
        return np.array([Expression((x,), (1.0,)) for x in columns], object).reshape(shape)

    def _add_columns(self, lows: np.ndarray, highs: np.ndarray, unit: float) -> range:
        first = len(self._units)
        self._units += [unit] * len(lows)
        self._new_bounds.append((lows, highs))
        return range(first, len(self._units))

    def amounts(self, shape: Sequence[int], low: Any = 0.0, high: Any = np.inf) -> Linear:
        """Variables for amounts of the model's `size`."""
        return self.variables(shape, low, high, unit=self.unit)

    def binaries(self, shape: Sequence[int], low: Any = 0, high: Any = 1) -> Linear:
        """Variables that are 0 or 1."""
        return self.variables(shape, low, high, integer=True)

    def equal(self, left: Linear, right: Linear) -> None:
        """Require `left == right`."""
        rows = [*map(as_expression, _differences(left, right).flat)]
        self._new_rows += rows
        self._new_kinds.append(np.tile([1.0, 0.0, 0.0], (len(rows), 1)))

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
        rows = [*map(as_expression, differences.flat)]
        kinds = np.zeros((len(rows), 3))
        if np.any(scale):
            sizes, leeways = (
                np.broadcast_to(x, differences.shape).ravel() for x in (scale, forgiven)
            )
            wanted = (sizes > 0) & np.array([row.constant != -np.inf for row in rows], bool)
            kinds[wanted, 1] = margins = sizes[wanted] * _MARGIN_UNIT
            least = -(_ROUNDING + leeways[wanted] / margins)
            kinds[wanted, 2] = columns = self._add_columns(least, least, 1.0)
            self._margins |= zip(columns, least.tolist(), strict=True)
        self._new_rows += rows
        self._new_kinds.append(kinds)

    def between(self, low: Linear, middle: Linear, high: Linear, **margins: Any) -> None:
        """`at_most` on both sides of `middle`."""
        self.at_most(low, middle, **margins)
        self.at_most(middle, high, **margins)

    def _matrix(self, expressions: Sequence[Expression]) -> Matrix:
        """The expressions, with their weights in the solver's units."""
        matrix = Matrix.of(expressions).merged()
        return matrix._replace(weights=matrix.weights * np.array(self._units)[matrix.columns])

    @property
    def _integers(self) -> np.ndarray:
        return np.array(list(self._integer_bounds), np.int32)

    def _flush(self) -> None:
        """Hand HiGHS the columns and rows that it does not have yet."""
        if self._new_bounds:
            first, integers = self._highs.getNumCol(), self._integers
            lows, highs = np.concatenate(self._new_bounds, axis=1)
            _require_taken(self._highs.addVars(len(lows), lows, highs))
            if len(new := integers[integers >= first]):
                kinds = np.full(len(new), int(highspy.HighsVarType.kInteger), np.uint8)
                self._highs.changeColsIntegrality(len(new), new, kinds)
        if self._new_rows:
            self._pass_rows(self._matrix(self._new_rows), np.concatenate(self._new_kinds))
        self._new_bounds, self._new_rows, self._new_kinds = [], [], []

    def _pass_rows(self, matrix: Matrix, kinds: np.ndarray) -> None:
        """Each row is divided by its largest weight on a real variable, or else on any."""
        is_equation, margins, limits = kinds[:, 0] > 0, kinds[:, 1], -matrix.constants
        is_open = ~is_equation & (limits == np.inf)
        if np.isnan(limits).any() or not (np.isfinite(matrix.weights) | is_open[matrix.rows]).all():
            raise OverflowError(_TOO_LARGE)
        sizes = np.where(is_open[matrix.rows], 0, np.abs(matrix.weights))
        largest = matrix.largest(sizes)
        size = matrix.largest(np.where(np.isin(matrix.columns, self._integers), 0, sizes))
        for fallback in (largest, margins, np.nan_to_num(np.abs(limits), posinf=0), 1.0):
            size = np.where(size > 0, size, fallback)
        is_kept = is_equation | (limits <= _OUT_OF_REACH * np.maximum(size, largest))

        rows = np.concatenate([matrix.rows, np.arange(len(limits))])
        columns = np.concatenate([matrix.columns, kinds[:, 2]]).astype(np.int32)
        weights = np.concatenate([matrix.weights, margins]) / size[rows]
        (terms,) = np.nonzero(is_kept[rows] & (np.abs(weights) > _NEGLIGIBLE))
        terms = terms[np.argsort(rows[terms], kind="stable")]
        starts = np.searchsorted(rows[terms], np.flatnonzero(is_kept)).astype(np.int32)
        highs = (limits / size)[is_kept]
        lows = np.where(is_equation[is_kept], highs, -np.inf)
        entries = len(terms), starts, columns[terms], weights[terms]
        _require_taken(self._highs.addRows(len(highs), lows, highs, *entries))

    @property
    def has_integers(self) -> bool:
        return bool(self._integer_bounds)

    def set_objective(self, objective: Linear) -> None:
        """Called once, after the last variable is added."""
        self._flush()
        _, columns, weights, (constant,) = self._matrix([total(objective)])
        sizes = np.abs(weights[weights != 0])
        # The median, since one prohibitive price must not make all the others look like 0.
        self.objective_unit = unit = float(np.median(sizes)) if sizes.size else 1.0
        self._highs.changeColsCost(len(columns), columns.astype(np.int32), weights / unit)
        self._highs.changeObjectiveOffset(constant / unit)
        self._highs.changeObjectiveSense(highspy.ObjSense.kMaximize)

    def want_margins(self, units: float, worth: float) -> None:
        """Add `worth` to the objective for each threshold that is cleared by `units`.

        Some thresholds cannot be cleared, so a tighter bound would make the program infeasible.
        With 0 `units`, thresholds may be passed by rounding, and that is kept as small as can be.
        """
        self._flush()
        columns = np.array(list(self._margins), np.int32)
        ones = np.ones(len(columns))
        low = 0 * ones if units else np.array(list(self._margins.values()))
        gain = worth / self.objective_unit / (units or _ROUNDING)
        self._highs.changeColsBounds(len(columns), columns, low, units * ones)
        self._highs.changeColsCost(len(columns), columns, gain * ones)

    def fix_integers(self, values: np.ndarray | None) -> None:
        """Hold the integer variables at their `values` in a solution, or free them for None."""
        self._is_fixed = values is not None
        self._hold(None if values is None else np.round(values[self._integers]))

    def _hold(self, wholes: np.ndarray | None) -> None:
        """Hold each integer variable at its entry of `wholes`, and free it for NaN or None."""
        self._flush()
        low, high = np.reshape(list(self._integer_bounds.values()), (-1, 2)).T.copy()
        if wholes is not None:
            low, high = (np.where(np.isnan(wholes), bound, wholes) for bound in (low, high))
        self._highs.changeColsBounds(len(low), self._integers, low, high)

    def solve(
        self,
        seconds: float,
        gap: float,
        watch: Callable[[float, float], None] | None = None,
        *,
        grace: float = 0.0,
    ) -> Outcome:
        """The best solution and bound that `seconds` allow. Ctrl-C stops the solver.

        Args:
            seconds: The time limit.
            gap: The search stops this close to its bound, as a share of it.
            watch: `watch(best, bound)` is called several times a second.
            grace: The linear relaxation may take this long whatever the limit, for its bound.
        """
        self._flush()
        deadline, watch = time.monotonic() + seconds, watch or (lambda best, bound: None)
        if not self.has_integers:
            return self._run(max(seconds, grace), gap, watch, is_relaxed=True)
        if len(self._integer_bounds) >= _MANY_INTEGERS:
            if self._is_fixed:
                return self._run(seconds, gap, watch, is_relaxed=True)
            relaxed = self._run(max(seconds, grace), gap, watch, is_relaxed=True)
            return self._search_from(relaxed, deadline, gap, watch)
        outcome = self._run(seconds, gap, watch)
        if grace and self._highs.getModelStatus() == highspy.HighsModelStatus.kTimeLimit:
            relaxed = self._run(grace, gap, watch, is_relaxed=True)
            return outcome._replace(bound=min(outcome.bound, relaxed.bound))
        return outcome

    def _search_from(
        self, relaxed: Outcome, deadline: float, gap: float, watch: Callable[[float, float], None]
    ) -> Outcome:
        """Search with the integers held that the relaxation has decided, then with all free."""
        best, start = -np.inf, None
        if relaxed.values is not None and time.monotonic() < deadline:
            integers = relaxed.values[self._integers]
            wholes = np.round(integers)
            self._hold(np.where(np.abs(integers - wholes) <= _DECIDED, wholes, np.nan))
            seconds = _START_SHARE * (deadline - time.monotonic())
            try:
                start = self._run(seconds, gap, lambda found, _: watch(found, relaxed.bound)).values
                if start is not None:
                    best = self._highs.getInfo().objective_function_value * self.objective_unit
            finally:
                self._hold(None)
        is_close = start is not None and relaxed.bound - best <= gap * abs(relaxed.bound)
        if is_close or time.monotonic() >= deadline:
            return Outcome(relaxed.seems_infeasible, relaxed.bound, start)

        def watch_both(found: float, bound: float) -> None:
            watch(max(found, best), min(bound, relaxed.bound))

        outcome = self._run(deadline - time.monotonic(), gap, watch_both, start=start)
        if outcome.values is None and start is not None:
            return Outcome(False, relaxed.bound, start)
        return outcome._replace(bound=min(outcome.bound, relaxed.bound))

    def _run(
        self,
        seconds: float,
        gap: float,
        watch: Callable[[float, float], None],
        *,
        is_relaxed: bool = False,
        start: np.ndarray | None = None,
    ) -> Outcome:
        """One run of HiGHS."""
        highs, latest, unit = self._highs, [-np.inf, np.inf], self.objective_unit

        def note(event: Any) -> None:
            latest[:] = event.data_out.mip_primal_bound * unit, event.data_out.mip_dual_bound * unit

        if self.has_integers:
            highs.clearSolver()  # Or HiGHS would first try to complete the last run's solution.
        if start is not None:
            solution = highspy.HighsSolution()
            solution.col_value = start / np.array(self._units)
            highs.setSolution(solution)
        # Only a linear program counts the time of earlier runs.
        spent = highs.getRunTime() if is_relaxed else 0.0
        highs.setOptionValue("solve_relaxation", is_relaxed)
        # After a presolve, a run that is cut short has no prices to take a bound from.
        keeps_prices = is_relaxed and self.has_integers and not self._is_fixed
        highs.setOptionValue("presolve", "off" if keeps_prices else "choose")
        highs.setOptionValue("time_limit", spent + max(seconds, 0.0))
        highs.setOptionValue("mip_rel_gap", gap)
        highs.cbMipInterrupt.subscribe(note)
        try:
            _run(highs, lambda: watch(*latest))
        finally:
            highs.cbMipInterrupt.unsubscribe(note)

        statuses, status, info = highspy.HighsModelStatus, highs.getModelStatus(), highs.getInfo()
        if status in (statuses.kInfeasible, statuses.kUnboundedOrInfeasible):
            return Outcome(True, np.inf, None)
        bound = info.objective_function_value if status == statuses.kOptimal else np.inf
        if not is_relaxed and status in (statuses.kOptimal, statuses.kTimeLimit):
            bound = info.mip_dual_bound
        if is_relaxed and status == statuses.kTimeLimit and highs.getSolution().dual_valid:
            programme = highs.getLp()
            is_by_column = programme.a_matrix_.format_ == highspy.MatrixFormat.kColwise
            bound = dual_bound(programme, np.array(highs.getSolution().row_dual), is_by_column)
        found = info.primal_solution_status == highspy.kSolutionStatusFeasible
        values = np.multiply(highs.getSolution().col_value, self._units) if found else None
        return Outcome(False, bound * unit, values)

    def is_proven_infeasible(self, seconds: float) -> bool:
        """Whether a copy without the objective, which cannot be unbounded, has no solution."""
        self._flush()
        programme, highs = self._highs.getLp(), highspy.Highs()
        programme.col_cost_ = np.zeros(programme.num_col_)
        highs.silent()
        highs.passModel(programme)
        highs.setOptionValue("time_limit", max(seconds, 0.0))
        _run(highs, lambda: None)
        return bool(highs.getModelStatus() == highspy.HighsModelStatus.kInfeasible)
