"""`jaxsafe detect`."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import typer

from jaxsafe.cli import faults, options
from jaxsafe.cli.detection_tables import print_detection
from jaxsafe.cli.logs import Logs, detect_in_files, names_file
from jaxsafe.cli.options import flag, given
from jaxsafe.cli.program import Output
from jaxsafe.cli.subjects import Target
from jaxsafe.core.errors import InputError

# The options whose flag is not their name.
_FLAGS = {
    "kinds": "--anomaly",
    "source": "--scenarios",
    "columns": "--column",
    "scales": "--scale",
    "actions": "--action",
    "more_files": "A further file",
}


@dataclass(frozen=True, kw_only=True)
class _Target(Target):
    name: Annotated[
        str,
        typer.Argument(
            metavar="DIR|ID|FILE", help="A run folder; an id with --policy; or an .npz or CSV log."
        ),
    ]


def detect(
    target: _Target,
    *,
    logs: Logs,
    detectors: faults.Detectors,
    level: faults.Level = None,
    kinds: faults.Kinds = None,
    fault: faults.Fault,
    episodes: Annotated[
        int | None,
        flag(
            "--episodes",
            "N",
            "For the fit, for tuning and for each anomaly, with five times as many for the "
            "thresholds and for the control. By default 200; 64 for a robot; 128 at a level.",
        ),
    ] = None,
    max_steps: Annotated[
        int | None,
        flag("--max-steps", "N", "Cut episodes here; a robot's by default 100 past the onset."),
    ] = None,
    false_alarm_rate: faults.FalseAlarmRate = None,
    sensor_noise: faults.SensorNoise = None,
    seed: options.EpisodeSeed = 0,
    policy_seed: options.PolicySeed = None,
    out: options.ResultsOut = None,
) -> Output:
    """Fit anomaly detectors to a policy or to logs, and measure how well and how soon they notice.

    A policy meets by default the task's five presets, or else the four sensor faults. For a log
    without labels, give --nominal FILE: its alarms are then listed and plotted.
    """
    from jaxsafe.robustness.run_checks import detect_subject, stored_note

    play = given(
        level=level,
        kinds=kinds or None,
        episodes=episodes,
        max_steps=max_steps,
        sensor_noise=sensor_noise,
    )
    if names_file(target.name):
        played = vars(target) | vars(fault) | play | {"policy_seed": policy_seed, "name": None}
        _refuse(played, f"is for playing a policy, but {target.name} is a log")
        return detect_in_files(target.name, logs, detectors, false_alarm_rate, seed, out)
    _refuse(vars(logs), f"goes with a log, but {target.name} is no file")

    subject = target.load(out)
    asked = fault.parse() | play
    asked |= given(detectors=detectors.parse(), false_alarm_rate=false_alarm_rate)
    report = detect_subject(subject, seed, policy_seed, detectors.detectors or (), **asked).report
    show = partial(_show, subject.title, report)
    return Output(report, show, stored_note(subject.results.folder, report))


def _refuse(values: dict[str, Any], cause: str) -> None:
    for name in (name for name, x in values.items() if x is not None and x is not False):
        raise InputError(f"{_FLAGS.get(name, '--' + name.replace('_', '-'))} {cause}.")


def _show(title: str, report: dict[str, Any]) -> None:
    from jaxsafe.evaluation.conditions import explain
    from jaxsafe.reports.audit_words import explain_noise

    print_detection(title, report)
    print(explain(list(report["outcomes"])[1:], report["fault"]))
    counts = (report[name] for name in ("episodes", "nominal_episodes", "max_steps"))
    sizes = "{:,} episodes for each anomaly and {:,} without, of up to {:,} steps.".format(*counts)
    print(f"{sizes} {explain_noise(report['sensor_noise'])}".strip())
