"""`jaxsafe generate`."""

from pathlib import Path
from typing import Annotated

import typer

import jaxsafe
from jaxsafe.cli import options
from jaxsafe.storage.files import to_json, write_json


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
