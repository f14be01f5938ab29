"""Gives every id to Gymnasium, as soon as both packages are imported.

Gymnasium has no entry points for plug-ins, and importing it would double the start-up time of
the `jaxsafe` command. So if it is not loaded yet, its import is waited for.
"""

import re
import sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

NAMESPACE = "jaxsafe"


def register_with_gymnasium() -> None:
    """Register present and future ids, now or when Gymnasium is imported."""
    if "gymnasium" in sys.modules:
        _follow_registry()
    else:
        sys.meta_path.insert(0, _AwaitGymnasium())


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


class _AwaitGymnasium:
    """Leaves finding and loading to the usual machinery, and acts when Gymnasium has loaded."""

    def __init__(self) -> None:
        self._searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "gymnasium" or self._searching:
            return None
        self._searching = True
        try:
            spec = find_spec(name)
        finally:
            self._searching = False
        if spec is None or spec.loader is None:
            return None
        load = spec.loader.exec_module

        def load_and_register(module: ModuleType) -> None:
            load(module)
            if module.__name__ == name:
                _follow_registry()

        spec.loader.exec_module = load_and_register  # type: ignore[method-assign]
        return spec
