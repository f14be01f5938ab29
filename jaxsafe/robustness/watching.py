"""`watch_logs`: the alarms in logs without labels, from a detector fitted to nominal ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jaxsafe.anomalies.datasets import Dataset
from jaxsafe.core.config import as_json
from jaxsafe.core.errors import InputError, suggestion
from jaxsafe.core.formatting import counted
from jaxsafe.detection.alarms import FALSE_ALARM_RATE, Alarm
from jaxsafe.reports.alarm_plot import Trace, plot_alarms
from jaxsafe.robustness import stretches
from jaxsafe.robustness.scoring import (
    FORMAT_VERSION,
    Detectors,
    detector_settings,
    key_for,
    learned_alarm,
)
from jaxsafe.robustness.stretches import Logs

DETECTOR = "innovations"
#: An alarm fires again and again while a fault lasts. Up to this many steps apart, it is one.
_GAP = 50
COLUMNS = ("log", "episode", "first_row", "last_row", "time", "line", "firings", "sensor")


@dataclass(frozen=True, repr=False)
class Watch:
    """What `watch_logs` found."""

    #: A row for each alarm, with the sensor that it suspects. Rows count from 0 in each episode.
    alarms: pd.DataFrame
    #: The content of `alarms.json`, with the `expected_false_alarms`.
    report: dict[str, Any]
    alarm: Alarm
    traces: dict[str, Trace]

    def plot(self, log: str | None = None) -> Figure:
        """The evidence and the suspected sensors in a log, by default the first."""
        if (log := next(iter(self.traces)) if log is None else log) not in self.traces:
            raise InputError(f"No log is named {log!r}. {suggestion(log, self.traces)}")
        return plot_alarms(log, self.traces[log])

    def __repr__(self) -> str:
        expected = self.report["expected_false_alarms"]
        table = f"\n{self.alarms.to_string(index=False, max_rows=20)}" * bool(len(self.alarms))
        count = counted((len(self.alarms),), "alarm")
        return f"<Watch: {count}; {expected:.2g} expected by chance{table}>"


def watch_logs(
    logs: Dataset | Sequence[Dataset] | Logs,
    nominal: Dataset | Sequence[Dataset] | Logs,
    key: jax.Array | None = None,
    *,
    detector: Detectors = DETECTOR,
    false_alarm_rate: float = FALSE_ALARM_RATE,
) -> Watch:
    """Fit, tune and set an alarm on `nominal` logs, and list where it fires in others.

    Args:
        logs: From `load_log`, `record` or `Dataset.from_arrays`; or several, maybe by name.
        nominal: Logs of the same system, with no fault. Under 30 episodes are cut into stretches.
        key: Seeds the detector.
        detector: One name or kind, or `{name: settings}`.
        false_alarm_rate: For each episode of `logs`, if there is enough nominal data for it.
    """
    (kind, own), *others = detector_settings(detector).items()
    if others:
        raise InputError("Alarms are listed for one detector at a time. Name one.")
    key = jax.random.key(0) if key is None else key
    sound, watched = stretches.named(nominal, "nominal log"), stretches.named(logs, "log")
    if not (sound and watched):
        raise InputError("watch_logs takes at least one log, and one nominal log.")
    sound, watched = stretches.alike(sound, watched)
    how = stretches.plan(sound, watched, false_alarm_rate, labelled=False)
    rng = np.random.default_rng(jax.random.key_data(key).tolist())
    learning, _ = stretches.deal(sound, how, rng, false_alarm_rate, control=False)

    # A log has a chance of a false alarm for each nominal episode or stretch that fits into it.
    lengths = np.concatenate([log.length for log in watched.values()])
    chances = max(lengths.sum() / learning.thresholds.length.mean(), len(lengths))
    finest = 1 / (len(learning.thresholds.length) + 1)
    rate = max(false_alarm_rate * len(lengths) / chances // finest, 1) * finest
    alarm, _ = learned_alarm(kind, own, learning, key, rate)

    usual = learning.fitting.obs[:, 1:][learning.fitting.valid]
    band = np.quantile(usual, [0.005, 0.995], axis=0)
    traces, rows = {}, []
    for name, log in watched.items():
        traces[name], found = _watched(alarm, log, how.steps, key_for(key, "watch"), band)
        rows += [{"log": name, **row} for row in found]
    report = {
        "format_version": FORMAT_VERSION,
        "logs": list(watched),
        "nominal_logs": list(sound),
        **stretches.names_in(learning.fitting),
        "detector": kind.name,
        "settings": as_json(alarm.detector.settings),
        "episodes": {name: len(part.length) for name, part in learning._asdict().items()},
        "max_steps": how.steps,
        "is_cut": how.is_cut,
        "expected_false_alarms": float(rate * chances),
        "alarms": rows,
    }
    return Watch(pd.DataFrame(rows, columns=COLUMNS), report, alarm, traces)


def _watched(
    alarm: Alarm, log: Dataset, steps: int, key: jax.Array, band: np.ndarray
) -> tuple[Trace, list[dict[str, Any]]]:
    """The log's rows end to end, and its alarms."""
    pieces = stretches.window(log, *stretches.tiles(-(-log.length // steps), steps), steps)
    signals = alarm.signals(alarm.detector.score(pieces, key))
    firsts = np.cumsum(log.length + 1) - (log.length + 1)

    def by_row(values: Any) -> np.ndarray:
        """An episode's first row has no score."""
        return np.insert(values[pieces.valid], firsts - np.arange(len(firsts)), 0)

    fired, culprit, level = map(by_row, signals)
    names, rows, spans = log.about["observation_names"], [], []
    about = stretches.origins(log)
    for episode, run in _runs(np.flatnonzero(fired), firsts):
        first, suspect = int(run[0] - firsts[episode]), int(culprit[run[0]])
        spans.append((int(run[0]), int(run[-1]), suspect))
        rows.append(
            {
                "episode": about["episode_names"][episode] if "episode_names" in about else episode,
                "first_row": first,
                "last_row": int(run[-1] - firsts[episode]),
                "time": about["times"][episode][first] if "times" in about else None,
                "line": about["lines"][episode][first] if "lines" in about else None,
                "firings": len(run),
                "sensor": names[suspect] if suspect >= 0 else None,
            }
        )
    readings = log.obs[np.arange(log.obs.shape[1]) <= log.length[:, None]]
    return Trace(readings, names, band, firsts, level, float(alarm.threshold), spans), rows


def _runs(rows: np.ndarray, firsts: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    episodes = np.searchsorted(firsts, rows, "right") - 1
    breaks = 1 + np.flatnonzero((np.diff(rows) > _GAP) | (np.diff(episodes) > 0))
    for run, own in zip(np.split(rows, breaks), np.split(episodes, breaks), strict=True):
        if len(run):
            yield int(own[0]), run
