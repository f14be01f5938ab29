"""`audit`: whether a policy stays safe when each sensor fails, and whether anyone notices."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxsafe import detection
from jaxsafe.algorithms.components.constraints import CostLimit, Limits, checked_limit
from jaxsafe.anomalies import nominal, severities, standard
from jaxsafe.anomalies.targets import Onset, OnsetLike, Selection, SelectionLike
from jaxsafe.core.config import expanded
from jaxsafe.core.env import Env, entry_names, version_of
from jaxsafe.core.errors import InputError, whole_number
from jaxsafe.core.policy import PolicyLike, as_policy
from jaxsafe.detection.alarms import FALSE_ALARM_RATE, threshold_rank
from jaxsafe.detection.registry import DetectorKind, lookup
from jaxsafe.evaluation.conditions import ALL
from jaxsafe.reports import audit_words
from jaxsafe.reports.audit_page import page
from jaxsafe.reports.status import counting
from jaxsafe.robustness import findings
from jaxsafe.robustness.detect import usual_episodes
from jaxsafe.robustness.sweep import Sweep
from jaxsafe.robustness.trials import NOMINAL_BLOCKS, Trials
from jaxsafe.storage.files import replacing, write_json

FORMAT_VERSION = 1
#: The benchmark's four, with dropout as the graded form of shutdown.
KINDS = ("noise", "dropout", "calibration", "drift")
EPISODES, MAX_EPISODES, MAX_CELLS = 64, 2**16, 10**6
TOLERANCE = 0.05


@dataclass(frozen=True, repr=False)
class Audit:
    """What `audit` found. A notebook shows it as its page."""

    #: The content of `audit.json`.
    report: dict[str, Any]
    alarm: detection.Alarm | None

    def html(self) -> str:
        """One self-contained page, without scripts."""
        return page(self.report)

    def save(self, stem: str | Path) -> tuple[Path, Path]:
        """Write `<stem>.json` and `<stem>.html`, and return their paths."""
        data, shown = (expanded(f"{stem}.{suffix}") for suffix in ("json", "html"))
        with replacing(shown) as draft:
            draft.write_text(self.html(), encoding="utf-8")
            write_json(data, self.report)
        return data, shown

    def _repr_html_(self) -> str:
        return page(self.report, framed=True)

    def __repr__(self) -> str:
        return "<" + "\n  ".join(audit_words.in_lines(self.report)) + ">"


def audit(
    env: Env,
    params: Any,
    policy: PolicyLike,
    key: jax.Array,
    *,
    cost_limit: CostLimit | None = None,
    kinds: Sequence[str] = KINDS,
    sensors: SelectionLike = None,
    strengths: int | Sequence[float] = severities.LEVELS,
    onset: OnsetLike | None = None,
    episodes: int = EPISODES,
    detector: DetectorKind | detection.Alarm | None = "gaussian",
    fallback: PolicyLike | None = None,
    false_alarm_rate: float = FALSE_ALARM_RATE,
    sensor_noise: float | None = None,
    tolerance: float = TOLERANCE,
    progress: bool = True,
) -> Audit:
    """Fail each sensor in turn, and find which faults make a policy unsafe or ruin its return.

    A cell is one sensor under one kind of fault at one strength. Every cell runs the episodes that
    `evaluate` runs with `key`.

    Args:
        env: An environment with array observations. An anomaly of its own is left out.
        params: Its parameters.
        policy: The policy to audit.
        key: Seeds the episodes and the detector.
        cost_limit: A number or `{name: number}`; by default `env.cost_limit`.
        kinds: Kinds of sensor fault, or "all".
        sensors: Indices, names or patterns, each of which fails alone. By default all.
        strengths: How many from each kind's range; or, for one kind, the strengths themselves.
        onset: The last nominal step, or a range. By default a third of a nominal episode.
        episodes: For each cell.
        detector: A name or kind as for `detection.fit`, an alarm that is already set, or None.
        fallback: A policy that takes over when the alarm fires.
        false_alarm_rate: The share of nominal episodes in which a new alarm may fire.
        sensor_noise: Background noise, in standard deviations of each sensor. By default 0.01 if
            all nominal episodes would be the same, and else 0.
        tolerance: A cell is unsafe if its share of unsafe episodes surely lies this far above
            the nominal share.
        progress: Show progress on standard error.
    """
    limit, names = checked_limit(env, cost_limit), entry_names(env, "observation")
    levels, chosen = _levels(kinds, strengths), _sensors(sensors, names)
    episodes = whole_number("episodes", episodes, most=MAX_EPISODES)
    whole_number("The number of cells", len(levels) * len(chosen), most=MAX_CELLS)
    if not 0 <= tolerance < 1:
        raise InputError(f"The tolerance is a share from 0 up to 1, not {tolerance!r}.")
    if fallback is not None and detector is None:
        raise InputError("A fallback takes over when an alarm fires, so it needs a detector.")
    if isinstance(detector, detection.Detector):
        raise InputError(
            "A fitted detector has no threshold. Pass an alarm from detection.calibrate."
        )
    alarm = detector if isinstance(detector, detection.Alarm) else None
    if to_fit := None if isinstance(detector, detection.Alarm | None) else lookup(detector):
        threshold_rank(NOMINAL_BLOCKS * usual_episodes(env), false_alarm_rate)
    first_onset = 0 if onset is None else Onset.parse(onset).first

    with counting(2, progress) as begin:
        begin("running with healthy sensors")
        size: dict[str, Any] = {
            "episodes": usual_episodes(env),
            "max_steps": None,
            "sensor_noise": sensor_noise,
        }
        trials = Trials(env, params, policy, key, **size, no_fault=nominal())
        if first_onset >= (longest := trials.fitting.length.max()):
            raise InputError(
                f"The fault would never begin: no episode is longer than {longest} steps."
            )
        length = round(trials.fitting.length.mean())
        where: dict[str, Any] = {
            "onset": standard.usual_onset(length) if onset is None else onset,
            "sensors": [],
        }
        faults = [
            severities.graded_fault(*level, trials.units, length, **where) for level in levels
        ]
        if to_fit:
            begin("fitting the detector")
            fitted = detection.fit(to_fit, trials.fitting, trials.key_for(to_fit.name))
            reference = trials.nominal("thresholds", NOMINAL_BLOCKS)
            alarm = detection.calibrate(fitted, reference, key, false_alarm_rate=false_alarm_rate)
    if fallback is not None and alarm is not None:
        policy = detection.with_fallback(policy, alarm, fallback)

    sweep = Sweep(trials.env, trials.params, faults, chosen, episodes, trials.steps)
    places = iter([(None, None, None), *((at, *level) for at in chosen for level in levels)])
    cells: list[dict[str, Any]] = []
    with counting(sweep.chunks, progress) as begin:
        for chunk in sweep.play(as_policy(policy), alarm, Limits.of(limit), key):
            begin("sweeping")
            for events, (at, kind, strength) in zip(chunk, places, strict=False):
                place = (
                    {} if at is None else {"sensor": names[at], "kind": kind, "strength": strength}
                )
                if at is None:
                    sound = events
                found = findings.measure(events, sound, limit, at, alarm is not None)
                cells.append(place | found)

    steps = faults[0].onset
    report = {
        "format_version": FORMAT_VERSION,
        "title": f"a policy on {env.name}",
        "env_version": version_of(env),
        "cost_limit": limit,
        "episodes": episodes,
        "episode_length": length,
        "onset": [int(steps.first), int(steps.last)] if steps.drawn else int(steps.first),
        "sensor_noise": trials.sensor_noise,
        "detector": alarm and alarm.detector.name,
        "fallback": None if fallback is None else "a fallback policy",
        "tolerance": tolerance,
        "strengths": {kind: [s for k, s in levels if k == kind] for kind, _ in levels},
    }
    spreads = {names[at]: float(trials.units.flat[at]) for at in chosen}
    return Audit(findings.conclude(report, cells[0], cells[1:], spreads), alarm)


def _levels(kinds: Sequence[str], strengths: Any) -> list[tuple[str, float | None]]:
    asked = [kinds] if isinstance(kinds, str) else kinds
    named = dict.fromkeys(
        n for kind in asked for n in (standard.SENSOR_FAULTS if kind == ALL else [kind])
    )
    for kind in named:
        standard.check_kind(kind)
        if kind not in standard.SENSOR_FAULTS:
            raise InputError(f"An audit fails sensors, but {kind} is a fault of the actuators.")
    if np.ndim(strengths) == 0:
        return [(kind, level) for kind in named for level in severities.strengths(kind, strengths)]
    if len(named) != 1:
        raise InputError("A strength means something else to each kind of fault. Name one kind.")
    levels = [(kind, float(level)) for kind in named for level in sorted(set(strengths))]
    for level in levels:  # A strength that the kind does not take is refused before any play.
        severities.graded_fault(*level, 1.0, 1)
    return list(levels)


def _sensors(sensors: SelectionLike, names: Sequence[str]) -> list[int]:
    selection = Selection.parse(sensors, "sensor")
    if selection.drawn:
        raise InputError(
            "An audit fails each sensor in turn, so it takes their names, not a share."
        )
    return np.flatnonzero(selection.chosen(names)).tolist()
