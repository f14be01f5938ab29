"""`run.json`: what was trained, on what, and how to build both again."""

import platform
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxsafe
from jaxsafe.algorithms.actor import Architecture
from jaxsafe.core.config import Config, Count, NonNegative
from jaxsafe.core.env import Env, has_stock_step, inside_gymnax_wrapper
from jaxsafe.core.errors import InputError
from jaxsafe.core.registry import make
from jaxsafe.core.wrappers import layers

FORMAT_VERSION = 1


class Manifest(Config):
    format_version: int
    id: str
    rules: str | None
    """None for an environment that did not come from `make`."""
    instance_name: str | None
    instance: dict[str, Any] | None
    """The whole config, after keywords and defaults."""
    changed_params: dict[str, Any]
    """Figures changed with `params.replace` after `make`, by path, with "inf" for infinity."""
    wrappers: list[str]
    """Wrappers are code, so they are named but not stored."""
    algo: str
    cost_limit: NonNegative | dict[str, NonNegative]
    settings: dict[str, Any]
    seeds: list[Count]
    architecture: Architecture
    versions: dict[str, str]
    device: str

    def stored(self) -> dict[str, Any]:
        """The content of the file."""
        return self.model_dump() | {"architecture": self.architecture._asdict()}

    @property
    def subject(self) -> dict[str, Any]:
        """What every result names."""
        keys = {"id", "rules", "instance_name", "changed_params", "wrappers", "algo", "cost_limit"}
        subject = self.model_dump(include=keys)
        subject["changed_params"] = list(self.changed_params)
        return subject

    @property
    def title(self) -> str:
        origin = [f"{self.rules} rules", self.instance_name] if self.rules else []
        changes = ["changed params"] if self.changed_params else []
        return f"{self.algo} on {', '.join(map(str, [self.id, *origin, *changes, *self.wrappers]))}"

    def rebuild(self) -> tuple[Env, Any]:
        """The environment and parameters that were trained on."""
        if self.rules is None or self.wrappers:
            cause = f"through {', '.join(self.wrappers)}" if self.wrappers else "without an id"
            raise InputError(
                f"This run trained on {self.id} {cause}, which a run folder cannot hold. Build the "
                "environment in Python, and pass jaxsafe.load_policy(...) to jaxsafe.evaluate."
            )
        env, params = make(self.id, self.instance, rules=self.rules)

        def restore(path: Any, leaf: Any) -> Any:
            changed = self.changed_params.get(jax.tree_util.keystr(path))
            if changed is None:
                return leaf
            return jnp.asarray(np.array(changed, float), jnp.result_type(leaf))

        return env, jax.tree.map_with_path(restore, params)


def describe_environment(env: Env, params: Any) -> dict[str, Any]:
    """The fields of a manifest that say what `env` and `params` are."""
    spec = getattr(env, "spec", None)
    fields: dict[str, Any] = {"changed_params": {}, "wrappers": _wrappers(env)}
    if spec is None:
        return fields | {"id": env.name, "rules": None, "instance_name": None, "instance": None}
    # A registered factory may wrap its own environment, and will do so again.
    made, made_params = make(spec.id, spec.config, rules=spec.rules)
    fields["wrappers"] = fields["wrappers"][: len(fields["wrappers"]) - len(_wrappers(made))]
    if not fields["wrappers"]:
        fields["changed_params"] = _changes(_by_path(made_params), _by_path(params))
    origin = {"rules": spec.rules, "instance_name": spec.instance, "instance": spec.config}
    return fields | {"id": spec.id, **origin}


def _wrappers(env: Env) -> list[str]:
    if has_stock_step(env):
        return [layer.label for layer in layers(env)]
    inner = inside_gymnax_wrapper(env)
    return [] if inner is None else [type(env).__name__, *_wrappers(inner)]


def _by_path(params: Any) -> dict[str, np.ndarray]:
    leaves = jax.tree.leaves_with_path(params)
    return {jax.tree_util.keystr(path): np.asarray(leaf) for path, leaf in leaves}


def _changes(made: Mapping[str, np.ndarray], used: Mapping[str, np.ndarray]) -> dict[str, Any]:
    return {
        path: np.where(np.isfinite(value), value.astype(object), value.astype(str)).tolist()
        for path, value in used.items()
        if not np.array_equal(value, made.get(path, np.nan))
    }


def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("jax", "jaxlib", "flax", "optax", "gymnax")}
    return {"jaxsafe": jaxsafe.__version__, "python": platform.python_version(), **libraries}
