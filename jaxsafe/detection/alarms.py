"""Alarms: a CUSUM test on a detector's scores, set for a stated rate of false alarms."""

import math
from itertools import accumulate
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxsafe.anomalies.datasets import Dataset
from jaxsafe.core.errors import InputError
from jaxsafe.core.structs import as_float
from jaxsafe.detection.detector import MAX_SCORE, Detector, DetectorState, Score
from jaxsafe.detection.registry import nominal_part

FALSE_ALARM_RATE = 0.05
#: Evidence builds up only where a step lies this many standard deviations above the nominal mean.
SLACK = 1.0
# A score that never varies is given this spread of its logarithm.
_LEAST_SPREAD = 0.05
# The statistics of all steps together count as this many episodes in those of each step.
_POOLED_WEIGHT = 20
# No score counts as further from the origin than this many typical ones, so evidence stays finite.
_FARTHEST = 1e37
# Scores that differ by less than this share are taken to be one and the same.
_ROUNDING = 1e-6


class Signal(NamedTuple):
    """What an alarm says at one step."""

    fired: Bool[Array, "*steps"]
    #: The index of the sensor with the most evidence against it; -1 if the detector names none.
    culprit: Int[Array, "*steps"]
    #: The CUSUM statistic before it is clipped at 0. It fires above `Alarm.threshold`.
    level: Float[Array, "*steps"]


class AlarmState(NamedTuple):
    detector: DetectorState
    #: The evidence in the total score and, over the same steps, in each sensor's.
    evidence: Float[Array, " 1+sensors"]
    steps: Int[Array, ""]


class Alarm(struct.PyTreeNode):
    """A detector with a threshold, for one environment copy. Firing resets its evidence to 0.

    Scores have heavy tails, so the evidence of a step is log(1 + (score - origin) / typical),
    mirrored below the origin. It is standardised by nominal episodes at the same step, so a
    transient at the start raises no alarm. A CUSUM test adds up this evidence, less 1 a step.
    """

    detector: Detector
    typical: Float[Array, " 1+sensors"]
    #: The mean and std of the logarithm at each step. The last row serves all later steps.
    nominal: Float[Array, "steps 2 1+sensors"]
    threshold: Float[Array, ""]
    #: 0 where the scores are sizes, such as squared errors; else the least nominal score.
    origin: Float[Array, "..."] | float = 0.0

    def init(self, key: PRNGKeyArray, obs: Any) -> AlarmState:
        """The state after an episode's first observation."""
        return AlarmState(self.detector.init(key, obs), jnp.zeros_like(self.typical), jnp.int32(0))

    def step(
        self, key: PRNGKeyArray, state: AlarmState, action: Any, obs: Any
    ) -> tuple[Signal, AlarmState]:
        """Score the observation that followed `action`."""
        score, detector = self.detector.step(key, state.detector, action, obs)
        evidence, signal = self.weigh(state.evidence, (state.steps, score))
        return signal, AlarmState(detector, evidence, state.steps + 1)

    def weigh(self, evidence: Array, step: tuple[Array, Score]) -> tuple[Array, Signal]:
        """Add the score of the step of this index to the evidence."""
        index, score = step
        mean, spread = self.nominal[jnp.minimum(index, len(self.nominal) - 1)]
        both = jnp.clip(jnp.concatenate([score.total[None], score.sensors]), -MAX_SCORE, MAX_SCORE)
        evidence += (_signed_log((both - self.origin) / self.typical, jnp) - mean) / spread - SLACK
        fired = evidence[0] > self.threshold
        culprit = jnp.where(self.detector.names_sensors(), jnp.argmax(evidence[1:]), -1)
        signal = Signal(fired, culprit, evidence[0])
        return jnp.where(fired | (evidence[0] <= 0), 0, evidence), signal

    def signals(self, scores: Score) -> Signal:
        """The alarm's signals for `detector.score(episodes)`. It never fires on the padding."""
        return jax.tree.map(np.asarray, _signals(self, scores))

    def __repr__(self) -> str:
        return f"<Alarm at a threshold of {float(self.threshold):.3g} on {self.detector!r}>"


def _signed_log(x: Any, arrays: Any) -> Any:
    """It rises with `x` over all the reals."""
    return arrays.sign(x) * arrays.log1p(arrays.minimum(abs(x), _FARTHEST))


@jax.jit
def _signals(alarm: Alarm, scores: Score) -> Signal:
    def episode(scores: Score) -> Signal:
        steps = jnp.arange(len(scores.total)), scores
        return jax.lax.scan(alarm.weigh, jnp.zeros_like(alarm.typical), steps)[1]

    return jax.vmap(episode)(Score(*map(as_float, scores)))


def threshold_rank(episodes: int, false_alarm_rate: float) -> int:
    """Which of the sorted nominal peaks a fresh episode passes with at most that chance."""
    if not 0 < false_alarm_rate < 1:
        raise InputError(f"A false-alarm rate lies between 0 and 1, unlike {false_alarm_rate!r}.")
    if not (allowed := math.floor(false_alarm_rate * (episodes + 1) + 1e-9)):
        raise InputError(
            f"A false-alarm rate of {false_alarm_rate:g} takes at least "
            f"{math.ceil(1 / false_alarm_rate) - 1:,} nominal episodes, not {episodes:,}."
        )
    return max(episodes - allowed, 0)


def _units(scores: Float[np.ndarray, "steps columns"]) -> tuple[np.ndarray, np.ndarray]:
    """`Alarm.origin` and `Alarm.typical`.

    A size has a true zero, and varies by a good share of itself. Other scores, such as a
    log-likelihood, may lie anywhere, and are measured from their least.
    """
    if not len(scores) or np.isnan(scores).any():
        raise InputError("An alarm needs nominal scores, with a number for every sensor.")
    least, most = scores.min(axis=0), scores.max(axis=0)
    is_size = (least >= 0) & ((least <= 0.9 * most) | (most - least <= _ROUNDING * most))
    origin = np.where(is_size, 0, least)
    median, mean = np.median(scores - origin, axis=0), (scores - origin).mean(axis=0)
    usual = [median > _ROUNDING * abs(origin), mean > _ROUNDING * abs(origin), origin != 0]
    return origin, np.select(usual, [median, mean, abs(origin)], 1)


def _by_step(logs: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """`Alarm.nominal`. Steps that few episodes reach borrow from the statistics of all steps."""
    counts = np.append(valid.sum(axis=0), 0)[:, None] + _POOLED_WEIGHT

    def blend(values: np.ndarray, pooled: np.ndarray) -> np.ndarray:
        sums = values.sum(axis=0, where=valid[..., None], dtype=float)
        return (np.pad(sums, ((0, 1), (0, 0))) + _POOLED_WEIGHT * pooled) / counts

    mean = blend(logs, logs[valid].mean(axis=0, dtype=float))
    variance = blend(
        (logs - mean[:-1].astype(logs.dtype)) ** 2, logs[valid].var(axis=0, dtype=float)
    )
    return np.stack([mean, np.maximum(np.sqrt(variance), _LEAST_SPREAD)], axis=1)


def _held_out_levels(logs: np.ndarray, valid: np.ndarray, nominal: np.ndarray) -> np.ndarray:
    """Each episode's `Signal.level` without a threshold, had `nominal` been made without it.

    An episode looks tamer than a fresh one against a mean and spread that it is part of.
    """
    count, (mean, spread) = valid.sum(axis=0) + _POOLED_WEIGHT, nominal[:-1, :, 0].T
    share = count / (count - 1)
    distance = share * (logs[..., 0] - mean)
    variance = np.maximum(share * spread**2 - distance**2 / count, _LEAST_SPREAD**2)
    gains = distance / np.sqrt(variance) - SLACK
    return np.stack(list(accumulate(gains.T, lambda level, gain: np.maximum(level, 0) + gain)), 1)


def calibrate(
    detector: Detector,
    episodes: Dataset | Score,
    key: PRNGKeyArray | None = None,
    *,
    false_alarm_rate: float = FALSE_ALARM_RATE,
) -> Alarm:
    """Make an alarm that fires in a share `false_alarm_rate` of nominal episodes.

    Args:
        detector: A fitted detector.
        episodes: Nominal episodes other than those that it was fitted to, and as long as those
            that the alarm is to watch; or their scores.
        key: Seeds a detector that samples.
        false_alarm_rate: The chance of at least one alarm in a nominal episode.
    """
    is_scored = isinstance(episodes, Score)
    scores: Any = episodes if is_scored else detector.score(nominal_part(episodes), key)  # type: ignore[arg-type]
    rank, valid = threshold_rank(len(scores.total), false_alarm_rate), ~np.isnan(scores.total)
    both = np.concatenate([scores.total[..., None], scores.sensors], axis=-1)
    both = np.clip(both, -MAX_SCORE, MAX_SCORE)
    origin, typical = _units(both[valid])
    nominal = _by_step(logs := _signed_log((both - origin) / typical, np), valid)
    silent = Alarm(detector, *map(as_float, (typical, nominal, np.inf, origin)))
    # The alarm's own levels count too, so that rounding never fires it where all episodes tie.
    levels = np.maximum(silent.signals(scores).level, _held_out_levels(logs, valid, nominal))
    peaks = np.sort(np.max(levels, axis=1, where=valid, initial=-np.inf))
    return silent.replace(threshold=as_float(peaks[rank]))
