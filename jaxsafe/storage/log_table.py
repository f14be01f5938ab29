"""What the columns of a CSV log mean."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pandas as pd

from jaxsafe.anomalies.datasets import NOMINAL_NAME
from jaxsafe.core.errors import InputError, suggestion
from jaxsafe.storage.csv_numbers import as_numbers, read_cells

Columns = Sequence[str]

#: By a header in small letters, with _ between its words. Any other column is a sensor.
_ROLES = {
    "episode": r"episode|ep|trial|(episode|ep|run|trial)_(id|no|number|index)",
    "step": r"(time_?)?step|index|frame",
    "time": r"(t|time|timestamp|date|date_?time|time_stamp)(_(s|ms|us|ns|utc|local))?",
    "onset": r"onset",
    "label": r"(is_)?(anomalous|anomaly|fault|faulty|label)",
    "reward": r"rewards?",
    "cost": r"costs?",
    "end": r"done|terminated|truncated|terminal",
    "action": r"actions?(\d+|_.*)?|act_?\d+",
}
_SINGLE = ("episode", "step", "onset", "reward", "cost")


def matches(name: str, patterns: Columns) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def read_log_table(
    path: str | os.PathLike[str], actions: Columns, ignore: Columns
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments of `Dataset.from_arrays`, and what else its `about` is to hold."""
    frame = read_cells(path)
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
    labels, episode = _labels(path, frame, columns, numbers, episode)
    is_first = np.diff(episode, prepend=-1) != 0
    is_last = np.roll(is_first, -1)

    def by_step(name: str) -> np.ndarray:
        """An episode's last row has nothing after it, so its cell may be empty."""
        values = numbers(name, whole=False)
        for line in frame.index[~np.isfinite(values) & ~is_last][:1]:
            raise InputError(f"{path}: line {line}: {name}: needs a finite number.")
        return np.where(is_last, 0, values)

    readings = np.column_stack([numbers(name, whole=False) for name in columns["sensor"]])
    arguments = {"observations": readings, "episodes": episode, "sensor_names": columns["sensor"]}
    for role in (role for role in ("action", "reward", "cost") if columns[role]):
        arguments[f"{role}s"] = np.column_stack([by_step(name) for name in columns[role]])

    def by_episode(values: Any) -> list[list[Any]]:
        return [
            part.tolist() for part in np.split(np.asarray(values), np.flatnonzero(is_first)[1:])
        ]

    about = {"action_columns": columns["action"], "lines": by_episode(frame.index)}
    if names := columns["time"] or columns["step"]:
        about["times"] = by_episode(_texts(frame, names))
    if columns["episode"]:
        about["episode_names"] = _texts(frame, columns["episode"])[is_first].tolist()
    return arguments | labels, about


def _roles(
    path: Any, headers: list[str], actions: Columns, ignore: Columns
) -> dict[str, list[str]]:
    for pattern in actions:
        if not any(matches(name, [pattern]) for name in headers):
            raise InputError(f"{path}: has no column {pattern!r}. {suggestion(pattern, headers)}")
    columns: dict[str, list[str]] = {role: [] for role in (*_ROLES, "sensor")}
    for name in (name for name in headers if not matches(name, ignore)):
        words = re.sub(r"\W+", "_", name.lower()).strip("_")
        known = (role for role, pattern in _ROLES.items() if re.fullmatch(pattern, words))
        # In a table of readings, T is a temperature.
        role = "sensor" if name == "T" else next(known, "sensor")
        columns["action" if matches(name, actions) else role].append(name)
    for role in (role for role in _SINGLE if len(columns[role]) > 1):
        raise InputError(f"{path}: {' and '.join(columns[role])} each give the {role}. Ignore one.")
    if not columns["sensor"]:
        raise InputError(f"{path}: has no column of readings, only {', '.join(headers):.200}.")
    return columns


def _texts(frame: pd.DataFrame, names: list[str]) -> np.ndarray:
    parts = (frame[name].convert_dtypes().astype("string").fillna("").str.strip() for name in names)
    return np.array([" ".join(cells) for cells in zip(*parts, strict=True)])


def _episodes(path: Any, frame: pd.DataFrame, columns: Any, numbers: Any) -> np.ndarray:
    """Numbered from 0. Without a column, one ends on a flag, or where the step starts again."""
    if columns["episode"]:
        names = _texts(frame, columns["episode"])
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


def _labels(
    path: Any, frame: pd.DataFrame, columns: Any, numbers: Any, episode: np.ndarray
) -> tuple[dict[str, Any], np.ndarray]:
    """The onsets and anomalies of each row. Where a flagged fault ends, a new episode begins."""
    labels: dict[str, Any] = {}
    flags = []
    for name in columns["label"]:
        try:
            flags.append(np.nan_to_num(as_numbers(path, frame, name)))
        except InputError:
            texts = _texts(frame, [name])
            is_sound = np.isin(np.char.lower(texts), ["", "0", NOMINAL_NAME, "normal", "ok"])
            labels["anomalies"] = np.where(is_sound, NOMINAL_NAME, texts)
        for line in frame.index[flags[-1] < 0][:1] if flags else ():
            raise InputError(f"{path}: line {line}: {name}: must be 0 if sound and 1 if anomalous.")
    if columns["onset"]:
        onsets = numbers(columns["onset"][0], whole=False)
        if columns["step"]:  # Then it is the step of the last sound row.
            steps = pd.Series(numbers(columns["step"][0]))
            sound = (steps <= onsets).groupby(episode).transform("sum").to_numpy()
            onsets = np.where(onsets >= 0, np.maximum(sound - 1, 0), -1)
            _require_constant(path, frame, columns["onset"][0], episode)
        labels["onsets"] = onsets
    elif flags or labels:
        is_faulty = np.any(flags, axis=0) if flags else labels["anomalies"] != NOMINAL_NAME
        episode = episode + np.cumsum(np.diff(is_faulty.astype(int), prepend=0) < 0)
        episode = pd.factorize(episode)[0]
        rows = pd.Series(is_faulty).groupby(episode)
        sound = (rows.transform("size") - rows.transform("sum")).to_numpy()
        labels["onsets"] = np.where(rows.transform("any"), np.maximum(sound - 1, 0), -1)
    if "anomalies" in labels:
        names = pd.Series(labels["anomalies"]).where(labels["anomalies"] != NOMINAL_NAME)
        labels["anomalies"] = names.groupby(episode).transform("first").fillna(NOMINAL_NAME)
    return labels, episode


def _require_constant(path: Any, frame: pd.DataFrame, name: str, episode: np.ndarray) -> None:
    texts = _texts(frame, [name])
    for line in frame.index[1:][(texts[1:] != texts[:-1]) & (np.diff(episode) == 0)][:1]:
        raise InputError(
            f"{path}: line {line}: {name}: changes within an episode. For a flag on each faulty "
            "row, name the column anomalous."
        )
