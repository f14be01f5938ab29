"""Detectors and alarms as `.npz` files, which hold no pickle."""

import os
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.errors import FlaxError
from flax.traverse_util import flatten_dict, unflatten_dict

from jaxsafe.core.config import as_json
from jaxsafe.core.errors import InputError
from jaxsafe.detection.alarms import Alarm
from jaxsafe.detection.detector import Detector, Layout, as_weight
from jaxsafe.detection.host import HostDetector
from jaxsafe.detection.registry import DETECTORS, checked_settings, lookup
from jaxsafe.storage.archives import read_archive, write_archive

FORMAT_VERSION = 1
#: Unpacked.
MAX_BYTES = 2**33


def why_unsavable(detector: Detector) -> str:
    """Why no file can hold this detector, or "" if one can."""
    if isinstance(detector, HostDetector):
        return f"{detector.name} is a Python object, and a detector file holds no pickle."
    if DETECTORS.get(detector.name) is not type(detector):
        return f"{detector.name} is not registered. Use detection.register, and fit it by its name."
    flat = flatten_dict(detector.weights, keep_empty_nodes=True)
    has_names = all(isinstance(key, str) and "/" not in key for path in flat for key in path)
    if not has_names or not all(isinstance(x, jax.Array | np.ndarray) for x in flat.values()):
        return f"The weights of {detector.name} must be nested dictionaries of named arrays."
    return ""


def save_detector(path: str | os.PathLike[str], fitted: Detector | Alarm) -> None:
    """Write a detector, or an alarm with its detector, in one step."""
    arrays: dict[str, Any] = {}
    detector = fitted.detector if isinstance(fitted, Alarm) else fitted
    if cause := why_unsavable(detector):
        raise InputError(f"{path}: cannot be written. {cause}")
    if isinstance(fitted, Alarm):
        arrays["alarm"] = {name: x for name, x in vars(fitted).items() if name != "detector"}
    about = {
        "detector": detector.name,
        "settings": as_json(detector.settings),
        "layout": detector.layout._asdict(),
    }
    arrays = flatten_dict(arrays | {"weights": detector.weights}, sep="/")
    write_archive(path, FORMAT_VERSION, about, arrays)


def load_detector(path: str | os.PathLike[str]) -> Any:
    """The `Detector` or `Alarm` that `save_detector` or `jaxsafe detect` wrote.

    A file names no code, so a detector of your own must be registered first.
    """
    about, arrays = read_archive(path, "a detector", FORMAT_VERSION, MAX_BYTES)
    try:
        kind, layout = lookup(about["detector"]), about["layout"]
        parts = unflatten_dict(jax.tree.map(as_weight, arrays), sep="/")
        shapes = (tuple(layout[f"{role}_shape"]) for role in ("observation", "action"))
        layout = Layout(next(shapes), next(shapes), layout["choices"])
        settings = checked_settings(kind, about["settings"])
        fitted: Any = kind(parts.get("weights", {}), settings, layout)
        fitted = Alarm(fitted, **parts["alarm"]) if "alarm" in parts else fitted

        def one_step(key: jax.Array) -> Any:
            obs, action = jnp.zeros(layout.observation_shape), jnp.zeros(layout.action_shape)
            return fitted.step(key, fitted.init(key, obs), action, obs)

        jax.eval_shape(one_step, jax.random.key(0))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except KeyError as error:
        raise InputError(f"{path}: is no whole detector: it lacks {error}.") from None
    except (TypeError, ValueError, IndexError, AttributeError, FlaxError) as error:
        raise InputError(f"{path}: its arrays do not fit its settings: {error}") from None
    return fitted
