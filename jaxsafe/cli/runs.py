"""The commands about run folders: `train` and `evaluate`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import jaxsafe
from jaxsafe.cli import faults, options
from jaxsafe.cli.tables import print_results
from jaxsafe.storage.files import to_json, write_json

_LEARNERS = (
    "ppo, ppo-lag, ppo-pid, ppo-saute, p3o, focops, trpo-lag, cpo, oncrpo, ddpg-lag, sac-lag or "
    "sac-pid."
)


def train(
    env_id: options.EnvId,
    algo: Annotated[str, typer.Option(metavar="A", help=_LEARNERS)] = "ppo-lag",
    config: options.ConfigFile = None,
    rules: options.RunRules = None,
    cost_limit: options.CostLimit = None,
    seeds: Annotated[int, typer.Option(metavar="N", help="How many seeds to train.")] = 1,
    seed: Annotated[int, typer.Option(metavar="S", help="The first seed.")] = 0,
    steps: Annotated[
        str | None, typer.Option(metavar="N", help="Steps for each seed, such as 2e6.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="NAME=VALUE", help="A learner's setting, such as gamma=0.95."
        ),
    ] = None,
    kinds: Annotated[
        list[str] | None,
        typer.Option(
            "--anomaly",
            metavar="KIND",
            help="Train under this fault, drawn at random for each episode. The kinds are those of "
            "evaluate. May be repeated.",
        ),
    ] = None,
    sensors: faults.Sensors = None,
    onset: Annotated[
        str | None,
        typer.Option(
            metavar="STEP", help="The last nominal step, or a range (5-15); by default drawn."
        ),
    ] = None,
    strength: faults.Strength = None,
    spreads: faults.Spreads = None,
    with_faults: Annotated[
        bool, typer.Option("--faults", help="Afterwards, evaluate under the four sensor faults.")
    ] = False,
    solves: options.Solves = 32,
    device: options.Device = None,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the last checkpoint in DIR.")
    ] = False,
    wandb: options.Wandb = None,
    coordinator: options.Coordinator = None,
    processes: options.Processes = None,
    process_id: options.ProcessId = None,
    as_json: options.Json = False,
    imports: options.Imports = None,
) -> None:
    """Train a policy for each seed, evaluate it, and write a run folder."""
    from jaxsafe.training.hosts import connected, is_leader

    out = options.run_folder(out, resume, f"{env_id}-{algo}")
    fault = faults.parse_fault(sensors, onset, strength, spreads)
    faults.require_kind(kinds, fault)
    with (
        connected(coordinator, processes, process_id),
        options.on_device(device),
        options.resumable(out),
    ):
        # Importing gymnax starts JAX's backend, which must wait until the hosts have met.
        from jaxsafe.training.train import stored_rules

        options.load_modules(imports)
        chosen = options.parse_settings(settings, jaxsafe.train, "jaxsafe")
        if rules is None and resume:
            rules = stored_rules(out)
        env, params = jaxsafe.make(env_id, config, rules=rules)
        run = jaxsafe.train(
            env,
            params,
            algo,
            cost_limit=options.parse_cost_limit(cost_limit),
            steps=None if steps is None else options.parse_number("--steps", steps),
            seeds=seeds,
            seed=seed,
            out=out,
            overwrite=overwrite,
            resume=resume,
            solves=solves,
            wandb=wandb,
            anomalies=kinds or (),
            fault=fault,
            **chosen,
        )
    if not is_leader():
        return
    with options.on_device(device):
        if with_faults:
            from jaxsafe.anomalies.standard import BENCHMARK_KINDS

            _evaluate(out, as_json, kinds=BENCHMARK_KINDS, solves=solves)
        else:
            _show(run.manifest.title, run.summary, as_json)
    print(f"The run is in {out}; progress.png there plots return and cost.", file=sys.stderr)


def evaluate(
    folder: options.RunFolder,
    episodes: Annotated[int, typer.Option(metavar="N", help="Episodes for each seed.")] = 256,
    seed: options.EpisodeSeed = 0,
    kinds: faults.Kinds = None,
    sensors: faults.Sensors = None,
    onset: faults.Onset = None,
    strength: faults.Strength = None,
    spreads: faults.Spreads = None,
    solves: options.Solves = 32,
    time_limit: Annotated[float, typer.Option(metavar="SECONDS", help="For each solve.")] = 60,
    device: options.Device = None,
    as_json: options.Json = False,
    imports: options.Imports = None,
) -> None:
    """Play a run's policies deterministically, nominally and under anomalies."""
    options.load_modules(imports)
    fault = faults.parse_fault(sensors, onset, strength, spreads)
    faults.require_kind(kinds, fault)
    with options.on_device(device):
        settings = {"episodes": episodes, "seed": seed, "solves": solves, "time_limit": time_limit}
        _evaluate(folder, as_json, kinds=kinds or [], **settings, **fault)


def _evaluate(folder: Path, as_json: bool, **arguments: Any) -> None:
    from jaxsafe.evaluation.conditions import explain
    from jaxsafe.evaluation.reevaluation import evaluate_run, file_name
    from jaxsafe.storage.run_folder import Results, read_manifest

    results = Results(folder)
    report = evaluate_run(folder, **arguments)
    _show(read_manifest(folder).title, report, as_json)
    if "anomalies" in report and not as_json:
        print(explain(report["anomalies"], report["fault"]))
    with results.drafts() as stage:
        write_json(stage / (name := file_name(report)), report)
    print(f"These results are in {results.folder / name}.", file=sys.stderr)


def _show(title: str, report: dict[str, Any], as_json: bool) -> None:
    from jaxsafe.evaluation.optima import explain_optimum

    if as_json:
        print(to_json(report))
        return
    print_results(title, report)
    if "optimum" in report:
        print(explain_optimum(report))
