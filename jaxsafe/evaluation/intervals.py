"""95% intervals over seeds."""

from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from jaxsafe.detection.metrics import share_interval


class Interval(NamedTuple):
    mean: Any
    low: Any
    high: Any


def mean_interval(samples: np.ndarray, least: float = -np.inf, most: float = np.inf) -> Interval:
    """The mean over the first axis, with Student's interval, cut off at `least` and `most`.

    Samples that are all alike say nothing of their spread, so they have none.
    """
    count, mean = len(samples), samples.mean(axis=0)
    if count == 1 or not np.isfinite(mean).all():
        return Interval(mean, *np.full((2, *np.shape(mean)), np.nan))
    error = np.where(np.ptp(samples, axis=0) > 0, samples.std(axis=0, ddof=1), np.nan) / count**0.5
    radius = stats.t.ppf(0.975, count - 1) * error
    return Interval(mean, np.maximum(mean - radius, least), np.minimum(mean + radius, most))


def rate_interval(rates: np.ndarray) -> Interval:
    """The mean of values from 0 to 1, with an interval that holds even if each is 0 or 1.

    On a fixed instance they are: a seed's policy is safe in every episode or in none.
    """
    mean = float(rates.mean())
    return Interval(mean, *(share_interval(mean, len(rates)) if len(rates) > 1 else [np.nan] * 2))
