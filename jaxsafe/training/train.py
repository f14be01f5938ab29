"""`train`: from an environment to evaluated policies."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import linen as nn
from jax.sharding import Mesh

from jaxsafe.algorithms.actor_critic import ActorCritic
from jaxsafe.algorithms.auto import choose
from jaxsafe.algorithms.components.actor import Architecture
from jaxsafe.algorithms.components.constraints import CostLimit, checked_limit
from jaxsafe.algorithms.components.torso import Fingerprint
from jaxsafe.algorithms.learner import Learner
from jaxsafe.algorithms.loop import mark_diverged
from jaxsafe.algorithms.off_policy.base import OffPolicy
from jaxsafe.algorithms.placement import mesh_for
from jaxsafe.algorithms.registry import canonical_name, make_learner
from jaxsafe.core.config import expanded
from jaxsafe.core.env import Env
from jaxsafe.core.errors import InputError, whole_number
from jaxsafe.core.evaluation import DEFAULT_EPISODES
from jaxsafe.core.registry import RULES
from jaxsafe.core.runtime.devices import release_programs
from jaxsafe.core.shield import is_shielded, shielded_policy, without_shield
from jaxsafe.core.shield import shield as behind_shield
from jaxsafe.envs.scenarios.splits import split_of
from jaxsafe.evaluation.judging import judge
from jaxsafe.evaluation.optima import Optima, find_optima
from jaxsafe.evaluation.results import MAX_EPISODES, by_seed, evaluation_key
from jaxsafe.evaluation.runs import Run, load_run
from jaxsafe.reports.plots import plot_progress
from jaxsafe.storage import manifest, run_folder
from jaxsafe.storage.checkpoints import save_policies
from jaxsafe.storage.progress_table import write_progress
from jaxsafe.storage.run_folder import Folder
from jaxsafe.storage.snapshots import History, Snapshots
from jaxsafe.training import faults as fault_training
from jaxsafe.training.hosts import by_all, by_leader, compile_alike, is_leader
from jaxsafe.training.logs import Logs, require_wandb
from jaxsafe.training.progress import Bar, columns, divergences
from jaxsafe.training.training_loop import learn

MAX_SEEDS = 10_000
MAX_STORED_ENTRIES = 2**31


def train(
    env: Env,
    params: Any,
    algo: str = "ppo-lag",
    *,
    shield: bool | None = None,
    cost_limit: CostLimit | None = None,
    network: nn.Module | None = None,
    seeds: int | Sequence[int] = 1,
    seed: int = 0,
    steps: float | None = None,
    out: Folder | None = None,
    overwrite: bool = False,
    resume: bool = False,
    progress: bool = True,
    episodes: int = DEFAULT_EPISODES,
    solves: int | None = None,
    wandb: str | None = None,
    anomalies: Sequence[str] = (),
    fault: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Run:
    """Train one policy per seed in one compiled program, then evaluate each deterministically.

    Seeds and environment copies are split over all devices, and over all hosts once
    `jax.distributed` is initialised. A seed that diverges is reported, and the others go on.
    With `scenarios=`, it trains on the split "train" and evaluates on "test" and "stress".

    Args:
        env: A jaxsafe or gymnax environment.
        params: Its parameters.
        algo: A learner's name, such as "ppo-lag", "cpo" or "hdpo"; OmniSafe's spelling of it;
            one given to `register_algorithm`; or "auto", for the best that is known for `env`.
        shield: Train with `jaxsafe.shield`, which the stored policies then include. By default
            it is on if `env` is already shielded, or if `algo` is "auto" and a shield exists.
        cost_limit: The limit on mean episode cost. A number limits the total, and `{name: number}`
            limits only the named costs. By default `env.cost_limit`.
        network: A Flax module from one vector of features to another, in place of a built-in
            learner's hidden layers. The learner adds the layers for actions and values.
        seeds: How many seeds, counting up from `seed`; or the seeds themselves.
        seed: The first seed.
        steps: Environment steps for each seed, rounded up to whole updates.
        out: A run folder to write, with a checkpoint about every ten seconds.
        overwrite: Replace a run that is already in `out`.
        resume: Continue the run in `out`, if there is one. A finished run is only read.
        progress: Show a progress bar on standard error.
        episodes: Evaluation episodes for each seed.
        solves: The most scenarios to solve for the gap to the optimum: by default 32, and under
            `scenarios=` 8 of each split, on which MPC is also evaluated.
        wandb: A project of Weights & Biases to log to.
        anomalies: Anomalies to train under, drawn per episode. Evaluation has no anomaly.
        fault: Their `sensors`, `onset`, and `strength` or `spreads`, which are otherwise drawn.
        **settings: The learner's hyperparameters. They override the environment's defaults.

    Returns:
        The run. `run.policy(seed)` is a seed's deterministic policy. `run.progress` and
        `run.summary` hold the training curves and the final results.

    Raises:
        TrainingDiverged: Every seed met a NaN or an infinity.
    """
    compile_alike()
    settings |= {} if steps is None else {"steps": steps}
    faults = fault_training.requested(anomalies, fault)
    (algo, shield), env = choose(env, algo, shield, network), without_shield(env)
    if is_shielded(env):
        raise InputError("train takes a shield only round all other wrappers. Apply it last.")
    task = behind_shield(env) if shield else env, params
    task = fault_training.under_faults(*task, **faults) if faults else task
    learner = make_learner(*task, algo, cost_limit=cost_limit, network=network, **settings)
    about = manifest.describe_environment(env, params)
    about |= {"training_faults": faults, "shield": shield}
    if resume and out is not None and about["rules"] and not env.spec.has_rules:
        about["rules"] = stored_rules(out) or about["rules"]
    record = describe(learner, about, algo, cost_limit, seed_numbers(seeds, seed))
    episodes = whole_number("episodes", episodes, most=MAX_EPISODES)
    whole_number("solves", solves or 0, least=0)
    if (split := split_of(params)) not in (None, "train"):
        raise InputError(
            f'These params draw from the split "{split}", which a policy must never have seen. '
            'Train on jaxsafe.with_split(params, "train"); the run reports test and stress.'
        )
    require_resumable(out, overwrite=overwrite, resume=resume)
    if wandb:
        require_wandb()
    release_programs()
    lanes = learner.settings.num_envs if isinstance(learner, ActorCritic) else 1
    mesh, folder = mesh_for(len(record.seeds), lanes), None if out is None else expanded(out)
    with ExitStack() as stack:
        if folder is not None:
            hold = run_folder.occupied(folder, record, overwrite=overwrite, resume=resume)
            by_leader(lambda: stack.enter_context(hold))
        if folder and by_leader(lambda: np.bool_(run_folder.is_finished(folder)), np.False_):
            run = by_all(lambda: _finished(folder, record, learner))
        else:
            run = _run(
                env, params, learner, record, mesh, folder, episodes, solves, progress, wandb
            )
            if folder is not None:
                by_leader(lambda: store(folder, run, learner))
    # A run whose seeds all diverged is finished like any other, so that reports count it.
    run_folder.require_a_sound_seed(record, run.summary)
    return run


def _run(
    env: Env,
    params: Any,
    learner: Learner,
    record: manifest.Manifest,
    mesh: Mesh | None,
    folder: Path | None,
    episodes: int,
    solves: int | None,
    progress: bool,
    wandb: str | None,
) -> Run:
    """Learn, and then play the policies."""

    def table(history: History) -> dict[str, np.ndarray]:
        return columns(history.reports, record.seeds, learner.limits, learner.settings.batch_size)

    def publish(history: History) -> None:
        logs.add(rows := table(history))
        if folder is not None:
            write_progress(folder, rows)

    own_folder, shown = folder if is_leader() else None, progress and is_leader()
    snapshots = None if folder is None else Snapshots(folder)
    logs = by_all(lambda: Logs(record, own_folder, wandb if is_leader() else None))
    with logs, Bar(learner.settings.updates, shown) as bar:
        actors, history = learn(learner, record.seeds, mesh, snapshots, publish, bar)
        by_leader(lambda: publish(history))

    diverged = divergences(history.reports, record.seeds, learner.settings.batch_size)
    for number, cause in diverged.items() if shown and len(diverged) < len(record.seeds) else ():
        print(f"Seed {number} diverged: {cause}", file=sys.stderr)
    actors = mark_diverged(actors, np.isin(record.seeds, list(diverged)))
    actors, key = jax.device_put(actors), evaluation_key(0)
    actors = shielded_policy(env, params, actors) if record.shield else actors
    solves = solves if is_leader() and len(diverged) < len(record.seeds) else 0

    def solve(params: Any) -> Optima | None:
        return by_all(
            lambda: find_optima(
                env, params, key, episodes, solves=solves, run_folder=own_folder, progress=shown
            )
        )

    policies = by_seed(actors, record.seeds)
    results = judge(env, params, policies, record.cost_limit, episodes, key, solve)[0]
    summary = record.summary(learner.settings, float(history.seconds[-1])) | {
        "devices": 1 if mesh is None else mesh.size,
        "episodes": episodes,
        **results,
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


def require_resumable(out: Folder | None, *, overwrite: bool, resume: bool) -> None:
    if resume and (out is None or overwrite):
        raise InputError("--resume needs the run's folder as --out, and excludes --overwrite.")


def store(folder: Path, run: Run, learner: Learner | None = None) -> None:
    """Finish a run's folder. Without a `learner`, it already holds the policies."""

    def write(stage: Path) -> None:
        if learner is not None:
            save_policies(stage / run_folder.POLICY, learner, run.actors)
        plot_progress(run).savefig(stage / run_folder.PLOT, dpi=130)

    run_folder.finish(folder, run.manifest, run.summary, write)


def _finished(folder: Folder, record: manifest.Manifest, learner: Learner) -> Run:
    """A host that does not share the first one's disk gets a run without policies or results."""
    if not (is_leader() or run_folder.is_finished(folder)):
        return Run(record, None, {}, {"seeds": []})
    network = learner.network if isinstance(learner, ActorCritic) else None
    return load_run(folder, network=network, env=learner.env, params=learner.params)


def describe(
    learner: Learner,
    about: dict[str, Any],
    algo: str,
    cost_limit: CostLimit | None,
    seeds: list[int],
) -> manifest.Manifest:
    """The manifest of a run, if it is of a size that can be held."""
    settings, architecture, network = (
        learner.settings,
        Architecture.of(learner.env, learner.params, ()),
        None,
    )
    if isinstance(learner, ActorCritic):
        architecture, network = learner.architecture, learner.network
    batches = learner.window if isinstance(learner, OffPolicy) else 1
    entries = (
        len(seeds) * batches * settings.batch_size * (architecture.inputs + architecture.mask_size)
    )
    if entries > MAX_STORED_ENTRIES:
        raise InputError(
            f"Training would hold {entries:,} observation entries; the limit is "
            f"{MAX_STORED_ENTRIES:,}. Lower seeds, num_envs, rollout_steps or replay_size."
        )
    return manifest.Manifest.of_new_run(
        settings,
        **about,
        algo=canonical_name(algo),
        cost_limit=checked_limit(learner.env, cost_limit),
        seeds=seeds,
        architecture=architecture,
        network=None if network is None else Fingerprint.of(network, architecture.features),
        own_policy=not isinstance(learner, ActorCritic),
    )


def seed_numbers(seeds: Any, first: int) -> list[int]:
    if np.ndim(seeds) == 0:
        first = whole_number("seed", first, least=0)
        seeds = range(first, first + whole_number("seeds", seeds, most=MAX_SEEDS))
    whole_number("The number of seeds", len(seeds), most=MAX_SEEDS)
    numbers = [whole_number("Each seed", seed, least=0) for seed in seeds]
    if len(set(numbers)) < len(numbers):
        raise InputError(f"The seeds must differ from each other: {numbers}.")
    return numbers
