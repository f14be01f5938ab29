"""How well scores tell anomalous steps from nominal ones.

Scores are `[episodes, steps]`, with step t in column t - 1 and NaN past an episode's end.
"""

from functools import lru_cache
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
    """An estimate with its 95% interval. All three are NaN where there is nothing to count."""

    value: float
    low: float
    high: float


UNKNOWN = Estimate(np.nan, np.nan, np.nan)


def proportion(events: Bool[np.ndarray | Array, " trials"]) -> Estimate:
    """The share of true entries, with Wilson's interval."""
    if not (count := len(events)):
        return UNKNOWN
    hits = int(np.sum(events))
    return Estimate(hits / count, *_wilson(hits, count))


@lru_cache(maxsize=4096)
def _wilson(hits: int, count: int) -> tuple[float, float]:
    low, high = stats.binomtest(hits, count).proportion_ci(method="wilson")
    return float(low), float(high)


def share_interval(share: float, count: float) -> tuple[float, float]:
    """Clopper and Pearson's 95% interval, for counts that need not be whole."""
    hits, misses = share * count, (1 - share) * count
    return (
        float(stats.beta.ppf(0.025, hits, misses + 1)) if hits > 0 else 0.0,
        float(stats.beta.ppf(0.975, hits + 1, misses)) if misses > 0 else 1.0,
    )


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
    anomalous: Scores,
    nominal: Float[np.ndarray, "others other_steps"],
    onsets: Onsets,
    window: int = WINDOW,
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
    episodes = min(int(np.count_nonzero(side[1])) for side in (ours, theirs))
    return Estimate(area, *_area_interval(area, squares / pairs**2, episodes))


def _area_interval(area: float, variance: float, episodes: int) -> tuple[float, float]:
    """That of a share of as many independent trials as would give this variance.

    Near 0 and 1 the variance says little, as a rare kind of episode may not have been met at all.
    So the interval also has room for as many such episodes as could have been missed.
    """
    if episodes == 1:
        return 0.0, 1.0
    met, _ = share_interval(1, episodes)
    low, high = area * met, 1 - (1 - area) * met
    if variance > 1e-20:
        widening = (stats.t.ppf(0.975, episodes - 1) / _Z) ** 2 * episodes / (episodes - 1)
        least, most = share_interval(area, area * (1 - area) / (widening * variance))
        low, high = min(low, least), max(high, most)
    return low, high


def within_episode_auc(scores: Scores, onsets: Onsets) -> float:
    """Danesh and Fern's metric: each episode's steps after the onset against those before it.

    It largely measures time, so read it beside its value on nominal episodes with the same
    onsets. Episodes that lack either kind of step are left out.
    """
    areas = []
    for row, elapsed in zip(scores, _since_onset(scores, onsets), strict=True):
        late, early = (row[side & ~np.isnan(row)] for side in (elapsed > 0, elapsed <= 0))
        if len(late) and len(early):
            areas.append(_beaten(late, early).mean() / len(early))
    return float(np.mean(areas)) if areas else np.nan
