"""`jaxsafe audit`."""

from typing import Annotated

import typer

from jaxsafe.cli import faults, options
from jaxsafe.cli.options import flag, given
from jaxsafe.cli.program import Output
from jaxsafe.cli.subjects import Target


def audit(
    target: Target,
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
        str | None, flag("--detector", "NAME", f"{faults.DETECTORS}; or none. By default gaussian.")
    ] = None,
    fallback: Annotated[
        str | None,
        flag("--fallback", "P", "Hand over at the alarm to this, named as for --policy."),
    ] = None,
    false_alarm_rate: faults.FalseAlarmRate = None,
    sensor_noise: faults.SensorNoise = None,
    seed: options.EpisodeSeed = 0,
    policy_seed: options.PolicySeed = None,
    out: options.ResultsOut = None,
) -> Output:
    """Fail each sensor in each way and at each strength, and find what makes a policy unsafe.

    It writes audit.json and audit.html.
    """
    from jaxsafe.reports.audit_words import in_lines
    from jaxsafe.robustness.run_checks import audit_subject

    asked = faults.Fault(sensors, onset).parse() | given(
        kinds=kinds or None,
        strengths=None if strengths is None else _strengths(strengths),
        episodes=episodes,
        cost_limit=options.parse_cost_limit(cost_limit),
        false_alarm_rate=false_alarm_rate,
        sensor_noise=sensor_noise,
    )
    subject = target.load(out)
    if detector is not None:
        asked["detector"] = None if detector == "none" else faults.detector_names([detector])[0]
    report = audit_subject(subject, seed, policy_seed, fallback, [detector or ""], **asked).report
    data, page = (subject.results.folder / name for name in report["files"])
    note = f"Open {page} for the heat maps. All results are in {data}."
    return Output(report, "\n".join(in_lines(report)), note)


def _strengths(text: str) -> int | list[float]:
    if text.strip().isdecimal():
        return int(text)
    return [options.parse_number("--strengths", part) for part in text.split(",") if part.strip()]
