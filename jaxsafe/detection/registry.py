"""The detectors by name, and `fit`."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxsafe.anomalies.datasets import NOMINAL_NAME, Dataset
from jaxsafe.core.config import validate
from jaxsafe.core.errors import InputError, suggestion
from jaxsafe.core.structs import as_float
from jaxsafe.detection.detector import Detector, DetectorSettings, Layout
from jaxsafe.detection.detectors.gaussian import GaussianEnsemble
from jaxsafe.detection.detectors.neighbours import Neighbours
from jaxsafe.detection.detectors.riqn import RIQN
from jaxsafe.detection.detectors.trivial import Linear, StepChange
from jaxsafe.detection.detectors.window import Window

DETECTORS: dict[str, type[Detector]] = {
    kind.name: kind for kind in (RIQN, GaussianEnsemble, Window, Neighbours, Linear, StepChange)
}


def lookup(name: str) -> type[Detector]:
    if name not in DETECTORS:
        raise InputError(f"No detector is named {name!r}. {suggestion(str(name), DETECTORS)}")
    return DETECTORS[name]


def checked_settings(name: str, settings: dict[str, Any]) -> DetectorSettings:
    return validate(lookup(name).settings_model, settings, f"The settings of {name}")


def nominal_part(episodes: Dataset) -> Dataset:
    """The episodes without an anomaly, which must be finite."""
    if not isinstance(episodes, Dataset):
        raise InputError(f"Episodes come as a Dataset from jaxsafe.record, not {type(episodes)}.")
    episodes = episodes.select(NOMINAL_NAME)
    if not (np.isfinite(episodes.obs).all() and np.isfinite(episodes.action).all()):
        raise InputError("The nominal episodes hold an observation or action that is not finite.")
    return episodes


def fit(name: str, episodes: Dataset, key: PRNGKeyArray | None = None, **settings: Any) -> Detector:
    """Fit a detector to the nominal episodes of a dataset. The others are not looked at.

    Args:
        name: "riqn", "gaussian", "window", "knn", "linear" or "step_change".
        episodes: From `jaxsafe.record`, played by the policy that the detector is to watch.
        key: Seeds the fit.
        **settings: The detector's own, such as `horizon=10` for RIQN.
    """
    chosen, episodes = checked_settings(name, settings), nominal_part(episodes)
    blank = lookup(name)({}, chosen, Layout.of(episodes))
    weights = blank.learn(episodes, jax.random.key(0) if key is None else key)
    weights = jax.tree.map(as_float, weights)
    if not all(jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(weights)):
        raise InputError(f"The fit of {name} diverged. Try a lower learning_rate.")
    return blank.replace(weights=weights)
