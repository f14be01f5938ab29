import functools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from processes import autoregression, dataset
from scipy import stats

import jaxsafe
from jaxsafe import detection
from jaxsafe.detection import tuning
from jaxsafe.detection.detectors.quantile_network import quantile_loss
from jaxsafe.detection.detectors.riqn import truth_share

KEY = jax.random.key(0)
SMALL = {
    "riqn": {"ensemble": 1, "width": 8, "updates": 60, "samples": 4, "stretch": 4, "horizon": 2},
    "gaussian": {"ensemble": 2, "width": 8, "updates": 60},
    "innovations": {"ensemble": 1, "width": 8, "updates": 60},
    "knn": {"transitions": 128},
}


def episodes(seed):
    return dataset(*autoregression(seed, 256, 12))


@functools.cache
def fitted(name):
    return detection.fit(name, episodes(0), **SMALL.get(name, {}))


@pytest.mark.parametrize("name", detection.DETECTORS)
def test_each_detector_notices_a_fault_names_it_and_survives_a_file(name, tmp_path):
    detector, (obs, action) = fitted(name), autoregression(1, 256, 12)
    obs[:, 7:, 1] += 12 * np.random.default_rng(2).normal(size=(256, 6))
    faulty = dataset(obs, action)
    scores, usual = detector.score(faulty), detector.score(episodes(3))
    assert detection.matched_auroc(scores.total, usual.total, 6).value > 0.9
    before = detection.matched_auroc(scores.total, usual.total, 0, window=6)
    assert before.value == pytest.approx(0.5, abs=0.06)
    assert np.mean(scores.sensors[:, -1].argmax(axis=1) == 1) > 0.8

    jaxsafe.save_detector(tmp_path / "saved.npz", detector)
    again = jaxsafe.load_detector(tmp_path / "saved.npz")
    np.testing.assert_array_equal(again.score(faulty).sensors, scores.sensors)


def test_step_change_and_the_shared_settings_by_hand():
    played = dataset(
        [[[0, 0], [1, -3], [1, 3], [0, 0]], [[0, 0], [np.nan, 0], [0, 0], [0, 0]]], lengths=[2, 1]
    )
    sound = played.select([0])
    plain = detection.fit("step_change", sound).score(played).total
    np.testing.assert_array_equal(plain[0], [2, 3, np.nan])
    assert 1e12 < plain[1, 0] < np.inf
    other = detection.fit("step_change", sound, over_sensors="max", half_life=1)
    np.testing.assert_allclose(other.score(sound).total[0, :2], [3, (0.5 * 3 + 6) / 1.5])


@pytest.mark.parametrize("continuous", [False, True])
def test_the_linear_detector_finds_the_true_errors(continuous):
    def played(seed):
        obs, action = autoregression(seed, 256, 12)
        return dataset(obs, action[..., None].astype(np.float32) if continuous else action)

    fresh, (obs, action) = played(1), autoregression(1, 256, 12)
    errors = obs[:, 1:] - 0.7 * obs[:, :-1] - action[..., None] * [1, 0, 0]
    found = detection.fit("linear", played(0)).score(fresh).sensors
    assert np.abs(np.sqrt(found) - np.abs(errors)).mean() < 0.06


def test_padding_is_not_learned():
    obs, action = autoregression(0, 256, 12)
    lengths = np.random.default_rng(0).integers(1, 13, 256)
    garbled = np.where(np.arange(13)[:, None] <= lengths[:, None, None], obs, 1e3)
    for name in ("window", "riqn", "innovations"):
        first, second = (
            detection.fit(name, dataset(x, action, lengths), **SMALL.get(name, {})).weights
            for x in (obs, garbled)
        )
        jax.tree.map(np.testing.assert_array_equal, first, second)


def test_the_window_notices_noise_that_only_changes_its_colour():
    def noise(seed, onset):
        obs = np.random.default_rng(seed).normal(size=(128, 49, 1))
        for t in range(onset + 1, 49):
            obs[:, t] = 0.95 * obs[:, t - 2] + np.sqrt(1 - 0.95**2) * obs[:, t]
        return dataset(obs)

    def area(name):
        detector = detection.fit(name, noise(0, 48))
        return detection.matched_auroc(
            *(detector.score(noise(*x)).total for x in [(1, 8), (2, 48)]), 24
        )

    assert area("window").value > 0.95
    assert area("linear").value == pytest.approx(0.5, abs=0.08)


def test_the_quantile_loss_and_the_schedules_by_hand():
    errors = jnp.array([2.0, -2.0, 0.5])
    np.testing.assert_allclose(quantile_loss(errors, 0.9), [1.8, 0.2, 0.45], rtol=1e-5)
    np.testing.assert_allclose(quantile_loss(errors, 0.9, 1.0), [1.35, 0.15, 0.1125], rtol=1e-5)
    progress = jnp.array([0, 100, 3000]) / 3000
    np.testing.assert_allclose(truth_share("linear", progress), [1, 1 - 100 / 6000, 0.5])
    np.testing.assert_allclose(
        truth_share("exponential", progress), [1, 0.997**100, 0.5], rtol=1e-4
    )


def skewed(seed, high):
    """x' = 0.6 x + an exponential draw, tripled unless the x before was above `high`."""
    rng = np.random.default_rng(seed)
    obs, scale = np.zeros((400, 33, 1)), np.zeros((400, 32, 1))
    for t in range(32):
        scale[:, t] = np.where(obs[:, max(t - 1, 0)] > high, 1, 3)
        obs[:, t + 1] = 0.6 * obs[:, t] + scale[:, t] * rng.exponential(size=(400, 1))
    return obs, scale


@pytest.mark.parametrize(
    ("high", "settings"),
    [
        (np.inf, {"recurrent": False, "width": 32, "updates": 600, "stretch": 8}),
        pytest.param(4, {}, marks=pytest.mark.slow),
    ],
)
def test_riqns_quantiles_are_calibrated(high, settings):
    detector = detection.fit("riqn", dataset(skewed(0, high)[0]), ensemble=1, **settings)
    (obs, scale), levels = skewed(1, high), np.array([0.1, 0.25, 0.5, 0.75, 0.9])
    quantiles = jax.vmap(detector.quantiles, (0, None))(obs[:, :-1], levels)[..., 0]
    true_levels = stats.expon.cdf(quantiles, 0.6 * obs[:, :-1], scale)
    for regime in np.unique(scale):
        np.testing.assert_allclose(
            true_levels[scale[..., 0] == regime].mean(axis=0), levels, atol=0.06
        )


@pytest.mark.slow
def test_riqn_compares_a_reading_with_the_forecast_from_a_horizon_before():
    def walk(seed):
        return np.cumsum(5 + np.random.default_rng(seed).normal(size=(200, 25, 1)), axis=1)

    detector = detection.fit(
        "riqn", dataset(walk(0)), ensemble=1, horizon=4, schedule="none", updates=500
    )
    distance = detector.score(dataset(walk(1))).total * float(detector.weights["usual"][0])
    # Two independent walks of h steps lie 2 sqrt(h / pi) apart on average.
    expected = 2 * np.sqrt(np.minimum(np.arange(1, 13), 4) / np.pi)
    np.testing.assert_allclose(distance.mean(axis=0)[:12], expected, rtol=0.15)


def test_an_alarm_keeps_its_false_alarm_rate_and_names_the_culprit(tmp_path):
    detector = fitted("linear")
    alarm = detection.calibrate(
        detector, dataset(*autoregression(4, 2048, 12)), false_alarm_rate=0.1
    )
    jaxsafe.save_detector(tmp_path / "alarm.npz", alarm)
    alarm, (obs, action) = (
        jaxsafe.load_detector(tmp_path / "alarm.npz"),
        autoregression(5, 2048, 12),
    )
    assert (
        0.07 < alarm.signals(detector.score(dataset(obs, action))).fired.any(axis=1).mean() < 0.13
    )

    obs[:, 7:, 2] += 30
    signals = alarm.signals(detector.score(dataset(obs, action)))
    assert signals.fired[:, 6].all()
    assert (signals.culprit[:, 6] == 2).mean() > 0.99
    state = alarm.init(KEY, obs[0, 0])
    for t in range(12):
        signal, state = jax.jit(detection.Alarm.step)(
            alarm, KEY, state, action[0, t], obs[0, t + 1]
        )
        assert signal.level == pytest.approx(signals.level[0, t], rel=1e-4)


def test_the_false_alarm_rate_holds_where_scores_seldom_stand_out():
    """These steps are 1 or 2 long, so none is a whole standard deviation above the mean."""

    def played(seed):
        rng = np.random.default_rng(seed)
        sizes = 1 + (rng.random((1024, 13, 1)) < 0.8) + rng.normal(0, 0.01, (1024, 13, 1))
        return dataset(sizes.cumsum(axis=1))

    alarm = detection.calibrate(detection.fit("step_change", played(0)), played(1))
    assert 0.02 < alarm.signals(alarm.detector.score(played(2))).fired.any(axis=1).mean() < 0.08


def test_a_threshold_from_few_episodes_is_not_flattered_by_their_own_statistics():
    rng = np.random.default_rng(0)

    def scores(count):
        squares = rng.normal(size=(count, 200, 1)).astype(np.float32) ** 2
        return detection.Score(squares[..., 0], squares)

    detector = detection.fit("step_change", dataset(np.zeros((2, 3, 1))))
    alarms = [detection.calibrate(detector, scores(19), false_alarm_rate=0.1) for _ in range(100)]
    rates = [alarm.signals(scores(19)).fired.any(axis=1).mean() for alarm in alarms]
    assert np.mean(rates) == pytest.approx(0.1, abs=0.035)


@pytest.mark.parametrize(
    ("offset", "unit"), [(-50, 1), (-3, 1), (-1e5, 1), (1e5, 1), (-1e-7, 1e-9), (-1e12, 1e10)]
)
def test_an_alarm_takes_any_real_scores(offset, unit, tmp_path):
    rng = np.random.default_rng(0)

    def scores(rise):
        sensors = rng.normal(size=(1000, 20, 2))
        sensors[:, 10:, 1] += rise
        sensors = (offset + unit * sensors).astype(np.float32)
        return detection.Score(sensors.mean(axis=-1), sensors)

    detector = detection.fit("step_change", dataset(np.zeros((2, 3, 2))))
    jaxsafe.save_detector(tmp_path / "a.npz", detection.calibrate(detector, scores(0)))
    alarm = jaxsafe.load_detector(tmp_path / "a.npz")
    assert 0.02 < alarm.signals(scores(0)).fired.any(axis=1).mean() < 0.08
    signals = alarm.signals(scores(8))
    assert signals.fired[:, 10:12].any(axis=1).mean() > 0.99
    assert (signals.culprit[:, 10] == 1).mean() > 0.95
    # A score far below the nominal ones is no anomaly, and does not blind the alarm.
    odd = jax.tree.map(np.array, scores(8))
    odd.total[:, 0] = odd.sensors[:, 0] = -np.inf
    fired = alarm.signals(odd).fired
    assert (fired[:, 0].any(), fired[:, 10:].any(axis=1).all()) == (False, True)


def test_a_stored_alarm_of_format_1_opens():
    """It holds step_change with a threshold of 2, and scores that are typically 1."""
    alarm = jaxsafe.load_detector(Path(__file__).with_name("format_1.npz"))
    signal, _ = alarm.step(KEY, alarm.init(KEY, jnp.zeros(2)), 0, jnp.array([0.0, 200.0]))
    assert (signal.fired, signal.culprit) == (True, 1)
    assert signal.level == pytest.approx(np.log(101) - 1)


def test_mistakes_name_their_cause(tmp_path):
    played = episodes(0)
    jaxsafe.save_dataset(tmp_path / "data.npz", played)
    jaxsafe.save_detector(tmp_path / "whole.npz", fitted("linear"))
    with np.load(tmp_path / "whole.npz") as stored:
        np.savez(tmp_path / "part.npz", **{n: x for n, x in stored.items() if "error" not in n})
    mistakes = {
        "Did you mean 'riqn'": lambda: detection.fit("RIQN", played),
        "horizon: should be greater": lambda: detection.fit("riqn", played, horizon=0),
        "not finite": lambda: detection.fit("linear", dataset(np.full((2, 3, 1), np.nan))),
        r"shape \(3,\), not \(2,\)": lambda: fitted("linear").init(KEY, jnp.zeros(2)),
        "at least 999 nominal": lambda: detection.calibrate(
            fitted("linear"), played, false_alarm_rate=1e-3
        ),
        "data.npz: is no whole detector": lambda: jaxsafe.load_detector(tmp_path / "data.npz"),
        "part.npz: .* lacks 'error'": lambda: jaxsafe.load_detector(tmp_path / "part.npz"),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(jaxsafe.InputError, match=message):
            mistake()


def test_tuning_smooths_a_weak_score_and_keeps_what_it_is_told_to():
    """One squared error says little about a small, lasting fault, and an average says more."""
    detector, spare = fitted("linear"), dataset(*autoregression(4, 128, 100))
    assert detection.tune(detector, spare).settings.half_life >= 2
    kept = detection.tune(detector, spare, keep=["half_life"])
    assert kept.settings.half_life == 0
    smooth = detection.fit("linear", episodes(0), half_life=5).score(spare).sensors
    np.testing.assert_allclose(tuning._smoothed(detector.score(spare).sensors, 5), smooth, 1e-4)


@pytest.mark.heavy
def test_innovations_find_a_small_bias_under_sensor_noise_that_hides_it_from_one_step():
    def played(seed, bias=0.0):
        rng, state = np.random.default_rng(seed), np.zeros((128, 81, 2))
        action = rng.normal(size=(128, 80, 1))
        for t in range(80):
            state[:, t + 1] = 0.9 * state[:, t] + action[:, t]
        state[:, 31:, 0] += bias
        return dataset(state + rng.normal(size=state.shape), action.astype(np.float32))

    def area(name, **settings):
        detector = detection.fit(name, played(0), updates=200, ensemble=1, width=8, **settings)
        faulty, usual = (detector.score(x).total for x in (played(1, 0.7), played(2)))
        return detection.matched_auroc(faulty, usual, 30).value

    assert area("innovations") > max(0.75, area("gaussian", half_life=20) + 0.05)
