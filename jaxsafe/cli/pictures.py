"""The `render` command."""

from pathlib import Path
from typing import Annotated

import typer

from jaxsafe.cli import faults, options
from jaxsafe.core.errors import whole_number
from jaxsafe.storage.files import to_json

_SECONDS = 60.0


def render(
    folder: options.RunFolder,
    episode: Annotated[
        int, typer.Option(metavar="N", help="Which episode of `evaluate`, from 0.")
    ] = 0,
    seed: options.EpisodeSeed = 0,
    policy_seed: options.PolicySeed = None,
    max_steps: Annotated[int | None, typer.Option(metavar="N", help="Cut the episode.")] = None,
    kind: Annotated[
        str | None,
        typer.Option(
            "--anomaly",
            metavar="KIND",
            help="One of the kinds that `record` takes, or preset-0 to preset-4 for the "
            "benchmark's variants.",
        ),
    ] = None,
    sensors: faults.Sensors = None,
    onset: faults.Onset = None,
    strength: faults.Strength = None,
    spreads: faults.Spreads = None,
    plan: Annotated[
        bool, typer.Option(help="Solve an operations problem, and show the optimal plan too.")
    ] = True,
    time_limit: Annotated[
        float, typer.Option(metavar="SECONDS", help="For that solve.")
    ] = _SECONDS,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="By default episode.png, .gif or .html in DIR, with a digest of any options in "
            "its name. A chart may also be .pdf or .svg, a robot .gif, and any animation .png.",
        ),
    ] = None,
    overwrite: options.OverwriteFile = False,
    device: options.Device = None,
    as_json: options.Json = False,
    imports: options.Imports = None,
) -> None:
    """Picture an episode of a run's policy, with violations and an anomaly's onset marked."""
    from jaxsafe.core.config import expanded
    from jaxsafe.evaluation.results import evaluation_key
    from jaxsafe.pictures import rendering
    from jaxsafe.pictures.faults import with_fault
    from jaxsafe.storage.run_folder import Results, load_policy, read_manifest, result_name

    options.load_modules(imports)
    results = Results(folder)
    manifest, fault = read_manifest(folder), faults.parse_fault(sensors, onset, strength, spreads)
    faults.require_kind(kind, fault)
    with options.on_device(device):
        policy, (env, params) = load_policy(folder, policy_seed), manifest.rebuild()
        key, form = (
            evaluation_key(whole_number("seed", seed, least=0)),
            rendering.kind_of(env, params),
        )
        asked = {
            "episode": episode or None,
            "seed": seed or None,
            "policy_seed": None if policy_seed == manifest.seeds[0] else policy_seed,
            "max_steps": max_steps,
            "anomaly": kind and [kind, fault],
            "time_limit": None if plan and time_limit == _SECONDS else plan and time_limit,
        }
        stem = result_name("episode" if kind is None else f"episode-{kind}", asked)
        if out is None:
            results.require_free(file := f"{stem}{form.suffixes[0]}")
        else:
            form.check_path(out := expanded(out))
            options.check_file(out, overwrite)
        title = manifest.title
        if kind is not None:
            env, params, name = with_fault(env, params, policy, key, kind, fault)
            title = f"{title}, under {name}"
        picture = rendering.render(
            env,
            params,
            policy,
            key,
            episode=episode,
            plan=plan,
            time_limit=time_limit,
            max_steps=max_steps,
            title=title,
        )
        if out is None:
            with results.drafts() as stage:
                path = results.folder / picture.save(stage / file).name
        else:
            with options.new_file(out, overwrite):
                path = picture.save(out)
    shown, note = picture.episode, getattr(picture, "note", "")
    if as_json:
        totals = {"steps": shown.length, "return": shown.reward.sum(), "cost": shown.cost.sum()}
        about = {"anomaly": kind, "onset": shown.onset, "failed": shown.failed, "note": note}
        print(to_json({"file": str(path), **manifest.subject, **totals, **about}))
    else:
        print(f"Wrote {path}: {shown.length:,} steps, {shown.totals()}. {note}".strip())
