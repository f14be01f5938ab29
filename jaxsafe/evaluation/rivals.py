"""What stands beside a policy: doing nothing, the heuristic and the rolling-horizon controller."""

import statistics
import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces
from pydantic import FiniteFloat
from rich.console import Console
from rich.progress import track

from jaxsafe.core.config import Count
from jaxsafe.core.env import Env, Scenario, overrides
from jaxsafe.core.evaluation import Evaluation, evaluate
from jaxsafe.core.policy import MemorylessPolicy, PolicyLike, as_policy
from jaxsafe.core.runtime.callbacks import original_errors
from jaxsafe.core.stepping import Stepper
from jaxsafe.core.wrappers import has_hook
from jaxsafe.envs.scenarios.splits import split_of
from jaxsafe.evaluation.cache import Cache, Entry
from jaxsafe.solver.heuristics import rule_based_policy
from jaxsafe.solver.mpc import MpcPolicy

T = TypeVar("T")

_TIMED_DECISIONS = 21
_SECONDS_BETWEEN_LINES = 10


class Played(Entry):
    """One episode of the controller."""

    #: Its lookahead, time limit and gap.
    settings: tuple[int, FiniteFloat, FiniteFloat]
    totals: dict[str, FiniteFloat]
    costs: dict[str, FiniteFloat]
    seconds_per_decision: FiniteFloat
    fallbacks: Count


class _Constant(MemorylessPolicy):
    action: jax.Array

    def act(self, key: jax.Array, obs: Any) -> jax.Array:
        return self.action


def counted(items: Sequence[T], label: str, shown: bool) -> Iterator[T]:
    """`items`, with a bar on a terminal, and a line every ten seconds anywhere else."""
    console, last_line = Console(stderr=True, quiet=not shown), time.monotonic()
    is_live = shown and console.is_terminal and len(items) > 1
    bar = track(items, label, console=console, transient=True, disable=not is_live)
    for done, item in enumerate(bar):
        if not is_live and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            console.out(f"{label}: {done} of {len(items)} done", highlight=False)
            last_line = time.monotonic()
        yield item


def means_of(result: Evaluation, episodes: Any, *, by_name: bool) -> dict[str, Any]:
    """What a comparison shows of those `episodes`. `by_name` adds each constraint's cost."""
    result = jax.tree.map(lambda x: np.asarray(x)[episodes], result)
    found = {"zero_cost_rate": result.zero_cost_rate, "service_level": result.service_level}
    found |= {"return": result.returns.mean(dtype=float), "cost": result.cost.mean(dtype=float)}
    means: dict[str, Any] = {key: float(x) for key, x in found.items() if x is not None}
    costs = {name: float(cost.mean(dtype=float)) for name, cost in result.costs.items()}
    return means | ({"costs": costs} if by_name else {})


def baselines(env: Any, params: Any, key: jax.Array, solved: np.ndarray) -> dict[str, Any]:
    """What doing nothing and the heuristic get on the solved episodes, where they are defined."""
    policies, metrics, varies = dict[str, Any](), {}, split_of(params) is not None
    if isinstance(env.action_space(params), spaces.Box) or overrides(env, "idle_action"):
        policies["idle"] = _Constant(env.idle_action(params))
    if has_hook(env, "heuristic"):
        policies["rule"] = rule_based_policy(env, params)
    for name, policy in policies.items():
        result = evaluate(env, params, policy, key, episodes=int(solved.max()) + 1)
        metrics[name] = means_of(result, solved, by_name=varies)
    if varies:
        metrics["rule"]["seconds_per_decision"] = decision_seconds(env, params, policies["rule"])
    return metrics


def controller_means(
    env: Env,
    params: Any,
    policy: MpcPolicy,
    scenarios: Sequence[tuple[str, Scenario]],
    cache: Cache,
    progress: bool,
) -> dict[str, Any]:
    """What the controller gets on the `scenarios`, each with its name in the cache."""
    settings = policy.controller.settings
    label = f"Running MPC on {split_of(params)}"
    episodes = [
        cache.get(
            name.replace(".", "-mpc."),
            Played,
            partial(_play, env, params, policy, scenario),
            lambda entry: entry.settings == settings,
        )
        for name, scenario in counted(scenarios, label, progress)
    ]
    rows = [Evaluation(**dict[str, Any](x.totals), costs=dict[str, Any](x.costs)) for x in episodes]
    result = jax.tree.map(lambda *column: np.array(column), *rows)
    seconds = statistics.fmean(episode.seconds_per_decision for episode in episodes)
    means = means_of(result, slice(None), by_name=True)
    means["fallbacks"] = sum(episode.fallbacks for episode in episodes)
    return means | {"seconds_per_decision": seconds, "lookahead": settings[0]}


def _play(env: Env, params: Any, policy: MpcPolicy, scenario: Scenario) -> Played:
    controller, one = policy.controller, jax.tree.map(lambda draws: draws[None], scenario)
    decisions, seconds, fallbacks = controller.decisions, controller.seconds, controller.fallbacks
    result = evaluate(env, params, policy, jax.random.key(0), scenarios=one)
    totals = dict(vars(jax.tree.map(lambda x: float(x[0]), result)))
    return Played(
        settings=controller.settings,
        costs=totals.pop("costs"),
        totals=totals,
        fallbacks=controller.fallbacks - fallbacks,
        seconds_per_decision=(controller.seconds - seconds) / (controller.decisions - decisions),
    )


def decision_seconds(env: Env, params: Any, policy: PolicyLike) -> float:
    """The median time from one observation to its action, compiled, in a batch of one.

    For the controller, it is the mean over all that it has decided.
    """
    if isinstance(policy, MpcPolicy):
        return policy.controller.seconds / max(policy.controller.decisions, 1)

    def stepper(policy: Any) -> Stepper:
        return Stepper(env, params, policy, jax.random.key(0), jnp.zeros(1, jnp.int32))

    policy = jax.device_put(as_policy(policy))
    lanes = jax.jit(lambda policy: stepper(policy).start(jnp.zeros(1, jnp.int32)))(policy)
    act, times = jax.jit(lambda x, lanes: stepper(x).act(lanes, jnp.uint32(0))[0]), []
    lanes = lanes._replace(state=None)
    with original_errors():
        for _ in range(_TIMED_DECISIONS):
            started = time.perf_counter()
            jax.block_until_ready(act(policy, lanes))
            times.append(time.perf_counter() - started)
    return statistics.median(times)
