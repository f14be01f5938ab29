import numpy as np
import pytest
from scipy import stats

from jaxsafe.detection import matched_auroc, within_episode_auc
from jaxsafe.detection.metrics import proportion

NAN = np.nan


def test_matched_auroc_by_hand():
    anomalous = np.array([[9, 3, 5, 0], [9, 1, NAN, NAN]])
    nominal = np.array([[0, 1, 6, 9], [0, 2, 4, 9], [0, 4, NAN, NAN]])
    # At steps 2 and 3, the first wins 1 of 2, 2 of 2 and 0 of 1. The second ties once, at step 2.
    assert matched_auroc(anomalous, nominal, 1, window=2).value == (0.5 + 1 + 0 + 0.5) / 6
    # With its own onset of 0, the second wins step 1 against all three.
    second = 0.75 + 0.5 + 0.5
    assert matched_auroc(anomalous, nominal, np.array([1, 0]), 2).value == (1.5 + second) / 6
    assert np.isnan(matched_auroc(anomalous, nominal, 4).value)


def test_early_endings_do_not_bias_the_auroc():
    rng, steps = np.random.default_rng(3), np.arange(50)
    high, low = rng.normal(size=(2, 2_500, 50))
    # Half of the faults are plain, and end their episodes at once. The others do nothing.
    high[::2] = np.where(steps < 2, 99, NAN)
    assert matched_auroc(high, low, 0).value == pytest.approx(0.75, abs=0.01)
    # With no fault, scores rise towards an episode's end, whenever that is.
    left = rng.integers(1, 60, (2, 2_500, 1)) - steps
    first, second = np.where(left > 0, -left, NAN)
    assert matched_auroc(first, second, 0).value == pytest.approx(0.5, abs=0.02)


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
