"""Bootstrap intervals."""

from typing import Any, NamedTuple

import numpy as np

_RESAMPLES = 2_000


class Interval(NamedTuple):
    mean: Any
    low: Any
    high: Any


def bootstrap(samples: np.ndarray) -> Interval:
    """The mean over the first axis, and its 95% percentile interval. One sample has none."""
    count, mean = len(samples), samples.mean(axis=0)
    if count == 1 or not np.isfinite(mean).all():
        return Interval(mean, *np.full((2, *np.shape(mean)), np.nan))
    weights = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    return Interval(mean, *np.percentile(weights @ samples / count, [2.5, 97.5], axis=0))
