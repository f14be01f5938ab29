"""PyOD's ECOD and COPOD, with each row scored as if it came alone.

PyOD ranks a row among the training rows and the rest of its batch, so anomalies in one batch hide
each other. Calling it for each row would sort the training rows each time.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

#: How each model joins a column's left and right tail.
_TAILS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "pyod.models.ecod": np.maximum,
    "pyod.models.copod": lambda left, right: (left + right) / 2,
}


def tail_scorer(model: Any) -> Callable[[np.ndarray], np.ndarray] | None:
    """The score function of a fitted ECOD or COPOD, and None for any other model."""
    if (join := _TAILS.get(type(model).__module__)) is None:
        return None
    columns = np.sort(np.asarray(model.X_train, float).T)
    count, mean = columns.shape[1], columns.mean(axis=1)
    squares, cubes = (((columns.T - mean) ** power).sum(axis=0) for power in (2, 3))

    def score(rows: np.ndarray) -> np.ndarray:
        below, up_to = (
            np.transpose([c.searchsorted(x, side) for c, x in zip(columns, rows.T, strict=True)])
            for side in ("left", "right")
        )
        left, right = (-np.log((n + 1) / (count + 1)) for n in (up_to, count - below))
        # The sign of the third central moment, once the row has joined the training rows.
        shift = (rows - mean) / (count + 1)
        skew = np.sign(cubes + count * (count**2 - 1) * shift**3 - 3 * shift * squares)
        return np.maximum(left * (skew <= 0) + right * (skew >= 0), join(left, right)).sum(axis=1)

    return score
