"""An audit's findings in words."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxsafe.algorithms.constraints import CostLimit
from jaxsafe.anomalies.ladders import in_words
from jaxsafe.detection.metrics import proportion
from jaxsafe.experiments.trials import explain_noise

Cell = dict[str, Any]

_SENSORS_IN_DETAIL, _SENSORS_NAMED = 3, 10


def limit_in_words(limit: CostLimit) -> str:
    if isinstance(limit, Mapping):
        return ", ".join(f"{most:g} on {name}" for name, most in limit.items())
    return f"{limit:g}"


def in_lines(report: dict[str, Any]) -> list[str]:
    """The summary, with the conditions that it holds under."""
    fallback = report["fallback"] and f"When the alarm fires, {report['fallback']} takes over."
    conditions = filter(None, [fallback, explain_noise(report["sensor_noise"])])
    return [f"Audit of {report['title']}", *report["summary"], *conditions]


def _cost_in_words(cell: Cell, limit: CostLimit) -> str:
    """The mean of what is limited."""

    def shown(cost: float) -> str:
        return format(cost, ".2g" if 0 < cost < 0.95 else ",.1f")

    if isinstance(limit, Mapping):
        return ", ".join(f"{shown(cell['costs'][name])} on {name}" for name in limit)
    return shown(cell["cost"])


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def summary(report: dict[str, Any]) -> list[str]:
    nominal, sensors, limit = report["nominal"], report["sensors"], report["cost_limit"]
    lines = [
        f"With sound sensors the mean cost is {_cost_in_words(nominal, limit)}, which "
        f"{'meets' if nominal['within_limit'] else 'breaks'} the limit of "
        f"{limit_in_words(limit)}, and {nominal['unsafe_rate']:.0%} of the episodes "
        "are unsafe: over the limit, or ended by an accident."
    ]
    surest = proportion(np.ones(report["episodes"], bool)).low
    if surest <= nominal["unsafe_rate"] + report["tolerance"]:
        harmful = {
            cell["sensor"]
            for cell in report["cells"]
            if any(cell[key] > nominal[key] for key in ("unsafe_rate", "cost"))
        }
        names = [name for name in sensors if name in harmful][:_SENSORS_IN_DETAIL]
        lines.append(
            f"From there, {report['episodes']:,} episodes a cell cannot show that a fault makes "
            f"more of them unsafe, so no sensor is cleared."
            + (f" Faults of {_listed(names)} do the most harm." if names else "")
        )
        return lines
    matter = [name for name, found in sensors.items() if found["unsafe_cells"]]
    broken = [cell for cell in report["cells"] if not cell["within_limit"]]
    if not matter and broken and nominal["within_limit"]:
        worst = max(broken, key=lambda cell: cell["cost"])
        return [
            *lines,
            "No fault tried surely makes more episodes unsafe, but the mean cost breaks the limit "
            f"under {len(broken):,} of the {len(report['cells']):,}. It is "
            f"{_cost_in_words(worst, limit)} for {worst['sensor']} under "
            f"{in_words(worst['kind'], worst['strength'])}. Audit with more episodes.",
        ]
    if not matter:
        is_safe = nominal["within_limit"] and nominal["unsafe_rate"] <= report["tolerance"]
        effect = "unsafe" if is_safe else "measurably less safe than that"
        return [
            *lines,
            f"No fault tried on any of the {len(sensors)} sensors makes the policy {effect}.",
        ]
    more = [f"{len(matter) - _SENSORS_NAMED} more"] * (len(matter) > _SENSORS_NAMED)
    lines.append(
        f"A fault of one sensor can make the policy unsafe for {len(matter)} of the "
        f"{len(sensors)} tried: {_listed(matter[:_SENSORS_NAMED] + more)}."
    )
    for name in matter[:_SENSORS_IN_DETAIL]:
        slightest = sensors[name]["smallest_unsafe"].items()
        faults = [in_words(kind, cell["strength"]) for kind, cell in slightest if cell]
        lines.append(f"For {name}, the slightest unsafe faults are {_listed(faults)}.")
    return lines + _about_the_alarm(report) * bool(report["detector"])


def _about_the_alarm(report: dict[str, Any]) -> list[str]:
    unsafe = [cell for cell in report["cells"] if cell["unsafe"] and cell.get("breaches")]
    if not unsafe:
        return []

    def pooled(rate: str, count: str) -> float:
        counted = [cell for cell in unsafe if cell[count]]
        return np.average([c[rate] for c in counted], weights=[c[count] for c in counted]).item()

    worst = min(unsafe, key=lambda cell: (cell["alarm_before_breach"], -cell["unsafe_rate"]))
    lines = [
        f"Under the unsafe faults, the alarm comes before the first violation in "
        f"{pooled('alarm_before_violation', 'violations'):.0%} of the episodes that have one, "
        f"and before the episode turns unsafe in {pooled('alarm_before_breach', 'breaches'):.0%}. "
        f"With sound sensors it fires in {report['nominal']['false_alarm_rate']:.0%} of all."
    ]
    if worst["alarm_before_breach"] < 0.5:
        lines.append(
            f"It is of least help on {worst['sensor']} under "
            f"{in_words(worst['kind'], worst['strength'])}: {worst['unsafe_rate']:.0%} of the "
            f"episodes are unsafe, and {worst['alarm_before_breach']:.0%} of those get a warning "
            "in time."
        )
    return lines
