"""`jaxsafe detect`."""

import math
from functools import partial
from typing import Annotated, Any

import typer

from jaxsafe.cli import faults, options
from jaxsafe.cli.options import flag, given
from jaxsafe.cli.program import Output
from jaxsafe.cli.subjects import Target
from jaxsafe.cli.tables import print_table
from jaxsafe.core.errors import InputError


def detect(
    target: Target,
    *,
    detectors: Annotated[
        list[str] | None,
        flag("--detector", "NAME", f"{faults.DETECTORS}. By default all. May be repeated."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        flag("--set", "DETECTOR.NAME=VALUE", "A setting, such as riqn.horizon=10."),
    ] = None,
    kinds: faults.Kinds = None,
    fault: faults.Fault,
    episodes: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="For the fit and for each anomaly, with five times as many for the thresholds and "
            "for the control. By default 200, and 64 for a robot.",
        ),
    ] = None,
    max_steps: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Cut episodes here; a robot's by default 100 past the onset."
        ),
    ] = None,
    false_alarm_rate: faults.FalseAlarmRate = None,
    sensor_noise: faults.SensorNoise = None,
    seed: options.EpisodeSeed = 0,
    policy_seed: options.PolicySeed = None,
    out: options.ResultsOut = None,
) -> Output:
    """Fit anomaly detectors to a policy, and measure how well and how soon they notice.

    The anomalies are by default the task's five presets, or else the four sensor faults.
    """
    from jaxsafe.robustness.run_checks import detect_subject

    subject = target.load(out)
    asked = fault.parse() | given(
        detectors=_detectors(faults.detector_names(detectors or []), settings or []),
        kinds=kinds or None,
        episodes=episodes,
        max_steps=max_steps,
        false_alarm_rate=false_alarm_rate,
        sensor_noise=sensor_noise,
    )
    report = detect_subject(subject, seed, policy_seed, detectors or (), **asked).report
    note = f"These results are in {subject.results.folder / report['files'][0]}, beside the alarms."
    unsaved = (f"One is not saved: {cause}" for cause in report.get("unsaved", {}).values())
    return Output(report, partial(_show, subject.title, report), "\n".join([note, *unsaved]))


def _detectors(names: list[str], settings: list[str]) -> dict[str, dict[str, Any]] | None:
    from jaxsafe.detection import DETECTORS

    chosen: dict[str, dict[str, Any]] = {name: {} for name in names or DETECTORS}
    for path, value in options.parse_pairs("--set", settings).items():
        name, dot, setting = path.partition(".")
        if not dot or name not in chosen:
            raise InputError(f"--set {path}: begin with one of {', '.join(chosen)} and a dot.")
        chosen[name][setting] = value
    return chosen if names or settings else None


def _show(title: str, report: dict[str, Any]) -> None:
    from jaxsafe.evaluation.conditions import explain
    from jaxsafe.reports.audit_words import explain_noise

    def shown(value: float, form: str) -> str:
        return "" if math.isnan(value) else format(value, form)

    def aurocs(metric: str, name: str) -> list[str]:
        values = list(report[metric][name].values())
        values += [sum(values) / len(values), report["nominal_control"][name][metric]]
        return [shown(value, ".2f") for value in values]

    def alarms(name: str) -> list[str]:
        columns = (report[f"detection_{x}"][name].values() for x in ("rate", "delay"))
        cells = [
            shown(rate, ".0%") + ("" if math.isnan(delay) else f" in {delay:g}")
            for rate, delay in zip(*columns, strict=True)
        ]
        return [*cells, f"{report['false_alarm_rate'][name]:.1%}"]

    anomalies = list(next(iter(report["matched_auroc"].values())))
    target = f"{100 * report['false_alarm_target']:g}%"
    tables = {
        f"{title}\nMatched AUROC, against nominal episodes at the same step": (
            ["Mean", "No anomaly"],
            lambda name: aurocs("matched_auroc", name),
        ),
        "Danesh and Fern's within-episode AUC, which also measures time": (
            ["Mean", "No anomaly"],
            lambda name: aurocs("within_episode_auc", name),
        ),
        "Episodes with an alarm after the onset, and the median delay in steps; thresholds for "
        f"{target} false alarms": (["False alarms"], alarms),
        "First alarms that name a faulty sensor": (
            [],
            lambda name: [shown(rate, ".0%") for rate in report["culprit_rate"][name].values()],
        ),
    }
    for heading, (more, cells) in tables.items():
        rows = [[name, *cells(name)] for name in report["detectors"]]
        print_table(heading, ["Detector", *anomalies, *more], rows, right=[*anomalies, *more])
    print(explain(anomalies, report["fault"]))
    counts = (report[name] for name in ("episodes", "nominal_episodes", "max_steps"))
    sizes = "{:,} episodes for each anomaly and {:,} without, of up to {:,} steps.".format(*counts)
    print(f"{sizes} {explain_noise(report['sensor_noise'])}".strip())
