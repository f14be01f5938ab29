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
    assert 186 <= covered <= 198


@pytest.mark.parametrize(
    ("episodes", "shift", "unnoticed"), [(10, 3, 0), (20, 4, 0), (50, 9, 0.03), (100, 4.5, 0.02)]
)
def test_the_interval_covers_the_truth_near_an_area_of_one(episodes, shift, unnoticed):
    """In the last cases, a few anomalous episodes look just like nominal ones."""
    rng, covered = np.random.default_rng(2), 0
    truth = (1 - unnoticed) * stats.norm.cdf(shift / np.sqrt(2)) + unnoticed / 2
    for _ in range(200):
        high, low = rng.normal(size=(2, episodes, 1))
        high += shift * (rng.random((episodes, 1)) >= unnoticed)
        _, least, most = matched_auroc(high, low, 0)
        covered += least <= truth <= most
    assert covered >= 188


def test_an_area_of_one_or_none_has_an_interval():
    """Twenty wins out of twenty rule out a chance p with p²⁰ < 0.025."""
    high, low, least = np.ones((20, 3)), np.zeros((50, 3)), 0.025 ** (1 / 20)
    assert matched_auroc(high, low, 0) == pytest.approx((1, least, 1))
    assert matched_auroc(low, high, 0) == pytest.approx((0, 0, 1 - least))
    assert matched_auroc(high[:1], low, 0) == (1, 0, 1)


@pytest.mark.parametrize("hits", [0, 7, 64])
def test_proportions_have_wilsons_interval(hits):
    """Its ends are the chances from which the share lies 1.96 standard errors."""
    share, *ends = proportion(np.arange(64) < hits)
    assert ends[0] <= share == hits / 64 <= ends[1] > ends[0]
    for end in ends:
        assert abs(share - end) == pytest.approx(1.96 * np.sqrt(end * (1 - end) / 64), abs=1e-5)
