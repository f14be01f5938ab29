"""The optima of the scenarios that a policy played, the gap to them, and their cache."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
from gymnax.environments import spaces
from pydantic import FiniteFloat
from rich.console import Console
from rich.progress import track

import jaxsafe
from jaxsafe.core.config import Config, Positive, read_json, validate
from jaxsafe.core.env import Env, Scenario, overrides
from jaxsafe.core.errors import (
    ConfigError,
    Infeasible,
    InputError,
    NoPlanFound,
    Unsolvable,
    whole_number,
)
from jaxsafe.core.evaluation import episode_scenarios, evaluate
from jaxsafe.core.policy import MemorylessPolicy
from jaxsafe.core.registry import Problem, list_envs, lookup
from jaxsafe.core.runtime.closures import users_code
from jaxsafe.core.wrappers import has_hook, has_scenarios
from jaxsafe.solver.heuristics import rule_based_policy
from jaxsafe.solver.plan import Plan, relative_gap
from jaxsafe.solver.solve import require_solvable, solve
from jaxsafe.storage import ownership
from jaxsafe.storage.files import write_json

FORMAT_VERSION = 1
#: Entries of version 1 have no checksum, and their proofs may be false. They are solved again.
CACHE_VERSION = 2
FOLDER = "optima"
DEFAULT_SOLVES = 32
DEFAULT_SECONDS = 60.0


class Solved(Config):
    """A file of the cache. It lacks the `value` or the `bound` where none was found."""

    format_version: int
    time_limit: Positive
    infeasible: bool = False
    proven: bool = False
    value: FiniteFloat | None = None
    bound: FiniteFloat | None = None
    actions: list[Any] | None = None


# The last call's solves. The learners of a grid meet the same scenarios, one after another.
_RECENT: dict[tuple[str, float], Solved] = {}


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
    #: The episodes whose scenario has a plan and a bound.
    episodes: np.ndarray

    def compare(self, returns: Any, within_limit: bool) -> dict[str, Any]:
        """A policy over its limit has no gap: its return is not that of a safe policy."""
        if not len(self.episodes):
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
    solves: int = DEFAULT_SOLVES,
    time_limit: float = DEFAULT_SECONDS,
    run_folder: Path | None = None,
    progress: bool = True,
) -> Optima | None:
    """Solve the episodes that `evaluate` plays with `key`, in order, up to `solves` scenarios.

    None where the environment has no optimum, or `solves` is 0.
    """
    if not whole_number("solves", solves, least=0) or not has_scenarios(env):
        return None
    if not 0 < time_limit < 1e9:
        raise InputError(f"time_limit must be above 0 and below 1e9 seconds, not {time_limit}.")
    try:
        require_solvable(env)
        return _optima(env, params, key, episodes, solves, time_limit, run_folder, progress)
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
) -> Optima:
    identity = _identity(env)
    names, scenarios = _first_scenarios(env, params, identity, key, episodes, solves)
    if identity is None:
        run_folder = None
        _RECENT.clear()
    console = Console(stderr=True)
    hidden = not (progress and console.is_terminal and len(scenarios) > 1)
    solved = {}
    for name in track(scenarios, "Solving", console=console, transient=True, disable=hidden):
        if (result := _cached(run_folder, name, time_limit)) is None:
            result = _RECENT.get((name, time_limit)) or _solve(
                env, params, scenarios[name], time_limit, progress and hidden
            )
            if run_folder is not None:
                _store(run_folder, name, result)
        solved[name] = result
    _RECENT.clear()
    _RECENT.update({(name, time_limit): result for name, result in solved.items()})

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
        summary |= _baselines(env, params, key, np.array(known))
    elif all(result.infeasible for result in results):
        summary["unavailable"] = "No plan has zero cost."
    else:
        summary["unavailable"] = f"No plan with a bound was found in {time_limit:g} s."
    return Optima(summary, np.array(known, int))


def _baselines(
    env: Any, params: Any, key: jax.Array, solved: np.ndarray
) -> dict[str, dict[str, float]]:
    """What doing nothing and the heuristic get on the solved episodes, where they are defined."""
    policies, metrics = dict[str, Any](), {}
    if isinstance(env.action_space(params), spaces.Box) or overrides(env, "idle_action"):
        policies["idle"] = _Constant(env.idle_action(params))
    if has_hook(env, "heuristic"):
        policies["rule"] = rule_based_policy(env, params)
    for name, policy in policies.items():
        result = evaluate(env, params, policy, key, episodes=int(solved.max()) + 1)
        result = jax.tree.map(lambda x: np.asarray(x)[solved], result)
        found = {"zero_cost_rate": result.zero_cost_rate, "service_level": result.service_level}
        found |= {"return": result.returns.mean(dtype=float), "cost": result.cost.mean(dtype=float)}
        metrics[name] = {key: float(value) for key, value in found.items() if value is not None}
    return metrics


class _Constant(MemorylessPolicy):
    action: jax.Array

    def act(self, key: jax.Array, obs: Any) -> jax.Array:
        return self.action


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
    return [jaxsafe.__version__, spec.id, spec.rules, spec.config]


def _solve(env: Env, params: Any, scenario: Scenario, seconds: float, progress: bool) -> Solved:
    try:
        found = plan_record(solve(env, params, scenario, time_limit=seconds, progress=progress))
    except NoPlanFound as error:
        found = {"infeasible": isinstance(error, Infeasible)}
    return Solved(format_version=CACHE_VERSION, time_limit=seconds, **found)


def _cached(run_folder: Path | None, name: str, time_limit: float) -> Solved | None:
    """A stored solve, unless it is damaged or more time might improve it."""
    if run_folder is None:
        return None
    try:
        entry = read_json(run_folder / FOLDER / name)
        checksum = entry.pop("sha256", None)
        solved = validate(Solved, entry, name)
    except ConfigError:
        return None
    is_sound = solved.format_version == CACHE_VERSION and checksum == _checksum(name, solved)
    is_final = solved.proven or solved.infeasible or solved.time_limit >= time_limit
    return solved if is_sound and is_final else None


def _checksum(name: str, solved: Solved) -> str:
    content = solved.model_dump(exclude_none=True)
    return hashlib.sha256(json.dumps([name, content], sort_keys=True).encode()).hexdigest()


def _store(run_folder: Path, name: str, solved: Solved) -> None:
    """A cache that cannot be written only costs time."""
    entry = solved.model_dump(exclude_none=True) | {"sha256": _checksum(name, solved)}
    with suppress(InputError), ownership.editing(run_folder) as record:
        # The name is a digest of the problem, so what bears it is an entry, however damaged.
        record.note([f"{FOLDER}/{name}"])
        with record.drafts() as stage:
            (stage / FOLDER).mkdir()
            write_json(stage / FOLDER / name, entry)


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
            f"The rule-based policy gets {rule['return']:,.1f} at cost {rule['cost']:,.2f}"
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
