"""`solve`: the best safe plan of an operations problem."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from jaxsafe.core.env import Env, Scenario
from jaxsafe.core.errors import Infeasible, InputError, NoPlanFound, Unsolvable
from jaxsafe.core.runtime.compiling import program
from jaxsafe.core.stepping import Stepper
from jaxsafe.core.structs import as_float
from jaxsafe.core.wrappers import wrapper_labels
from jaxsafe.envs.operations.base import OperationsEnv
from jaxsafe.solver.heuristics import part_of, rule_based_policy
from jaxsafe.solver.plan import Plan, relative_gap

DEFAULT_TIME_LIMIT = 300.0
DEFAULT_GAP = 2e-4
#: Building a programme takes about a minute and a gigabyte at this many steps times actions.
MAX_DECISIONS = 200_000
_SECONDS_BETWEEN_LINES = 10


def require_solvable(env: Env) -> None:
    """Refuse what `solve` cannot take, whatever the scenario."""
    if labels := wrapper_labels(env):
        raise Unsolvable(
            f"solve knows nothing of {', '.join(labels)}. Pass what make returned, unwrapped."
        )
    part_of(env, "heuristic")
    if find_spec("highspy") is None:
        raise Unsolvable('Optima need the HiGHS solver: pip install "jaxsafe[solvers]"')
    if (decisions := env.horizon * len(env.action_names)) > MAX_DECISIONS:
        raise Unsolvable(
            f"A plan of this {env.name} instance has {decisions:,} entries; "
            f"solve takes up to {MAX_DECISIONS:,}."
        )


def solve(
    env: OperationsEnv,
    params: Any,
    scenario: Scenario | None = None,
    *,
    time_limit: float = DEFAULT_TIME_LIMIT,
    gap: float = DEFAULT_GAP,
    progress: bool = True,
) -> Plan:
    """The best return at zero cost inside the action box, with the scenario known in advance.

    Several threads can solve at once.

    Args:
        env: An operations problem from `make`, under either rules.
        params: Its parameters.
        scenario: From `env.sample_scenario`, or your own data. Optional where nothing is random.
        time_limit: Seconds after which the best plan so far is returned.
        gap: The solver stops this close to its bound, as a share of it.
        progress: Show long solves on standard error.

    Raises:
        Infeasible: It is proven that no plan has zero cost.
        NoPlanFound: The search ended with neither a plan nor such a proof.
    """
    require_solvable(env)
    if not time_limit > 0 or not 0 <= gap < 1:
        raise InputError(
            f"time_limit must be above 0 and gap in [0, 1), not {time_limit} and {gap}."
        )
    scenario = _checked(env, params, scenario)
    from jaxsafe.solver.job import Job  # Needs the solver.

    with _progress(env.name, progress) as watch:
        job = Job(env, params, scenario, time_limit, gap, watch)
        try:
            part_of(env, "optimum").plan(env, job)
        except OverflowError as error:
            raise Unsolvable(f"This {env.name} instance cannot be solved: {error}.") from None
    # The rule may be the best plan found, and it checks the solver's bound or proof.
    job.offer(np.asarray(_rule_actions(env, params, scenario)))
    if job.is_infeasible:
        raise Infeasible(f"No plan of this {env.name} instance has zero cost.")
    if (plan := job.plan()) is None:
        cause = f"in {time_limit:g} s" if job.seconds_left <= 0 else "that survives its replay"
        raise NoPlanFound(f"Found no zero-cost plan of this {env.name} instance {cause}.")
    return plan


def _checked(env: OperationsEnv, params: Any, scenario: Scenario | None) -> Scenario:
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
    scenario = {name: as_float(draws) for name, draws in scenario.items()}
    jax.eval_shape(env.reset_to, scenario, params)
    for name, draws in scenario.items():
        if not jnp.isfinite(draws).all():
            raise InputError(f"The scenario's {name} must be finite.")
    return scenario


@program("env")
def _rule_actions(env: OperationsEnv, params: Any, scenario: Scenario) -> jax.Array:
    lane = jnp.zeros(1, jnp.int32)
    stepper = Stepper(env, params, rule_based_policy(env, params), jax.random.key(0), lane)
    start = stepper.start(lane, jax.tree.map(lambda draws: draws[None], scenario))
    return jax.lax.scan(stepper.advance, start, jnp.arange(env.horizon))[1].action[:, 0]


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
