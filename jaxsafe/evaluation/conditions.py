"""The anomalies that a command was asked for, by name, made to fit a run's policies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from gymnax.environments import spaces

from jaxsafe import anomalies
from jaxsafe.anomalies import levels, standard
from jaxsafe.anomalies.background import NoisyParams
from jaxsafe.anomalies.benchmark import task_of
from jaxsafe.anomalies.datasets import without_anomaly
from jaxsafe.anomalies.injection import Injected
from jaxsafe.anomalies.targets import Onset
from jaxsafe.core.config import plain
from jaxsafe.core.env import ConstrainedEnv, Env
from jaxsafe.core.errors import InputError, suggestion
from jaxsafe.core.evaluation import DEFAULT_EPISODES, evaluate
from jaxsafe.core.policy import PolicyLike
from jaxsafe.core.rollout import rollout
from jaxsafe.core.shield import Shielded, without_shield
from jaxsafe.core.structs import as_float
from jaxsafe.core.wrappers import layers

PRESETS, ALL = "presets", "all"
_EACH_PRESET = [f"preset-{variant}" for variant in range(5)]
FAULT_OPTIONS = ("sensors", "onset", "strength", "spreads")
# Long episodes are sampled this far when measuring each sensor's spread.
_MOST_SPREAD_STEPS = 1_000
_SPREAD_LANES = 32


@dataclass(frozen=True)
class Conditions:
    anomalies: dict[str, anomalies.Anomaly]
    #: What a result stores of how they were made.
    settings: dict[str, Any]


def storable(fault: Mapping[str, Any]) -> dict[str, Any]:
    """A fault's options as JSON holds them. None is unset, except that for sensors it is all."""
    given = {name: x for name, x in plain(fault).items() if x is not None or name == "sensors"}
    if "onset" in given:
        onset = Onset.parse(given["onset"])
        given["onset"] = [int(onset.first), int(onset.last)] if onset.drawn else int(onset.first)
    return given


def check_request(kinds: Sequence[str], fault: dict[str, Any]) -> None:
    """Refuse what `choose` would, before any work is done."""
    for name in fault.keys() - set(FAULT_OPTIONS):
        raise InputError(f"{name} is no option of a fault. {suggestion(name, FAULT_OPTIONS)}")
    if PRESETS in kinds and (set(kinds) != {PRESETS} or set(fault) - {"onset"}):
        raise InputError("The presets are fixed: they take an onset, and no other fault or option.")
    for kind in set(kinds) - {PRESETS, ALL}:
        standard.check_kind(kind)
    if "sensors" in fault and kinds and set(kinds) <= set(standard.ACTUATOR_FAULTS):
        raise InputError("--sensors does not apply to a fault of the actuators.")
    if "strength" in fault and (len(set(kinds)) != 1 or ALL in kinds):
        raise InputError("A strength means something else to each kind of fault. Name one kind.")


def usual_kinds(env: Env, fault: dict[str, Any]) -> list[str]:
    """The benchmark's presets where they exist and fit `fault`, or else its four sensor faults."""
    fits = task_of(env) is not None and not set(fault) - {"onset"}
    return [PRESETS] if fits else list(standard.BENCHMARK_KINDS)


def has_actuators(env: Env, params: Any) -> bool:
    core = layers(env)[-1].inner if layers(env) else env
    own_efforts = getattr(type(core), "efforts", ConstrainedEnv.efforts)
    return (
        isinstance(env.action_space(params), spaces.Box)
        or own_efforts is not ConstrainedEnv.efforts
    )


def choose(
    env: Env,
    params: Any,
    policies: Sequence[PolicyLike],
    key: jax.Array,
    kinds: Sequence[str],
    *,
    episodes: int = DEFAULT_EPISODES,
    **fault: Any,
) -> Conditions:
    """`kinds` may hold "all", or be ["presets"]. `fault` takes `standard_fault`'s keywords."""
    check_request(kinds, fault)
    if isinstance(without_shield(env), Injected):  # Lengths and spreads are those of nominal play.
        params = params.replace(anomaly=anomalies.nominal())
    lengths = np.array([evaluate(env, params, p, key, episodes=episodes).lengths for p in policies])
    length, spread = round(lengths.mean()), None
    if PRESETS not in kinds:
        steps = min(length, _MOST_SPREAD_STEPS)
        size: dict[str, Any] = {"num_envs": _SPREAD_LANES, "num_steps": steps}
        seen = (np.asarray(rollout(env, params, p, key, **size).obs) for p in policies)
        units = [standard.sensor_units(obs.reshape(-1, *obs.shape[2:])) for obs in seen]
        spread = as_float(np.mean(units, axis=0))
    chosen = build(env, params, kinds, fault, length, spread)
    require_onset(chosen.settings, lengths.max())
    return chosen


def with_fault(
    env: Env, params: Any, policy: PolicyLike, key: jax.Array, kind: str, fault: dict[str, Any]
) -> tuple[Env, Any, str]:
    """The environment under that fault in place of its own, and the fault's name."""
    if kind in (ALL, PRESETS):
        raise InputError(
            f"A picture shows one anomaly. Name a kind, or {' or '.join(_EACH_PRESET)}."
        )
    asked, place = (PRESETS, _EACH_PRESET.index(kind)) if kind in _EACH_PRESET else (kind, 0)
    chosen = choose(env, params, [policy], key, [asked], **fault)
    name, anomaly = list(chosen.anomalies.items())[place]
    if isinstance(without_shield(env), Injected):
        inner, params = without_shield(env).inner, params.inner
        env = Shielded(inner) if isinstance(env, Shielded) else inner
    return *anomalies.inject(env, params, anomaly), name


def named_kinds(env: Env, params: Any, kinds: Sequence[str]) -> list[str]:
    """`kinds`, each once, with "all" spelt out."""
    every = standard.STANDARD if has_actuators(env, params) else standard.SENSOR_FAULTS
    return list(
        dict.fromkeys(name for kind in kinds for name in (every if kind == ALL else [kind]))
    )


def build(
    env: Env, params: Any, kinds: Sequence[str], fault: dict[str, Any], length: int, spread: Any
) -> Conditions:
    """The faults for episodes of this mean length and sensors of this spread."""
    if PRESETS in kinds:
        presets = anomalies.presets(env, fault.get("onset"))
        return Conditions(
            presets, {PRESETS: True, "onset": int(presets["noise"].onset.first), **fault}
        )
    usual = {"sensors": standard.SENSOR_FRACTION, "onset": standard.usual_onset(length)}
    settings = {**usual, "strength": None, **fault, "episode_length": length}
    names = named_kinds(env, params, kinds)
    return Conditions({n: anomalies.standard_fault(n, spread, **settings) for n in names}, settings)


def at_level(
    env: Env, name: str, kinds: Sequence[str], others: Mapping[str, Any]
) -> anomalies.Level:
    """A level with only the anomalies in `kinds`, if any. None of the `others` may be set."""
    level = anomalies.level(env, name)
    for option in (x for x, value in others.items() if value is not None or x == "sensors"):
        raise InputError(f"A level is fixed, so it takes no {option.replace('_', ' ')}.")
    for kind in set(kinds) - {ALL, *level.anomalies}:
        raise InputError(f"Level {name} has no {kind!r}. {suggestion(kind, level.anomalies)}")
    chosen = level.anomalies if not kinds or ALL in kinds else kinds
    return level._replace(anomalies={kind: level.anomalies[kind] for kind in chosen})


def with_level_noise(env: Env, params: Any, level: anomalies.Level) -> tuple[Env, Any]:
    """The task without any anomaly of its own, and with the level's sensor noise."""
    env, params = without_anomaly(env, params)
    if isinstance(params, NoisyParams):
        return env, params.replace(sensor_noise=as_float(level.sensor_noise))
    return anomalies.with_sensor_noise(env, params, level.sensor_noise)


def require_onset(settings: Mapping[str, Any], longest: int) -> None:
    if np.min(settings["onset"]) >= longest:
        raise InputError(f"The fault would never begin: no episode is longer than {longest} steps.")


def explain(names: Sequence[str], settings: dict[str, Any]) -> str:
    """Conditions, in words."""
    onset = settings["onset"]
    when = f"step {onset}" if isinstance(onset, int) else f"a step from {onset[0]} to {onset[1]}"
    if "level" in settings:
        return levels.explain(names, settings)
    if PRESETS in settings:
        return f"The benchmark's five presets begin after {when}."
    if isinstance(sensors := settings["sensors"], float):
        where = f"{sensors:.0%} of the sensors, drawn for each episode"
    else:
        where = "all sensors" if sensors is None else ", ".join(map(str, sensors))
    amounts = settings["strength"], settings.get("spreads")
    return "\n".join(
        [
            f"Faults begin after {when}. Those of sensors hit {where}.",
            *(f"  {name}: {standard.effect(name, *amounts)}" for name in names),
            "Standard deviations are each sensor's own, in nominal episodes.",
        ]
    )
