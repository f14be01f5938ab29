"""Evaluating a run or a named policy, with sound sensors and with faulty ones."""

import json
import zlib
from collections.abc import Sequence
from functools import partial
from typing import Any

from jaxsafe.algorithms.components.constraints import CostLimit, checked_limit
from jaxsafe.core.errors import InputError, whole_number
from jaxsafe.core.evaluation import DEFAULT_EPISODES
from jaxsafe.evaluation import conditions
from jaxsafe.evaluation.judging import judge
from jaxsafe.evaluation.optima import DEFAULT_SECONDS, find_optima, usual_solves
from jaxsafe.evaluation.results import (
    MAX_EPISODES,
    evaluation_key,
)
from jaxsafe.evaluation.subject import Subject
from jaxsafe.solver.mpc import MpcPolicy
from jaxsafe.storage.machine import machine
from jaxsafe.storage.manifest import FORMAT_VERSION


def evaluate_subject(
    subject: Subject,
    *,
    cost_limit: CostLimit | None = None,
    episodes: int | None = None,
    seed: int = 0,
    solves: int | None = None,
    time_limit: float = DEFAULT_SECONDS,
    kinds: Sequence[str] = (),
    **fault: Any,
) -> dict[str, Any]:
    """Each seed's nominal results as `seeds`, and those under each kind of fault as `anomalies`.

    An operations problem gets its `optimum`, from up to `solves` scenarios of `time_limit` each.
    Under scenarios these are of the subject's first split, and `stress` may follow. `kinds` and
    `fault` are as for `conditions.choose`.
    """
    conditions.check_request(kinds, fault)
    key = evaluation_key(whole_number("seed", seed, least=0))
    env, params, policies = subject.env, subject.params, subject.policies
    limit = subject.cost_limit if cost_limit is None else checked_limit(env, cost_limit)
    if not (sound := [policy for policy in policies.values() if policy is not None]):
        raise InputError("Every seed of this run diverged, so there is no policy to play.")
    solves = usual_solves(params) if solves is None else solves
    controller = sound[0] if isinstance(sound[0], MpcPolicy) else None
    if episodes is None:
        episodes = (solves or usual_solves(params)) if controller else DEFAULT_EPISODES
    episodes = whole_number("episodes", episodes, most=MAX_EPISODES)
    solve = partial(
        find_optima,
        env,
        key=key,
        episodes=episodes,
        solves=solves,
        time_limit=time_limit,
        run_folder=subject.results.folder,
        # The rival is the controller at its defaults, which need not solve everything twice.
        controller=controller if subject.about.get("policy") == "mpc" else None,
    )
    nominal, evaluator = judge(env, params, policies, limit, episodes, key, solve, subject.splits)
    report = {"format_version": FORMAT_VERSION, **subject.about, "cost_limit": limit}
    report |= {"episodes": episodes, "evaluation_seed": seed, **nominal, **machine()}
    if (solves, time_limit) != (usual_solves(params), DEFAULT_SECONDS):
        report["solver"] = {"solves": solves, "time_limit": time_limit}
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
