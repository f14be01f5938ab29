"""Recorded episodes of one policy, for fitting and judging detectors."""

from typing import Any

import jax
import numpy as np

from jaxsafe import anomalies
from jaxsafe.anomalies import datasets
from jaxsafe.anomalies.background import NoisyParams
from jaxsafe.anomalies.datasets import NOMINAL_NAME, Dataset
from jaxsafe.anomalies.injection import FaultyParams
from jaxsafe.anomalies.standard import sensor_units
from jaxsafe.core.env import Env
from jaxsafe.core.errors import InputError, whole_number
from jaxsafe.core.policy import PolicyLike
from jaxsafe.envs.scenarios.splits import split_of, with_split
from jaxsafe.robustness.scoring import key_for

#: In spreads: what is added where all nominal episodes would be one and the same.
SENSOR_NOISE = 0.01
#: Thresholds are set on this many times the episodes of the fit, and checked on as many again.
NOMINAL_BLOCKS = 5
# Under scenarios these play the split "train": a detector has not seen the days that judge it.
_LEARNING = ("fit", "tuning", "thresholds")


class Trials:
    """Plays blocks of episodes. All have one shape and one type of anomaly, so one compilation.

    Attributes:
        env, params: The task without any anomaly of its own, and with `sensor_noise` spreads.
        is_held_out: Whether it draws from another split than detectors learn on.
        fitting: A block of nominal episodes.
        units: Each sensor's spread in them, before any noise is added.
    """

    def __init__(
        self,
        env: Env,
        params: Any,
        policy: PolicyLike,
        key: jax.Array,
        *,
        episodes: int,
        max_steps: int | None,
        sensor_noise: float | None,
        no_fault: anomalies.Anomaly,
    ) -> None:
        if sensor_noise is not None and not 0 <= sensor_noise < np.inf:
            raise InputError(f"The sensor noise is 0 or more std, not {sensor_noise!r}.")
        self.env, self.params = datasets.without_anomaly(env, params)
        if not isinstance(self.params, NoisyParams):
            self.env, self.params = anomalies.with_sensor_noise(self.env, self.params, 0)
        self.is_held_out = split_of(params) not in (None, "train")
        self._policy, self.key, self._no_fault = policy, key, no_fault
        # Once for all blocks, as the checks in `inject` may trace a whole step.
        self._injected, _ = anomalies.inject(self.env, self.params, no_fault)
        self._episodes = whole_number("episodes", episodes, least=2)
        self.steps = datasets.checked_steps(env, params, NOMINAL_BLOCKS * episodes, max_steps)

        played = self.nominal("fit")
        readings = np.concatenate([played.obs[:, 0], played.obs[:, 1:][played.valid]])
        if not np.isfinite(readings).all():
            raise InputError(f"{env.name} gives an observation that is not finite, with no fault.")
        self.units = sensor_units(readings)
        is_deterministic = bool((played.obs == played.obs[0]).all())
        self.sensor_noise = (
            SENSOR_NOISE * is_deterministic if sensor_noise is None else sensor_noise
        )
        if self.sensor_noise:
            # A policy cannot have learned to bear noise on a sensor that never varies.
            spread = readings.std(axis=0, dtype=float)
            noise = self.params.sensor_noise + self.sensor_noise * spread
            self.params = self.params.replace(sensor_noise=noise)
            played = self.nominal("fit")
        self.fitting = played

    def nominal(self, purpose: str, blocks: int = 1) -> Dataset:
        """Nominal episodes that no other purpose shares."""
        is_learning = self.is_held_out and purpose in _LEARNING
        params = with_split(self.params, "train") if is_learning else self.params
        purposes = (f"{purpose} {n}" for n in range(blocks))
        return datasets.joined(
            [self._block(params, each, NOMINAL_NAME, self._no_fault) for each in purposes]
        )

    def under(self, name: str, fault: anomalies.Anomaly) -> Dataset:
        return self._block(self.params, f"under {name}", name, fault)

    def key_for(self, purpose: str) -> jax.Array:
        return key_for(self.key, purpose)

    def _block(self, params: Any, purpose: str, name: str, fault: anomalies.Anomaly) -> Dataset:
        task = self._injected, FaultyParams(params, fault)
        size = self._episodes, self.steps
        return datasets.play(*task, self._policy, self.key_for(purpose), name, *size)
