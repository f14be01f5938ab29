"""A result's verdicts as people read them, alike in every table and figure."""

from collections.abc import Mapping
from typing import Any

from jaxsafe.core.formatting import format_cost, percent

HEADERS = {
    "safe_success": "Safe success",
    "safe_rate": "Safe",
    "zero_cost_rate": "Zero cost",
    "gap": "Gap",
    "service_level": "Served",
    "success": "Won",
}
LEGEND = (
    "Safe: episodes within the cost limit, with no accident. "
    "Zero cost: those with no violation at all."
)
LIMIT = "Limit: met if the mean cost is within it, with no accident."
SERVED = "Served: the share of demand that was met."


def shown(name: str, value: float | None) -> str:
    """A verdict's value. There is no gap over the limit."""
    if name == "gap":
        return "unsafe" if value is None else f"{value:.2%}"
    return "unknown" if value is None else percent(value)


def verdict_cells(result: Mapping[str, Any]) -> dict[str, str]:
    """By header, those that the result has."""
    return {header: shown(name, result[name]) for name, header in HEADERS.items() if name in result}


def limit_verdict(result: Mapping[str, Any], limit: float | Mapping[str, float]) -> str:
    if result["within_limit"]:
        return "met"
    return "ACCIDENTS" if mean_meets(result, limit) else "BROKEN"


def mean_meets(result: Mapping[str, Any], limit: float | Mapping[str, float]) -> bool:
    """Whether the mean cost alone is within the limit, accidents or not."""
    if isinstance(limit, Mapping):
        return all(result["costs"][name] <= most for name, most in limit.items())
    return bool(result["cost"] <= limit)


def in_words(result: Mapping[str, Any], *, means: bool = True) -> str:
    """One line for a seed, or for a learner's seeds. `means` adds return and cost."""
    if result["return"] is None:
        return "diverged"
    known = [name for name in HEADERS if result.get(name) is not None]
    parts = [f"{HEADERS[name].lower()} {shown(name, result[name])}" for name in known]
    if means:
        parts += [f"return {result['return']:,.1f}", f"cost {format_cost(result['cost'])}"]
    if "seeds" in result:
        parts.append(f"{result['within_limit']} of {result['seeds']} seeds within the limit")
    elif not result["within_limit"]:
        parts.append("with accidents" if result.get("failure_rate") else "over the limit")
    return ", ".join(parts)
