"""`solve`: the best safe plan of an environment that has an `optimum` hook."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from jaxsafe.core.env import Env, Scenario, depends_on_key, has_stock_step, overrides
from jaxsafe.core.errors import Infeasible, InputError, NoPlanFound, Unsolvable
from jaxsafe.core.runtime.compiling import program
from jaxsafe.core.shield import without_shield
from jaxsafe.core.wrappers import has_hook, wrapper_labels
from jaxsafe.solver.heuristics import heuristic_actions
from jaxsafe.solver.job import Job, require_limits
from jaxsafe.solver.plan import Plan, relative_gap

DEFAULT_TIME_LIMIT = 300.0
DEFAULT_GAP = 2e-4
# The heuristic is followed for so long, where episodes have no nearer limit.
_MOST_HEURISTIC_STEPS = 100_000
_SECONDS_BETWEEN_LINES = 10


def require_solvable(env: Env) -> None:
    """Refuse what `solve` cannot take, whatever the scenario."""
    if labels := wrapper_labels(env):
        raise Unsolvable(
            f"solve does not support {', '.join(labels)}. Pass what make returned, unwrapped."
        )
    if not (has_hook(env, "optimum") and has_stock_step(env)):
        raise Unsolvable(
            f"{env.name} has no optimum. It needs a ConstrainedEnv with an `optimum` method, "
            "as the operations problems have, and with no `step` or `reset` of its own."
        )


def solve(
    env: Env,
    params: Any,
    scenario: Scenario | None = None,
    *,
    time_limit: float = DEFAULT_TIME_LIMIT,
    gap: float = DEFAULT_GAP,
    progress: bool = True,
) -> Plan:
    """Find the plan with the best return at zero cost, knowing the whole scenario in advance.

    The plan stays inside the action space. Several threads can solve at once.

    Args:
        env: An operations problem under either rules, or your own with an `optimum` method.
        params: Its parameters.
        scenario: From `env.sample_scenario`, or your own data. Optional where nothing is random.
        time_limit: Seconds after which the best plan so far is returned.
        gap: The solver stops this close to its bound, as a share of it.
        progress: Show long solves on standard error.

    Raises:
        Infeasible: It is proven that no plan has zero cost.
        NoPlanFound: The search ended with neither a plan nor such a proof.
        InputError: The replay refutes the plan or the bound of your own `optimum`.
    """
    require_solvable(env := without_shield(env))
    require_limits(time_limit, gap)
    scenario = _checked(env, params, scenario)
    _require_replayable(env, params, scenario)
    with _progress(env.name, progress) as watch:
        job = Job(env, params, scenario, time_limit, gap, watch)
        try:
            if env.optimum(job) is not None:
                raise Unsolvable(
                    f"The optimum of {env.name} returned a value. Pass the plan to job.submit."
                )
        except Infeasible:
            job.has_proof_of_none = True
        except OverflowError as error:
            raise Unsolvable(f"This {env.name} instance cannot be solved: {error}.") from None
    if has_hook(env, "heuristic"):
        # Its plan may be the best one found, and it checks the bound or the proof.
        job.offer(heuristic_actions(env, params, scenario, min(job.horizon, _MOST_HEURISTIC_STEPS)))
    if job.is_infeasible:
        raise Infeasible(f"No plan of this {env.name} instance has zero cost.")
    if (plan := job.plan()) is None:
        cause = f"in {time_limit:g} s" if job.seconds_left <= 0 else "that survives its replay"
        raise NoPlanFound(f"Found no zero-cost plan of this {env.name} instance {cause}.")
    return plan


def _checked(env: Env, params: Any, scenario: Scenario | None) -> Scenario:
    if any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves((params, scenario))):
        raise InputError("solve runs on the host, so it cannot be called under jit or vmap.")
    if scenario is None:
        drawn = env.sample_scenario(jax.random.key(0), params)
        if env.is_random(params):
            raise InputError(
                f"This {env.name} instance is random, so solve needs a scenario, "
                "such as env.sample_scenario(key, params)."
            )
        return drawn
    scenario = {name: jnp.asarray(draws) for name, draws in scenario.items()}
    jax.eval_shape(env.reset_to, scenario, params)
    sample = jax.eval_shape(env.sample_scenario, jax.random.key(0), params)
    for name, draws in scenario.items():
        if not jnp.isfinite(draws).all():
            raise InputError(f"The scenario's {name} must be finite.")
        scenario[name] = cast = draws.astype(sample.get(name, draws).dtype)
        if cast.dtype.kind != "f" and (cast != draws).any():
            raise InputError(f"The scenario's {name} must hold values of type {cast.dtype}.")
    return scenario


@program("env")
def _require_replayable(env: Env, params: Any, scenario: Scenario) -> None:
    """Refuse an environment in which a scenario and a plan do not settle the episode."""
    state, space = env.reset_to(scenario, params)[1], env.action_space(params)
    if not isinstance(space, spaces.Box | spaces.Discrete):
        raise Unsolvable(f"solve takes Box or Discrete actions, but {env.name} has {space!r}.")
    step = env.step_env if overrides(env, "step_env") else env.transition
    action = space.sample(jax.random.key(0))
    if depends_on_key(lambda key: step(key, state, action, params)):
        raise Unsolvable(
            f"A step of {env.name} draws from its key, so no plan can know the future. "
            "Make the draws in `sample_scenario`, and put them into the state in `begin`."
        )


@contextmanager
def _progress(name: str, shown: bool) -> Iterator[Callable[[float, float], None]]:
    """A live line on a terminal, and a line every ten seconds anywhere else."""
    console = Console(stderr=True, quiet=not shown)
    # A live line replaces the process's output streams, which several threads cannot take turns at.
    is_live = (
        shown and console.is_terminal and threading.current_thread() is threading.main_thread()
    )
    columns = (SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not is_live) as bar:
        task = bar.add_task(f"Solving {name}", lines=0)

        def watch(best: float, bound: float) -> None:
            text = f"Solving {name}"
            if np.isfinite([best, bound]).all():
                text += (
                    f": best {best:,.1f}, bound {bound:,.1f}, gap {relative_gap(best, bound):.2%}"
                )
            lines = (bar.tasks[0].elapsed or 0) // _SECONDS_BETWEEN_LINES
            if not is_live and lines > bar.tasks[0].fields["lines"]:
                console.out(text, highlight=False)
            bar.update(task, description=text, lines=lines)

        yield watch
