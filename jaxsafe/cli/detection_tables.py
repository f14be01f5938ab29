"""What `jaxsafe detect` found, for the terminal."""

import math
from collections.abc import Callable
from typing import Any

from jaxsafe.cli.tables import print_table


def _shown(value: float, form: str) -> str:
    return "" if math.isnan(value) else format(value, form)


def print_detection(title: str, report: dict[str, Any]) -> None:
    from jaxsafe.core.formatting import percent

    anomalies = list(next(iter(report["matched_auroc"].values())))

    def table(heading: str, more: list[str], cells: Callable[[str], list[str]], *last: Any) -> None:
        rows = [[name, *cells(name)] for name in report["detectors"]]
        headers = ["Detector", *anomalies, *more]
        print_table(heading, headers, [*rows, *last], right=headers[1:])

    def mean(values: Any) -> float:
        known = [x for x in values if not math.isnan(x)]
        return sum(known) / len(known) if known else math.nan

    def alarms(name: str) -> list[str]:
        rates, delays = (report[f"detection_{x}"][name].values() for x in ("rate", "delay"))
        cells = [
            _shown(rate, ".0%") + ("" if math.isnan(delay) else f" in {delay:g}")
            for rate, delay in zip(rates, delays, strict=True)
        ]
        return [*cells, _shown(mean(rates), ".0%"), f"{report['false_alarm_rate'][name]:.1%}"]

    def aurocs(metric: str, name: str) -> list[str]:
        values = list(report[metric][name].values())
        values += [mean(values), report["nominal_control"][name][metric]]
        return [_shown(value, ".2f") for value in values]

    def outcome(label: str, name: str, write: Callable[[float], str]) -> list[list[str]]:
        usual, *values = (
            report["outcomes"][x].get(name, math.nan) for x in ("nominal", *anomalies)
        )
        cells = ["" if math.isnan(x) else write(x) for x in (*values, mean(values), usual)]
        return [[label, *cells]] if any(cells) else []

    table(
        f"{title}\nEpisodes with an alarm after the onset, and the median delay in steps; "
        f"thresholds for {100 * report['false_alarm_target']:g}% false alarms",
        ["Mean", "False alarms"],
        alarms,
    )
    table(
        "Matched AUROC, against nominal episodes at the same step; and how the policy fared",
        ["Mean", "No anomaly"],
        lambda name: aurocs("matched_auroc", name),
        *outcome("Safe", "safe_rate", percent),
        *outcome("Accidents", "failure_rate", percent),
        *outcome("Return", "return", "{:,.1f}".format),
        *outcome("Cost", "cost", "{:,.1f}".format),
    )
    table(
        "Danesh and Fern's within-episode AUC, which also measures time",
        ["Mean", "No anomaly"],
        lambda name: aurocs("within_episode_auc", name),
    )
    culprits = report["culprit_rate"]
    if not math.isnan(mean(x for rates in culprits.values() for x in rates.values())):
        table(
            "First alarms that name a faulty sensor",
            [],
            lambda name: [_shown(rate, ".0%") for rate in culprits[name].values()],
        )
