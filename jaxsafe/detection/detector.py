"""The interface that all detectors share."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from jaxsafe.anomalies.datasets import Dataset
from jaxsafe.core.config import Config, NonNegative
from jaxsafe.core.errors import InputError
from jaxsafe.core.runtime.compiling import program
from jaxsafe.core.runtime.loops import STEPS_BETWEEN_WAITS, repeat_while
from jaxsafe.core.structs import PyTree, as_float

#: What a reading that is not finite scores. Sums and squares of it still fit in float32.
MAX_SCORE = 1e15
# Episodes that are scored together. One width means one compilation.
_LANES = 128


class DetectorSettings(Config):
    """What every detector takes. It is a pydantic model, so a subclass adds annotated fields."""

    over_sensors: Literal["mean", "max"] = "mean"
    """How the sensors' scores make the total."""
    half_life: NonNegative = 0.0
    """Scores are averaged over past steps, whose weight halves in this many; 0 for no average."""


class Layout(NamedTuple):
    """What a detector reads. `choices` is None for a box of actions."""

    observation_shape: tuple[int, ...]
    action_shape: tuple[int, ...]
    choices: int | None

    @classmethod
    def of(cls, episodes: Dataset) -> Self:
        action, choices = episodes.action, None
        if action.ndim == 2 and action.dtype.kind in "iu":
            choices = max(len(episodes.about.get("action_names", ())), int(action.max()) + 1)
        return cls(episodes.obs.shape[2:], action.shape[2:], choices)

    @property
    def sensors(self) -> int:
        return math.prod(self.observation_shape)

    @property
    def commands(self) -> int:
        """The length of an encoded action."""
        return self.choices or math.prod(self.action_shape)

    def reading(self, obs: Any) -> Float[Array, " sensors"]:
        return _flattened(obs, self.observation_shape, "observations")

    def command(self, action: Any) -> Float[Array, " commands"]:
        flat = _flattened(action, self.action_shape, "actions")
        return as_float(flat == jnp.arange(self.choices)) if self.choices else flat


def _flattened(value: Any, shape: tuple[int, ...], noun: str) -> Array:
    if jnp.shape(value) != shape:
        raise InputError(f"This detector takes {noun} of shape {shape}, not {jnp.shape(value)}.")
    return as_float(value).reshape(-1)


def as_weight(value: Any) -> Array:
    """Indices and flags keep their kind."""
    return jnp.asarray(value) if jnp.result_type(value).kind in "biu" else as_float(value)


class Score(NamedTuple):
    """How unusual a step is: any real number, and higher when less like nominal steps."""

    total: Float[Array, "*steps"]
    sensors: Float[Array, "*steps sensors"]


class DetectorState(NamedTuple):
    reading: Float[Array, " sensors"]
    #: The scores so far and their weight, both fading with `half_life`.
    sums: Float[Array, " sensors"]
    weight: Float[Array, ""]
    memory: PyTree


class Detector(struct.PyTreeNode):
    """A fitted detector for one environment copy: a pytree with pure `init` and `step`.

    A subclass writes `learn` and `surprise`, and `remember` if it has a memory. `settings_model`
    names a subclass of `DetectorSettings` with its own settings.
    """

    name: ClassVar[str] = "Detector"
    settings_model: ClassVar[type[DetectorSettings]] = DetectorSettings

    #: Nested dictionaries of arrays.
    weights: dict[str, Any]
    settings: Any = struct.field(pytree_node=False)
    layout: Layout = struct.field(pytree_node=False)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.name = vars(cls).get("name", cls.__name__)

    @classmethod
    def from_episodes(cls, episodes: Dataset, key: PRNGKeyArray, settings: Any) -> Self:
        blank = cls({}, settings, Layout.of(episodes))
        if not isinstance(weights := blank.learn(episodes, key), Mapping):
            raise InputError(f"{cls.name}: learn must return a dictionary of arrays.")
        weights = jax.tree.map(as_weight, weights)
        if not all(jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(weights)):
            hint = " Try a lower learning_rate." * hasattr(settings, "learning_rate")
            raise InputError(f"The fit of {cls.name} diverged: a weight is not finite.{hint}")
        return blank.replace(weights=weights)

    def learn(self, episodes: Dataset, key: PRNGKeyArray) -> dict[str, Any]:
        """The weights that fit nominal episodes."""
        raise InputError(f"{self.name} needs the method learn(episodes, key).")

    def remember(self, key: PRNGKeyArray, first: Array) -> PyTree:
        """The memory after an episode's first reading."""
        return ()

    def surprise(
        self, key: PRNGKeyArray, memory: Any, before: Array, command: Array, after: Array
    ) -> tuple[Array, PyTree]:
        """The anomaly score of one transition, and the next memory.

        `before` and `after` are flat observations, and `command` is the action, flat or one-hot.
        With a score for each sensor, rather than one number, an alarm can name a culprit.
        """
        raise InputError(
            f"{self.name} needs the method surprise(key, memory, before, command, after)."
        )

    def names_sensors(self) -> bool:
        if type(self).surprise is Detector.surprise:
            return True

        def one_step(key: PRNGKeyArray) -> Array:
            obs, command = (
                as_float(jnp.zeros(n)) for n in (self.layout.sensors, self.layout.commands)
            )
            return self.surprise(key, self.remember(key, obs), obs, command, obs)[0]

        return jax.eval_shape(one_step, jax.random.key(0)).size == self.layout.sensors

    def init(self, key: PRNGKeyArray, obs: Any) -> DetectorState:
        """The state after an episode's first observation."""
        first = self.layout.reading(obs)
        return DetectorState(first, jnp.zeros_like(first), as_float(0), self.remember(key, first))

    def step(
        self, key: PRNGKeyArray, state: DetectorState, action: Any, obs: Any
    ) -> tuple[Score, DetectorState]:
        """Score the observation that followed `action`."""
        reading, command = self.layout.reading(obs), self.layout.command(action)
        found = self.surprise(key, state.memory, state.reading, command, reading)
        is_pair = isinstance(found, tuple) and len(found) == 2
        if not is_pair or jnp.shape(found[0]) not in ((), (1,), reading.shape):
            raise InputError(
                f"{self.name}: surprise must return the pair (score, memory), with one number as "
                f"the score, or one for each of the {len(reading)} sensors."
            )
        average, score = self.smooth((state.sums, state.weight), found[0])
        return score, DetectorState(reading, *average, found[1])

    def smooth(self, average: tuple[Array, Array], raw: Array) -> tuple[tuple[Array, Array], Score]:
        raw = jnp.where(raw < MAX_SCORE, jnp.maximum(raw, -MAX_SCORE), MAX_SCORE)  # NaN too
        decay = 0.5 ** (1 / self.settings.half_life) if self.settings.half_life else 0
        sums, weight = decay * average[0] + raw, decay * average[1] + 1
        scores = sums / weight
        total = scores.max() if self.settings.over_sensors == "max" else scores.mean()
        return (sums, weight), Score(total, scores)

    def score(self, episodes: Dataset, key: PRNGKeyArray | None = None) -> Score:
        """Recorded episodes' scores as NumPy arrays: column t - 1 is step t, and padding is NaN."""
        key = jax.random.key(0) if key is None else key
        count, steps = episodes.reward.shape
        total = np.full((count, steps), np.nan, np.float32)
        sensors = np.full((count, steps, self.layout.sensors), np.nan, np.float32)
        # Episodes of like length go together, as a batch stops with its longest.
        order = np.argsort(episodes.length, kind="stable")
        for first in range(0, count, _LANES):
            rows = order[np.minimum(np.arange(first, first + _LANES), count - 1)]
            played = episodes.obs[rows], episodes.action[rows], episodes.length[rows].max()
            total[rows], sensors[rows] = _score(self, key, rows, *played)
        total[~episodes.valid] = sensors[~episodes.valid] = np.nan
        return Score(total, sensors)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return f"<{self.name} detector of {self.layout.sensors} sensors: {self.settings}>"


@program()
def _score(
    detector: Detector, key: PRNGKeyArray, rows: Array, obs: Array, action: Array, longest: Array
) -> Score:
    def episode(row: Array, obs: Array, action: Array) -> Score:
        own_key = jax.random.fold_in(key, row)

        def one_step(loop: tuple[Score, DetectorState], t: Array) -> tuple[Score, DetectorState]:
            step_key = jax.random.fold_in(own_key, t + 1)
            score, state = detector.step(step_key, loop[1], action[t], obs[t + 1])
            # Past the last step, nothing is written.
            rows = jax.tree.map(lambda old, new: old.at[t].set(new, mode="drop"), loop[0], score)
            return rows, state

        blank = as_float(jnp.zeros((len(action), detector.layout.sensors)))
        start = Score(blank[:, 0], blank), detector.init(jax.random.fold_in(own_key, 0), obs[0])
        most = len(action) if len(action) <= STEPS_BETWEEN_WAITS else None
        return repeat_while(lambda _, t: t < longest, one_step, start, most, unroll=False)[0]

    return jax.vmap(episode)(rows, obs, action)
