"""Deterministic play of each seed's policy, reduced to the metrics that results report."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxsafe import anomalies
from jaxsafe.algorithms.components.constraints import CostLimit
from jaxsafe.algorithms.loop import policy_at
from jaxsafe.core.env import Env
from jaxsafe.core.evaluation import Evaluation, evaluate
from jaxsafe.core.policy import PolicyLike
from jaxsafe.core.structs import PyTree
from jaxsafe.evaluation.optima import Optima
from jaxsafe.evaluation.rivals import decision_seconds, means_of

MAX_EPISODES = 10**8
#: What leads every result, in this order.
VERDICTS = (
    *("safe_success", "safe_rate", "zero_cost_rate", "gap"),
    *("service_level", "success", "within_limit"),
)
DIVERGED: dict[str, Any] = {"safe_rate": 0.0, "zero_cost_rate": 0.0, "within_limit": False}
DIVERGED |= {"diverged": True, "return": None, "cost": None}


def evaluation_key(seed: int) -> jax.Array:
    """Every policy plays the same episodes, and no training seed (below 2³¹) draws them."""
    return jax.random.fold_in(jax.random.key(np.uint32(2**32 - 1)), seed)


def by_seed(actors: PyTree, seeds: Sequence[int]) -> dict[int, PolicyLike | None]:
    """Each seed's policy, or None where it diverged."""
    return {seed: policy_at(actors, index) for index, seed in enumerate(seeds)}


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
                summaries.append({"seed": seed, **DIVERGED})
                continue
            result = self._evaluate(env, params, policy)
            summary = {"seed": seed, **summarise(result, self._limit)}
            if self._optima:
                summary |= self._optima.compare(result.returns, summary["within_limit"])
            if self._optima and "mpc" in self._optima.summary and fault is None:
                summary["on_solved"] = {
                    "episodes": len(self._optima.episodes),
                    **means_of(result, self._optima.episodes, by_name=True),
                    "seconds_per_decision": decision_seconds(env, params, policy),
                }
            summaries.append(verdicts_first(summary))
        return summaries

    def under(self, faults: Mapping[str, anomalies.Anomaly]) -> dict[str, list[dict[str, Any]]]:
        """Each seed's summary under each of the named faults."""
        # As a stack the faults share one type, and so one compilation.
        stacked = anomalies.stack(list(faults.values()))
        return {name: self.play(stacked.at(index)) for index, name in enumerate(faults)}
