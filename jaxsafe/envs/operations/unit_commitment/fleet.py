"""The units' part of the program, stated tightly for fractional commitments.

The rows follow Knueven, Ostrowski and Watson, "On mixed-integer programming formulations for the
unit commitment problem" (2020). All of it is NumPy, so that it can be built in a host callback.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxsafe.core.structs import ROUNDING
from jaxsafe.envs.operations.unit_commitment.env import UnitCommitment
from jaxsafe.solver import curves
from jaxsafe.solver.model import Linear, Model, by_group, previous, total

# A ramp limit this many times a unit's range cannot be met even by rounding.
_CLEAR = 1.001


class Fleet:
    """Commitments, output and reserve as `[hour, unit]`, and what they cost."""

    def __init__(
        self, env: UnitCommitment, params: Any, state: Any, model: Model, hours: int
    ) -> None:
        self._env, self._params, self._model = env, params, model
        config, shape = env.config, (hours, env.config.num_gen)
        histories = np.split(np.round(state.history), np.cumsum(config.history_lengths))[:-1]
        self._was_on = np.array([history[0] for history in histories])
        self._first_power = _first_power(env, params, state, self._was_on)
        self._up_times = np.array(config.UT)
        # Rows that restate the ramp limits allow for as much rounding as those do.
        self._leeway = 2 * ROUNDING * params.P_max

        self.on = model.binaries(shape, low=0 if params.must_run is None else params.must_run)
        self._starts, self._stops = model.variables(shape, high=1), model.variables(shape, high=1)
        self._next_stops = previous(self._stops[::-1])[::-1]
        self._keep_times(histories)

        pieces = curves.pieces(params.fuel_points, params.P_min, params.P_max)
        parts = curves.parts(model, pieces, hours)
        self.power = params.P_min * self.on + by_group(parts, pieces.curve, config.num_gen)
        self.reserve = model.amounts(shape, high=params.P_max)
        self._limit_parts(pieces, parts)
        self._limit_output()
        self._limit_ramps()
        self.expense = self._fuel(pieces, parts) + self._switching(state.hours_off)

    def _keep_times(self, histories: list[np.ndarray]) -> None:
        """The minimum up and down times."""
        on, config = self.on, self._env.config
        self._model.equal(on - previous(on, self._was_on), self._starts - self._stops)
        started, stopped = np.empty((2, *on.shape), object)
        for unit, history in enumerate(histories):
            change = np.diff(history[::-1])
            started[:, unit] = _recent(self._starts[:, unit], change > 0, config.UT[unit])
            stopped[:, unit] = _recent(self._stops[:, unit], change < 0, config.DT[unit])
        self._model.at_most(started, on)
        self._model.at_most(stopped, 1 - on)

    def _limit_parts(self, pieces: curves.Pieces, parts: Linear) -> None:
        """In the hour of a start or before a stop, the upper pieces of a curve are out of reach."""
        params, is_split = self._params, np.bincount(pieces.curve)[pieces.curve] > 1
        unit, begin, width = (x[is_split] for x in (pieces.curve, pieces.begin, pieces.width))
        at_start, at_stop = (
            np.clip(begin + width - (limit + self._leeway)[unit], 0, width)
            for limit in (params.SU, params.SD)
        )
        # A unit that may run for one hour can start and stop at once, and loses only the larger.
        at_stop = np.where(self._up_times[unit] > 1, at_stop, np.maximum(at_stop - at_start, 0))
        lost = at_start * self._starts[:, unit] + at_stop * self._next_stops[:, unit]
        self._model.at_most(parts[:, is_split] + lost, width * self.on[:, unit])

    def _limit_output(self) -> None:
        """A unit reaches `P_max` only some hours after a start, and leaves it before a stop."""
        params, up_times, hours = self._params, self._up_times, len(self.on)
        lags = np.arange(min(up_times.max(), hours))[:, None]
        climb, descent = (
            np.maximum(params.P_max - first - lags * ramp - (lags + 1) * self._leeway, 0)
            * (lags < up_times)
            for first, ramp in ((params.SU, params.RU), (params.SD, params.RD))
        )
        headroom = params.P_max * self.on - self.power
        self._model.at_most(self.reserve + _lagged(self._starts, climb), headroom)

        # A start and a stop share a row only if the minimum up time rules out one of them.
        climb = climb * (lags + (descent > 0).sum(axis=0) < up_times)
        binds = descent[0] > 0
        lost = _lagged(self._next_stops[::-1, binds], descent[:, binds])[::-1]
        lost += _lagged(self._starts[:, binds], climb[:, binds])
        self._model.at_most(lost, headroom[:, binds])

    def _limit_ramps(self) -> None:
        params, power = self._params, self.power
        span, first = params.P_max - params.P_min, self._first_power
        # After the first hour, `_limit_output` says all there is to say about a fast unit, unless
        # its limit at a start or a stop needs a margin.
        is_fast = np.minimum(params.RU, params.RD) > _CLEAR * span
        for limit in (params.SU, params.SD):
            is_fast &= (limit == params.P_min) | (limit >= params.P_max)
        hour, unit = np.nonzero((np.arange(len(power))[:, None] == 0) | ~is_fast)
        on, starts, stops = (x[hour, unit] for x in (self.on, self._starts, self._stops))
        rise, stays_on = power[hour, unit] - previous(power, first)[hour, unit], on - starts
        # The output before the plan need not be in range.
        least, leeway = np.where(hour > 0, params.P_min[unit], 0), self._leeway[unit]
        most_rise = params.RU[unit] * stays_on + params.SU[unit] * starts - least * stops
        most_fall = params.RD[unit] * stays_on + params.SD[unit] * stops - least * starts
        most_fall += params.RD[unit] * (hour == 0) * starts
        self._model.at_most(rise + self.reserve[hour, unit], most_rise + leeway)
        self._model.between(-most_fall, rise, most_rise, scale=params.P_max[unit], forgiven=leeway)

    def within_switching_limits(self, on: np.ndarray, power: np.ndarray) -> np.ndarray:
        """A solution's `power`, less the leeway that it took in a start or before a stop."""
        starts = np.diff(on, axis=0, prepend=self._was_on[None]) > 0
        stops_next = np.diff(on, axis=0, append=on[-1:]) < 0
        power = np.minimum(power, np.where(starts, self._params.SU, np.inf))
        return np.minimum(power, np.where(stops_next, self._params.SD, np.inf))

    def _fuel(self, pieces: curves.Pieces, parts: Linear) -> Linear:
        params, on = self._params, self.on
        running = on if self._env.corrections.idle_units_burn_no_fuel else np.ones(on.shape)
        expense = total(params.c * running) + total(pieces.slope * parts)
        expense += total(pieces.first_height * on)
        is_linear = params.a == 0
        expense += total(params.b[is_linear] * self.power[:, is_linear])
        for i in np.flatnonzero(~is_linear):
            curve = np.array([0, params.b[i], params.a[i]]), params.P_min[i], params.P_max[i]
            expense += total(curves.expense(self._model, self.power[:, i], *curve, on[:, i]))
        return expense

    def _switching(self, hours_off: np.ndarray | None) -> Linear:
        """Starts and stops. Each step in the price of a start is a surcharge on the one before."""
        params, model = self._params, self._model
        expenses = [total(params.hot_cost * self._starts + params.C_SD * self._stops)]
        if hours_off is None:
            return expenses[0]
        for unit, rest, extra in _surcharges(self._env, params):
            starts, down = self._starts[:, unit], self._env.config.DT[unit]
            is_recent = hours_off[unit] + np.arange(len(starts)) < rest
            stopped = _recent(self._stops[:, unit], np.zeros(0), rest, skip=down)
            stopped += is_recent * float(hours_off[unit] > 0)
            cold = model.variables(starts.shape, high=1, integer=extra < 0)
            if extra > 0:
                model.at_most(starts - stopped, cold)
            else:
                model.at_most(cold, starts)
                most = min(rest, len(starts) + 1)
                model.at_most(most * cold, most - stopped)
            expenses.append(extra * total(cold))
        return total(expenses)


class _Surcharge(NamedTuple):
    unit: int
    #: It is paid after at least this many hours off.
    rest: int
    extra: float


def _surcharges(env: UnitCommitment, params: Any) -> list[_Surcharge]:
    steps = params.start_costs
    if steps is None:
        rests = np.floor(np.add(env.config.DT, params.cold_hrs)) + 1
        steps = np.stack([rests, params.cold_cost], axis=1)[:, None]
    surcharges = []
    for unit, price in enumerate(params.hot_cost):
        rests, prices = steps[unit, steps[unit, :, 0] > 0].T
        for rest, extra in zip(np.ceil(rests), np.diff(prices, prepend=price), strict=True):
            if extra:
                surcharges.append(_Surcharge(unit, int(rest), float(extra)))
    return surcharges


def _first_power(env: UnitCommitment, params: Any, state: Any, was_on: np.ndarray) -> np.ndarray:
    """The output that the plan starts from."""
    power = state.power
    if env.corrections.forgive_rounding:
        power = np.where(power - params.SD <= ROUNDING * power, np.minimum(power, params.SD), power)
    if state.time == 0:
        return power
    # A repair can leave a unit more than a ramp outside its range. It then heads for the range.
    return was_on * np.clip(power, params.P_min - params.RU, params.P_max + params.RD)


def _recent(series: Linear, past: np.ndarray, hours: int, skip: int = 0) -> Linear:
    """For each hour, the sum over `skip` to `hours` - 1 hours ago, reaching back into `past`."""
    ends = np.arange(len(series)) + 1
    before = np.concatenate([[0.0], np.cumsum(past[::-1])])
    reach = np.clip([skip - ends, max(hours, skip) - ends], 0, len(past))
    windows = [total(series[max(end - hours, 0) : max(end - skip, 0)]) for end in ends.tolist()]
    return np.array(windows) + (before[reach[1]] - before[reach[0]])


def _lagged(series: Linear, weights: np.ndarray) -> Linear:
    """For each hour and unit, the sum of `weights[lag]` times the entry of `lag` hours before."""
    sums = np.zeros(series.shape, object)
    for lag, row in enumerate(weights):
        units = row > 0
        sums[lag:, units] += row[units] * series[: len(series) - lag, units]
    return sums
