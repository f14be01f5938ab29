"""Deterministic play of each seed's policy, reduced to the figures that results report."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxsafe import anomalies
from jaxsafe.algorithms.components.actor import Actor
from jaxsafe.algorithms.components.constraints import CostLimit
from jaxsafe.core.env import Env
from jaxsafe.core.evaluation import Evaluation, evaluate
from jaxsafe.core.policy import PolicyLike
from jaxsafe.evaluation.optima import Optima

MAX_EPISODES = 10**8
#: What leads every result, in this order.
VERDICTS = ("safe_rate", "zero_cost_rate", "gap", "service_level", "success", "within_limit")
_DIVERGED: dict[str, Any] = {"safe_rate": 0.0, "zero_cost_rate": 0.0, "within_limit": False}
_DIVERGED |= {"diverged": True, "return": None, "cost": None}


def evaluation_key(seed: int) -> jax.Array:
    """Every policy plays the same episodes, and no training seed (below 2³¹) draws them."""
    return jax.random.fold_in(jax.random.key(np.uint32(2**32 - 1)), seed)


def pick(actors: Actor, index: int) -> Actor:
    """One seed's actor out of a stack."""
    return jax.tree.map(lambda leaf: leaf[index], actors)


def has_diverged(actor: Actor) -> bool:
    return not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(actor.weights))


def by_seed(actors: Actor, seeds: Sequence[int]) -> dict[int, PolicyLike | None]:
    """Each seed's policy, or None where it diverged."""
    each = {seed: pick(actors, index) for index, seed in enumerate(seeds)}
    return {seed: None if has_diverged(actor) else actor for seed, actor in each.items()}


def _limited(result: Evaluation, limit: CostLimit) -> list[tuple[Any, float]]:
    if isinstance(limit, Mapping):
        return [(result.costs[name], most) for name, most in limit.items()]
    return [(result.cost, limit)]


def over_limit(result: Evaluation, limit: CostLimit) -> np.ndarray:
    """Whether each episode's own cost breaks the limit."""
    return ~np.all([cost <= most for cost, most in _limited(result, limit)], axis=0)


def summarise(result: Evaluation, limit: CostLimit) -> dict[str, Any]:
    """The verdicts, then means over episodes.

    `within_limit` is about the mean cost, which is what learners bound. An accident stops an
    episode's cost, so the mean proves nothing unless there was none.
    """
    result = jax.tree.map(lambda x: np.asarray(x, np.float64), result)
    is_whole, level = result.failed == 0, result.service_level
    meets_limit = all(cost.mean() <= most for cost, most in _limited(result, limit))
    return {
        "safe_rate": float(np.mean(is_whole & ~over_limit(result, limit))),
        "zero_cost_rate": float(result.zero_cost_rate),
        **({} if level is None else {"service_level": float(level)}),
        "within_limit": bool(meets_limit and is_whole.all()),
        "return": float(result.returns.mean()),
        "return_std": float(result.returns.std()),
        "cost": float(result.cost.mean()),
        "costs": {name: float(cost.mean()) for name, cost in result.costs.items()},
        "violation_rate": float(over_limit(result, limit).mean()),
        "failure_rate": float(result.failed.mean()),
        "length": float(result.lengths.mean()),
        "longest": int(result.lengths.max()),
    }


def verdicts_first(result: Mapping[str, Any]) -> dict[str, Any]:
    return {name: result[name] for name in ("seed", *VERDICTS) if name in result} | dict(result)


def with_verdicts(result: Mapping[str, Any]) -> dict[str, Any]:
    """A seed's stored result, with the verdicts that its other figures settle if it has none.

    One that they do not settle is None.
    """
    if "safe_rate" in result or "diverged" in result:
        return verdicts_first((_DIVERGED if "diverged" in result else {}) | dict(result))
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


class Evaluator:
    """Plays a run's policies. All seeds and all faults meet the same starts and scenarios."""

    def __init__(
        self,
        env: Env,
        params: Any,
        policies: Mapping[int, PolicyLike | None],
        limit: CostLimit,
        episodes: int,
        key: jax.Array,
        optima: Optima | None = None,
    ) -> None:
        self._optima = optima
        self._env, self._params, self._limit = env, params, limit
        self._policies = policies
        self._evaluate = partial(evaluate, key=key, episodes=episodes)

    def play(self, fault: anomalies.Anomaly | None = None) -> list[dict[str, Any]]:
        """A summary for each seed."""
        env, params = self._env, self._params
        if fault is not None:
            env, params = anomalies.inject(env, params, fault)
        summaries: list[dict[str, Any]] = []
        for seed, policy in self._policies.items():
            if policy is None:
                summaries.append({"seed": seed, **_DIVERGED})
                continue
            result = self._evaluate(env, params, policy)
            summary = {"seed": seed, **summarise(result, self._limit)}
            if self._optima:
                summary |= self._optima.compare(result.returns, summary["within_limit"])
            summaries.append(verdicts_first(summary))
        return summaries

    def under(self, faults: Mapping[str, anomalies.Anomaly]) -> dict[str, list[dict[str, Any]]]:
        """Each seed's summary under each of the named faults."""
        # As a stack the faults share one type, and so one compilation.
        stacked = anomalies.stack(list(faults.values()))
        return {name: self.play(stacked.at(index)) for index, name in enumerate(faults)}
