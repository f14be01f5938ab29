"""Logs as episodes that an alarm can be set on: whole if there are enough, or else cut alike."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxsafe.anomalies.datasets import NOMINAL_NAME, Dataset, joined
from jaxsafe.anomalies.logs import MAX_ENTRIES
from jaxsafe.core.errors import InputError
from jaxsafe.detection.alarms import threshold_rank
from jaxsafe.detection.detectors.regression import readings
from jaxsafe.robustness.scoring import Nominal

#: Logs by name, such as their files'.
Logs = Mapping[str, Dataset]

#: Longer episodes are always cut.
_LONGEST_WHOLE = 5_000
# Stretches are as long as leaves this many nominal ones.
_STRETCHES, _LENGTHS = 80, (1_000, 700, 500, 350, 250, 175, 125, 100, 75, 50, 35, 25, 16)
# Nominal episodes that are needed besides those for the threshold.
_SPARE = 11
# So many nominal episodes make a process episodic; and others may be this many times as long.
_EPISODIC, _LONGER = 8, 1.5
# The shares of the nominal episodes for the fit, tuning, the thresholds and the control.
_SHARES = {True: (0.35, 0.1, 0.3, 0.25), False: (0.4, 0.1, 0.5, 0.0)}


class Plan(NamedTuple):
    #: The most steps in an episode or a stretch.
    steps: int
    is_cut: bool


def named(logs: Dataset | Logs | Sequence[Dataset] | None, noun: str) -> dict[str, Dataset]:
    logs = [] if logs is None else {noun: logs} if isinstance(logs, Dataset) else logs
    if isinstance(logs, list | tuple):
        logs = {f"{noun} {number}": log for number, log in enumerate(logs, 1)}
    if not isinstance(logs, Mapping) or not all(isinstance(x, Dataset) for x in logs.values()):
        raise InputError(f"A {noun} is a Dataset, from load_log or Dataset.from_arrays.")
    return dict(logs)


def alike(*groups: Logs) -> list[dict[str, Dataset]]:
    """The logs with the sensors and actions of the first, in its order."""
    every = [pair for group in groups for pair in group.items()]
    (source, first), is_discrete = every[0], all(log.action.ndim == 2 for _, log in every)

    def order(name: str, log: Dataset, key: str, count: int, wanted: int) -> list[int]:
        noun = "sensors" if key == "observation_names" else "actions"
        own, usual = (list(x.about.get(key, ())) for x in (log, first))
        if own and usual and sorted(own) == sorted(usual) and len(set(own)) == count:
            return [own.index(x) for x in usual]
        is_named = all(x and x[0] != "obs_0" for x in (own, usual))
        if count != wanted or (is_named and own != usual):
            differing = ", ".join(sorted(set(own) ^ set(usual))) if is_named else ""
            differing = differing or f"{count}, not {wanted}"
            raise InputError(f"{name}: has other {noun} than {source}: {differing:.200}.")
        return list(range(count))

    def conformed(name: str, log: Dataset) -> Dataset:
        obs, action = readings(log), log.action.reshape(*log.action.shape[:2], -1)
        sensors = order(name, log, "observation_names", obs.shape[2], first.obs[0, 0].size)
        commands = order(name, log, "action_columns", action.shape[2], first.action[0, 0].size)
        if not np.isfinite(action).all():
            raise InputError(f"{name}: holds an action that is not finite.")
        names = first.about.get("observation_names") or [f"obs_{n}" for n in range(len(sensors))]
        return replace(
            log,
            obs=(obs := obs[..., sensors]),
            clean_obs=obs,
            action=log.action if is_discrete else action[..., commands].astype(np.float32),
            mask=log.mask.reshape(len(obs), -1)[:, sensors],
            about=log.about | {"observation_names": names},
        )

    return [{name: conformed(name, log) for name, log in group.items()} for group in groups]


def _sound_steps(log: Dataset) -> np.ndarray:
    return np.where(log.onset < 0, log.length, np.minimum(log.onset, log.length))


def _least(false_alarm_rate: float) -> int:
    threshold_rank(10**9, false_alarm_rate)
    return math.ceil(1 / false_alarm_rate) - 1


def plan(nominal: Logs, others: Logs, false_alarm_rate: float, *, labelled: bool) -> Plan:
    """`nominal` are the logs whose sound steps may be learned from."""
    needed, every = _least(false_alarm_rate) + _SPARE, [*nominal.values(), *others.values()]
    whole = np.concatenate([x.length[(x.onset < 0) & (x.length > 0)] for x in nominal.values()])
    counted = [x.anomalous.sum(axis=1) if labelled else x.length for x in others.values()]
    judged, longest = np.concatenate(counted), max(int(log.length.max()) for log in every)
    is_played = all("unknown" not in log.about for log in every)
    # A longer episode has more room for a false alarm, which would pass for a detection.
    is_alike = len(whole) and (is_played or judged[judged > 0].mean() <= _LONGER * whole.mean())
    is_continuous = any(log.about.get("is_continuous") for log in every)
    if is_alike and longest <= _LONGEST_WHOLE and not is_continuous:
        if len(whole) >= needed:
            return Plan(longest, False)
        # Stretches would compare the steps after an onset with others, such as a restless start.
        if labelled and (is_played or len(whole) >= _EPISODIC):
            raise InputError(
                f"{', '.join(nominal)}: a false-alarm rate of {false_alarm_rate:g} takes "
                f"{needed:,} nominal episodes, and there are {len(whole):,}. Add some, or raise it."
            )
    sound = np.concatenate([_sound_steps(log) for log in nominal.values()])
    for steps in _LENGTHS:
        if (count := (sound // steps).sum()) >= max(_STRETCHES, needed):
            break
    if count < needed:
        raise InputError(
            f"{', '.join(nominal)}: too little is nominal. A false-alarm rate of "
            f"{false_alarm_rate:g} takes {needed:,} nominal episodes, or as many stretches of "
            f"{steps} nominal steps. There are {len(whole):,} and {count:,}."
        )
    return Plan(steps, True)


def window(log: Dataset, rows: np.ndarray, starts: np.ndarray, steps: int) -> Dataset:
    """Up to `steps` steps of these episodes, from these rows of observations."""
    if (entries := len(rows) * steps * log.obs.shape[2]) > MAX_ENTRIES:
        raise InputError(f"The logs make {entries:,} entries; the limit is {MAX_ENTRIES:,}.")
    length = np.minimum(log.length[rows] - starts, steps).astype(np.int32)

    def cut(series: np.ndarray, extra: int = 0) -> np.ndarray:
        offsets = np.arange(steps + extra)
        part = series[rows[:, None], np.minimum(starts[:, None] + offsets, series.shape[1] - 1)]
        part[offsets >= length[:, None] + extra] = 0
        return part

    by_step = {
        n: cut(getattr(log, n)) for n in ("action", "reward", "cost", "anomalous", "differs")
    }
    ends = {
        n: getattr(log, n)[rows] & (starts + length == log.length[rows])
        for n in ("terminated", "failed")
    }
    onset, obs = np.where(log.onset[rows] < 0, -1, log.onset[rows] - starts), cut(log.obs, 1)
    own = {"length": length, "anomaly": log.anomaly[rows], "onset": onset, "mask": log.mask[rows]}
    return Dataset(obs=obs, clean_obs=obs, **by_step, **ends, **own, about=log.about)


def tiles(counts: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """The `rows` and `starts` of so many stretches of each episode, one after another."""
    rows = np.repeat(np.arange(len(counts)), counts)
    return rows, steps * (np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows])


def deal(
    logs: Logs, how: Plan, rng: np.random.Generator, false_alarm_rate: float, *, control: bool
) -> tuple[Nominal, Dataset]:
    """The nominal episodes or stretches, dealt at random to their purposes and to the control."""
    parts = []
    for name, log in logs.items():
        is_whole = (log.onset < 0) & (log.length > 0)
        counts = _sound_steps(log) // how.steps if how.is_cut else is_whole.astype(int)
        parts.append(part := window(log, *(places := tiles(counts, how.steps)), how.steps))
        for at, step, sensor in np.argwhere(~np.isfinite(part.obs))[:1]:
            raise InputError(
                f"{name}: {place(log, places[0][at], places[1][at] + step)}: "
                f"{log.about['observation_names'][sensor]} has no finite number. Nominal data must "
                "be whole: fill it in, or delete the row."
            )
    pool = joined(parts)
    count = len(pool.length)
    pool = replace(pool, anomaly=np.full(count, NOMINAL_NAME), onset=np.full(count, -1))
    shares = np.array(_SHARES[control])
    thresholds = max(_least(false_alarm_rate), round(shares[2] * count))
    sizes = (shares * (count - thresholds) / (1 - shares[2])).astype(int)
    sizes[1:3] = max(sizes[1], 2), thresholds
    sizes[0] += count - sizes.sum()
    *dealt, spare = map(pool.select, np.split(rng.permutation(count), np.cumsum(sizes)[:-1]))
    return Nominal(*dealt), spare


def names_in(episodes: Dataset) -> dict[str, list[str]]:
    """What a report says was read."""
    about, count = episodes.about, episodes.action[0, 0].size
    actions = about.get("action_columns") or about.get("action_names")
    return {
        "sensors": about["observation_names"],
        "actions": actions or [f"action_{n}" for n in range(count)],
    }


def origins(log: Dataset) -> dict[str, Any]:
    """The lines, times and names that a CSV file gave the episodes, unless some were selected."""
    is_whole = [len(x) - 1 for x in log.about.get("lines", ())] == log.length.tolist()
    return log.about if is_whole else {}


def place(log: Dataset, episode: int, row: int) -> str:
    lines = origins(log).get("lines")
    return f"line {lines[episode][row]}" if lines else f"episode {episode}, row {row}"
