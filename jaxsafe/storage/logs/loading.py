"""`load_log`: a user's own log, as `.npz` or CSV, or a dataset that `record` wrote."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from jaxsafe.anomalies.datasets import Dataset
from jaxsafe.core.config import expanded
from jaxsafe.core.errors import InputError, suggestion
from jaxsafe.storage import datasets
from jaxsafe.storage.archives import names_in, read_arrays
from jaxsafe.storage.logs.columns import Columns, matches, read_log_table

SUFFIXES = (".npz", ".csv", ".tsv", ".txt")
# The arguments of `Dataset.from_arrays`, with the other names that an array may have for each.
_ARRAYS = {
    "observations": ("obs", "observation"),
    "actions": ("action",),
    "episodes": ("episode",),
    "onsets": ("onset",),
    "anomalies": ("anomaly",),
    "rewards": ("reward",),
    "costs": ("cost",),
    "sensor_names": ("observation_names",),
}
# Offline datasets end their episodes with flags.
_ENDS = ("terminals", "timeouts", "terminations", "truncations", "terminated", "truncated", "dones")


def load_log(
    path: str | os.PathLike[str], *, actions: Columns = (), ignore: Columns = ()
) -> Dataset:
    """Read a CSV file, an `.npz` file of the arguments of `Dataset.from_arrays`, or a dataset.

    Args:
        path: The file.
        actions: Columns that are actions, besides those whose header begins with "action".
        ignore: Columns or arrays to leave out. Either may be a pattern, such as "debug_*".
    """
    about: dict[str, Any] = {}
    ignore = [ignore] if isinstance(ignore, str) else ignore
    if expanded(path).suffix.lower() == ".npz":
        if "format_version" in names_in(path, "a log"):
            return datasets.load_dataset(path)
        arrays = read_arrays(path, "a log", datasets.MAX_BYTES)
        about["ignored"] = [name for name in arrays if matches(name, ignore)]
        arguments = _arguments(path, arrays, ignore)
    else:
        arguments, about = read_log_table(path, actions, ignore)
    try:
        dataset = Dataset.from_arrays(**arguments)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return replace(dataset, about=dataset.about | about)


def _arguments(path: Any, arrays: dict[str, np.ndarray], ignore: Columns) -> dict[str, Any]:
    roles = {name: role for role, others in _ARRAYS.items() for name in (role, *others)}
    arguments: dict[str, Any] = {}
    for name in (x for x in arrays if x not in _ENDS and not matches(x, ignore)):
        if name not in roles:
            hint = suggestion(name, _ARRAYS)
            raise InputError(f"{path}: {name}: is no part of a log. {hint} Or --ignore {name}.")
        if roles[name] in arguments:
            raise InputError(f"{path}: has two arrays of {roles[name]}. Leave one out.")
        arguments[roles[name]] = arrays[name]
    if "observations" not in arguments:
        raise InputError(f"{path}: has no array named observations.")
    flags = {name: arrays[name] for name in _ENDS if name in arrays and not matches(name, ignore)}
    for name in (n for n, x in flags.items() if x.ndim > 1 and x[:, :-1].any()):
        raise InputError(f"{path}: {name}: ends episodes early. Save the rows end to end instead.")
    if flags and "episodes" not in arguments and arguments["observations"].ndim < 3:
        for name in (n for n, x in flags.items() if x.shape != arguments["observations"].shape[:1]):
            raise InputError(f"{path}: {name}: must have one flag for each row of observations.")
        ends = np.any([flag.astype(bool) for flag in flags.values()], axis=0)
        arguments["episodes"] = np.cumsum(ends) - ends
    return arguments
