"""What `jaxsafe describe` says about an environment, as plain data."""

import inspect
import json
from collections.abc import Mapping
from typing import Any

import pydantic
from gymnax.environments import spaces

from jaxsafe.core.config import nested_model
from jaxsafe.core.env import DEFAULT_COST_LIMIT, Env, cost_names, entry_names, version_of
from jaxsafe.core.policy import box_bounds
from jaxsafe.core.registry import Problem, lookup

_BRIEF_LENGTH = 28


def summary(env_id: str) -> str:
    """One line about an id; for a user's, the first line of its factory's docstring."""
    entry = lookup(env_id)
    if isinstance(entry, Problem):
        return entry.summary
    return (inspect.getdoc(entry) or "").partition("\n")[0]


def describe(env: Env, params: Any) -> dict[str, Any]:
    """Every entry, constraint and config key of an environment from `make`."""
    spec, meanings = env.spec, getattr(env, "descriptions", {})
    entry, actions = lookup(spec.id), env.action_space(params)

    def entries(role: str, space: spaces.Space) -> list[dict[str, str]]:
        names = entry_names(env, role)
        ranges = [""] * len(names)
        if isinstance(space, spaces.Box):
            low, high = (bound.ravel().tolist() for bound in box_bounds(space))
            ranges = [f"[{least:g}, {most:g}]" for least, most in zip(low, high, strict=True)]
        return [
            {"name": name, "range": extent, "meaning": meanings.get(name, "")}
            for name, extent in zip(names, ranges, strict=False)
        ]

    return {
        "id": spec.id,
        "env_version": version_of(env),
        "rules": spec.rules,
        "instance_name": spec.instance,
        "summary": summary(spec.id),
        "observations": entries("observation", env.observation_space(params)),
        "discrete_actions": isinstance(actions, spaces.Discrete),
        "actions": entries("action", actions),
        "constraints": [{"name": n, "meaning": meanings.get(n, "")} for n in cost_names(env)],
        "cost_limit": getattr(env, "cost_limit", DEFAULT_COST_LIMIT),
        "config": _keys(entry.config_model, spec.config) if isinstance(entry, Problem) else [],
    }


def _keys(
    model: type[pydantic.BaseModel], values: Mapping[str, Any], prefix: str = ""
) -> list[dict[str, Any]]:
    keys = []
    for name, field in model.model_fields.items():
        inner = nested_model(field.annotation)
        is_section = inner == field.annotation
        if inner is not None and is_section:
            keys += _keys(inner, values.get(name, {}), f"{prefix}{name}.")
            continue
        default = "required" if field.is_required() else brief(field.default)
        meaning = " ".join((field.description or "").split())
        about = {"value": values.get(name), "default": default, "meaning": meaning}
        keys.append({"name": prefix + name, **about})
        if inner is not None:  # a collection of them
            keys += _keys(inner, {}, f"{prefix}{name}.*.")
    return keys


def brief(value: Any) -> str:
    """A config value, cut to fit a table's cell."""
    text = "" if value is None else f"{value:g}" if isinstance(value, float) else json.dumps(value)
    return text if len(text) <= _BRIEF_LENGTH else text[: _BRIEF_LENGTH - 3] + "..."
