"""Curved expenses in a linear program, never overstated, so that bounds hold."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from jaxsafe.solver.model import TYPICAL, Linear, Model, total

# A curve is understated by at most this share of its largest value, given enough pieces.
_TOLERANCE = 1e-5
_MOST_PIECES = 200


def _extremes(curve: Polynomial, low: float, high: float) -> np.ndarray:
    turns = np.clip(curve.deriv().trim().roots().real, low, high)
    return curve(np.array([low, high, *turns]))


def expense(
    model: Model, output: Linear, coefficients: np.ndarray, low: float, high: float, on: Linear = 1
) -> Linear:
    """The polynomial of `output`, lowest power first, for an objective that pushes it down.

    `output` lies in [low, high] where `on` is 1. Where `on` is 0, it and the result are 0.
    A convex curve takes tangent cuts; any other takes chords, and a binary for each.
    """
    curve = Polynomial(coefficients).trim()
    bends = _extremes(curve.deriv(2), low, high)
    size = np.abs(_extremes(curve, low, high)).max() or 1.0
    # On a piece of width w, a tangent at its end or its chord is off by at most bend · w² / 8.
    error_of_one = np.abs(bends).max() * (high - low) ** 2 / 8
    pieces = int(np.clip(np.ceil(np.sqrt(error_of_one / (_TOLERANCE * size))), 1, _MOST_PIECES))
    points = np.linspace(low, high, pieces + 1)
    heights, slopes = curve(points), curve.deriv()(points)
    if error_of_one == 0:
        return slopes[0] * output + (heights[0] - slopes[0] * low) * on

    on = np.broadcast_to(np.asarray(on, object), output.shape)
    if bends.min() >= 0:
        value = model.variables(output.shape, low=-np.inf, unit=size / TYPICAL)
        tangents = slopes * output[..., None] + (heights - slopes * points) * on[..., None]
        model.at_most(tangents, value[..., None])
        return value

    filled = model.variables((*output.shape, pieces), high=1)
    model.at_most(filled[..., 0], on)
    model.between(filled[..., 1:], model.binaries(filled[..., 1:].shape), filled[..., :-1])
    model.equal(output, low * on + total(np.diff(points) * filled, -1))
    overstated = max(bends.max(), 0) * ((high - low) / pieces) ** 2 / 8
    return (heights[0] - overstated) * on + total(np.diff(heights) * filled, -1)


class Pieces(NamedTuple):
    """The lines of several piecewise-linear curves, in order. Each curve has at least one."""

    #: The curve that each line belongs to.
    curve: np.ndarray
    begin: np.ndarray
    width: np.ndarray
    slope: np.ndarray
    #: The height of each curve where its first line begins.
    first_height: np.ndarray


def pieces(points: np.ndarray | None, lows: np.ndarray, highs: np.ndarray) -> Pieces:
    """The curves through `points[curve, point]`, cut or extended to run from `lows` to `highs`.

    A point is an output and its expense, and may be repeated. Without points every curve is 0.
    """
    if points is None:
        return Pieces(np.arange(len(lows)), lows, highs - lows, 0 * lows, 0 * lows)
    lines, heights = [], []
    for curve, (low, high) in enumerate(zip(lows, highs, strict=True)):
        x, y = points[curve, np.diff(points[curve, :, 0], prepend=-np.inf) > 0].T
        slopes = np.diff(y) / np.diff(x) if len(x) > 1 else np.zeros(1)
        bends = x[1:-1]
        edges = np.array([low, *bends[(bends > low) & (bends < high)], high])
        line = np.searchsorted(bends, edges[:-1], side="right")
        lines.append([np.full(len(line), curve), edges[:-1], np.diff(edges), slopes[line]])
        heights.append(y[line[0]] + slopes[line[0]] * (low - x[line[0]]))
    owner, begin, width, slope = np.concatenate(lines, axis=1)
    return Pieces(owner.astype(int), begin, width, slope, np.array(heights))


def parts(model: Model, lines: Pieces, periods: int) -> Linear:
    """Variables `[period, line]` for how far the output goes along each line.

    The lines of a convex curve fill in order by themselves; any other takes a binary at each bend.
    """
    filled = model.amounts((periods, len(lines.curve)), high=lines.width)
    for curve in np.unique(
        lines.curve[1:][(np.diff(lines.slope) < 0) & (np.diff(lines.curve) == 0)]
    ):
        own = lines.curve == curve
        width, slope = lines.width[own], lines.slope[own]
        size = abs(lines.first_height[curve]) + np.abs(width * slope).sum()
        # Rounding bends a straight curve a little, which is not worth a binary.
        if (width * (np.maximum.accumulate(slope) - slope)).sum() > _TOLERANCE * size:
            is_past = model.binaries((periods, len(width) - 1))
            model.at_most(width[:-1] * is_past, filled[:, own][:, :-1])
            model.at_most(filled[:, own][:, 1:], width[1:] * is_past)
    return filled
