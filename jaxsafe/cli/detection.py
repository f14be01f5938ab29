"""The commands about failing sensors: `detect` and `audit`."""

import math
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from jaxsafe.cli import faults, options
from jaxsafe.cli.tables import print_table
from jaxsafe.core.errors import InputError
from jaxsafe.storage.files import to_json

_DETECTORS = "riqn, gaussian, window, knn, linear or step_change"

FalseAlarmRate = Annotated[
    float | None,
    typer.Option(metavar="P", help="The share of nominal episodes with an alarm; by default 0.05."),
]
SensorNoise = Annotated[
    float | None,
    typer.Option(
        metavar="X",
        help="Background noise on all sensors, in spreads. By default 0.01 where all nominal "
        "episodes are the same, and else 0.",
    ),
]


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def detect(
    folder: options.RunFolder,
    detectors: Annotated[
        list[str] | None,
        typer.Option(
            "--detector", metavar="NAME", help=f"{_DETECTORS}; by default all. May be repeated."
        ),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="DETECTOR.NAME=VALUE", help="A setting, such as riqn.horizon=10."
        ),
    ] = None,
    kinds: faults.Kinds = None,
    sensors: faults.Sensors = None,
    onset: faults.Onset = None,
    strength: faults.Strength = None,
    spreads: faults.Spreads = None,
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
    false_alarm_rate: FalseAlarmRate = None,
    sensor_noise: SensorNoise = None,
    seed: options.EpisodeSeed = 0,
    policy_seed: options.PolicySeed = None,
    device: options.Device = None,
    as_json: options.Json = False,
    imports: options.Imports = None,
) -> None:
    """Fit anomaly detectors to a run's policy, and measure how well and how soon they notice.

    The anomalies are by default the task's five presets, or else the four sensor faults.
    """
    from jaxsafe.robustness.run_checks import detect_run
    from jaxsafe.storage.run_folder import read_manifest

    options.load_modules(imports)
    asked = faults.parse_fault(sensors, onset, strength, spreads) | _given(
        detectors=_detectors(detectors or [], settings or []),
        kinds=kinds or None,
        episodes=episodes,
        max_steps=max_steps,
        false_alarm_rate=false_alarm_rate,
        sensor_noise=sensor_noise,
    )
    with options.on_device(device):
        report = detect_run(folder, seed=seed, policy_seed=policy_seed, **asked).report
    if as_json:
        print(to_json(report))
    else:
        _print_detection(read_manifest(folder).title, report)
    print(
        f"These results are in {folder / report['files'][0]}, beside the alarms.", file=sys.stderr
    )


def _detectors(names: list[str], settings: list[str]) -> dict[str, dict[str, Any]] | None:
    from jaxsafe.detection import DETECTORS

    chosen: dict[str, dict[str, Any]] = {name: {} for name in names or DETECTORS}
    for path, value in options.parse_pairs("--set", settings).items():
        name, dot, setting = path.partition(".")
        if not dot or name not in chosen:
            raise InputError(f"--set {path}: begin with one of {', '.join(chosen)} and a dot.")
        chosen[name][setting] = value
    return chosen if names or settings else None


def _print_detection(title: str, report: dict[str, Any]) -> None:
    from jaxsafe.evaluation.conditions import explain
    from jaxsafe.robustness.trials import explain_noise

    def shown(value: float, form: str) -> str:
        return "" if math.isnan(value) else format(value, form)

    def area(figure: str, name: str) -> list[str]:
        values = list(report[figure][name].values())
        values += [sum(values) / len(values), report["nominal_control"][name][figure]]
        return [shown(value, ".2f") for value in values]

    def noticing(name: str) -> list[str]:
        figures = (report[f"detection_{x}"][name].values() for x in ("rate", "delay"))
        cells = [
            shown(rate, ".0%") + ("" if math.isnan(delay) else f" in {delay:g}")
            for rate, delay in zip(*figures, strict=True)
        ]
        return [*cells, f"{report['false_alarm_rate'][name]:.1%}"]

    anomalies = list(next(iter(report["matched_auroc"].values())))
    target = f"{100 * report['false_alarm_target']:g}%"
    tables = {
        f"{title}\nMatched AUROC, against nominal episodes at the same step": (
            ["Mean", "No anomaly"],
            lambda name: area("matched_auroc", name),
        ),
        "Danesh and Fern's within-episode AUC, which also measures time": (
            ["Mean", "No anomaly"],
            lambda name: area("within_episode_auc", name),
        ),
        "Episodes with an alarm after the onset, and the median delay in steps; thresholds for "
        f"{target} false alarms": (["False alarms"], noticing),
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


def audit(
    folder: options.RunFolder,
    kinds: Annotated[
        list[str] | None,
        typer.Option(
            "--anomaly",
            metavar="KIND",
            help="A kind of sensor fault, or all. By default noise, dropout, calibration and "
            "drift. May be repeated.",
        ),
    ] = None,
    sensors: Annotated[
        str | None,
        typer.Option(metavar="LIST", help="Indices or names (0,2 or 'stock_*'); by default all."),
    ] = None,
    strengths: Annotated[
        str | None,
        typer.Option(
            metavar="N|LIST",
            help="How many strengths of each kind, by default 8; or one kind's own, as in 0.5,1,2 "
            "or 2.0.",
        ),
    ] = None,
    onset: faults.Onset = None,
    episodes: Annotated[
        int | None, typer.Option(metavar="N", help="For each cell; by default 64.")
    ] = None,
    cost_limit: options.CostLimit = None,
    detector: Annotated[
        str | None,
        typer.Option(metavar="NAME", help=f"{_DETECTORS}; or none. By default gaussian."),
    ] = None,
    fallback: Annotated[
        str | None,
        typer.Option(
            metavar="rule|DIR",
            help="Hand over at the alarm, to the rule-based policy or to another run's.",
        ),
    ] = None,
    false_alarm_rate: FalseAlarmRate = None,
    sensor_noise: SensorNoise = None,
    seed: options.EpisodeSeed = 0,
    policy_seed: options.PolicySeed = None,
    device: options.Device = None,
    as_json: options.Json = False,
    imports: options.Imports = None,
) -> None:
    """Fail each sensor in each way and at each strength, and find what makes a policy unsafe.

    It writes audit.json and audit.html into DIR.
    """
    from jaxsafe.reports.audit_words import in_lines
    from jaxsafe.robustness.run_checks import audit_run

    options.load_modules(imports)
    asked = faults.parse_fault(sensors, onset, None, None) | _given(
        kinds=kinds or None,
        strengths=None if strengths is None else _strengths(strengths),
        episodes=episodes,
        cost_limit=options.parse_cost_limit(cost_limit),
        false_alarm_rate=false_alarm_rate,
        sensor_noise=sensor_noise,
    )
    if detector is not None:
        asked["detector"] = None if detector == "none" else detector
    with options.on_device(device):
        report = audit_run(
            folder, seed=seed, policy_seed=policy_seed, fallback=fallback, **asked
        ).report
    print(to_json(report) if as_json else "\n".join(in_lines(report)))
    data, page = (Path(folder, name) for name in report["files"])
    print(f"Open {page} for the heat maps. All figures are in {data}.", file=sys.stderr)


def _strengths(text: str) -> int | list[float]:
    if text.strip().isdecimal():
        return int(text)
    return [options.parse_number("--strengths", part) for part in text.split(",") if part.strip()]
