"""Gives every id to Gymnasium, which has no entry points for plug-ins."""

import re

from gymnasium.envs.registration import EnvSpec, registry

from jaxsafe.core.registry import follow_ids


def register_with_gymnasium() -> None:
    """Register present and future ids. Their entry points are strings, so JAX is not loaded."""
    follow_ids(_register)


def _register(env_id: str) -> None:
    name = re.sub(r"[^\w.-]", "_", env_id)
    spec = EnvSpec(
        f"jaxsafe/{name}",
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
