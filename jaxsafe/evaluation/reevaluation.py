"""Evaluating a stored run, with sound sensors and with faulty ones."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from jaxsafe.core.config import expanded
from jaxsafe.core.errors import InputError, whole_number
from jaxsafe.core.evaluation import DEFAULT_EPISODES
from jaxsafe.evaluation import conditions
from jaxsafe.evaluation.optima import DEFAULT_SECONDS, DEFAULT_SOLVES, find_optima
from jaxsafe.evaluation.results import (
    MAX_EPISODES,
    VERDICTS,
    Evaluator,
    evaluation_key,
    has_diverged,
    pick,
    verdicts_first,
)
from jaxsafe.evaluation.runs import Run
from jaxsafe.storage.manifest import FORMAT_VERSION
from jaxsafe.storage.run_folder import Folder, read_actors, read_manifest


def evaluate_run(
    folder: Folder,
    *,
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
    manifest = read_manifest(folder)
    env, params = manifest.rebuild()
    actors = read_actors(folder, manifest)
    if all(has_diverged(pick(actors, index)) for index in range(len(manifest.seeds))):
        raise InputError(f"Every seed of {folder} diverged, so there is no policy to play.")
    optima = find_optima(
        env,
        params,
        key,
        episodes,
        solves=solves,
        time_limit=time_limit,
        run_folder=expanded(folder),
    )
    limit = manifest.cost_limit
    evaluator = Evaluator(env, params, actors, manifest.seeds, limit, episodes, key, optima)
    nominal = evaluator.play()
    report = {"format_version": FORMAT_VERSION, **manifest.subject, "episodes": episodes}
    report |= {"evaluation_seed": seed, "seeds": nominal}
    if (solves, time_limit) != (DEFAULT_SOLVES, DEFAULT_SECONDS):
        report["solver"] = {"solves": solves, "time_limit": time_limit}
    if optima:
        report["optimum"] = optima.summary
    if kinds:
        sound = [policy for policy in evaluator.policies if not has_diverged(policy)]
        chosen = conditions.choose(env, params, sound, key, kinds, episodes=episodes, **fault)
        report |= {"fault": chosen.settings, "anomalies": evaluator.under(chosen.anomalies)}
    return report


def replay_verdicts(run: Run) -> Run:
    """`run` with the verdicts that its summary lacks, if its episodes can be played again."""
    manifest, results = run.manifest, run.summary["seeds"]
    played = [result for result in results if "diverged" not in result]
    lacks_service = "optimum" in run.summary and any("service_level" not in r for r in played)
    if not lacks_service and all(None not in (r["safe_rate"], r["zero_cost_rate"]) for r in played):
        return run
    try:
        task = manifest.rebuild()
    except InputError:
        return run
    size = run.summary.get("episodes", DEFAULT_EPISODES), evaluation_key(0)
    again = Evaluator(*task, run.actors, manifest.seeds, manifest.cost_limit, *size).play()
    seeds = [
        verdicts_first(old | {n: new[n] for n in VERDICTS if n in new and old.get(n) is None})
        for old, new in zip(results, again, strict=True)
    ]
    return replace(run, summary=run.summary | {"seeds": seeds})


def file_name(report: dict[str, Any]) -> str:
    """A name that only an evaluation under the same conditions shares, so none is lost."""
    options = [report["episodes"], report["evaluation_seed"], report.get("fault")]
    options += [report["solver"]] if "solver" in report else []
    if options == [DEFAULT_EPISODES, 0, None]:
        return "evaluation.json"
    digest = f"{zlib.crc32(json.dumps(options).encode()):08x}"
    names = list(report.get("anomalies", ()))
    if len(names) > 5:
        names = [f"{len(names)}faults", f"{zlib.crc32(json.dumps(names).encode()):08x}"]
    return "-".join(["evaluation", *names, digest]) + ".json"
