"""The optima of the scenarios that a policy played, and the gap to them."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from pydantic import FiniteFloat
from rich.console import Console

import jaxsafe
from jaxsafe.core.config import Positive
from jaxsafe.core.env import Env, Scenario
from jaxsafe.core.errors import (
    Infeasible,
    InputError,
    NoPlanFound,
    Unsolvable,
    whole_number,
)
from jaxsafe.core.evaluation import episode_scenarios
from jaxsafe.core.registry import Problem, list_envs, lookup
from jaxsafe.core.runtime.closures import users_code
from jaxsafe.core.wrappers import has_scenarios
from jaxsafe.envs.scenarios.splits import split_of
from jaxsafe.evaluation.cache import Cache, Entry
from jaxsafe.evaluation.rivals import baselines, controller_means, counted
from jaxsafe.solver.mpc import MpcPolicy, mpc_policy
from jaxsafe.solver.plan import Plan, relative_gap
from jaxsafe.solver.solve import require_solvable, solve

FORMAT_VERSION = 1
#: Under scenarios it is for each split, and each costs the controller a solve at every step.
DEFAULT_SOLVES, SCENARIO_SOLVES = 32, 8
DEFAULT_SECONDS = 60.0


class Solved(Entry):
    """A file of the cache. It lacks the `value` or the `bound` where none was found."""

    time_limit: Positive
    infeasible: bool = False
    proven: bool = False
    value: FiniteFloat | None = None
    bound: FiniteFloat | None = None
    actions: list[Any] | None = None


def usual_solves(params: Any) -> int:
    return DEFAULT_SOLVES if split_of(params) is None else SCENARIO_SOLVES


def plan_record(plan: Plan) -> dict[str, Any]:
    """What is stored of a plan."""
    bound = plan.bound if np.isfinite(plan.bound) else None
    actions = plan.actions.tolist()
    return {"value": plan.value, "bound": bound, "proven": plan.proven, "actions": actions}


def gaps_of(value: float, optimum: Mapping[str, Any]) -> dict[str, float | None]:
    """What a return lacks: as a share of the bound, and of its distance from doing nothing."""
    bound = optimum["bound"]
    idle = optimum["idle"]["return"] if "idle" in optimum else bound
    scaled = (bound - value) / abs(bound - idle) if bound != idle else None
    return {"gap": relative_gap(value, bound), "scaled_gap": scaled}


@dataclass(frozen=True)
class Optima:
    #: What a result says of the optimum.
    summary: dict[str, Any]
    #: Those that the rivals played: with a plan and a bound, or all that were tried if none has.
    episodes: np.ndarray

    def compare(self, returns: Any, within_limit: bool) -> dict[str, Any]:
        """A policy over its limit has no gap: its return is not that of a safe policy."""
        if "bound" not in self.summary:
            return {}
        mean = float(np.asarray(returns, float)[self.episodes].mean())
        gaps = gaps_of(mean, self.summary)
        return {"return_on_solved": mean, **(gaps if within_limit else dict.fromkeys(gaps))}


def find_optima(
    env: Env,
    params: Any,
    key: jax.Array,
    episodes: int,
    *,
    solves: int | None = None,
    time_limit: float = DEFAULT_SECONDS,
    run_folder: Path | None = None,
    progress: bool = True,
    controller: MpcPolicy | None = None,
) -> Optima | None:
    """Solve the episodes that `evaluate` plays with `key`, in order, up to `solves` scenarios.

    None where the environment has no optimum, or `solves` is 0. Under `scenarios=`, the
    `controller`, by default `mpc_policy`, plays those episodes too.
    """
    solves = usual_solves(params) if solves is None else solves
    if not whole_number("solves", solves, least=0) or not has_scenarios(env):
        return None
    if not 0 < time_limit < 1e9:
        raise InputError(f"time_limit must be above 0 and below 1e9 seconds, not {time_limit}.")
    try:
        require_solvable(env)
        if split_of(params) is None:
            controller = None
        elif controller is None:
            controller = mpc_policy(env, params, progress=progress)
        sizes = episodes, solves, time_limit
        return _optima(env, params, key, *sizes, run_folder, progress, controller)
    except Unsolvable as error:
        return Optima({"unavailable": str(error)}, np.zeros(0, int))


def _optima(
    env: Env,
    params: Any,
    key: jax.Array,
    episodes: int,
    solves: int,
    time_limit: float,
    run_folder: Path | None,
    progress: bool,
    controller: MpcPolicy | None,
) -> Optima:
    identity = _identity(env)
    names, scenarios = _first_scenarios(env, params, identity, key, episodes, solves)
    cache = Cache(run_folder, is_usable=identity is not None)
    # On a terminal, the bar over the scenarios takes the place of each solve's own line.
    each = progress and not (Console(stderr=True).is_terminal and len(scenarios) > 1)
    label = " ".join(filter(None, ["Solving", split_of(params)]))
    solved = {
        name: cache.get(
            name,
            Solved,
            partial(_solve, env, params, scenarios[name], time_limit, each),
            lambda entry: entry.proven or entry.infeasible or entry.time_limit >= time_limit,
        )
        for name in counted(list(scenarios), label, progress)
    }
    results = [solved[name] for name in names]
    known = [n for n, result in enumerate(results) if None not in (result.value, result.bound)]
    summary: dict[str, Any] = {
        "episodes": len(known),
        "infeasible_episodes": sum(result.infeasible for result in results),
        "knows_future": env.is_random(params),
        **({"caveat": env.bound_caveat} if env.bound_caveat else {}),
    }
    if known:
        value, bound = np.array([(results[n].value, results[n].bound) for n in known]).mean(axis=0)
        proven = all(results[n].proven for n in known)
        summary |= {"value": float(value), "bound": float(bound), "proven": proven}
    elif all(result.infeasible for result in results):
        summary["unavailable"] = "No plan has zero cost."
    else:
        summary["unavailable"] = f"No plan with a bound was found in {time_limit:g} s."
    compared = np.array(known if known or controller is None else range(len(names)), int)
    if len(compared):
        summary |= baselines(env, params, key, compared)
    if controller is not None:
        played = [(names[n], scenarios[names[n]]) for n in compared]
        summary["mpc"] = controller_means(env, params, controller, played, cache, progress)
    return Optima(summary, compared)


def _first_scenarios(
    env: Env, params: Any, identity: Any, key: jax.Array, episodes: int, most: int
) -> tuple[list[str], dict[str, Scenario]]:
    """The file name of each leading episode, and the scenario that each name stands for."""
    problem = hashlib.sha256(json.dumps(identity).encode())
    for leaf in jax.tree.leaves(params):
        problem.update(np.asarray(leaf).tobytes())
    names: list[str] = []
    scenarios: dict[str, Scenario] = {}
    for first in range(0, episodes, 256):
        numbers = np.arange(first, min(first + 256, episodes), dtype=np.int32)
        batch = jax.device_get(episode_scenarios(env, params, key, numbers))
        for row in range(len(numbers)):
            scenario, digest = {name: draws[row] for name, draws in batch.items()}, problem.copy()
            for draws in scenario.values():
                digest.update(draws.tobytes())
            name = f"{digest.hexdigest()[:24]}.json"
            if name not in scenarios and len(scenarios) == most:
                return names, scenarios
            names.append(name)
            scenarios[name] = scenario
    return names, scenarios


def _identity(env: Env) -> list[Any] | None:
    """What settles a problem, beside its parameters and scenario. None forbids caching.

    Nothing settles a user's code, which may import and read anything, so it is always run again.
    """
    spec = env.spec
    is_built_in = spec and spec.id in list_envs() and isinstance(lookup(spec.id), Problem)
    if not is_built_in or users_code(env):
        return None
    return [jaxsafe.__version__, spec.id, env.version, spec.rules, spec.config]


def _solve(env: Env, params: Any, scenario: Scenario, seconds: float, progress: bool) -> Solved:
    try:
        found = plan_record(solve(env, params, scenario, time_limit=seconds, progress=progress))
    except NoPlanFound as error:
        found = {"infeasible": isinstance(error, Infeasible)}
    return Solved(time_limit=seconds, **found)
