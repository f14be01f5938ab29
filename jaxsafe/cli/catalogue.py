"""The commands about environments: `list`, `describe` and `generate`."""

from pathlib import Path
from typing import Annotated

import typer

import jaxsafe
from jaxsafe.cli import options
from jaxsafe.cli.tables import print_table
from jaxsafe.storage.files import to_json, write_json


def list_envs(as_json: options.Json = False, imports: options.Imports = None) -> None:
    """List the environments."""
    from jaxsafe.reports.descriptions import summary

    options.load_modules(imports)
    rows = [{"id": env_id, "summary": summary(env_id)} for env_id in jaxsafe.list_envs()]
    if as_json:
        print(to_json(rows))
    else:
        print_table("Environments", ["Id", "Problem"], [list(row.values()) for row in rows])


def describe(
    env_id: options.EnvId,
    config: options.ConfigFile = None,
    rules: options.Rules = "corrected",
    as_json: options.Json = False,
    imports: options.Imports = None,
) -> None:
    """Show every observation entry, action entry, constraint and config key."""
    from jaxsafe.reports import descriptions

    options.load_modules(imports)
    about = descriptions.describe(*jaxsafe.make(env_id, config, rules=rules))
    if as_json:
        print(to_json(about))
        return
    print(f"{env_id}, {rules} rules, {about['instance_name']}\n{about['summary']}\n")
    choice = "Actions (choose one)" if about["discrete_actions"] else "Action"
    for title, entries in [("Observation", about["observations"]), (choice, about["actions"])]:
        rows = [(n, e["name"], e["range"], e["meaning"]) for n, e in enumerate(entries)]
        print_table(title, ["Index", "Name", "Range", "Meaning"], rows, right=["Index"])
    print_table(
        f"Constraints (default limit on an episode's total cost: {about['cost_limit']:g})",
        ["Name", "Charged when"],
        [(entry["name"], entry["meaning"]) for entry in about["constraints"]],
    )
    if about["config"]:
        keys = [
            (key["name"], descriptions.brief(key["value"]), key["default"], key["meaning"])
            for key in about["config"]
        ]
        print_table("Config keys", ["Key", "Value", "Default", "Meaning"], keys)


def generate(
    env_id: options.EnvId,
    size: Annotated[
        int | None, typer.Option(metavar="N", help="Units, stock nodes and so on, by problem.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="S", help="The same seed, the same instance.")] = 0,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default, standard output.")
    ] = None,
    overwrite: options.OverwriteFile = False,
) -> None:
    """Write a new instance of an operations problem."""
    instance = jaxsafe.generate(env_id, size=size, seed=seed)
    if out is None:
        print(to_json(instance))
        return
    with options.new_file(out, overwrite):
        write_json(out, instance)
    print(f"Wrote {out}")
