"""Environment ids, and `make`."""

import inspect
import json
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from jaxsafe.core.config import Config, ConfigSource, plain, read_config, read_json, validate
from jaxsafe.core.errors import ConfigError, InputError, suggestion, whole_number
from jaxsafe.core.runtime.forks import refuse_fork

RULES = ("published", "corrected")
DEFAULT_RULES = "corrected"

# A factory that calls `make` builds under the rules that were asked of the factory itself.
_AMBIENT_RULES = ContextVar("rules", default=DEFAULT_RULES)


@dataclass(frozen=True)
class Problem:
    """The parts of a built-in environment, whose instances are validated config files."""

    summary: str
    config_model: type[Config]
    #: `build(config, rules)` gives the environment.
    build: Callable[[Any, str], Any]
    #: Takes a whole file to the keys that this id reads; a ValueError names what is wrong.
    select: Callable[[dict[str, Any]], dict[str, Any]] = dict
    bundled: Path | None = None
    #: `generator(size, seed)` gives a file's content; a size of None means the bundled one.
    generator: Callable[[int | None, int], dict[str, Any]] | None = None


# Built-ins are named by module, which is imported when first used and holds `PROBLEMS[id]`.
_REGISTRY: dict[str, str | Callable[..., Any]] = {
    "Acrobot-v1": "jaxsafe.envs.control.acrobot",
    "Ant": "jaxsafe.envs.locomotion",
    "ASU1": "jaxsafe.envs.operations.air_separation",
    "Battery-v0": "jaxsafe.envs.operations.grid_storage",
    "Blending-simple": "jaxsafe.envs.operations.blending",
    "Capacity-Expansion": "jaxsafe.envs.operations.capacity_expansion",
    "CartPole-v1": "jaxsafe.envs.control.cartpole",
    "GASU-v0": "jaxsafe.envs.operations.maintenance",
    "GASU-v1": "jaxsafe.envs.operations.maintenance",
    "HalfCheetah": "jaxsafe.envs.locomotion",
    "Hopper": "jaxsafe.envs.locomotion",
    "LunarLander-v3": "jaxsafe.envs.control.lunar_lander",
    "LunarLanderContinuous-v3": "jaxsafe.envs.control.lunar_lander",
    "rtn-v0": "jaxsafe.envs.operations.task_network",
    "stn-v0": "jaxsafe.envs.operations.task_network",
    "SupplyChain-v0": "jaxsafe.envs.operations.supply_chain",
    "UC-v0": "jaxsafe.envs.operations.unit_commitment",
    "UC-v1": "jaxsafe.envs.operations.unit_commitment",
    "Walker2d": "jaxsafe.envs.locomotion",
}
#: The tasks of the anomaly benchmark, whose variants are `<name>Mod-v0` to `-v4`.
BENCHMARK_TASKS = {
    **{"CartPole": "CartPole-v1", "Acrobot": "Acrobot-v1", "LunarLander": "LunarLander-v3"},
    **{robot: robot for robot in ("Ant", "Hopper", "HalfCheetah", "Walker2d")},
}
_REGISTRY |= {
    f"{name}Mod-v{variant}": "jaxsafe.anomalies.variants"
    for name in BENCHMARK_TASKS
    for variant in range(5)
}
_FOLLOWERS: list[Callable[[str], None]] = []


def list_envs() -> list[str]:
    """Every registered id."""
    return sorted(_REGISTRY, key=str.lower)


def register(env_id: str, factory: Callable[..., Any], *, overwrite: bool = False) -> None:
    """Give an environment an id, for `make`, the command line and the adapters.

    Args:
        env_id: The new id.
        factory: Returns `(env, params)`, or an environment with `default_params`. It gets the
            keys of `make`'s config and its keywords as keyword arguments. It gets `rules` if it
            has a parameter of that name, and the config whole if it has one named `config`.
            A call of `make` inside it that names no rules follows those of the outer call.
        overwrite: Replace an id that is already taken.
    """
    if not isinstance(env_id, str) or not env_id or not callable(factory):
        raise InputError("register takes an id and a function that builds the environment.")
    if env_id in _REGISTRY and not overwrite:
        raise InputError(f"{env_id!r} is already registered. Pass overwrite=True to replace it.")
    _REGISTRY[env_id] = factory
    for follower in _FOLLOWERS:
        follower(env_id)


def follow_ids(follower: Callable[[str], None]) -> None:
    """Call `follower` with every id, and with each that is registered later."""
    _FOLLOWERS.append(follower)
    for env_id in list_envs():
        follower(env_id)


def lookup(env_id: str) -> Problem | Callable[..., Any]:
    """A built-in id's `Problem`, or the factory that a user registered."""
    if env_id not in _REGISTRY:
        hint = _replacement(str(env_id)) or suggestion(str(env_id), list_envs())
        raise InputError(f"No environment is named {env_id!r}. {hint}")
    entry = _REGISTRY[env_id]
    return import_module(entry).PROBLEMS[env_id] if isinstance(entry, str) else entry


def is_operations(env_id: str) -> bool:
    """Whether this id is one of the built-in operations problems."""
    entry = _REGISTRY.get(env_id)
    return isinstance(entry, str) and entry.startswith("jaxsafe.envs.operations.")


def has_one_rule_set(env_id: str) -> bool:
    """Whether this is a built-in id that plays alike under either name of rules."""
    return isinstance(_REGISTRY.get(env_id), str) and not is_operations(env_id)


def _replacement(env_id: str) -> str | None:
    """What takes the place of a PyBullet robot."""
    robot, is_bullet, _ = env_id.lower().partition("bulletenv")
    name = {name.lower(): name for name in BENCHMARK_TASKS}.get(robot)
    if not is_bullet or name is None:
        return None
    return (
        f"PyBullet's robot is replaced by {name!r} on Brax, and its cases 0 to 4 by "
        f"'{name}Mod-v0' to '{name}Mod-v4', with onset= for anomaly_injection. The robots differ "
        "in masses, gears, observations and rewards, so their results cannot be compared."
    )


def make(
    env_id: str,
    config: ConfigSource | None = None,
    *,
    rules: str | None = None,
    scenarios: ConfigSource | None = None,
    split: str | None = None,
    **overrides: Any,
) -> tuple[Any, Any]:
    """Build an environment, and return it with its parameters.

    Args:
        env_id: One of `list_envs()`.
        config: A JSON file or a dictionary; by default the bundled instance.
        rules: By default "corrected", under which an episode of zero cost is a feasible plan of
            the real problem. "published" follows the original benchmark step for step.
        scenarios: For an operations problem, what each episode draws its series from:
            "synthetic", a CSV file of hourly data, or settings, as a dictionary or a JSON file.
        split: With `scenarios`: "train" (the default), "test" or "stress".
        **overrides: Config keys, each replacing the one in `config`.
    """
    # These load JAX, which listing ids does without.
    from jaxsafe.core.env import EnvSpec
    from jaxsafe.core.wrappers import wrapper_labels

    refuse_fork()
    entry = lookup(env_id)
    rules = _AMBIENT_RULES.get() if rules is None else rules
    if rules not in RULES:
        raise InputError(f"No rules are named {rules!r}. {suggestion(str(rules), RULES)}")
    if not isinstance(entry, Problem):
        # To a user's factory these are keywords like any other.
        asked = {"scenarios": scenarios, "split": split}
        overrides |= {key: value for key, value in asked.items() if value is not None}
    elif scenarios is not None and not is_operations(env_id):
        raise InputError(f"{env_id} has no series to vary. Scenarios are for operations problems.")
    elif scenarios is None and split is not None:
        raise InputError("A split needs scenarios, such as --scenarios synthetic.")
    data, source = (None, "bundled instance") if config is None else read_config(config)
    instance = Path(source).name
    if overrides:
        brief = (
            f"{k}={v}" if isinstance(v, int | float | str) else k for k, v in overrides.items()
        )
        source, instance = (
            f"{source} with {', '.join(overrides)}",
            f"{instance} with {', '.join(brief)}",
        )
    unstored: tuple[str, ...] = ()
    stored = None
    if isinstance(entry, Problem):
        settings = _validated(entry, data, overrides, source, rules)
        env = entry.build(settings, rules)
        if scenarios is not None:
            stored = env.use_scenarios(scenarios, "train" if split is None else split)
        params, content = env.default_params, settings.model_dump(mode="json", exclude_none=True)
        has_rules = not has_one_rule_set(env_id)
    else:
        env, params = _call_factory(env_id, entry, data, overrides, rules)
        has_rules = "rules" in inspect.signature(entry).parameters
        if (inner := getattr(env, "spec", None)) and getattr(inner, "has_rules", False):
            rules, has_rules = rules if has_rules else inner.rules, True
        stored = getattr(inner, "scenarios", None)
        content = {**(data or {}), **overrides}
        unstored = tuple(key for key, value in content.items() if not _fits_json(value))
        content = {key: value for key, value in content.items() if key not in unstored}
    labels = wrapper_labels(env)
    env.spec = EnvSpec(
        env_id, rules, instance, content or None, unstored, params, labels, has_rules, stored
    )
    return env, params


def _fits_json(value: Any) -> bool:
    try:
        return bool(json.loads(json.dumps(value, allow_nan=False)) == plain(value))
    except (TypeError, ValueError):
        return False


def _validated(
    problem: Problem,
    data: dict[str, Any] | None,
    overrides: Mapping[str, Any],
    source: str,
    rules: str,
) -> Config:
    if data is None:
        data = read_json(problem.bundled) if problem.bundled else {}
    try:
        keys = problem.select(data)
    except ValueError as error:
        raise ConfigError(f"{source}: {error}.") from None
    return validate(problem.config_model, {**keys, **overrides}, source, rules=rules)


def _call_factory(
    env_id: str,
    factory: Callable[..., Any],
    data: dict[str, Any] | None,
    overrides: Mapping[str, Any],
    rules: str,
) -> tuple[Any, Any]:
    signature = inspect.signature(factory)
    arguments = {**(data or {}), **overrides}
    if "config" in signature.parameters and arguments:
        named = {k: v for k, v in arguments.items() if k in signature.parameters}
        rest = {k: v for k, v in arguments.items() if k not in named}
        arguments = named | ({"config": rest} if rest else {})
    if "rules" in signature.parameters:
        arguments["rules"] = rules
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise InputError(f"The factory of {env_id} cannot be called: {error}.") from None
    outer = _AMBIENT_RULES.set(rules)
    try:
        made = factory(**arguments)
    finally:
        _AMBIENT_RULES.reset(outer)
    return made if isinstance(made, tuple) else (made, made.default_params)


def generate(env_id: str, *, size: int | None = None, seed: int = 0) -> dict[str, Any]:
    """A new instance of an operations problem, as the content of its config file.

    Args:
        env_id: The problem.
        size: What it counts is on the problem's page; by default the bundled instance's size.
        seed: The same seed and size always give the same instance.
    """
    problem = lookup(env_id)
    if not isinstance(problem, Problem) or problem.generator is None:
        raise InputError(f"{env_id} has no instance generator.")
    return problem.generator(size, whole_number("seed", seed, least=0))
