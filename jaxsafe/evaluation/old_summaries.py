"""The verdicts of a run of jaxsafe 0.1.0, whose summary has none."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jaxsafe.core.errors import InputError
from jaxsafe.evaluation.results import (
    DIVERGED,
    VERDICTS,
    Evaluator,
    by_seed,
    evaluation_key,
    verdicts_first,
)
from jaxsafe.storage.manifest import Manifest
from jaxsafe.storage.run_folder import read_actors


def with_verdicts(result: Mapping[str, Any]) -> dict[str, Any]:
    """A seed's stored result, with the verdicts that its other metrics settle if it has none.

    One that they do not settle is None.
    """
    if "safe_rate" in result or "diverged" in result:
        return verdicts_first((DIVERGED if "diverged" in result else {}) | dict(result))
    # A text agent's accident is a lost game.
    over = result.get("violation_rate", 0 if result["cost"] == 0 else None)
    failed = result.get("failure_rate", result.get("lost", 0))
    is_known = over is not None and bool({0, 1} & {over, failed})
    safe = 1 - max(over, failed) if is_known else None
    zero_cost = safe if result["cost"] == 0 or safe == 0 else None
    is_within = result["within_limit"] and not failed
    found = {"safe_rate": safe, "zero_cost_rate": zero_cost, "within_limit": is_within}
    gaps = {name: None for name in ("gap", "scaled_gap") if name in result and not is_within}
    return verdicts_first(dict(result) | found | gaps)


def replay_verdicts(folder: Path, manifest: Manifest, summary: dict[str, Any]) -> dict[str, Any]:
    """`summary` with the verdicts that it still lacks, if its episodes can be played again."""
    played = [result for result in summary["seeds"] if "diverged" not in result]
    lacks_service = "optimum" in summary and any("service_level" not in r for r in played)
    lacks_rate = any(None in (r["safe_rate"], r["zero_cost_rate"]) for r in played)
    if manifest.instance_version > 1 or not (lacks_service or lacks_rate):
        return summary
    try:
        task = manifest.rebuild()
    except InputError:
        return summary
    policies, key = by_seed(read_actors(folder, manifest), manifest.seeds), evaluation_key(0)
    again = Evaluator(*task, policies, manifest.cost_limit, summary["episodes"], key).play()
    seeds = [
        verdicts_first(old | {n: new[n] for n in VERDICTS if n in new and old.get(n) is None})
        for old, new in zip(summary["seeds"], again, strict=True)
    ]
    return summary | {"seeds": seeds}
