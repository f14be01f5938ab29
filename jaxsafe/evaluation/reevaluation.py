"""Evaluating a run or a named policy, with sound sensors and with faulty ones."""

import json
import zlib
from collections.abc import Sequence
from typing import Any

from jaxsafe.algorithms.components.constraints import CostLimit, checked_limit
from jaxsafe.core.errors import InputError, whole_number
from jaxsafe.core.evaluation import DEFAULT_EPISODES
from jaxsafe.evaluation import conditions
from jaxsafe.evaluation.optima import DEFAULT_SECONDS, DEFAULT_SOLVES, find_optima
from jaxsafe.evaluation.results import (
    MAX_EPISODES,
    Evaluator,
    evaluation_key,
)
from jaxsafe.evaluation.subject import Subject
from jaxsafe.storage.manifest import FORMAT_VERSION


def evaluate_subject(
    subject: Subject,
    *,
    cost_limit: CostLimit | None = None,
    episodes: int = DEFAULT_EPISODES,
    seed: int = 0,
    solves: int = DEFAULT_SOLVES,
    time_limit: float = DEFAULT_SECONDS,
    kinds: Sequence[str] = (),
    **fault: Any,
) -> dict[str, Any]:
    """Each seed's nominal results as `seeds`, and those under each kind of fault as `anomalies`.

    An operations problem gets its `optimum`, from up to `solves` scenarios of `time_limit` each.
    `kinds` and `fault` are as for `conditions.choose`.
    """
    conditions.check_request(kinds, fault)
    episodes = whole_number("episodes", episodes, most=MAX_EPISODES)
    key = evaluation_key(whole_number("seed", seed, least=0))
    env, params, policies = subject.env, subject.params, subject.policies
    limit = subject.cost_limit if cost_limit is None else checked_limit(env, cost_limit)
    if not (sound := [policy for policy in policies.values() if policy is not None]):
        raise InputError("Every seed of this run diverged, so there is no policy to play.")
    optima = find_optima(
        env,
        params,
        key,
        episodes,
        solves=solves,
        time_limit=time_limit,
        run_folder=subject.results.folder,
    )
    evaluator = Evaluator(env, params, policies, limit, episodes, key, optima)
    nominal = evaluator.play()
    report = {"format_version": FORMAT_VERSION, **subject.about, "cost_limit": limit}
    report |= {"episodes": episodes, "evaluation_seed": seed, "seeds": nominal}
    if (solves, time_limit) != (DEFAULT_SOLVES, DEFAULT_SECONDS):
        report["solver"] = {"solves": solves, "time_limit": time_limit}
    if optima:
        report["optimum"] = optima.summary
    if kinds:
        chosen = conditions.choose(env, params, sound, key, kinds, episodes=episodes, **fault)
        report |= {"fault": chosen.settings, "anomalies": evaluator.under(chosen.anomalies)}
    return report


def file_name(report: dict[str, Any], usual_limit: CostLimit) -> str:
    """A name that only an evaluation under the same conditions shares, so none is lost."""
    options = [report["episodes"], report["evaluation_seed"], report.get("fault")]
    options += [report["solver"]] if "solver" in report else []
    options += [report["cost_limit"]] if report["cost_limit"] != usual_limit else []
    if options == [DEFAULT_EPISODES, 0, None]:
        return "evaluation.json"
    digest = f"{zlib.crc32(json.dumps(options).encode()):08x}"
    names = list(report.get("anomalies", ()))
    if len(names) > 5:
        names = [f"{len(names)}faults", f"{zlib.crc32(json.dumps(names).encode()):08x}"]
    return "-".join(["evaluation", *names, digest]) + ".json"
