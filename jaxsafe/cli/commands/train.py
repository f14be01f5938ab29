"""`jaxsafe train`."""

from functools import partial
from typing import Annotated

import typer

import jaxsafe
from jaxsafe.cli import faults, options
from jaxsafe.cli.options import flag
from jaxsafe.cli.program import Output

_LEARNERS = (
    "auto, for the best known learner and shield; ppo, ppo-lag, ppo-pid, ppo-saute, p3o, focops, "
    "trpo-lag, cpo, oncrpo, ddpg-lag, sac-lag, sac-pid, hdpo or vine; or one that "
    "--import registers."
)


def train(
    env_id: options.EnvId,
    *,
    algo: Annotated[str, typer.Option(metavar="A", help=_LEARNERS)] = "ppo-lag",
    shield: Annotated[
        bool | None,
        typer.Option(
            "--shield/--no-shield",
            help="Repair every action, in training and ever after. By default only with auto.",
        ),
    ] = None,
    config: options.ConfigFile = None,
    rules: options.RunRules = None,
    scenarios: options.Scenarios,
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
        flag(
            "--anomaly",
            "KIND",
            "Train under this fault, drawn at random for each episode, as is its onset by default. "
            "The kinds are those of evaluate. May be repeated.",
        ),
    ] = None,
    fault: faults.Fault,
    with_faults: Annotated[
        bool,
        typer.Option(
            "--faults", help="Short for evaluating the run afterwards under four sensor anomalies."
        ),
    ] = False,
    solves: options.Solves = None,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the last checkpoint in DIR.")
    ] = False,
    wandb: options.Wandb = None,
) -> Output | None:
    """Train a policy for each seed, evaluate it, and write a run folder."""
    from jaxsafe.anomalies.standard import BENCHMARK_KINDS
    from jaxsafe.cli.commands.evaluate import evaluated, show
    from jaxsafe.evaluation.subject import load_run_subject
    from jaxsafe.training.hosts import is_leader
    from jaxsafe.training.train import stored_rules

    out = options.run_folder(out, resume, f"{env_id}-{algo}")
    fault_options = fault.parse_for(kinds)
    with options.resumable(out):
        chosen = options.parse_settings(settings, jaxsafe.train, "jaxsafe")
        if rules is None and resume:
            rules = stored_rules(out)
        env, params = jaxsafe.make(env_id, config, rules=rules, scenarios=scenarios.parse())
        run = jaxsafe.train(
            env,
            params,
            algo,
            shield=shield,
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
            fault=fault_options,
            **chosen,
        )
    if not is_leader():
        return None
    note = f"The run is in {out}; progress.png there plots return and cost."
    if with_faults:
        return evaluated(load_run_subject(out), note, kinds=BENCHMARK_KINDS, solves=solves)
    return Output(run.summary, partial(show, run.manifest.title, run.summary), note)
