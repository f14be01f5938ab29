"""`host_detector`: any object with `fit` and `score` as a detector."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, PRNGKeyArray

from jaxsafe.anomalies.datasets import Dataset
from jaxsafe.core.errors import InputError
from jaxsafe.core.runtime.callbacks import HostFunction, to_numpy
from jaxsafe.core.structs import as_float, float_dtype
from jaxsafe.detection.detector import MAX_SCORE, Detector, DetectorSettings, Layout, Score
from jaxsafe.detection.detectors.regression import Transitions, scaled, scaling
from jaxsafe.detection.tails import tail_scorer

_ROWS_IN_A_CALL, _ROWS_IN_THE_CHECK = 2**16, 64


class HostSettings(DetectorSettings):
    features: Literal["transition", "observation"] = "transition"
    """A row is the observation, its change over the step and the action; or the first alone."""
    standardise: bool = True
    """Give each column a mean of 0 and a standard deviation of 1 on nominal steps."""


class HostDetector(Detector):
    settings_model = HostSettings
    #: Holds what fits a model to rows and returns it. No snapshot looks inside.
    fitter: ClassVar[HostFunction]

    scorer: Any = struct.field(pytree_node=False, default=None)
    #: That of one row's score: () or (sensors,).
    score_shape: tuple[int, ...] = struct.field(pytree_node=False, default=())

    @classmethod
    def from_episodes(cls, episodes: Dataset, key: PRNGKeyArray, settings: Any) -> Self:
        layout = Layout.of(episodes)
        rows = _features(settings, *Transitions.of(episodes, layout), np)
        weights = jax.tree.map(as_float, scaling(rows)) if settings.standardise else {}
        rows = scaled(rows, jax.device_get(weights)) if weights else rows
        model = cls.fitter.function(rows.copy())
        score = tail_scorer(model) or _score_method(model)
        shape = _probe(score, rows, layout.sensors, cls.name)
        return cls(weights, settings, layout, HostFunction(partial(_score_rows, score)), shape)

    def surprise(
        self, key: PRNGKeyArray, memory: Any, before: Array, command: Array, after: Array
    ) -> tuple[Array, Any]:
        row = _features(self.settings, before, command, after, jnp)
        row = scaled(row, self.weights) if self.weights else row
        return self.scorer(jax.ShapeDtypeStruct(self.score_shape, float_dtype()), row), memory

    def score(self, episodes: Dataset, key: PRNGKeyArray | None = None) -> Score:
        """All steps of recorded episodes go to the model together, which is far quicker."""
        self.layout.reading(episodes.obs[0, 0])  # These refuse episodes of other shapes.
        self.layout.command(episodes.action[0, 0])
        rows = _features(self.settings, *Transitions.of(episodes, self.layout), np)
        rows = scaled(rows, jax.device_get(self.weights)) if self.weights else rows
        shape = jax.ShapeDtypeStruct(self.score_shape, np.float32)
        raw = np.zeros((*episodes.valid.shape, *self.score_shape), np.float32)
        parts = np.array_split(rows, -(-len(rows) // _ROWS_IN_A_CALL))
        raw[episodes.valid] = np.concatenate([self.scorer.function(shape, x) for x in parts])
        # Without its model, so that every fit shares one compilation.
        total, sensors = map(np.array, _smoothed(self.replace(scorer=None), raw))
        total[~episodes.valid] = sensors[~episodes.valid] = np.nan
        return Score(total, sensors)  # type: ignore[arg-type]


def host_detector(obj: Any) -> type[Detector]:
    """Wrap a plain Python model as a detector, for `fit`, `register`, `detect` and `audit`.

    `obj.fit(x)` gets nominal steps as the rows of a NumPy array `[steps, features]`, and
    `obj.score(x)` gives each row a number, higher if more unusual, or one for each sensor. Rows
    come from many episodes in no order. scikit-learn's and PyOD's models work as they are, by
    `-score_samples(x)` and `decision_function(x)`.

    Args:
        obj: The model, or a class or function that makes one. Each fit begins with a copy, so
            yours stays as it is.
    """
    is_factory = isinstance(obj, type) or (callable(obj) and not hasattr(obj, "fit"))
    if not is_factory:
        _score_method(obj)

    def fitted(rows: np.ndarray) -> Any:
        _score_method(model := obj() if is_factory else _copied(obj))
        model.fit(rows)
        return model

    name = getattr(obj, "__name__", type(obj).__name__).strip("<>_")
    members = {"name": name, "fitter": HostFunction(fitted), "__module__": __name__}
    return type(name, (HostDetector,), members)


def _features(settings: HostSettings, before: Any, command: Any, after: Any, arrays: Any) -> Any:
    if settings.features == "observation":
        return after
    return arrays.concatenate([after, after - before, command], axis=-1)


def _score_method(model: Any) -> Callable[[np.ndarray], Any]:
    """scikit-learn's own `score` is one number for all rows, and higher for more usual ones."""
    last = model
    while hasattr(last, "named_steps"):  # A pipeline scores as its last step does.
        last = last[-1]
    packages = {kind: kind.__module__.partition(".")[0] for kind in type(last).__mro__}
    source = next((packages[kind] for kind in packages if "score" in vars(kind)), None)
    if hasattr(model, "fit"):
        if hasattr(last, "score") and source not in ("sklearn", "pyod"):
            return model.score
        if "pyod" in packages.values():
            return model.decision_function
        if hasattr(model, "score_samples"):
            return lambda x: -model.score_samples(x)
    hint = " Set novelty=True." * hasattr(last, "novelty")
    raise InputError(
        f"A host detector needs fit(x) and a score(x) for each row, or scikit-learn's "
        f"score_samples(x), which this {type(last).__name__} lacks.{hint}"
    )


def _copied(model: Any) -> Any:
    try:
        return copy.deepcopy(model)
    except (TypeError, RuntimeError, copy.Error) as error:
        raise InputError(
            f"This {type(model).__name__} cannot be copied: {error}. Give host_detector a function "
            "that makes a new one."
        ) from None


def _probe(score: Callable[..., Any], rows: np.ndarray, sensors: int, name: str) -> tuple[int, ...]:
    """The shape of a row's score, which must not depend on the rows around it."""
    rows = rows[np.linspace(0, len(rows) - 1, _ROWS_IN_THE_CHECK, dtype=int)]
    first, again = (to_numpy(score(rows.copy())) for _ in range(2))
    if first.shape not in [(len(rows), *shape) for shape in ((), (1,), (sensors,))]:
        raise InputError(
            f"{name} gave scores of shape {first.shape} for {len(rows)} rows. It must give a "
            f"number for each row, or {sensors} for each: one for each sensor."
        )
    slack = 1e-3 * np.ptp(first.astype(float)) + 1e-5 * np.abs(first)
    # Every fourth row in reverse order, and then a crowd of the strangest one.
    some = np.arange(len(rows))[::-4]
    picks = np.pad(some, (0, len(rows)), constant_values=first.argmax() // first[0].size)
    moved = np.abs(1.0 * first[picks] - to_numpy(score(rows[picks]))) > slack[picks]
    if np.array_equal(first, again) and moved.any():
        raise InputError(
            f"The score that {name} gives a row depends on the other rows or their order, but in "
            "use each row comes from another episode. Take all statistics in fit. To average "
            "over time, set half_life. For a memory, subclass detection.Detector."
        )
    return () if first.size == len(rows) else (sensors,)


def _score_rows(score: Callable[..., Any], shape: Any, rows: np.ndarray) -> np.ndarray:
    """Libraries refuse a row that is not finite. It is as strange as can be."""
    scores = np.full((len(rows), *shape.shape), MAX_SCORE, shape.dtype)
    if (is_finite := (np.abs(rows) < MAX_SCORE).all(axis=1)).any():
        found = to_numpy(score(rows[is_finite].astype(float))).clip(-MAX_SCORE, MAX_SCORE)
        scores[is_finite] = found.reshape(is_finite.sum(), *shape.shape)
    return scores


@jax.jit
def _smoothed(detector: Detector, raw: np.ndarray) -> Score:
    start = as_float(jnp.zeros(detector.layout.sensors)), as_float(0)
    return jax.vmap(lambda row: jax.lax.scan(detector.smooth, start, row)[1])(as_float(raw))
