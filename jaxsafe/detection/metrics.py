"""How well scores tell anomalous steps from nominal ones.

Scores are `[episodes, steps]`, with step t in column t - 1 and NaN past an episode's end.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy import stats

Scores = Float[np.ndarray, "episodes steps"]
Onsets = Int[np.ndarray, "*episodes"] | int

#: Steps after the onset that the matched AUROC covers.
WINDOW = 50
_Z = float(stats.norm.ppf(0.975))


class Estimate(NamedTuple):
    """A figure with its 95% interval. All three are NaN where there is nothing to count."""

    value: float
    low: float
    high: float


UNKNOWN = Estimate(np.nan, np.nan, np.nan)


def proportion(events: Bool[np.ndarray | Array, " trials"]) -> Estimate:
    """The share of true entries, with Wilson's interval."""
    if not (count := len(events)):
        return UNKNOWN
    share, prior = float(np.mean(events)), _Z**2 / count
    centre = (share + prior / 2) / (1 + prior)
    radius = float(np.sqrt(prior * share * (1 - share) + prior**2 / 4)) / (1 + prior)
    return Estimate(share, centre - radius if share else 0.0, centre + radius if share < 1 else 1.0)


def median(values: np.ndarray | Array) -> float:
    """NaN for no values."""
    return float(np.median(values)) if len(values) else np.nan


def _since_onset(scores: Scores, onsets: Onsets) -> Int[np.ndarray, "episodes steps"]:
    steps = 1 + np.arange(scores.shape[1])
    return steps - np.broadcast_to(onsets, len(scores))[:, None]


def _beaten(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """How many of `others` lie below each score, with ties as halves."""
    others = np.sort(others)
    return (np.searchsorted(others, scores) + np.searchsorted(others, scores, "right")) / 2


def matched_auroc(
    anomalous: Scores, nominal: Scores, onsets: Onsets, window: int = WINDOW
) -> Estimate:
    """The chance that an anomalous episode outscores a nominal one at the same step.

    It pools all such pairs in the `window` steps after each anomalous episode's onset. Ties count
    half, so chance is 0.5 whatever time does to the scores. The interval takes whole episodes as
    the independent units.
    """
    elapsed = _since_onset(anomalous, onsets)
    counted = (elapsed > 0) & (elapsed <= window) & ~np.isnan(anomalous)
    # For each episode on either side: the pairs that the anomalous side wins, and all its pairs.
    ours, theirs = np.zeros((2, len(anomalous))), np.zeros((2, len(nominal)))
    for step in np.flatnonzero(counted[:, : nominal.shape[1]].any(axis=0)):
        rows, rivals = counted[:, step], ~np.isnan(nominal[:, step])
        high, low = anomalous[rows, step], nominal[rivals, step]
        ours[0, rows] += _beaten(high, low)
        ours[1, rows] += len(low)
        theirs[0, rivals] += len(high) - _beaten(low, high)
        theirs[1, rivals] += len(high)
    wins, pairs = ours.sum(axis=1).tolist()
    if not pairs:
        return UNKNOWN
    area = wins / pairs
    squares = sum(np.sum((side[0] - area * side[1]) ** 2) for side in (ours, theirs))
    radius = _Z * float(np.sqrt(squares)) / pairs
    return Estimate(area, max(area - radius, 0.0), min(area + radius, 1.0))


def within_episode_auc(scores: Scores, onsets: Onsets) -> float:
    """Danesh and Fern's figure: each episode's steps after the onset against those before it.

    It largely measures time, so read it beside its value on nominal episodes with the same
    onsets. Episodes that lack either kind of step are left out.
    """
    areas = []
    for row, elapsed in zip(scores, _since_onset(scores, onsets), strict=True):
        late, early = (row[side & ~np.isnan(row)] for side in (elapsed > 0, elapsed <= 0))
        if len(late) and len(early):
            areas.append(_beaten(late, early).mean() / len(early))
    return float(np.mean(areas)) if areas else np.nan
