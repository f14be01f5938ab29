"""The `jaxsafe` command: thin functions over the library.

Commands import the library when they run, so that `--help` does not wait for JAX.
"""

import sys
from typing import Annotated

import typer

import jaxsafe
from jaxsafe.cli import (
    benchmark,
    catalogue,
    detection,
    experiments,
    options,
    pictures,
    planning,
    recording,
    runs,
)
from jaxsafe.cli.caching import keep_programs
from jaxsafe.cli.platforms import heed_device_option, use_cpu_alone
from jaxsafe.core.errors import InputError, NoPlanFound, TrainingDiverged

app = typer.Typer(
    help="Fast, checked environments for safe reinforcement learning.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("list")(catalogue.list_envs)
app.command()(catalogue.describe)
app.command()(catalogue.generate)
app.command()(planning.solve)
app.command()(runs.train)
app.command()(runs.evaluate)
app.command()(recording.record)
app.command()(detection.detect)
app.command()(detection.audit)
app.command()(pictures.render)
app.command()(experiments.grid)
app.command()(experiments.report)
app.command(
    add_help_option=False,
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)(benchmark.benchmark)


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
    if context.invoked_subcommand in ("list", "describe", "generate", "solve", "report"):
        use_cpu_alone()
    options.load_modules(imports)


def main(args: list[str] | None = None) -> None:
    """Run a command. A user's mistake exits with status 2, and a job that fails with 1."""
    keep_programs()
    heed_device_option(args)
    try:
        app(args, prog_name="jaxsafe")
    except (InputError, NoPlanFound, TrainingDiverged) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
