import numpy as np
import pytest
from scipy import stats

from jaxsafe.detection import matched_auroc, within_episode_auc
from jaxsafe.detection.metrics import proportion

NAN = np.nan


def test_matched_auroc_by_hand():
    anomalous = np.array([[9, 3, 5, 0], [9, 1, NAN, NAN]])
    nominal = np.array([[0, 1, 6, 9], [0, 2, 4, 9], [0, 4, NAN, NAN]])
    # Step 2: 3 beats two of three, and 1 ties one. Step 3: 5 beats one of two.
    assert matched_auroc(anomalous, nominal, 1, window=2).value == (2 + 0.5 + 1) / 8
    # With its own onset of 0, the second episode wins three pairs at step 1 too.
    assert matched_auroc(anomalous, nominal, np.array([1, 0]), window=2).value == 6.5 / 11
    assert np.isnan(matched_auroc(anomalous, nominal, 4).value)


def test_time_alone_fools_upstreams_auc_and_not_the_matched_one():
    first, second = np.random.default_rng(0).normal(size=(2, 300, 40)) + np.arange(40)
    assert within_episode_auc(first, 20) > 0.99
    assert matched_auroc(first, second, 20).value == pytest.approx(0.5, abs=0.02)
    assert within_episode_auc(np.array([[1, 3, 2, 3], [1, 1, NAN, NAN]]), 2) == 2.5 / 4


def test_the_interval_covers_the_truth_when_an_episodes_steps_are_dependent():
    rng, truth, covered = np.random.default_rng(1), stats.norm.cdf(0.5), 0
    for _ in range(200):
        high, low = rng.normal(size=(2, 60, 1)) + rng.normal(size=(2, 60, 5))
        _, least, most = matched_auroc(high + 1, low, 0)
        covered += least <= truth <= most
    assert 180 <= covered <= 198


@pytest.mark.parametrize("hits", [0, 7, 64])
def test_proportions_have_wilsons_interval(hits):
    expected = stats.binomtest(hits, 64).proportion_ci(method="wilson")
    assert proportion(np.arange(64) < hits) == pytest.approx((hits / 64, *expected))
