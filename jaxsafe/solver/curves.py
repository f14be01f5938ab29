"""Polynomial expenses in a linear programme, never overstated, so that bounds hold."""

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
