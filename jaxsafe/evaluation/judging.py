"""The nominal results of some policies: on a fixed instance, or on each split in turn."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax

from jaxsafe.algorithms.components.constraints import CostLimit
from jaxsafe.core.env import Env
from jaxsafe.core.policy import PolicyLike
from jaxsafe.envs.scenarios.splits import split_of, with_split
from jaxsafe.evaluation.optima import Optima
from jaxsafe.evaluation.results import Evaluator

#: What a policy is judged on under scenarios, unless one split is asked for.
JUDGED = ("test", "stress")


def judge(
    env: Env,
    params: Any,
    policies: Mapping[int, PolicyLike | None],
    limit: CostLimit,
    episodes: int,
    key: jax.Array,
    solve: Callable[[Any], Optima | None],
    splits: Sequence[str] = JUDGED,
) -> tuple[dict[str, Any], Evaluator]:
    """The `seeds` and `optimum` of the first split, with those of each other under its name.

    `solve(params)` gives a split's optima. The evaluator is that of the first.
    """

    def judge_one(params: Any) -> tuple[dict[str, Any], Evaluator]:
        optima = solve(params)
        evaluator = Evaluator(env, params, policies, limit, episodes, key, optima)
        optimum = {"optimum": optima.summary} if optima else {}
        return {"seeds": evaluator.play()} | optimum, evaluator

    if split_of(params) is None:
        return judge_one(params)
    first, evaluator = judge_one(with_split(params, splits[0]))
    others = {name: judge_one(with_split(params, name))[0] for name in splits[1:]}
    return {"split": splits[0], **first, **others}, evaluator
