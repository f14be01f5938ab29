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
# An anomalous episode meets no more nominal ones than this; beyond it, they take turns.
_MOST_RIVALS = 2_048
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

    Each pair of episodes is compared over the steps that both have in the `window` after the
    onset, and all pairs weigh the same. So an episode that a fault ends early counts as much as
    any. Ties count half, and chance is 0.5 whatever time does to the scores. The interval takes
    whole episodes as the independent units.
    """
    anomalous, nominal = np.asarray(anomalous), np.asarray(nominal)
    width = min(anomalous.shape[1], nominal.shape[1])
    columns = np.broadcast_to(onsets, len(anomalous))[:, None] + np.arange(min(window, width))
    is_inside, columns = (columns >= 0) & (columns < width), columns.clip(0, width - 1)
    highs = np.where(is_inside, np.take_along_axis(anomalous, columns, axis=1), np.nan)
    by_step, count = np.ascontiguousarray(nominal.T), min(len(nominal), _MOST_RIVALS)
    # For each episode on either side: the pairs that the anomalous side wins, and all its pairs.
    ours, theirs = np.zeros((2, len(anomalous))), np.zeros((2, len(nominal)))
    for row in np.flatnonzero(~np.isnan(highs).all(axis=1)):
        rivals = (
            np.s_[:] if count == len(nominal) else (row * count + np.arange(count)) % len(nominal)
        )
        is_there = ~np.isnan(highs[row])
        high, low = highs[row, is_there, None], by_step[columns[row, is_there]][:, rivals]
        above, level, shared = (x.sum(axis=0) for x in (high > low, high == low, low == low))
        results = np.stack([(above + level / 2) / np.maximum(shared, 1), shared > 0])
        ours[:, row] = results.sum(axis=1)
        theirs[:, rivals] += results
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
