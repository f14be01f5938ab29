"""The `textenv` command. Each command is a file, which imports the library when it runs."""

import sys

import typer

from jaxsafe.cli.caching import keep_programs
from jaxsafe.cli.platforms import heed_device_option, use_cpu_alone
from jaxsafe.core.errors import InputError, NoPlanFound, TrainingDiverged
from textenv.cli import generate, play, solve, train
from textenv.workers import WorkerLost

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(generate.generate)
app.command()(play.play)
app.command()(solve.solve)
app.command()(train.train)
app.command()(train.evaluate)


@app.callback()
def _before_any_command(context: typer.Context) -> None:
    """Text games with safety costs."""
    if context.invoked_subcommand not in ("train", "evaluate"):
        use_cpu_alone()


def main(args: list[str] | None = None) -> None:
    """Run a command. A user's mistake exits with status 2, and a job that fails with 1."""
    keep_programs()
    heed_device_option(args)
    try:
        app(args, prog_name="textenv")
    except (InputError, NoPlanFound, TrainingDiverged, WorkerLost) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
