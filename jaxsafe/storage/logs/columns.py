"""What the columns of a CSV log mean."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pandas as pd

from jaxsafe.core.errors import InputError, suggestion
from jaxsafe.storage.logs.cells import as_numbers, as_texts, read_cells
from jaxsafe.storage.logs.labels import read_labels

Columns = Sequence[str]

_NUMBERED = "_(id|idx|no|nr|num|number|index)"
#: By a header in small letters, with _ between its words. Any other column is a sensor.
_ROLES = {
    "episode": rf"episodes?|ep|trial|(episode|ep|run|trial){_NUMBERED}",
    "step": rf"(time_?)?steps?|index|frame|(step|frame|row|sample){_NUMBERED}",
    "time": r"((unix|epoch|elapsed|sim|wall)_)?(t|time|time_?stamp|date|date_?time|elapsed)"
    r"(_(s|secs?|seconds|ms|us|ns|mins?|minutes|h|hours|utc|local))?",
    "onset": r"onsets?",
    "label": r"(is_)?(anomalous|anomaly|anomalies|faults?|faulty|labels?)"
    r"(_(id|type|kind|code|name|class|flag|label|number))?",
    "reward": r"rewards?",
    "cost": r"costs?",
    "end": r"dones?|terminated|truncated|terminals?|terminations|truncations|timeouts",
    "action": r"actions?(\d+|_.*)?|act_?\d+",
    "row number": r"unnamed_\d+",
}
# Rows over which a reading must rise to be taken for a counter.
_LEAST_COUNT = 200
_SINGLE = ("episode", "step", "onset", "reward", "cost")


def matches(name: str, patterns: Columns) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def read_log_table(
    path: str | os.PathLike[str], actions: Columns, ignore: Columns
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments of `Dataset.from_arrays`, and what else its `about` is to hold."""
    if (frame := read_cells(path)).empty:
        raise InputError(f"{path}: has no rows of data.")
    columns = _roles(
        path, list(frame.columns), [actions] if isinstance(actions, str) else actions, ignore
    )

    def numbers(name: str, *, whole: bool = True) -> np.ndarray:
        hint = f" To leave the column out, give --ignore {name!r}."
        values = as_numbers(path, frame, name, hint)
        for line in frame.index[~np.isfinite(values)][:whole]:
            raise InputError(f"{path}: line {line}: {name}: needs a finite number.{hint}")
        return values

    episode = _episodes(path, frame, columns, numbers)
    order = np.argsort(episode, kind="stable")
    frame, episode = frame.iloc[order], episode[order]
    for name in columns["step"] + columns["time"][:1]:
        _require_order(path, frame, name, episode)
    count, (labels, episode) = episode[-1], read_labels(path, frame, columns, episode)
    is_first = np.diff(episode, prepend=-1) != 0
    is_last = np.roll(is_first, -1)

    def by_step(name: str) -> np.ndarray:
        """An episode's last row has nothing after it, so its cell may be empty."""
        values = numbers(name, whole=False)
        for line in frame.index[~np.isfinite(values) & ~is_last][:1]:
            raise InputError(f"{path}: line {line}: {name}: needs a finite number.")
        return np.where(is_last, 0, values)

    readings = np.column_stack([numbers(name, whole=False) for name in columns["sensor"]])
    _refuse_counters(path, frame, columns["sensor"], readings)
    arguments = {"observations": readings, "episodes": episode, "sensor_names": columns["sensor"]}
    for role in (role for role in ("action", "reward", "cost") if columns[role]):
        arguments[f"{role}s"] = np.column_stack([by_step(name) for name in columns[role]])

    def by_episode(values: Any) -> list[list[Any]]:
        return [
            part.tolist() for part in np.split(np.asarray(values), np.flatnonzero(is_first)[1:])
        ]

    about: dict[str, Any] = {"action_columns": columns["action"], "lines": by_episode(frame.index)}
    about["is_continuous"] = bool(episode[-1] > count)
    about["ignored"] = [name for name in frame.columns if matches(name, ignore)]
    if names := columns["time"] or columns["step"]:
        about["times"] = by_episode(as_texts(frame, names))
    if columns["episode"]:
        about["episode_names"] = as_texts(frame, columns["episode"])[is_first].tolist()
    return arguments | labels, about


def _roles(
    path: Any, headers: list[str], actions: Columns, ignore: Columns
) -> dict[str, list[str]]:
    for pattern in actions:
        if not any(matches(name, [pattern]) for name in headers):
            raise InputError(f"{path}: has no column {pattern!r}. {suggestion(pattern, headers)}")
    columns: dict[str, list[str]] = {role: [] for role in (*_ROLES, "sensor")}
    for name in (name for name in headers if not matches(name, ignore)):
        words = re.sub(r"\W+|(?<=[a-z])(?=[A-Z])", "_", name).lower().strip("_")
        known = (role for role, pattern in _ROLES.items() if re.fullmatch(pattern, words))
        # In a table of readings, T is a temperature.
        role = "sensor" if name == "T" else next(known, "sensor")
        columns["action" if matches(name, actions) else role].append(name)
    for role in (role for role in _SINGLE if len(columns[role]) > 1):
        raise InputError(f"{path}: {' and '.join(columns[role])} each give the {role}. Ignore one.")
    if not columns["sensor"]:
        raise InputError(f"{path}: has no column of readings, only {', '.join(headers):.200}.")
    return columns


def _episodes(path: Any, frame: pd.DataFrame, columns: Any, numbers: Any) -> np.ndarray:
    """Numbered from 0. Without a column, one ends on a flag, or where the step starts again."""
    if columns["episode"]:
        names = as_texts(frame, columns["episode"])
        for line in frame.index[names == ""][:1]:
            raise InputError(f"{path}: line {line}: {columns['episode'][0]}: the cell is empty.")
        return pd.factorize(names)[0]
    starts = np.zeros(len(frame), bool)
    for name in columns["end"]:
        starts[1:] |= numbers(name)[:-1] != 0
    for steps in map(numbers, columns["step"]):
        starts[1:] |= (np.diff(steps) < 0) & (steps[1:] <= steps[0]) & (steps[0] <= steps.min() + 1)
    return np.cumsum(starts)


def _require_order(path: Any, frame: pd.DataFrame, name: str, episode: np.ndarray) -> None:
    """Times in a form that could be misread are only labels. Clocks do go back once in autumn."""
    clock = pd.to_numeric(frame[name], errors="coerce")
    if is_date := clock.isna().all():
        clock = pd.to_datetime(frame[name], format="ISO8601", errors="coerce", utc=True)
    change = clock.diff().dt.total_seconds() if is_date else clock.diff()
    goes_back = (change < 0).to_numpy() & (np.diff(episode, prepend=-1) == 0)
    if is_date and goes_back.sum() <= 1 + (clock.max() - clock.min()) / pd.Timedelta(days=365):
        goes_back = goes_back & (change < -3_600).to_numpy()
    for line in frame.index[goes_back][:1]:
        raise InputError(
            f"{path}: line {line}: {name}: goes back to {frame[name][line]}. Put the oldest row "
            "first, or give each run its number in a column named episode."
        )


def _refuse_counters(path: Any, frame: pd.DataFrame, names: list[str], readings: Any) -> None:
    """A clock under another name leaves its nominal range at once, and blames other sensors."""
    changes = np.diff(readings[np.argsort(frame.index)], axis=0)
    is_counter = (changes >= 0).all(axis=0) & ((changes > 0).sum(axis=0) > 0.9 * len(changes))
    for at in np.flatnonzero(is_counter) if len(changes) >= _LEAST_COUNT else ():
        raise InputError(
            f"{path}: {names[at]}: only ever rises, like a clock or a counter, so no two logs are "
            f"alike in it. Name it time, log its change instead, or give --ignore {names[at]!r}."
        )
