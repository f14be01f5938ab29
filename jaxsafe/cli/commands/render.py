"""`jaxsafe render`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import jaxsafe
from jaxsafe.cli import faults, options
from jaxsafe.cli.program import Output
from jaxsafe.cli.subjects import Target, write_one
from jaxsafe.core.errors import whole_number

_SECONDS = 60.0


def render(
    target: Target,
    *,
    episode: Annotated[
        int, typer.Option(metavar="N", help="Which episode of `evaluate`, from 0.")
    ] = 0,
    seed: options.EpisodeSeed = 0,
    policy_seed: options.PolicySeed = None,
    max_steps: options.MaxSteps = None,
    kind: Annotated[
        str | None,
        typer.Option(
            "--anomaly",
            metavar="KIND",
            help="One of the kinds that `record` takes, or preset-0 to preset-4 for the "
            "benchmark's variants.",
        ),
    ] = None,
    fault: faults.Fault,
    plan: Annotated[
        bool, typer.Option(help="Solve the episode, and show the optimal plan too.")
    ] = True,
    time_limit: options.SolveSeconds = _SECONDS,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="By default episode.png, .gif or .html among the results, with a digest of any "
            "options in its name. A chart may also be .pdf or .svg, a robot .gif, and any "
            "animation .png.",
        ),
    ] = None,
    overwrite: options.OverwriteFile = False,
) -> Output:
    """Picture an episode of a policy, with violations and an anomaly's onset marked."""
    from jaxsafe.evaluation.conditions import with_fault
    from jaxsafe.evaluation.results import evaluation_key
    from jaxsafe.pictures.rendering import kind_of
    from jaxsafe.storage.run_folder import result_name

    fault_options, (subject, out) = fault.parse_for(kind), target.load_for_file(out)
    env, params, (policy_seed, policy) = subject.env, subject.params, subject.policy(policy_seed)
    key, form = evaluation_key(whole_number("seed", seed, least=0)), kind_of(env, params)
    asked = {
        "episode": episode or None,
        "seed": seed or None,
        "policy_seed": subject.unless_first(policy_seed),
        "max_steps": max_steps,
        "anomaly": kind and [kind, fault_options],
        "time_limit": None if plan and time_limit == _SECONDS else plan and time_limit,
    }
    name = result_name("episode" if kind is None else f"episode-{kind}", asked) + form.suffixes[0]
    if out is None:
        subject.results.require_free(name)
    else:
        form.check_path(out)
        options.check_file(out, overwrite)
    title = subject.title
    if kind is not None:
        env, params, fault_name = with_fault(env, params, policy, key, kind, fault_options)
        title = f"{title}, under {fault_name}"
    how: dict[str, Any] = {"plan": plan, "time_limit": time_limit, "max_steps": max_steps}
    picture = jaxsafe.render(env, params, policy, key, episode=episode, title=title, **how)
    path = write_one(subject, out, name, overwrite, picture.save)
    shown, note = picture.episode, getattr(picture, "note", "")
    totals = {"steps": shown.length, "return": shown.reward.sum(), "cost": shown.cost.sum()}
    about = {"anomaly": kind, "onset": shown.onset, "failed": shown.failed, "note": note}
    return Output(
        {"file": str(path), **subject.about, **totals, **about},
        f"Wrote {path}: {shown.length:,} steps, {shown.totals()}. {note}".strip(),
    )
