"""`render`: play an episode, and show it in the form that suits it."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxsafe.core.env import Env, Scenario
from jaxsafe.core.errors import InputError, NoPlanFound, Unsolvable, whole_number
from jaxsafe.core.evaluation import episode_scenarios
from jaxsafe.core.policy import Policy, PolicyLike, as_policy
from jaxsafe.core.wrappers import core_of, has_hook, unwrapped, wrapper_labels
from jaxsafe.envs.locomotion.env import Locomotion
from jaxsafe.envs.operations.base import MAX_HORIZON
from jaxsafe.pictures.picture import Animation, Chart, Picture, Viewer
from jaxsafe.pictures.playing import play, row
from jaxsafe.pictures.scenes import stage_of
from jaxsafe.solver.plan import Plan
from jaxsafe.solver.solve import solve

DEFAULT_SECONDS = 60.0


class _Replay(Policy):
    actions: Array

    def init(self, key: PRNGKeyArray) -> Array:
        return jnp.int32(0)

    def __call__(self, key: PRNGKeyArray, memory: Any, obs: Any) -> tuple[Array, Array]:
        return self.actions[memory], memory + 1


def _replay(env: Env, params: Any, plan: Plan) -> _Replay:
    steps, *shape = plan.actions.shape
    fits = tuple(shape) == tuple(env.action_space(params).shape)
    if not (fits and has_hook(env, "optimum") and env.fixed_length in (None, steps)):
        raise InputError(f"This plan, of shape {plan.actions.shape}, is not one of {env.name}.")
    return _Replay(jnp.asarray(plan.actions))


def kind_of(env: Env, params: Any) -> type[Picture]:
    """The form that suits `env`."""
    if not stage_of(core_of(env), unwrapped(env, params)):
        return Chart
    return Viewer if isinstance(core_of(env), Locomotion) else Animation


def render(
    env: Env,
    params: Any,
    policy: PolicyLike | Plan,
    key: PRNGKeyArray | None = None,
    *,
    episode: int = 0,
    scenario: Scenario | None = None,
    plan: Plan | bool = True,
    time_limit: float = DEFAULT_SECONDS,
    max_steps: int | None = None,
    title: str | None = None,
) -> Any:
    """Run one episode and draw it, with its violations and its anomaly's onset marked.

    The result shows itself in a notebook, and has `save(path)` and `episode`. It is an animation
    for a control task, Brax's viewer for a robot, and a chart for anything else.

    Args:
        env: A jaxsafe or gymnax environment.
        params: Its parameters.
        policy: A function `(key, obs) -> action`, a `Policy`, or a `Plan` to replay.
        key: With `episode`, chooses that episode of `evaluate`; by default `jax.random.key(0)`.
        episode: Its number.
        scenario: A scenario to run in place of the drawn one.
        plan: The plan drawn beside the episode, if there is an optimum. True solves its scenario,
            False draws none, and a `Plan` is shown as it is.
        time_limit: Seconds for that solve.
        max_steps: Cut the episode here.
        title: In place of the id, rules and instance.
    """
    if isinstance(env, str):
        raise InputError("render takes what make returns. For a run folder: jaxsafe render DIR.")
    if any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves((params, key, scenario))):
        raise InputError("render runs on the host, so it cannot be called under jit or vmap.")
    key = jax.random.key(0) if key is None else key
    number = whole_number("episode", episode, least=0)
    steps = whole_number(
        "max_steps", MAX_HORIZON if max_steps is None else max_steps, 1, MAX_HORIZON
    )
    core, core_params = core_of(env), unwrapped(env, params)
    is_problem = has_hook(env, "optimum")
    has_plan = isinstance(policy, Plan) or isinstance(plan, Plan)
    if scenario is None and is_problem and has_plan and core.is_random(core_params):
        raise InputError(f"This {env.name} instance is random: pass the plan's scenario=.")
    where: dict[str, Any] = {"number": number, "scenario": scenario, "max_steps": steps}
    acting = _replay(env, params, policy) if isinstance(policy, Plan) else as_policy(policy)
    played = play(env, params, acting, key, **where)
    title = played.title if title is None else title
    if stage := stage_of(core, core_params):
        return (Viewer if isinstance(core, Locomotion) else Animation)(title, played, stage)

    columns, note = {"Plan" if isinstance(policy, Plan) else "Policy": played}, ""
    if plan is True and is_problem and not has_plan:
        if scenario is None:
            drawn = episode_scenarios(core, core_params, key, np.array([number], np.int32))
            scenario = row(drawn, 0)
        try:
            plan = solve(core, core_params, scenario, time_limit=time_limit)
        except (Unsolvable, NoPlanFound) as error:
            note = f"No optimal plan is shown. {error}"
    if isinstance(plan, Plan):
        label = "Optimal plan" if plan.proven else "Best plan found"
        columns[label] = play(core, core_params, _replay(core, core_params, plan), key, **where)
        note = _caveats(env, core_params, plan)
    return Chart(title, columns, note)


def _caveats(env: Env, core_params: Any, plan: Plan) -> str:
    """In what the plan had it easier than the policy, and how far from the optimum it may be."""
    caveats = []
    if core_of(env).is_random(core_params):
        caveats.append("knows the episode's future")
    if labels := wrapper_labels(env):
        names = ("the anomaly" if label == "anomalies.inject" else label for label in labels)
        caveats.append(f"runs without {' or '.join(dict.fromkeys(names))}")
    if not plan.proven:
        caveats.append(f"is not proven: the bound is {plan.bound:,.1f}")
    return f"The plan {', and '.join(caveats)}." if caveats else ""
