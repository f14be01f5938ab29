"""Detectors that users bring: subclasses in JAX, and objects with `fit` and `score`."""

import runpy
import threading
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from processes import autoregression, dataset
from sklearn.covariance import EllipticEnvelope
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxsafe
from jaxsafe import InputError, detection

pytestmark = pytest.mark.usefixtures("clean_registry")
KEY = jax.random.key(0)
EXAMPLE = Path(__file__).parents[2] / "examples" / "own_detector.py"
MEANS = []
RAW = {"features": "observation", "standardise": False}


class Distance:
    def fit(self, x):
        assert not hasattr(self, "mean"), "An earlier fit must not reach this one."
        self.mean = x.mean(axis=0)
        MEANS.append(self.mean)

    def score(self, x):
        assert np.isfinite(x).all()
        return np.abs(x - self.mean).sum(axis=1)


class Jump(detection.Detector):
    class settings_model(detection.DetectorSettings):
        clip: float = np.inf

    def learn(self, episodes, key):
        return {"scale": {"all": 2.0}, "order": np.array([0, 1])}

    def surprise(self, key, memory, before, command, after):
        jump = jnp.abs(after - before)[self.weights["order"]]
        return jump * self.weights["scale"]["all"], memory


def test_a_host_detector_by_hand_on_a_record_and_step_by_step():
    # The second episode's padding is not learned: the mean of the three rows is (2, 1).
    nominal = dataset([[[0, 0], [1, 0], [3, 3]], [[9, 9], [2, 0], [50, 50]]], lengths=[2, 1])
    kind = detection.host_detector(Distance())
    detector = detection.fit(kind, nominal, half_life=1, **RAW)
    detection.fit(kind, dataset([[[7, 7], [7, 7]]]), **RAW)  # Which must not reach the first.
    expected = [[2, (0.5 * 2 + 3) / 1.5], [1, np.nan]]
    np.testing.assert_allclose(detector.score(nominal).total, expected, 1e-6)

    state, action = detector.init(KEY, nominal.obs[0, 0]), nominal.action[0, 0]
    for obs, total in zip(nominal.obs[0, 1:], expected[0], strict=True):
        score, state = detector.step(KEY, state, action, obs)
        assert score.total == pytest.approx(total)
    assert detector.step(KEY, state, action, jnp.array([np.nan, 0]))[0].total > 1e12


def test_rows_are_standardised_transitions_and_only_scores_of_sensors_name_one():
    class EachSensor(Distance):
        def score(self, x):
            return np.abs(x[:, :3])

    nominal, (obs, action) = dataset(*autoregression(0, 64, 12)), autoregression(1, 64, 12)
    obs[:, 7:, 1] += 50
    for model, culprit in [(Distance(), -1), (EachSensor(), 1)]:
        detector = detection.fit(detection.host_detector(model), nominal)
        assert not hasattr(model, "mean")
        assert len(MEANS[-1]) == 2 * obs.shape[2] + detector.layout.commands
        np.testing.assert_allclose(MEANS[-1], 0, atol=1e-5)
        signals = detection.calibrate(detector, nominal).signals(
            detector.score(dataset(obs, action))
        )
        assert signals.fired[:, 6:].any(axis=1).all()
        assert (signals.culprit[:, 6:][signals.fired[:, 6:]] == culprit).mean() > 0.95


def pyod_model():
    return pytest.importorskip("pyod.models.knn").KNN()


@pytest.mark.parametrize(
    "make",
    [
        GaussianMixture,
        lambda: make_pipeline(StandardScaler(), EllipticEnvelope(random_state=0)),
        lambda: LocalOutlierFactor(novelty=True),
        pytest.param(pyod_model, marks=pytest.mark.slow),
    ],
)
def test_library_models_score_strange_steps_higher(make):
    nominal, (obs, action) = dataset(*autoregression(0, 32, 12)), autoregression(1, 32, 12)
    obs[:, 7:, 1] += 50
    detector = detection.fit(detection.host_detector(make), nominal, features="observation")
    total = detector.score(dataset(obs, action)).total
    assert total[:, 6:].min() > total[:, :6].max()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ECOD", "COPOD"])
def test_a_ranking_model_scores_each_row_as_pyod_scores_it_alone(name):
    model = getattr(pytest.importorskip(f"pyod.models.{name.lower()}"), name)
    (usual, usual_action), (obs, action) = autoregression(0, 32, 12), autoregression(1, 8, 12)
    obs[:, 7:, 1] += 50
    obs[:, 9:, 0] -= 50
    for readings in (usual, obs):
        readings[..., 2] = readings[..., 2].round()  # Ties.
    kind = detection.host_detector(model)
    detector = detection.fit(kind, dataset(usual, usual_action), half_life=0, **RAW)
    peer = model().fit(usual[:, 1:].reshape(-1, usual.shape[-1]))
    alone = [[peer.decision_function(row[None])[0] for row in episode[1:]] for episode in obs]
    np.testing.assert_allclose(detector.score(dataset(obs, action)).total, alone, 1e-5)


def test_a_registered_detector_survives_a_file_which_names_no_code(tmp_path):
    nominal, path = dataset([[[0, 0], [1, -3]]]), tmp_path / "jump.npz"
    with pytest.raises(InputError, match="Jump is not registered"):
        jaxsafe.save_detector(path, detection.fit(Jump, nominal))
    for _ in range(2):
        detection.register("my-jump", Jump)
    jaxsafe.save_detector(path, detection.fit("my-jump", nominal))
    assert jaxsafe.load_detector(path).score(nominal).sensors.tolist() == [[[2, 6]]]
    assert jaxsafe.load_detector(path).settings.clip == np.inf
    del detection.DETECTORS["my-jump"]
    with pytest.raises(InputError, match=r"jump\.npz: No detector is named 'my-jump'.*--import"):
        jaxsafe.load_detector(path)
    with pytest.raises(InputError, match="no pickle"):
        jaxsafe.save_detector(path, detection.fit(detection.host_detector(Distance), nominal))


def test_mistakes_name_their_cause():
    nominal = dataset(*autoregression(0, 8, 12))

    def scoring(score, **members):
        return detection.host_detector(type("Mine", (Distance,), {"score": score, **members})())

    def locking(self):
        self.lock = threading.Lock()

    class NoPair(Jump):
        def surprise(self, key, memory, before, command, after):
            return after

    for kind, cause in [
        (lambda: scoring(lambda self, x: x.sum()), r"shape \(\) for 64 rows"),
        (lambda: scoring(lambda self, x: x[:, 0].cumsum()), "their order"),
        (lambda: scoring(lambda self, x: np.abs(x - x.mean(axis=0)).sum(axis=1)), "other rows"),
        (lambda: scoring(lambda self, x: (x[:, 0] - x[:, 0].min()) / np.ptp(x)), "other rows"),
        (lambda: scoring(Distance.score, __init__=locking), "cannot be copied"),
        (lambda: detection.host_detector(LocalOutlierFactor()), "novelty=True"),
        (lambda: detection.host_detector(StandardScaler()), "StandardScaler lacks"),
        (Distance, "host_detector"),
        (lambda: detection.Detector, "needs the method learn"),
        (lambda: NoPair, r"pair \(score, memory\)"),
    ]:
        with pytest.raises(InputError, match=cause):
            detection.fit(kind(), nominal).score(nominal)
    for name in ("RIQN", "none", "a.b", "../up", ""):
        with pytest.raises(InputError, match="name"):
            detection.register(name, Jump)


@pytest.mark.slow
def test_the_example():
    report = runpy.run_path(str(EXAMPLE))["main"]().report
    for name in ("change-size", "mahalanobis"):
        assert report["matched_auroc"][name]["noise"] > 0.9
        assert report["nominal_control"][name]["matched_auroc"] == pytest.approx(0.5, abs=0.04)
        assert 0.02 < report["false_alarm_rate"][name] < 0.08
    assert np.isnan(report["culprit_rate"]["mahalanobis"]["noise"])
    assert report["culprit_rate"]["change-size"]["noise"] > 0.9
