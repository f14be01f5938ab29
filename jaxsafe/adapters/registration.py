"""Gives every id to Gymnasium, as soon as both packages are imported.

Gymnasium has no entry points for plug-ins, and importing it would double the start-up time of
the `jaxsafe` command. So if it is not loaded yet, its import is waited for.
"""

import re

import jaxsafe.core.runtime.forks  # noqa: F401  It must see every fork.
from jaxsafe.core.imports import when_imported

NAMESPACE = "jaxsafe"


def register_with_gymnasium() -> None:
    """Register present and future ids, now or when Gymnasium is imported."""
    when_imported("gymnasium", _follow_registry)


def _follow_registry() -> None:
    from jaxsafe.core.registry import follow_ids

    follow_ids(_register)


def _register(env_id: str) -> None:
    from gymnasium.envs.registration import EnvSpec, registry

    name = re.sub(r"[^\w.-]", "_", env_id)
    spec = EnvSpec(
        f"{NAMESPACE}/{name}",
        entry_point="jaxsafe.adapters.gymnasium:GymnasiumEnv",
        vector_entry_point="jaxsafe.adapters.gymnasium:GymnasiumVectorEnv",
        kwargs={"env": env_id},
        # Either would add a wrapper, which would swallow `env.when_anomaly_starts = 20`.
        order_enforce=False,
        disable_env_checker=True,
    )
    # Our suffixes number variants. As versions, Gymnasium would call all but the last outdated.
    spec.name, spec.version = name, None
    registry[spec.id] = spec
