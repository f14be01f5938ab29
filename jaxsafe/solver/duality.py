"""A bound from a linear program that the solver has not finished."""

from typing import Any

import numpy as np


def dual_bound(programme: Any, prices: np.ndarray, is_by_column: bool) -> float:
    """The most that a HiGHS `programme` can give if its rows are priced in place of being kept.

    Any `prices` give a valid bound. It is infinite if they leave a gain on an unlimited variable.
    """
    lows, highs = np.array(programme.row_lower_), np.array(programme.row_upper_)
    prices = np.where(np.isfinite(np.where(prices > 0, highs, lows)), prices, 0)
    matrix = programme.a_matrix_
    inner = np.array(matrix.index_, int)
    outer = np.repeat(np.arange(len(matrix.start_) - 1), np.diff(matrix.start_))
    rows, columns = (inner, outer) if is_by_column else (outer, inner)
    paid = np.bincount(columns, prices[rows] * matrix.value_, programme.num_col_)
    gains = programme.col_cost_ - paid
    most = _most(prices, lows, highs) + _most(gains, programme.col_lower_, programme.col_upper_)
    return np.inf if np.isnan(most) else float(programme.offset_ + most)


def _most(weights: np.ndarray, lows: Any, highs: Any) -> float:
    return float(weights @ np.where(weights > 0, highs, np.where(weights < 0, lows, 0)))
