"""`train`: from an environment to evaluated policies."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from jaxsafe.algorithms.components.constraints import CostLimit, checked_limit
from jaxsafe.algorithms.learner import Learner
from jaxsafe.algorithms.placement import mesh_for
from jaxsafe.algorithms.registry import canonical_name, make_learner
from jaxsafe.core.config import expanded
from jaxsafe.core.env import Env
from jaxsafe.core.errors import InputError, TrainingDiverged, whole_number
from jaxsafe.core.evaluation import DEFAULT_EPISODES
from jaxsafe.core.registry import RULES
from jaxsafe.core.runtime.devices import find_device, release_programs
from jaxsafe.evaluation.optima import DEFAULT_SOLVES, find_optima
from jaxsafe.evaluation.results import MAX_EPISODES, Evaluator, by_seed, evaluation_key
from jaxsafe.evaluation.runs import Run
from jaxsafe.storage import manifest, run_folder
from jaxsafe.storage.run_folder import Folder
from jaxsafe.storage.snapshots import History, Snapshots
from jaxsafe.training import faults as fault_training
from jaxsafe.training.driving import learn
from jaxsafe.training.hosts import by_all, by_leader, compile_alike, is_leader
from jaxsafe.training.logs import Logs, require_wandb
from jaxsafe.training.progress import Bar, columns, divergences

MAX_SEEDS = 10_000
MAX_STORED_ENTRIES = 2**31


def train(
    env: Env,
    params: Any,
    algo: str = "ppo-lag",
    *,
    cost_limit: CostLimit | None = None,
    seeds: int | Sequence[int] = 1,
    seed: int = 0,
    steps: float | None = None,
    out: Folder | None = None,
    overwrite: bool = False,
    resume: bool = False,
    progress: bool = True,
    episodes: int = DEFAULT_EPISODES,
    solves: int = DEFAULT_SOLVES,
    wandb: str | None = None,
    anomalies: Sequence[str] = (),
    fault: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Run:
    """Train a policy for each seed in one compiled program, then play each deterministically.

    Seeds and lanes are spread over all devices present, and over all hosts once
    `jax.distributed` is initialised. A seed that diverges is reported, and the others go on.

    Args:
        env: A jaxsafe or gymnax environment.
        params: Its parameters.
        algo: A learner's name, such as "ppo-lag", "cpo" or "sac-lag", or OmniSafe's spelling.
        cost_limit: The most mean episode cost: a number for the total, or `{name: number}`, which
            leaves the other costs free. By default `env.cost_limit`.
        seeds: How many seeds, counting up from `seed`; or the seeds themselves.
        seed: The first seed.
        steps: Environment steps for each seed, rounded up to whole updates.
        out: A run folder to write, with a checkpoint about every ten seconds.
        overwrite: Replace a run that is already in `out`.
        resume: Go on with the same run in `out`, if it is there; a finished one is just read.
        progress: Show a progress bar on standard error.
        episodes: How many to play for each seed's result.
        solves: The most scenarios of an operations problem to solve for the gap to the optimum.
        wandb: A project of Weights & Biases to log to.
        anomalies: Kinds of fault to train under, drawn for each episode. Results stay nominal.
        fault: Their `sensors`, `onset`, and `strength` or `spreads`, which are otherwise drawn.
        **settings: The learner's settings, over the environment's `training_defaults`.

    Raises:
        TrainingDiverged: Every seed met a NaN or an infinity.
    """
    compile_alike()
    settings |= {} if steps is None else {"steps": steps}
    faults = fault_training.requested(anomalies, fault)
    task = fault_training.under_faults(env, params, **faults) if faults else (env, params)
    learner = make_learner(*task, algo, cost_limit=cost_limit, **settings)
    about = manifest.describe_environment(env, params) | {"training_faults": faults}
    if resume and out is not None and about["rules"] and not env.spec.has_rules:
        about["rules"] = stored_rules(out) or about["rules"]
    record = describe(learner, about, algo, cost_limit, seed_numbers(seeds, seed))
    episodes = whole_number("episodes", episodes, most=MAX_EPISODES)
    whole_number("solves", solves, least=0)
    if resume and (out is None or overwrite):
        raise InputError("--resume needs the run's folder as --out, and excludes --overwrite.")
    if wandb:
        require_wandb()
    release_programs()
    mesh = mesh_for(len(record.seeds), learner.settings.num_envs)
    folder = None if out is None else expanded(out)
    with ExitStack() as stack:
        if folder is not None:
            hold = run_folder.occupied(folder, record, overwrite=overwrite, resume=resume)
            by_leader(lambda: stack.enter_context(hold))
            if by_leader(lambda: np.bool_(run_folder.is_finished(folder)), np.False_):
                return _unless_all_diverged(by_all(lambda: _finished(folder, record)))
        run = _run(env, params, learner, record, mesh, folder, episodes, solves, progress, wandb)
        if folder is not None:
            by_leader(lambda: run_folder.finish(folder, run))
    return _unless_all_diverged(run)


def _run(
    env: Env,
    params: Any,
    learner: Learner,
    record: manifest.Manifest,
    mesh: Mesh | None,
    folder: Path | None,
    episodes: int,
    solves: int,
    progress: bool,
    wandb: str | None,
) -> Run:
    """Learn, and then play the policies."""

    def table(history: History) -> dict[str, np.ndarray]:
        return columns(history.reports, record.seeds, learner.limits, learner.settings.batch_size)

    def publish(history: History) -> None:
        logs.add(rows := table(history))
        if folder is not None:
            run_folder.write_progress(folder, rows)

    own_folder, shown = folder if is_leader() else None, progress and is_leader()
    snapshots = None if folder is None else Snapshots(folder)
    logs = by_all(lambda: Logs(record, own_folder, wandb if is_leader() else None))
    with logs, Bar(learner.settings.updates, shown) as bar:
        actors, history = learn(learner, record.seeds, mesh, snapshots, publish, bar)
        by_leader(lambda: publish(history))

    diverged = divergences(history.reports, record.seeds, learner.settings.batch_size)
    for number, cause in diverged.items() if shown and len(diverged) < len(record.seeds) else ():
        print(f"Seed {number} diverged: {cause}", file=sys.stderr)
    actors = actors.replace(weights=_voided(actors.weights, np.isin(record.seeds, list(diverged))))
    actors, key = jax.device_put(actors), evaluation_key(0)
    solves *= is_leader() and len(diverged) < len(record.seeds)
    optima = by_all(
        lambda: find_optima(
            env, params, key, episodes, solves=solves, run_folder=own_folder, progress=shown
        )
    )
    policies = by_seed(actors, record.seeds)
    results = Evaluator(env, params, policies, record.cost_limit, episodes, key, optima)
    summary = {
        "format_version": manifest.FORMAT_VERSION,
        **record.subject,
        "steps": learner.settings.updates * learner.settings.batch_size,
        "seconds": round(float(history.seconds[-1]), 2),
        "devices": 1 if mesh is None else mesh.size,
        "episodes": episodes,
        "seeds": results.play(),
        **({"optimum": optima.summary} if optima else {}),
        **({"diverged": {str(n): cause for n, cause in diverged.items()}} if diverged else {}),
    }
    return Run(record, actors, table(history), summary, history.seconds)


def stored_rules(*folders: Folder) -> str | None:
    """The rules that the first run in these folders began with, as the first host reads them."""

    def position() -> np.int32:
        begun = (f for f in folders if (expanded(f) / run_folder.MANIFEST).is_file())
        rules = next((run_folder.read_manifest(folder).rules for folder in begun), None)
        return np.int32(RULES.index(rules) if rules in RULES else -1)

    return (*RULES, None)[int(by_leader(position, np.int32(0)))]


def _unless_all_diverged(run: Run) -> Run:
    """Such a run is finished like any other, so that reports count it."""
    if len(diverged := run.summary.get("diverged", {})) == len(run.manifest.seeds):
        raise TrainingDiverged(run_folder.why_stopped(diverged))
    return run


def _finished(folder: Folder, record: manifest.Manifest) -> Run:
    """A host that does not share the first one's disk gets a run without policies or results."""
    if is_leader() or run_folder.is_finished(folder):
        return run_folder.load_run(folder)
    return Run(record, None, {}, {"seeds": []})  # type: ignore[arg-type]


def describe(
    learner: Learner,
    about: dict[str, Any],
    algo: str,
    cost_limit: CostLimit | None,
    seeds: list[int],
) -> manifest.Manifest:
    """The manifest of a run, if it is of a size that can be held."""
    settings, architecture = learner.settings, learner.architecture
    batches = learner.memory if hasattr(settings, "replay_size") else 1
    entries = (
        len(seeds) * batches * settings.batch_size * (architecture.inputs + architecture.mask_size)
    )
    if entries > MAX_STORED_ENTRIES:
        raise InputError(
            f"Training would hold {entries:,} observation entries; the limit is "
            f"{MAX_STORED_ENTRIES:,}. Lower seeds, num_envs, rollout_steps or replay_size."
        )
    return manifest.Manifest(
        format_version=manifest.FORMAT_VERSION,
        **about,
        algo=canonical_name(algo),
        cost_limit=checked_limit(learner.env, cost_limit),
        settings=settings.model_dump(mode="json"),
        seeds=seeds,
        architecture=architecture,
        versions=manifest.versions(),
        device=find_device(None).device_kind,
    )


def _voided(weights: Any, diverged: np.ndarray) -> Any:
    """A diverged seed's weights are stored as NaN, so that they cannot pass for a policy."""
    return jax.tree.map(lambda x: np.where(diverged, np.nan, x.T).T.astype(x.dtype), weights)


def seed_numbers(seeds: Any, first: int) -> list[int]:
    if np.ndim(seeds) == 0:
        first = whole_number("seed", first, least=0)
        seeds = range(first, first + whole_number("seeds", seeds, most=MAX_SEEDS))
    whole_number("The number of seeds", len(seeds), most=MAX_SEEDS)
    numbers = [whole_number("Each seed", seed, least=0) for seed in seeds]
    if len(set(numbers)) < len(numbers):
        raise InputError(f"The seeds must differ from each other: {numbers}.")
    return numbers
