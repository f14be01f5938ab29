"""The environment for training under faults that are drawn anew for each episode."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaxsafe import anomalies
from jaxsafe.anomalies import severities, standard
from jaxsafe.anomalies.datasets import record
from jaxsafe.core.env import Env
from jaxsafe.core.errors import InputError
from jaxsafe.core.policy import random_policy
from jaxsafe.evaluation import conditions

#: The share of training episodes without a fault.
NOMINAL_SHARE = 0.25
_EPISODES, _MOST_STEPS = 32, 1_000


def requested(kinds: Sequence[str], fault: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """What a manifest stores of a request for faults, if there is one."""
    kinds, fault = (
        [kinds] if isinstance(kinds, str) else list(kinds),
        conditions.storable(fault or {}),
    )
    if fault and not kinds:
        raise InputError(f"{next(iter(fault))} describes a fault. Name its kind with --anomaly.")
    conditions.check_request(kinds, fault)
    return {"kinds": sorted(set(kinds)), **fault} if kinds else None


def under_faults(env: Env, params: Any, kinds: Sequence[str], **fault: Any) -> tuple[Env, Any]:
    """An episode draws a kind, one of its graded strengths, its sensors and its onset.

    No policy exists yet, so spreads and onsets go by random play, and drift by the time limit.
    """
    if conditions.PRESETS in kinds:
        groups = [[preset] for preset in anomalies.presets(env, fault.get("onset")).values()]
    else:
        horizon = int(params.max_steps_in_episode)
        size: dict[str, Any] = {"episodes": _EPISODES, "max_steps": min(horizon, _MOST_STEPS)}
        played = record(env, params, random_policy(env, params), jax.random.key(0), **size)
        played = played.select("nominal")
        units = standard.sensor_units(played.obs[:, :-1][played.valid])
        fault = {"onset": (0, round(played.length.mean()) * 2 // 3), **fault}

        def at_each_strength(kind: str) -> list[anomalies.Anomaly]:
            if fault.keys() & {"strength", "spreads"}:
                return [anomalies.standard_fault(kind, units, horizon, **fault)]
            levels = severities.strengths(kind)
            return [
                severities.graded_fault(kind, level, units, horizon, **fault) for level in levels
            ]

        groups = [at_each_strength(kind) for kind in conditions.named_kinds(env, params, kinds)]
    faults = [member for group in groups for member in group]
    if np.min(faults[0].onset.first) >= params.max_steps_in_episode:
        raise InputError(
            f"The fault would never begin: episodes end by step {params.max_steps_in_episode}."
        )
    each_kind = (1 - NOMINAL_SHARE) / len(groups)
    weights = [NOMINAL_SHARE, *(each_kind / len(group) for group in groups for _ in group)]
    return anomalies.inject(env, params, anomalies.one_of([anomalies.nominal(), *faults], weights))
