"""Logged arrays as whole episodes: what `Dataset.from_arrays` does."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxsafe.core.errors import InputError

#: The name of the anomaly in episodes that have an onset, unless they have their own.
ANOMALY_NAME = "anomaly"
#: Whole-numbered actions below this are choices, and others are amounts.
MOST_CHOICES = 64
MAX_SENSORS, MAX_ENTRIES = 512, 2 * 10**8


def split_episodes(name: str, values: Any, episodes: Any) -> list[np.ndarray]:
    """Each episode's rows. Numbered episodes come in the order in which they first appear."""
    if episodes is None:
        return [numbers(name, part) for part in values]
    values = numbers(name, values)
    if len(values) != len(episodes):
        raise InputError(f"{name}: has {len(values):,} rows, but there are {len(episodes):,}.")
    order = np.argsort(episodes, kind="stable")
    return np.split(values[order], np.cumsum(np.bincount(episodes))[:-1])


def numbers(name: str, values: Any) -> np.ndarray:
    if isinstance(values, pd.DataFrame) and all(x.kind in "fiub" for x in values.dtypes):
        values = values.to_numpy(float, na_value=np.nan)
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"{name}: its rows differ in length.") from None
    if array.dtype.kind not in "fiub" or not array.ndim:
        found = f"{array.dtype}" if array.ndim else f"{values!r:.40}"
        raise InputError(f"{name}: must be an array of numbers, not {found}.")
    return array


def numbering(observations: Any, episodes: Any) -> np.ndarray | None:
    """For each row, its episode, counted from 0. None if the observations come by episode."""
    is_list = isinstance(observations, list | tuple)
    if not (is_list or getattr(observations, "ndim", 0) > 0) or not len(observations):
        raise InputError("observations: there are none. Give an array, or a list of arrays.")
    if episodes is None:
        if is_list:
            first = observations[0]
            is_nested = hasattr(first, "__len__") and numbers("observations", first).ndim >= 2
        else:
            is_nested = observations.ndim >= 3
        return None if is_nested else np.zeros(len(observations), int)
    ids = np.asarray(episodes)
    if ids.ndim != 1 or pd.isna(ids).any():
        raise InputError("episodes: must have one number or name for each row.")
    return pd.factorize(ids)[0]


def by_column(observations: Any) -> tuple[Any, Any]:
    """Data frames in the order of the first one's columns, and those; or else None."""
    if not (isinstance(observations, list | tuple) and observations):
        return observations, getattr(observations, "columns", None)
    if not all(isinstance(part, pd.DataFrame) for part in observations):
        return observations, None
    columns = observations[0].columns
    if any(set(part.columns) != set(columns) for part in observations):
        raise InputError("observations: its data frames have different columns.")
    return [part[columns] for part in observations], columns


def per_episode(name: str, values: Any, count: int, episodes: np.ndarray | None) -> np.ndarray:
    """From one value for all, for each episode, or for each row and the same within an episode."""
    values = np.asarray(values)
    if values.shape in ((), (count,)):
        return np.broadcast_to(values, count)
    if episodes is None or values.shape != episodes.shape:
        raise InputError(
            f"{name}: must have one entry, or one for each of the {count:,} episodes, not the "
            f"shape {values.shape}."
        )
    firsts = values[np.unique(episodes, return_index=True)[1]]
    for row in np.flatnonzero(firsts[episodes] != values)[:1]:
        raise InputError(
            f"{name}: changes within an episode, from {firsts[episodes[row]]} to {values[row]}."
        )
    return firsts


def checked_onsets(onsets: Any, count: int, episodes: np.ndarray | None) -> np.ndarray:
    """With -1 for None, NaN or any negative number."""
    entries = np.asarray(onsets, object)
    if entries.size and all(isinstance(x, bool) for x in entries.flat):
        raise InputError("onsets: must be numbers of steps, not flags.")
    try:
        steps = np.asarray(-1 if onsets is None else onsets, float)
    except (TypeError, ValueError):
        raise InputError("onsets: must be numbers of steps.") from None
    steps = per_episode("onsets", np.where(steps >= 0, steps, -1), count, episodes)
    for step in steps[(steps >= 2**31 - 1) | (np.floor(steps) != steps)][:1]:
        raise InputError(f"onsets: {step:g} is no number of a step.")
    return steps.astype(np.int32)


def as_steps(name: str, parts: Sequence[np.ndarray], lengths: np.ndarray) -> list[np.ndarray]:
    """What followed each observation but the last of its episode."""
    if len(parts) != len(lengths):
        raise InputError(f"{name}: has {len(parts):,} episodes, but there are {len(lengths):,}.")
    for number, (part, length) in enumerate(zip(parts, lengths, strict=True)):
        if len(part) - length not in (0, 1):
            raise InputError(
                f"{name}: episode {number} has {len(part):,} rows for {length + 1:,} observations. "
                "It needs as many, or one fewer."
            )
    return [part[:length] for part, length in zip(parts, lengths, strict=True)]


def padded(name: str, parts: Sequence[np.ndarray], rows: int) -> np.ndarray:
    if len(shapes := {part.shape[1:] for part in parts}) > 1:
        raise InputError(f"{name}: its episodes have rows of different shapes: {sorted(shapes)}.")
    whole = np.zeros((len(parts), rows, *shapes.pop()), np.float32)
    with np.errstate(over="ignore"):
        for row, part in zip(whole, parts, strict=True):
            row[: len(part)] = part
    return whole


def as_commands(action: np.ndarray) -> np.ndarray:
    """One column of small whole numbers is a discrete action."""
    if action.shape[2:] not in ((), (1,)):
        return action
    flat = action.reshape(action.shape[:2])
    is_choice = ((flat >= 0) & (flat < MOST_CHOICES) & (np.floor(flat) == flat)).all()
    return flat.astype(np.int32) if is_choice else flat[..., None]
