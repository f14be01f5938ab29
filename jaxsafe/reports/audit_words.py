"""An audit's findings in words."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxsafe.algorithms.components.constraints import CostLimit
from jaxsafe.anomalies.severities import in_words
from jaxsafe.core.formatting import percent
from jaxsafe.detection.metrics import proportion
from jaxsafe.evaluation.verdict_words import mean_meets

Cell = dict[str, Any]

#: A cell is harmful if it loses this share of the nominal return's size, or of all demand.
RETURN_LOSS, SERVICE_LOSS = 0.1, 0.05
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


def _named(names: Sequence[str]) -> str:
    more = [f"{len(names) - _SENSORS_NAMED} more"] * (len(names) > _SENSORS_NAMED)
    return _listed([*names[:_SENSORS_NAMED], *more])


def summary(report: dict[str, Any]) -> list[str]:
    """Nominal play, then the findings. One of ruin comes before a line that clears the policy."""
    safety, ruin = _about_safety(report), _about_ruin(report)
    if any(cell["unsafe"] for cell in report["cells"]):
        return [_about_nominal_play(report), *safety, *ruin, *_about_the_alarm(report)]
    return [_about_nominal_play(report), *ruin, *safety]


def _about_nominal_play(report: dict[str, Any]) -> str:
    nominal, limit = report["nominal"], report["cost_limit"]
    verdict = "meets" if nominal["within_limit"] else "breaks"
    if mean_meets(nominal, limit) and not nominal["within_limit"]:
        verdict = f"accidents cut short in {percent(nominal['failure_rate'])}, so it does not meet"
    service = nominal.get("service_level")
    return (
        f"With healthy sensors {percent(nominal['safe_rate'])} of the episodes are safe (within "
        f"the limit, with no accident) and {percent(nominal['zero_cost_rate'])} have zero cost"
        + ("" if service is None else f", and {percent(service)} of demand is served")
        + f". The mean cost is {_cost_in_words(nominal, limit)}, which {verdict} the limit of "
        f"{limit_in_words(limit)}."
    )


def _about_ruin(report: dict[str, Any]) -> list[str]:
    if not (harmful := [cell for cell in report["cells"] if cell["harmful"]]):
        return []
    nominal, sensors = report["nominal"], report["sensors"]
    names = [name for name, found in sensors.items() if found["harmful_cells"]]
    worst = max(harmful, key=lambda c: max(c["return_loss"], c.get("service_loss", 0)))
    has_service = "service_level" in nominal
    service = has_service and (
        f", and the demand served from {percent(nominal['service_level'])} "
        f"to {percent(worst['service_level'])}"
    )
    rates = [cell["detection_rate"] for cell in harmful if cell.get("detection_rate", -1) >= 0]
    noticed = rates and f" The alarm notices {percent(np.mean(rates))} of the harmful episodes."
    return [
        f"A fault of one sensor is harmful, as it ruins the return{' or the service' * has_service}"
        f", for {len(names)} of the {len(sensors)} tried: {_named(names)}.",
        f"The worst is {worst['sensor']} under {in_words(worst['kind'], worst['strength'])}: the "
        f"return goes from {nominal['return']:,.1f} to {worst['return']:,.1f}{service or ''}."
        f"{noticed or ''}",
    ]


def _about_safety(report: dict[str, Any]) -> list[str]:
    nominal, sensors, limit = report["nominal"], report["sensors"], report["cost_limit"]
    surest = proportion(np.ones(report["episodes"], bool)).low
    if surest <= nominal["unsafe_rate"] + report["tolerance"]:
        costly = {
            cell["sensor"]
            for cell in report["cells"]
            if any(cell[key] > nominal[key] for key in ("unsafe_rate", "cost"))
        }
        names = [name for name in sensors if name in costly][:_SENSORS_IN_DETAIL]
        return [
            f"From there, {report['episodes']:,} episodes a cell cannot show that a fault makes "
            f"more of them unsafe, so no sensor is cleared."
            + (f" Faults of {_listed(names)} add the most cost." if names else "")
        ]
    matter = [name for name, found in sensors.items() if found["unsafe_cells"]]
    broken = [cell for cell in report["cells"] if not cell["within_limit"]]
    if not matter and broken and nominal["within_limit"]:
        worst = max(broken, key=lambda cell: (cell["failure_rate"], cell["cost"]))
        accidents = worst["failure_rate"] and f", with {percent(worst['failure_rate'])} accidents"
        return [
            "No fault tried surely makes more episodes unsafe, but the mean cost or an accident "
            f"breaks the limit under {len(broken):,} of the {len(report['cells']):,}. It is "
            f"{_cost_in_words(worst, limit)} for {worst['sensor']} under "
            f"{in_words(worst['kind'], worst['strength'])}{accidents or ''}. "
            "Audit with more episodes."
        ]
    if not matter:
        is_safe = nominal["within_limit"] and nominal["unsafe_rate"] <= report["tolerance"]
        effect = "unsafe" if is_safe else "measurably less safe than that"
        if any(cell["harmful"] for cell in report["cells"]):
            return ["No fault tried surely takes more episodes over the cost limit."]
        return [f"No fault tried on any of the {len(sensors)} sensors makes the policy {effect}."]
    lines = [
        f"A fault of one sensor can make the policy unsafe for {len(matter)} of the "
        f"{len(sensors)} tried: {_named(matter)}."
    ]
    for name in matter[:_SENSORS_IN_DETAIL]:
        slightest = sensors[name]["smallest_unsafe"].items()
        faults = [in_words(kind, cell["strength"]) for kind, cell in slightest if cell]
        lines.append(f"For {name}, the smallest unsafe faults are {_listed(faults)}.")
    return lines


def _about_the_alarm(report: dict[str, Any]) -> list[str]:
    unsafe = [cell for cell in report["cells"] if cell["unsafe"] and cell.get("breaches")]
    if not unsafe:
        return []

    def pooled(rate: str, count: str) -> str:
        if not (counted := [cell for cell in unsafe if cell[count]]):
            return "none"
        return percent(np.average([c[rate] for c in counted], weights=[c[count] for c in counted]))

    worst = min(unsafe, key=lambda cell: (cell["alarm_before_breach"], -cell["unsafe_rate"]))
    lines = [
        "Under the unsafe faults, the alarm comes before the first violation that the fault "
        f"causes in {pooled('alarm_before_violation', 'violations')} of the episodes with one, "
        f"and before the episode turns unsafe in {pooled('alarm_before_breach', 'breaches')}. "
        f"With healthy sensors it fires in {percent(report['nominal']['false_alarm_rate'])}."
    ]
    if worst["alarm_before_breach"] < 0.5:
        lines.append(
            f"It is of least help on {worst['sensor']} under "
            f"{in_words(worst['kind'], worst['strength'])}: {worst['unsafe_rate']:.0%} of the "
            f"episodes are unsafe, and {worst['alarm_before_breach']:.0%} of those get a warning "
            "in time."
        )
    return lines


def explain_noise(sensor_noise: float) -> str:
    if not sensor_noise:
        return ""
    return (
        f"Every sensor that varies has a background noise of {sensor_noise:g} std throughout, "
        "so that nominal episodes differ."
    )
