"""A result's optimum and rivals, as people read them."""

from collections.abc import Mapping
from typing import Any

from jaxsafe.core.formatting import format_cost
from jaxsafe.evaluation.verdict_words import mean_meets, shown
from jaxsafe.solver.plan import relative_gap

RIVALS = {"rule": "heuristic", "mpc": "MPC"}
DECISION = "One decision"


def splits_in(report: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    """The part of a report for each split, or for "nominal" without scenarios."""
    return {report.get("split", "nominal"): report} | (
        {"stress": report["stress"]} if "stress" in report else {}
    )


def duration(seconds: float) -> str:
    size, unit = next((x for x in ((1, "s"), (1e-3, "ms")) if seconds >= x[0]), (1e-6, "µs"))
    return f"{seconds / size:,.{int(seconds < 10 * size)}f} {unit}"


def rival_cells(means: Mapping[str, Any], optimum: Mapping[str, Any], limit: Any) -> dict[str, str]:
    """A player's means on the solved episodes. Over the cost limit it has no gap."""
    gap = relative_gap(means["return"], optimum.get("bound", 0))
    gaps = {"Gap": shown("gap", gap if mean_meets(means, limit) else None)}
    return {
        "Zero cost": shown("zero_cost_rate", means["zero_cost_rate"]),
        **(gaps if "bound" in optimum else {}),
        "Served": shown("service_level", means.get("service_level")),
        "Return": f"{means['return']:,.1f}",
        "Cost": format_cost(means["cost"]),
        DECISION: duration(means["seconds_per_decision"]),
    }


def rival_rows(
    players: Mapping[str, Mapping[str, Any]], optimum: Mapping[str, Any], limit: Any
) -> list[dict[str, str]]:
    """The `players`, the heuristic, the controller and the optimum, on the same episodes."""
    players = {**players, **{label: optimum[key] for key, label in RIVALS.items()}}
    rows = [{"Policy": name, **rival_cells(x, optimum, limit)} for name, x in players.items()]
    if "bound" not in optimum:
        return rows
    best = {"Policy": "optimum with hindsight", "Zero cost": "100%", "Cost": "0.00"}
    best |= {"Return": f"{optimum['value']:,.1f}"}
    best |= {"Gap": shown("gap", relative_gap(optimum["value"], optimum["bound"]))}
    return [*rows, dict.fromkeys(rows[0], "") | best]


def rivals_heading(optimum: Mapping[str, Any]) -> str:
    if not (count := optimum["episodes"]):
        return "Beside the baselines, on the unsolved episodes"
    return f"Beside the baselines, on the {count} solved episode{'s' * (count != 1)}"


def explain_rivals(optimum: Mapping[str, Any]) -> str:
    """The lines below a table of `rival_rows`."""
    lines = [f"No gap is given. {optimum.get('unavailable')}"]
    if "bound" in optimum:
        lines = [
            f"Gaps are to a bound of {optimum['bound']:,.1f}, which knows each episode's future."
        ]
        if count := optimum["infeasible_episodes"]:
            lines.append(f"Left out, as no plan has zero cost: {count} more.")
    lines.append(f"MPC re-solves {optimum['mpc']['lookahead']} steps ahead on the forecasts.")
    if count := optimum["mpc"].get("fallbacks"):
        lines.append(
            f"In {count:,} of its decisions it found no such plan, and looked less far or used "
            "the heuristic."
        )
    return "\n".join(lines)


def explain_optimum(report: Mapping[str, Any]) -> str:
    """A report's optimum, in words."""
    optimum = report["optimum"]
    if "unavailable" in optimum:
        return f"No gap is given. {optimum['unavailable']}"
    count, bound = optimum["episodes"], f"{optimum['bound']:,.1f}"
    best = f"is {optimum['value']:,.1f}, proven (bound {bound})"
    if not optimum["proven"]:
        best = f"lies between {optimum['value']:,.1f} and the bound of {bound}"
    where = "" if count == report["episodes"] else f" on {count} of these episodes"
    lines = [f"The best return at zero cost{where} {best}. The gap is to the bound."]
    if rule := optimum.get("rule"):
        is_safe = rule["cost"] == 0 and rule.get("zero_cost_rate", 1) == 1
        gap = f", a gap of {relative_gap(rule['return'], optimum['bound']):.2%}"
        lines.append(
            f"The heuristic gets {rule['return']:,.1f} at cost {format_cost(rule['cost'])}"
            f"{gap * is_safe}."
        )
    if "caveat" in optimum:
        lines.append(optimum["caveat"])
    if optimum["knows_future"]:
        lines.append("The bound knows each episode's future, which no policy does.")
    if optimum["infeasible_episodes"]:
        lines.append(f"{optimum['infeasible_episodes']} more episodes have no plan of zero cost.")
    if any((seed.get("gap") or 0) < 0 for seed in report["seeds"]):
        lines.append("A policy can pass the bound by spending the cost that its limit allows.")
    return "\n".join(lines)
