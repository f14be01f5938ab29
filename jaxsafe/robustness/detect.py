"""`detect`: fit detectors to a policy, and measure how well and how soon they notice anomalies."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxsafe import anomalies, detection
from jaxsafe.anomalies.benchmark import task_of
from jaxsafe.anomalies.datasets import NOMINAL_NAME, Dataset
from jaxsafe.anomalies.injection import array_space
from jaxsafe.core.config import as_json
from jaxsafe.core.env import Env
from jaxsafe.core.errors import InputError, whole_number
from jaxsafe.core.policy import PolicyLike
from jaxsafe.detection import alarms, metrics
from jaxsafe.detection.registry import DetectorKind, checked_settings, lookup
from jaxsafe.evaluation import conditions
from jaxsafe.reports.status import counting
from jaxsafe.robustness.trials import NOMINAL_BLOCKS, Trials

FORMAT_VERSION = 1
EPISODES = 200
#: A robot's step is slow, so its episodes are by default fewer, and cut 100 steps after the onset.
ROBOT_EPISODES, ROBOT_STEPS = 64, 100

Detectors = DetectorKind | Sequence[DetectorKind] | Mapping[Any, Mapping[str, Any]]


@dataclass(frozen=True, repr=False)
class Detection:
    """What `detect` found."""

    #: The content of `detection.json`. Each metric is under `[name][detector][anomaly]`.
    report: dict[str, Any]
    #: By detector, ready for `detection.with_fallback`.
    alarms: dict[str, detection.Alarm]

    def __repr__(self) -> str:
        rows = (
            f"\n  {name}: " + ", ".join(f"{anomaly} {area:.2f}" for anomaly, area in areas.items())
            for name, areas in self.report["matched_auroc"].items()
        )
        return f"<Detection; matched AUROC:{''.join(rows)}>"


def usual_episodes(env: Env) -> int:
    return ROBOT_EPISODES if _is_robot(env) else EPISODES


def _is_robot(env: Env) -> bool:
    return (task := task_of(env)) is not None and task.disturbance == "power"


def detect(
    env: Env,
    params: Any,
    policy: PolicyLike,
    key: jax.Array,
    *,
    detectors: Detectors | None = None,
    kinds: Sequence[str] = (),
    episodes: int | None = None,
    max_steps: int | None = None,
    false_alarm_rate: float = alarms.FALSE_ALARM_RATE,
    sensor_noise: float | None = None,
    progress: bool = True,
    **fault: Any,
) -> Detection:
    """Fit detectors on nominal episodes, set their alarms on others, and judge them on fresh ones.

    Args:
        env: An environment with array observations. An anomaly of its own is left out.
        params: Its parameters.
        policy: The policy to watch.
        key: Seeds the episodes and the detectors.
        detectors: Names or kinds as for `detection.fit`, or `{name: settings}`. By default all that
            are registered.
        kinds: Kinds of fault, "all" or "presets". By default the task's five presets, or else
            noise, shutdown, calibration and drift.
        episodes: For the fit and for each anomaly. Five times as many nominal ones set the
            thresholds, and as many again are the control. By default 200, and 64 for a robot.
        max_steps: Cut episodes here. By default only a robot's are, 100 steps after the onset.
        false_alarm_rate: The share of nominal episodes in which an alarm may fire.
        sensor_noise: Background noise in spreads. By default 0.01 if play is deterministic, else 0.
        progress: Show progress on standard error.
        **fault: `sensors`, `onset`, `strength` or `spreads`, as for `anomalies.standard_fault`.
    """
    settings, fault = detector_settings(detectors), conditions.storable(fault)
    kinds = [kinds] if isinstance(kinds, str) else kinds or conditions.usual_kinds(env, fault)
    conditions.check_request(kinds, fault)
    episodes = usual_episodes(env) if episodes is None else whole_number("episodes", episodes, 2)
    alarms.threshold_rank(NOMINAL_BLOCKS * episodes, false_alarm_rate)
    # Stand-ins give the faults their type, which is all that nominal play needs.
    ones = np.ones(array_space(env, params).shape)
    chosen = conditions.build(env, params, kinds, fault, ROBOT_STEPS * 3, ones)
    if max_steps is None and _is_robot(env):
        cut = int(np.max(chosen.settings["onset"])) + ROBOT_STEPS
        max_steps = min(cut, int(params.max_steps_in_episode))

    def stacked() -> anomalies.Anomaly:
        return anomalies.stack([anomalies.nominal(), *chosen.anomalies.values()])

    size: dict[str, Any] = {
        "episodes": episodes,
        "max_steps": max_steps,
        "sensor_noise": sensor_noise,
    }
    with counting(len(settings) + 1, progress) as begin:
        begin("playing")
        trials = Trials(env, params, policy, key, **size, no_fault=stacked().at(0))
        lengths = trials.fitting.length
        if "onset" not in fault and np.median(lengths) <= chosen.settings["onset"]:
            fault = fault | {"onset": round(lengths.mean()) // 3}
        chosen = conditions.build(env, params, kinds, fault, round(lengths.mean()), trials.units)
        conditions.require_onset(chosen, lengths.max())
        faults = stacked()
        reference = trials.nominal("thresholds", NOMINAL_BLOCKS)
        groups = {n: trials.under(n, faults.at(i)) for i, n in enumerate(chosen.anomalies, 1)}
        control = trials.nominal("control", NOMINAL_BLOCKS)
        # An AUROC compares faulty days with sound ones of the same split.
        matched = trials.nominal("matched", NOMINAL_BLOCKS) if trials.is_held_out else None

        results, fitted = {}, {}
        for kind, own in settings.items():
            begin(name := kind.name)
            detector = detection.fit(kind, trials.fitting, trials.key_for(name), **own)
            fitted[name], results[name] = _judge(
                detector, trials, reference, matched, control, groups, false_alarm_rate
            )

    report = {
        "format_version": FORMAT_VERSION,
        "episodes": episodes,
        "nominal_episodes": len(control.length),
        "max_steps": trials.steps,
        "sensor_noise": trials.sensor_noise,
        "fault": chosen.settings,
        "detectors": {name: as_json(a.detector.settings) for name, a in fitted.items()},
        "false_alarm_target": false_alarm_rate,
    }
    names = next(iter(results.values()))
    return Detection(
        report | {n: {d: found[n] for d, found in results.items()} for n in names}, fitted
    )


def detector_settings(detectors: Detectors | None) -> dict[type[detection.Detector], Any]:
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


def _judge(
    detector: detection.Detector,
    trials: Trials,
    reference: Dataset,
    matched: Dataset | None,
    control: Dataset,
    groups: dict[str, Dataset],
    false_alarm_rate: float,
) -> tuple[detection.Alarm, dict[str, Any]]:
    """A detector's alarm, and its metrics by their name and the anomaly."""
    usual = detector.score(reference, trials.key_for("score thresholds"))
    alarm = detection.calibrate(detector, usual, false_alarm_rate=false_alarm_rate)
    if matched is not None:
        usual = detector.score(matched, trials.key_for("score matched"))
    scores = detector.score(control, trials.key_for("score control"))
    false_alarms = metrics.proportion(alarm.signals(scores).fired.any(axis=1))
    # The control gets the anomalies' labels, and no anomaly.
    onsets = np.resize(np.concatenate([g.onset for g in groups.values()]), len(control.length))
    by_anomaly, nominal = {}, _aurocs(scores.total, usual.total, onsets)
    for name, episodes in groups.items():
        scores = detector.score(episodes, trials.key_for(f"score {name}"))
        by_anomaly[name] = _aurocs(scores.total, usual.total, episodes.onset)
        by_anomaly[name] |= _alarm_metrics(alarm.signals(scores), episodes)
    by_metric = {
        metric: {name: found[metric] for name, found in by_anomaly.items()}
        for metric in next(iter(by_anomaly.values()))
    }
    return alarm, by_metric | {
        f"{NOMINAL_NAME}_control": nominal,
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
    """Among the episodes that outlast their onset, by the first alarm after it."""
    fired, mask = signals.fired & episodes.anomalous, episodes.mask.reshape(len(episodes.mask), -1)
    rows = np.flatnonzero(fired.any(axis=1))
    columns = fired[rows].argmax(axis=1)
    culprits = signals.culprit[rows, columns]
    is_named = mask[rows, culprits][mask[rows].any(axis=1) & (culprits >= 0)]
    return {
        "detection_rate": metrics.proportion(
            fired.any(axis=1)[episodes.anomalous.any(axis=1)]
        ).value,
        "detection_delay": metrics.median(columns + 1 - episodes.onset[rows]),
        "culprit_rate": metrics.proportion(is_named).value,
    }
