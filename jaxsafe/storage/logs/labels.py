"""The onsets and anomalies that a CSV log's columns give."""

from typing import Any

import numpy as np
import pandas as pd

from jaxsafe.anomalies.datasets import NOMINAL_NAME
from jaxsafe.anomalies.logs import ANOMALY_NAME
from jaxsafe.core.errors import InputError
from jaxsafe.storage.logs.cells import as_numbers, as_texts

_SOUND = ("", "0", "-", NOMINAL_NAME, "normal", "ok", "none", "no", "false", "healthy", "good")
# Episodes are padded to the longest, so a long sound run is parted after this many rows, or
# this many times the mean.
_LEAST_RUN, _RUNS = 1_000, 4


def read_labels(
    path: Any, frame: pd.DataFrame, columns: dict[str, list[str]], episode: np.ndarray
) -> tuple[dict[str, Any], np.ndarray]:
    """Each row's `onsets` and `anomalies`, and its episode. A new one begins where a fault ends."""
    if not (columns["label"] or columns["onset"]):
        return {}, episode
    names = _names(path, frame, columns["label"], has_onsets=bool(columns["onset"]))
    if columns["onset"]:
        onsets = _onsets(path, frame, columns, episode)
    else:
        is_faulty = names != NOMINAL_NAME
        starts = np.diff(episode, prepend=-1) != 0
        ends = np.append(False, is_faulty[:-1] & (names[1:] != names[:-1])) & ~starts
        episode = np.cumsum(starts | ends) - 1
        if ends.any():
            episode = _parted(episode, is_faulty)
        rows = pd.Series(is_faulty).groupby(episode)
        sound = (rows.transform("size") - rows.transform("sum")).to_numpy()
        onsets = np.where(rows.transform("any"), np.maximum(sound - 1, 0), -1)
    first = pd.Series(names).where(names != NOMINAL_NAME).groupby(episode).transform("first")
    return {"onsets": onsets, "anomalies": first.fillna(ANOMALY_NAME)}, episode


def _names(path: Any, frame: pd.DataFrame, headers: list[str], has_onsets: bool) -> np.ndarray:
    """Each row's anomaly. Where there are both, flags say when and words say which."""
    flags, names = [], None
    for header in headers:
        try:
            flag = np.nan_to_num(as_numbers(path, frame, header))
        except InputError:
            texts = as_texts(frame, [header])
            names = np.where(np.isin(np.char.lower(texts), _SOUND), NOMINAL_NAME, texts)
            if not has_onsets and len(found := np.unique(names)) > 1 and NOMINAL_NAME not in found:
                raise InputError(
                    f"{path}: {header}: which of {', '.join(found):.80} is healthy? Call it normal."
                ) from None
            continue
        for line in frame.index[flag < 0][:1]:
            raise InputError(f"{path}: line {line}: {header}: must be 0 if healthy, and else 1.")
        flags.append(flag)
    names = np.full(len(frame), NOMINAL_NAME) if names is None else names
    if not flags:
        return names
    kinds = np.where(names == NOMINAL_NAME, ANOMALY_NAME, names)
    return np.where(np.any(flags, axis=0), kinds, NOMINAL_NAME)


def _onsets(path: Any, frame: pd.DataFrame, columns: Any, episode: np.ndarray) -> np.ndarray:
    (header,), steps = columns["onset"], columns["step"]
    onsets = np.nan_to_num(as_numbers(path, frame, header), nan=-1)
    for line in frame.index[1:][(np.diff(onsets) != 0) & (np.diff(episode) == 0)][:1]:
        raise InputError(
            f"{path}: line {line}: {header}: changes within an episode. For a flag on each faulty "
            "row, name the column anomalous."
        )
    if not steps:
        return onsets
    is_sound = pd.Series(as_numbers(path, frame, steps[0]) <= onsets)
    return np.where(onsets >= 0, np.maximum(is_sound.groupby(episode).transform("sum") - 1, 0), -1)


def _parted(episode: np.ndarray, is_faulty: np.ndarray) -> np.ndarray:
    """Counted back from an episode's first faulty row, which keeps the run before it."""
    most = max(_LEAST_RUN, _RUNS * len(episode) // (episode[-1] + 1))
    left = pd.Series(~is_faulty[::-1]).groupby(episode[::-1]).cumsum().to_numpy()[::-1]
    return np.cumsum((np.diff(episode, prepend=-1) != 0) | ((left > 0) & (left % most == 0))) - 1
