"""The detectors by name, and `fit`."""

import re
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxsafe.anomalies.datasets import NOMINAL_NAME, Dataset
from jaxsafe.core.config import validate
from jaxsafe.core.errors import InputError, suggestion
from jaxsafe.detection.detector import Detector, DetectorSettings
from jaxsafe.detection.detectors.gaussian import GaussianEnsemble
from jaxsafe.detection.detectors.innovations import Innovations
from jaxsafe.detection.detectors.neighbours import Neighbours
from jaxsafe.detection.detectors.riqn import RIQN
from jaxsafe.detection.detectors.trivial import Linear, StepChange
from jaxsafe.detection.detectors.window import Window

#: A registered name, a subclass of `Detector`, or what `host_detector` returns.
DetectorKind = str | type[Detector]

DETECTORS: dict[str, type[Detector]] = {}


def register(name: str, kind: type[Detector]) -> None:
    """Give a detector a name, for `fit`, `detect`, `audit`, the commands and detector files.

    `kind` is a subclass of `Detector`, or what `host_detector` returns. Registering one of your
    names again replaces it.
    """
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w-]{0,63}", name) or name == "none":
        raise InputError(
            f"A detector's name goes into file names and options, so it has up to 64 letters, "
            f'digits, _ and -, and is not "none". {name!r:.80} will not do.'
        )
    if name.lower() in _BUNDLED:
        raise InputError(f"{name!r} is a bundled detector. Choose another name.")
    if (kind := lookup(kind)).name != name:
        kind = type(kind.__name__, (kind,), {"name": name, "__module__": kind.__module__})
    DETECTORS[name] = kind


def lookup(kind: DetectorKind) -> type[Detector]:
    if isinstance(kind, type) and issubclass(kind, Detector):
        return kind
    if not isinstance(kind, str):
        hint = " Pass it through detection.host_detector." * hasattr(kind, "fit")
        raise InputError(f"Name a detector or a subclass of Detector, not {kind!r:.80}.{hint}")
    if kind not in DETECTORS:
        raise InputError(
            f"No detector is named {kind!r}. {suggestion(kind, DETECTORS)} One of your own needs "
            "detection.register, and on the command line --import."
        )
    return DETECTORS[kind]


def checked_settings(kind: type[Detector], settings: Mapping[str, Any]) -> DetectorSettings:
    return validate(kind.settings_model, dict(settings), f"The settings of {kind.name}")


def nominal_part(episodes: Dataset) -> Dataset:
    """The episodes without an anomaly, which must be finite."""
    if not isinstance(episodes, Dataset):
        raise InputError(f"Episodes come as a Dataset from jaxsafe.record, not {type(episodes)}.")
    episodes = episodes.select(NOMINAL_NAME)
    if not (np.isfinite(episodes.obs).all() and np.isfinite(episodes.action).all()):
        raise InputError("The nominal episodes hold an observation or action that is not finite.")
    return episodes


def fit(
    name: DetectorKind, episodes: Dataset, key: PRNGKeyArray | None = None, **settings: Any
) -> Detector:
    """Fit a detector to the nominal episodes of a dataset. The others are not looked at.

    Args:
        name: "innovations", "riqn", "gaussian", "window", "knn", "linear", "step_change" or a
            name that you registered; a subclass of `Detector`; or what `host_detector` returns.
        episodes: From `jaxsafe.record`, under the policy that the detector is to watch.
        key: Seeds the fit.
        **settings: The detector's own, such as `horizon=10` for RIQN.
    """
    kind, key = lookup(name), jax.random.key(0) if key is None else key
    chosen = checked_settings(kind, settings)
    return kind.from_episodes(nominal_part(episodes), key, chosen)


_KINDS = Innovations, RIQN, GaussianEnsemble, Window, Neighbours, Linear, StepChange
_BUNDLED = {kind.name: kind for kind in _KINDS}
DETECTORS.update(_BUNDLED)
