"""`jaxsafe convert`."""

from pathlib import Path
from typing import Annotated

import typer

from jaxsafe.cli import options
from jaxsafe.cli.program import Output
from jaxsafe.core.errors import InputError
from jaxsafe.storage.files import to_json, write_json


def convert(
    source: Annotated[
        str,
        typer.Argument(
            metavar="FILE",
            help="A pglib-uc file, a MATPOWER case, or a name in PGLib such as case30_ieee.",
        ),
    ],
    env_id: options.EnvId,
    hours: Annotated[
        int | None, typer.Option(metavar="N", help="Of an episode on a MATPOWER case; 24 if unset.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default, standard output.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace --out.")] = False,
) -> Output:
    """Write an instance from the file of a real power system."""
    from jaxsafe.conversion.convert import convert_with_notes, notes

    if out is not None:
        if out.exists() and Path(source).exists() and out.samefile(source):
            raise InputError(f"{out} is the source. Name another file.")
        options.check_file(out, overwrite)
    result = convert_with_notes(source, env_id, hours)
    record = {
        "source": source,
        "id": env_id,
        "left_out": result.left_out,
        "assumed": result.assumed,
    }
    if out is None:
        return Output(record | {"instance": result.config}, to_json(result.config), notes(result))
    with options.new_file(out, overwrite):
        write_json(out, result.config)
    return Output(record | {"out": str(out)}, f"{notes(result)}\nWrote {out}".lstrip())
