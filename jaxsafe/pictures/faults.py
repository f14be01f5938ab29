"""The one fault that a picture of a run was asked for."""

from typing import Any

import jax

from jaxsafe.anomalies.injection import Injected, inject
from jaxsafe.core.env import Env
from jaxsafe.core.errors import InputError
from jaxsafe.core.evaluation import DEFAULT_EPISODES
from jaxsafe.core.policy import Policy
from jaxsafe.evaluation import conditions

_PRESETS = [f"preset-{variant}" for variant in range(5)]


def with_fault(
    env: Env, params: Any, policy: Policy, key: jax.Array, kind: str, fault: dict[str, Any]
) -> tuple[Env, Any, str]:
    """The environment under that fault in place of its own, and the fault's name."""
    if kind in (conditions.ALL, conditions.PRESETS):
        raise InputError(f"A picture shows one anomaly. Name a kind, or {' or '.join(_PRESETS)}.")
    asked, place = (conditions.PRESETS, _PRESETS.index(kind)) if kind in _PRESETS else (kind, 0)
    chosen = conditions.choose(
        env, params, [policy], key, [asked], episodes=DEFAULT_EPISODES, **fault
    )
    name, anomaly = list(chosen.anomalies.items())[place]
    if isinstance(env, Injected):
        env, params = env.inner, params.inner
    return *inject(env, params, anomaly), name
