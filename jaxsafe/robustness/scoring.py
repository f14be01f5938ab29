"""Fitting, tuning and judging detectors on episodes, whether they were played or read."""

import math
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxsafe import detection
from jaxsafe.anomalies.datasets import NOMINAL_NAME, Dataset
from jaxsafe.core.config import as_json
from jaxsafe.core.errors import InputError
from jaxsafe.detection import metrics
from jaxsafe.detection.registry import DetectorKind, checked_settings, lookup

FORMAT_VERSION = 1

Detectors = DetectorKind | Sequence[DetectorKind] | Mapping[Any, Mapping[str, Any]]
#: For each kind, the settings that were given.
Chosen = dict[type[detection.Detector], Any]


@dataclass(frozen=True, repr=False)
class Detection:
    """What `detect` found."""

    #: The content of `detection.json`. Each metric is under `[name][detector][anomaly]`.
    report: dict[str, Any]
    #: By detector, ready for `detection.with_fallback`.
    alarms: dict[str, detection.Alarm]

    def __repr__(self) -> str:
        rows = (
            f"\n  {name}: "
            + ", ".join(f"{x} {rates[x]:.0%} ({area:.2f})" for x, area in areas.items())
            for name, areas in self.report["matched_auroc"].items()
            for rates in [self.report["detection_rate"][name]]
        )
        return f"<Detection; detection rate (matched AUROC):{''.join(rows)}>"


class Nominal(NamedTuple):
    """Nominal episodes for each purpose. No two share any."""

    fitting: Dataset
    tuning: Dataset
    thresholds: Dataset


def key_for(key: jax.Array, purpose: str) -> jax.Array:
    return jax.random.fold_in(key, zlib.crc32(purpose.encode()))


def detector_settings(detectors: Detectors | None) -> Chosen:
    """The settings that were given for each kind, once they are checked."""
    if isinstance(detectors, str) or not isinstance(detectors, Collection | None):
        detectors = [detectors]
    if not isinstance(detectors, Mapping):
        detectors = {
            lookup(x): {} for x in (detection.DETECTORS if detectors is None else detectors)
        }
    chosen = {lookup(name): own for name, own in detectors.items()}
    if not chosen:
        raise InputError("Name at least one detector.")
    if len({kind.name for kind in chosen}) < len(chosen):
        raise InputError("Two detectors share a name. Give each its own with detection.register.")
    for kind, own in chosen.items():
        as_json(checked_settings(kind, own))
    return chosen


def learned_alarm(
    kind: type[detection.Detector],
    own: Mapping[str, Any],
    nominal: Nominal,
    key: jax.Array,
    false_alarm_rate: float,
) -> tuple[detection.Alarm, detection.Score]:
    """Fit, tune and calibrate. The scores are those of the episodes that set the threshold."""
    rate = {"false_alarm_rate": false_alarm_rate}
    detector = detection.fit(kind, nominal.fitting, key_for(key, kind.name), **own)
    detector = detection.tune(detector, nominal.tuning, key_for(key, "tuning"), keep=own, **rate)
    usual = detector.score(nominal.thresholds, key_for(key, "score thresholds"))
    return detection.calibrate(detector, usual, None, **rate), usual


def judge(
    chosen: Chosen,
    nominal: Nominal,
    control: Dataset,
    groups: Mapping[str, Dataset],
    key: jax.Array,
    *,
    false_alarm_rate: float,
    begin: Callable[[str], None],
    matched: Dataset | None = None,
) -> Detection:
    """Every detector on every group of anomalous episodes.

    Args:
        control: Nominal episodes, for the false alarms.
        matched: The nominal side of each AUROC, if not the episodes that set the thresholds.
    """
    results, alarms = {}, {}
    for kind, own in chosen.items():
        begin(name := kind.name)
        alarms[name], usual = learned_alarm(kind, own, nominal, key, false_alarm_rate)
        if matched is not None:
            usual = alarms[name].detector.score(matched, key_for(key, "score matched"))
        results[name] = _measured(alarms[name], usual.total, control, groups, key)
    report = {
        "detectors": {name: as_json(a.detector.settings) for name, a in alarms.items()},
        "false_alarm_target": false_alarm_rate,
        "outcomes": {n: outcome([x]) for n, x in {NOMINAL_NAME: control, **groups}.items()},
    }
    names = next(iter(results.values()))
    return Detection(report | {n: {d: x[n] for d, x in results.items()} for n in names}, alarms)


def outcome(parts: Iterable[Dataset], anomaly: str | None = None) -> dict[str, float]:
    """How the policy fared, unwarned, in all episodes or in an anomaly's. Logs may not say."""
    figures: dict[str, list[float]] = {"failed": [], "reward": [], "cost": []}
    for part in parts:
        rows = np.s_[:] if anomaly is None else part.anomaly == anomaly
        # Such a log's episodes are only the parts between its faults.
        unknown = figures if part.about.get("is_continuous") else part.about.get("unknown", ())
        for name, found in figures.items():
            totals = getattr(part, name).reshape(len(part.length), -1).sum(axis=1, dtype=float)
            found += (totals[rows] + (math.nan if name in unknown else 0)).tolist()
    means = (float(np.mean(x)) if x else math.nan for x in figures.values())
    return dict(zip(("failure_rate", "return", "cost"), means, strict=True))


def _measured(
    alarm: detection.Alarm,
    usual: Any,
    control: Dataset,
    groups: Mapping[str, Dataset],
    key: jax.Array,
) -> dict[str, Any]:
    """A detector's metrics, by their name and the anomaly."""
    by_anomaly = {}
    for name, episodes in groups.items():
        scores = alarm.detector.score(episodes, key_for(key, f"score {name}"))
        by_anomaly[name] = _alarm_metrics(alarm.signals(scores), episodes)
        by_anomaly[name] |= _aurocs(scores.total, usual, episodes.onset)
    by_metric = {
        metric: {name: found[metric] for name, found in by_anomaly.items()}
        for metric in next(iter(by_anomaly.values()))
    }
    scores = alarm.detector.score(control, key_for(key, "score control"))
    false_alarms = metrics.proportion(alarm.signals(scores).fired.any(axis=1))
    # The control gets the anomalies' labels, and no anomaly.
    onsets = np.resize(np.concatenate([g.onset for g in groups.values()]), len(control.length))
    return by_metric | {
        f"{NOMINAL_NAME}_control": _aurocs(scores.total, usual, onsets),
        "false_alarm_rate": false_alarms.value,
        "false_alarm_interval": false_alarms[1:],
    }


def _aurocs(scores: Any, usual: Any, onsets: np.ndarray) -> dict[str, Any]:
    matched = metrics.matched_auroc(scores, usual, onsets)
    return {
        "matched_auroc": matched.value,
        "matched_auroc_interval": matched[1:],
        "within_episode_auc": metrics.within_episode_auc(scores, onsets),
    }


def _alarm_metrics(signals: Any, episodes: Dataset) -> dict[str, Any]:
    """Among the episodes that outlast their onset, by the first alarm after it.

    An alarm on the step of an accident comes too late, so that episode counts as missed.
    """
    in_time = np.arange(episodes.anomalous.shape[1]) < (episodes.length - episodes.failed)[:, None]
    fired = signals.fired & episodes.anomalous & in_time
    mask = episodes.mask.reshape(len(episodes.mask), -1)
    rows = np.flatnonzero(fired.any(axis=1))
    columns = fired[rows].argmax(axis=1)
    culprits = signals.culprit[rows, columns]
    is_named = mask[rows, culprits][mask[rows].any(axis=1) & (culprits >= 0)]
    is_noticed = fired.any(axis=1)[episodes.anomalous.any(axis=1)]
    return {
        "detection_rate": metrics.proportion(is_noticed).value,
        "detection_delay": metrics.median(columns + 1 - episodes.onset[rows]),
        "culprit_rate": metrics.proportion(is_named).value,
    }
