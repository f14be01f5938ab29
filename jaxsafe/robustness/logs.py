"""`detect_logs`: how well detectors notice the labelled anomalies in recorded episodes."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np

from jaxsafe.anomalies.datasets import NOMINAL_NAME, Dataset, joined
from jaxsafe.core.errors import InputError
from jaxsafe.detection.alarms import FALSE_ALARM_RATE
from jaxsafe.reports.status import counting
from jaxsafe.robustness import stretches
from jaxsafe.robustness.scoring import (
    FORMAT_VERSION,
    Detection,
    Detectors,
    detector_settings,
    judge,
    outcome,
)
from jaxsafe.robustness.stretches import Logs


def is_labelled(log: Dataset) -> bool:
    return bool(log.anomalous.any())


def detect_logs(
    logs: Dataset | Sequence[Dataset] | Logs,
    key: jax.Array | None = None,
    *,
    nominal: Dataset | Sequence[Dataset] | Logs | None = None,
    detectors: Detectors | None = None,
    false_alarm_rate: float = FALSE_ALARM_RATE,
    progress: bool = True,
) -> Detection:
    """Score detectors as `detect` does, on recorded episodes that have onsets.

    The nominal episodes are split at random among the fit, tuning, thresholds and control.
    A few long logs are cut into stretches instead, and their steps before an onset count too.

    Args:
        logs: From `record`, `load_log` or `Dataset.from_arrays`; or several, maybe by name.
        key: Seeds the split and the detectors.
        nominal: More nominal episodes.
        detectors: As for `detect`.
        false_alarm_rate: The share of nominal episodes or stretches in which an alarm may fire.
        progress: Show progress on standard error.
    """
    settings, key = detector_settings(detectors), jax.random.key(0) if key is None else key
    labelled, more = stretches.named(logs, "log"), stretches.named(nominal, "nominal log")
    if not any(map(is_labelled, labelled.values())):
        raise InputError("No episode lasts past an onset. To list alarms, use watch_logs.")
    for name in (name for name, x in labelled.items() if "onset" in x.about.get("unknown", ())):
        raise InputError(
            f"{name}: has no labels, unlike the other logs. If healthy, give it as --nominal. "
            "To list its alarms, give it without them."
        )
    labelled, more = stretches.alike(labelled, more)
    how = stretches.plan(every := labelled | more, labelled, false_alarm_rate, labelled=True)
    rng = np.random.default_rng(jax.random.key_data(key).tolist())
    learning, control = stretches.deal(every, how, rng, false_alarm_rate, control=True)

    def around_onsets(log: Dataset) -> Dataset:
        rows = np.flatnonzero(log.onset >= 0)
        starts = np.maximum(log.onset[rows] - how.steps // 3, 0) * how.is_cut
        return stretches.window(log, rows, np.minimum(starts, log.length[rows]), how.steps)

    faulty = joined([around_onsets(log) for log in labelled.values()])
    groups = {name: faulty.select(name) for name in faulty.names}
    groups = {name: x for name, x in groups.items() if name != NOMINAL_NAME and is_labelled(x)}
    with counting(len(settings), progress) as begin:
        judged = learning, control, groups, key
        found = judge(settings, *judged, false_alarm_rate=false_alarm_rate, begin=begin)
    outcomes = {name: outcome(every.values(), name) for name in (NOMINAL_NAME, *groups)}
    sizes = {
        "format_version": FORMAT_VERSION,
        **stretches.names_in(faulty),
        "episodes": {name: len(x.length) for name, x in learning._asdict().items()},
        "anomalous_episodes": {name: len(x.length) for name, x in groups.items()},
        "nominal_episodes": len(control.length),
        "max_steps": how.steps,
        "is_cut": how.is_cut,
    }
    return replace(found, report=sizes | found.report | {"outcomes": outcomes})
