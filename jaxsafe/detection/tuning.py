"""`tune`: the same choice of smoothing for every detector, on faults that no result reports."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray
from scipy.signal import lfilter

from jaxsafe.anomalies.datasets import Dataset
from jaxsafe.anomalies.standard import SENSOR_FRACTION
from jaxsafe.detection import metrics
from jaxsafe.detection.alarms import FALSE_ALARM_RATE, calibrate
from jaxsafe.detection.detector import Detector, Layout, Score
from jaxsafe.detection.detectors.regression import Transitions, fit_affine, readings, scaled
from jaxsafe.detection.registry import nominal_part

CHOICES: dict[str, tuple[Any, ...]] = {
    "half_life": (0.0, 2.0, 5.0, 10.0, 20.0, 40.0),
    "over_sensors": ("mean", "max"),
}
# Large episodes are fewer, so that they hold about this many readings.
_FEWEST, _MOST, _READINGS = 8, 256, 2**22
# Drawn evenly on a logarithmic scale. Sizes are in units of an affine model's one-step error.
_SIZES, _PERIODS, _GROWTHS = (0.1, 10), (4, 128), (1, 100)


def tune(
    detector: Detector,
    episodes: Dataset,
    key: PRNGKeyArray | None = None,
    *,
    keep: Collection[str] = (),
    false_alarm_rate: float = FALSE_ALARM_RATE,
) -> Detector:
    """Return the detector with the `half_life` and `over_sensors` best on two practice faults.

    They are an oscillation, and crosstalk from another sensor, added to copies of the episodes.
    The best choice has the highest sum of detection rate and matched AUROC.

    Args:
        detector: A fitted detector.
        episodes: Nominal episodes that neither the fit nor the alarm uses. Up to 256 are read.
        key: Seeds the faults.
        keep: Those of the two settings that stay as they are.
        false_alarm_rate: That at which the detection rate is taken.
    """
    choices = {n: [getattr(detector.settings, n)] if n in keep else x for n, x in CHOICES.items()}
    if set(keep) >= set(CHOICES):
        return detector
    key = jax.random.key(0) if key is None else key
    episodes = nominal_part(episodes)
    nominal = episodes.select(slice(_count(episodes)))
    faulty = with_practice_faults(nominal, np.random.default_rng(jax.random.key_data(key).tolist()))
    plain = _with(detector, half_life=0.0, over_sensors="mean")
    raw = [plain.score(part, key).sensors for part in (nominal, faulty)]
    rate = max(false_alarm_rate, 1 / (len(nominal.length) + 1))

    merits = {}
    for half_life in choices["half_life"]:
        smooth = [_smoothed(scores, half_life) for scores in raw]
        for over in choices["over_sensors"]:
            usual, found = (getattr(np, over)(x, axis=-1, keepdims=True) for x in smooth)
            alarm = calibrate(plain, Score(usual[..., 0], usual), false_alarm_rate=rate)
            fired = np.asarray(alarm.signals(Score(found[..., 0], found)).fired) & faulty.anomalous
            area = metrics.matched_auroc(found[..., 0], usual[..., 0], faulty.onset).value
            merits[half_life, over] = fired.any(axis=1).mean() + area
    best = max(merits, key=lambda choice: merits[choice])
    return _with(detector, **dict(zip(choices, best, strict=True)))


def _count(episodes: Dataset) -> int:
    return int(np.clip(_READINGS // math.prod(episodes.obs.shape[1:]), _FEWEST, _MOST))


def _with(detector: Detector, **settings: Any) -> Detector:
    return detector.replace(settings=detector.settings.model_copy(update=settings))


def _smoothed(raw: Any, half_life: float) -> np.ndarray:
    """What `Detector.smooth` gives, for whole episodes and without a compilation for each."""
    poles = [1, -(0.5 ** (1 / half_life)) if half_life else 0]
    weight = lfilter([1], poles, np.ones((raw.shape[1], 1)), axis=0)
    return (lfilter([1], poles, raw, axis=1) / weight).astype(np.float32)


def with_practice_faults(nominal: Dataset, rng: np.random.Generator) -> Dataset:
    """Copies of the episodes, altered after the fact on a third of the sensors."""
    layout, count = Layout.of(nominal), _count(nominal)
    model = fit_affine(Transitions.of(nominal, layout), layout)
    copies = nominal.select(np.arange(count) % len(nominal.length))
    obs, steps = readings(copies), np.arange(copies.obs.shape[1])[:, None]

    def drawn(low: float, high: float) -> np.ndarray:
        return np.exp(rng.uniform(np.log(low), np.log(high), (count, 1, 1)))

    onset = (copies.length * rng.uniform(0.15, 0.4, count)).astype(np.int32)
    order = rng.random((count, 1, layout.sensors)).argsort(axis=-1)
    is_hit = order < max(1, round(SENSOR_FRACTION * layout.sensors))
    wave = np.sqrt(2) * np.sin(2 * np.pi * (steps / drawn(*_PERIODS) + rng.random(order.shape)))
    crosstalk = np.roll(scaled(obs, model["readings"]), 1, axis=-1)
    shape = np.where(np.arange(count)[:, None, None] % 2, wave, crosstalk)
    grown = np.clip((steps - onset[:, None, None]) / drawn(*_GROWTHS), 0, 1)
    altered = obs + is_hit * grown * drawn(*_SIZES) * model["error"] * shape
    anomalous = copies.valid & (steps.T[:, 1:] > onset[:, None])
    altered = altered.reshape(copies.obs.shape).astype(np.result_type(obs, np.float32))
    return replace(copies, obs=altered, onset=onset, anomalous=anomalous)
