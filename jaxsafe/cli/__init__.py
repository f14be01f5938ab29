"""The `jaxsafe` command: thin functions over the library."""

from typing import Annotated

import typer

import jaxsafe
from jaxsafe.cli import options
from jaxsafe.cli.commands.anomaly_benchmark import anomaly_benchmark
from jaxsafe.cli.commands.audit import audit
from jaxsafe.cli.commands.benchmark import benchmark
from jaxsafe.cli.commands.convert import convert
from jaxsafe.cli.commands.describe import describe
from jaxsafe.cli.commands.detect import detect
from jaxsafe.cli.commands.evaluate import evaluate
from jaxsafe.cli.commands.generate import generate
from jaxsafe.cli.commands.grid import grid
from jaxsafe.cli.commands.list import list_envs
from jaxsafe.cli.commands.record import record
from jaxsafe.cli.commands.render import render
from jaxsafe.cli.commands.report import report
from jaxsafe.cli.commands.solve import solve
from jaxsafe.cli.commands.train import train
from jaxsafe.cli.program import add_command, new_app, run

app = new_app("Fast, checked environments for safe reinforcement learning.")
add_command(app, list_envs, "list", imports=True)
for command in (describe, generate, convert, solve):
    add_command(app, command, imports=True)
add_command(app, train, imports=True, device=True, hosts=True)
for judge in (evaluate, record, detect, audit, render):
    add_command(app, judge, imports=True, device=True)
add_command(app, anomaly_benchmark, "anomaly-benchmark", imports=True, device=True)
add_command(app, grid, imports=True, device=True, hosts=True)
add_command(app, report, imports=True)
app.command(
    add_help_option=False,
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)(benchmark)


def _show_version(asked: bool) -> None:
    if asked:
        print(jaxsafe.__version__)
        raise typer.Exit


@app.callback()
def _before_any_command(
    context: typer.Context,
    imports: options.Imports = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    context.obj = imports


def main(args: list[str] | None = None) -> None:
    run(app, "jaxsafe", args)
