"""`detect`: fit detectors to a policy, and measure how well and how soon they notice anomalies."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxsafe import anomalies
from jaxsafe.algorithms.components.constraints import checked_limit
from jaxsafe.anomalies.benchmark import nominal_id, task_of
from jaxsafe.anomalies.datasets import NOMINAL_NAME
from jaxsafe.anomalies.injection import array_space
from jaxsafe.anomalies.levels import SETTINGS
from jaxsafe.core.env import Env, version_of
from jaxsafe.core.errors import whole_number
from jaxsafe.core.policy import PolicyLike
from jaxsafe.detection import alarms
from jaxsafe.evaluation import conditions
from jaxsafe.reports.status import counting
from jaxsafe.robustness.scoring import (
    FORMAT_VERSION,
    Chosen,
    Detection,
    Detectors,
    Nominal,
    detector_settings,
    judge,
)
from jaxsafe.robustness.trials import NOMINAL_BLOCKS, Trials

EPISODES, LEVEL_EPISODES = 200, 128
#: A robot has many sensors, so its usual episodes are fewer, and cut 100 steps after the onset.
ROBOT_EPISODES, ROBOT_STEPS = 64, 100


def usual_episodes(env: Env) -> int:
    return ROBOT_EPISODES if _is_robot(env) else EPISODES


def _is_robot(env: Env) -> bool:
    return (task := task_of(env)) is not None and task.disturbance == "power"


def detect(
    env: Env,
    params: Any,
    policy: PolicyLike,
    key: jax.Array,
    *,
    detectors: Detectors | None = None,
    kinds: Sequence[str] = (),
    level: str | None = None,
    episodes: int | None = None,
    max_steps: int | None = None,
    false_alarm_rate: float = alarms.FALSE_ALARM_RATE,
    sensor_noise: float | None = None,
    progress: bool = True,
    **fault: Any,
) -> Detection:
    """Fit and tune detectors on nominal episodes, set their alarms, and test them on fresh ones.

    Args:
        env: An environment with array observations. An anomaly of its own is left out.
        params: Its parameters.
        policy: The policy to watch.
        key: Seeds the episodes and the detectors.
        detectors: Names or kinds as for `detection.fit`, or `{name: settings}`. By default all that
            are registered.
        kinds: Kinds of fault, "all" or "presets". By default the task's five presets, or else
            noise, shutdown, calibration and drift.
        level: "easy", "medium" or "hard": the benchmark's graded anomalies, or those in `kinds`.
            They fix the fault's options, the sensor noise and where episodes are cut.
        episodes: For the fit, for tuning and for each anomaly. Five times as many nominal ones set
            the thresholds, and as many again are the control. By default 200; 64 for a robot; and
            128 at a level.
        max_steps: Cut episodes here. By default only a robot's are, 100 steps after the onset.
        false_alarm_rate: The share of nominal episodes in which an alarm may fire.
        sensor_noise: Background noise, in standard deviations of each sensor. By default 0.01 if
            all nominal episodes would be the same, and else 0.
        progress: Show progress on standard error.
        **fault: `sensors`, `onset`, `strength` or `spreads`, as for `anomalies.standard_fault`.
    """
    settings, fault = detector_settings(detectors), conditions.storable(fault)
    kinds = [kinds] if isinstance(kinds, str) else kinds
    if level is not None:
        others = fault | {"max_steps": max_steps, "sensor_noise": sensor_noise}
        graded = conditions.at_level(env, level, kinds, others)
        with counting(len(settings) + 1, progress) as begin:
            task = env, params, policy, key
            return detect_levels(*task, settings, [graded], begin, episodes, false_alarm_rate)[0]

    kinds = kinds or conditions.usual_kinds(env, fault)
    conditions.check_request(kinds, fault)
    episodes = usual_episodes(env) if episodes is None else whole_number("episodes", episodes, 2)
    alarms.threshold_rank(NOMINAL_BLOCKS * episodes, false_alarm_rate)
    # Stand-ins give the faults their type, which is all that nominal play needs.
    ones = np.ones(array_space(env, params).shape)
    chosen = conditions.build(env, params, kinds, fault, ROBOT_STEPS * 3, ones)
    if max_steps is None and _is_robot(env):
        cut = int(np.max(chosen.settings["onset"])) + ROBOT_STEPS
        max_steps = min(cut, int(params.max_steps_in_episode))

    def stacked() -> anomalies.Anomaly:
        return anomalies.stack([anomalies.nominal(), *chosen.anomalies.values()])

    size: dict[str, Any] = {
        "episodes": episodes,
        "max_steps": max_steps,
        "sensor_noise": sensor_noise,
    }
    with counting(len(settings) + 1, progress) as begin:
        begin("running episodes")
        trials = Trials(env, params, policy, key, **size, no_fault=stacked().at(0))
        lengths = trials.fitting.length
        if "onset" not in fault and np.median(lengths) <= chosen.settings["onset"]:
            fault = fault | {"onset": round(lengths.mean()) // 3}
        chosen = conditions.build(env, params, kinds, fault, round(lengths.mean()), trials.units)
        conditions.require_onset(chosen.settings, lengths.max())
        found = _judged(trials, settings, chosen.anomalies, begin, false_alarm_rate)
    return replace(found, report=found.report | {"fault": chosen.settings})


def detect_levels(
    env: Env,
    params: Any,
    policy: PolicyLike,
    key: jax.Array,
    settings: Chosen,
    levels: Sequence[anomalies.Level],
    begin: Callable[[str], None],
    episodes: int | None = None,
    false_alarm_rate: float = alarms.FALSE_ALARM_RATE,
) -> list[Detection]:
    """What `detect` finds at each of a task's levels. They share nominal play, and so one fit."""
    episodes = LEVEL_EPISODES if episodes is None else whole_number("episodes", episodes, 2)
    alarms.threshold_rank(NOMINAL_BLOCKS * episodes, false_alarm_rate)
    begin("running episodes")
    names = [{f"{x.about['level']} {name}": name for name in x.anomalies} for x in levels]
    faults = {
        long: level.anomalies[name]
        for level, own in zip(levels, names, strict=True)
        for long, name in own.items()
    }
    trials = Trials(
        *conditions.with_level_noise(env, params, levels[0]),
        policy,
        key,
        episodes=episodes,
        max_steps=min(levels[0].max_steps, int(params.max_steps_in_episode)),
        sensor_noise=0,
        no_fault=anomalies.stack([anomalies.nominal(), *faults.values()]).at(0),
    )
    conditions.require_onset(levels[0].about, trials.fitting.length.max())
    found = _judged(trials, settings, faults, begin, false_alarm_rate)

    def part(value: Any, own: dict[str, str]) -> Any:
        """`value`, with only this level's anomalies, under their plain names."""
        if not isinstance(value, dict):
            return value
        kept = (key for key in value if key in own or key not in faults)
        return {own.get(key, key): part(value[key], own) for key in kept}

    return [
        replace(found, report=part(found.report, own) | {"fault": level.about})
        for level, own in zip(levels, names, strict=True)
    ]


def _judged(
    trials: Trials,
    settings: Chosen,
    faults: Mapping[str, anomalies.Anomaly],
    begin: Callable[[str], None],
    false_alarm_rate: float,
) -> Detection:
    stacked = anomalies.stack([anomalies.nominal(), *faults.values()])
    thresholds, control = (trials.nominal(x, NOMINAL_BLOCKS) for x in ("thresholds", "control"))
    groups = {name: trials.under(name, stacked.at(i)) for i, name in enumerate(faults, 1)}
    found = judge(
        settings,
        Nominal(trials.fitting, trials.nominal("tuning"), thresholds),
        control,
        groups,
        trials.key,
        false_alarm_rate=false_alarm_rate,
        begin=begin,
        # An AUROC compares faulty days with sound ones of the same split.
        matched=trials.nominal("matched", NOMINAL_BLOCKS) if trials.is_held_out else None,
    )
    if nominal_id(trials.env) in SETTINGS:
        for name, own in {NOMINAL_NAME: control, **groups}.items():
            is_safe = (own.cost.sum(axis=1) <= checked_limit(trials.env, None)) & ~own.failed
            found.report["outcomes"][name]["safe_rate"] = float(is_safe.mean())
    sizes = {
        "format_version": FORMAT_VERSION,
        "env_version": version_of(trials.env),
        "episodes": len(trials.fitting.length),
        "nominal_episodes": len(control.length),
        "max_steps": trials.steps,
        "sensor_noise": trials.sensor_noise,
    }
    return replace(found, report=sizes | found.report)
