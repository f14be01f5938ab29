"""Evaluating a stored run, with sound sensors and with faulty ones."""

import json
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxsafe.anomalies import standard
from jaxsafe.core.config import expanded
from jaxsafe.core.errors import InputError, whole_number
from jaxsafe.core.evaluation import DEFAULT_EPISODES
from jaxsafe.experiments.manifest import FORMAT_VERSION
from jaxsafe.experiments.optima import DEFAULT_SECONDS, DEFAULT_SOLVES, find_optima
from jaxsafe.experiments.results import Evaluator, evaluation_key
from jaxsafe.experiments.run_folder import Folder, read_actors, read_manifest

MAX_EPISODES = 10**8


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
    `kinds` may hold "all". `fault` takes the keywords of `anomalies.standard_fault`.
    """
    kinds = list(
        dict.fromkeys(k for kind in kinds for k in (standard.KINDS if kind == "all" else [kind]))
    )
    for kind in kinds:
        standard.check_kind(kind)
    if "strength" in fault and len(kinds) > 1:
        raise InputError("A strength means something else to each kind of fault. Name one kind.")
    episodes = whole_number("episodes", episodes, most=MAX_EPISODES)
    key = evaluation_key(whole_number("seed", seed, least=0))
    manifest = read_manifest(folder)
    env, params = manifest.rebuild()
    actors = read_actors(folder, manifest)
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
    if optima:
        report["optimum"] = optima.summary
    if kinds:
        length = round(np.mean([result["length"] for result in nominal]))
        usual = {"sensors": standard.SENSOR_FRACTION, "onset": standard.usual_onset(length)}
        report["fault"] = {**usual, "strength": None, **fault, "episode_length": length}
        longest = max(result["longest"] for result in nominal)
        if np.min(report["fault"]["onset"]) >= longest:
            raise InputError(
                f"The fault would never begin: no episode is longer than {longest} steps."
            )
        report["anomalies"] = evaluator.under_faults(kinds, **report["fault"])
    return report


def file_name(report: dict[str, Any]) -> str:
    """A name that only an evaluation under the same conditions shares, so none is lost."""
    conditions = [report["episodes"], report["evaluation_seed"], report.get("fault")]
    if conditions == [DEFAULT_EPISODES, 0, None]:
        return "evaluation.json"
    digest = f"{zlib.crc32(json.dumps(conditions).encode()):08x}"
    return "-".join(["evaluation", *report.get("anomalies", ()), digest]) + ".json"


def explain_faults(report: dict[str, Any]) -> str:
    """The faults of a report, in words."""
    fault = report["fault"]
    sensors, onset, strength = fault["sensors"], fault["onset"], fault["strength"]
    if isinstance(sensors, float):
        where = f"{sensors:.0%} of the sensors, drawn for each episode"
    else:
        where = "all sensors" if sensors is None else ", ".join(map(str, sensors))
    when = f"step {onset}" if isinstance(onset, int) else f"a step from {onset[0]} to {onset[1]}"
    amounts = {
        "noise": "the sensor's nominal spread",
        "calibration": f"{standard.GAIN:g}",
        "drift": f"{standard.DRIFT_SPREADS:g} nominal spreads in {fault['episode_length']} steps",
    }
    if strength is not None:
        amounts = dict.fromkeys(amounts, f"{strength:g}") | {"drift": f"{strength:g} a step"}
    effects = {
        "noise": f"normal, with a standard deviation of {amounts['noise']}",
        "shutdown": "reads 0",
        "calibration": f"reads {amounts['calibration']} times the true value",
        "drift": f"adds {amounts['drift']}",
    }
    lines = (f"\n  {kind}: {effects[kind]}" for kind in report["anomalies"])
    return f"Faults begin after {when} and hit {where}.{''.join(lines)}"
