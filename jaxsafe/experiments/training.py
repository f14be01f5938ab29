"""`train`: from an environment to evaluated policies."""

import time
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxsafe.algorithms.actor import Actor, Architecture
from jaxsafe.algorithms.constraints import CostLimit, Limits, checked_limit
from jaxsafe.algorithms.loop import chunks
from jaxsafe.algorithms.ppo import PPO, Report
from jaxsafe.algorithms.settings import PPOSettings, check_algorithm
from jaxsafe.core.config import expanded, validate
from jaxsafe.core.devices import find_device
from jaxsafe.core.env import DEFAULT_COST_LIMIT, Env
from jaxsafe.core.errors import InputError, whole_number
from jaxsafe.core.evaluation import DEFAULT_EPISODES
from jaxsafe.experiments import manifest
from jaxsafe.experiments.optima import DEFAULT_SOLVES, find_optima
from jaxsafe.experiments.progress import Bar, columns, stop_if_diverged
from jaxsafe.experiments.results import Evaluator, evaluation_key
from jaxsafe.experiments.run_folder import Folder, claim, save_run
from jaxsafe.experiments.runs import Run

MAX_SEEDS = 10_000
MAX_BATCH_ENTRIES = 2**31


def train(
    env: Env,
    params: Any,
    algo: str = "ppo-lag",
    *,
    cost_limit: CostLimit | None = None,
    seeds: int | Sequence[int] = 1,
    seed: int = 0,
    steps: int | None = None,
    out: Folder | None = None,
    overwrite: bool = False,
    progress: bool = True,
    solves: int = DEFAULT_SOLVES,
    **settings: Any,
) -> Run:
    """Train a policy for each seed in one compiled program, then play each deterministically.

    Args:
        env: A jaxsafe or gymnax environment, with discrete or continuous actions.
        params: Its parameters.
        algo: "ppo-lag", or "ppo", which reports cost but ignores it.
        cost_limit: The most mean episode cost: a number for the total, or `{name: number}`, which
            leaves the other costs free. By default `env.cost_limit`.
        seeds: How many seeds, counting up from `seed`; or the seeds themselves.
        seed: The first seed.
        steps: Environment steps for each seed, rounded up to whole updates.
        out: A run folder to write.
        overwrite: Replace a run that is already in `out`.
        progress: Show a progress bar on standard error.
        solves: The most scenarios of an operations problem to solve for the gap to the optimum.
        **settings: Fields of `PPOSettings`, over the environment's `training_defaults`.

    Raises:
        TrainingDiverged: The environment or the learner gave a NaN or an infinity.
    """
    check_algorithm(algo)
    whole_number("solves", solves, least=0)
    if cost_limit is None:
        cost_limit = getattr(env, "cost_limit", DEFAULT_COST_LIMIT)
    limit, numbers = checked_limit(env, cost_limit), _seed_numbers(seeds, seed)
    given = {**getattr(env, "training_defaults", {}), **settings}
    chosen = validate(PPOSettings, given if steps is None else given | {"steps": steps}, "settings")
    architecture = Architecture.of(env, params, chosen.hidden)
    entries = len(numbers) * chosen.batch_size * architecture.inputs
    if entries > MAX_BATCH_ENTRIES:
        raise InputError(
            f"A batch would hold {entries:,} observation entries; the limit is "
            f"{MAX_BATCH_ENTRIES:,}. Lower seeds, num_envs or rollout_steps."
        )
    record = manifest.Manifest(
        format_version=manifest.FORMAT_VERSION,
        **manifest.describe_environment(env, params),
        algo=algo,
        cost_limit=limit,
        settings=chosen.model_dump(mode="json"),
        seeds=numbers,
        architecture=architecture,
        versions=manifest.versions(),
        device=find_device(None).device_kind,
    )
    if out is not None:
        claim(out, overwrite)

    started, limits = time.perf_counter(), Limits.of(limit)
    learner = PPO(env, chosen, constrained=algo == "ppo-lag")
    actors, reports = _learn(learner, params, limits, numbers, progress)
    seconds = time.perf_counter() - started

    key = evaluation_key(0)
    optima = find_optima(env, params, key, DEFAULT_EPISODES, solves=solves, progress=progress)
    evaluator = Evaluator(env, params, actors, numbers, limit, DEFAULT_EPISODES, key, optima)
    summary = {
        "format_version": manifest.FORMAT_VERSION,
        **record.subject,
        "steps": chosen.updates * chosen.batch_size,
        "seconds": round(seconds, 2),
        "episodes": DEFAULT_EPISODES,
        "seeds": evaluator.play(),
        **({"optimum": optima.summary} if optima else {}),
    }
    run = Run(record, actors, columns(reports, numbers, limits, chosen.batch_size), summary)
    if out is not None:
        save_run(run, out, overwrite=overwrite)
        if optima:
            optima.store(expanded(out))
    return run


def _seed_numbers(seeds: Any, first: int) -> list[int]:
    if np.ndim(seeds) == 0:
        first = whole_number("seed", first, least=0)
        seeds = range(first, first + whole_number("seeds", seeds, most=MAX_SEEDS))
    whole_number("The number of seeds", len(seeds), most=MAX_SEEDS)
    numbers = [whole_number("Each seed", seed, least=0) for seed in seeds]
    if len(set(numbers)) < len(numbers):
        raise InputError(f"The seeds must differ from each other: {numbers}.")
    return numbers


def _learn(
    learner: PPO, params: Any, limits: Limits, seeds: list[int], progress: bool
) -> tuple[Actor, Report]:
    done, history = 0, []
    with Bar(learner.settings.updates, progress) as bar:
        for state, reports in chunks(learner, params, limits, seeds):
            stop_if_diverged(reports, seeds, done, learner.settings.batch_size)
            actors, done = state.actor, done + len(reports.multipliers)
            history.append(reports)
            bar.show(done, reports)
    return actors, jax.tree.map(lambda *parts: np.concatenate(parts), *history)
