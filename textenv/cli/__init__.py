"""The `textenv` command. Each command is a file, which imports the library when it runs."""

import sys

import typer

from jaxsafe.cli.caching import keep_programs
from jaxsafe.core.errors import InputError, TrainingDiverged
from textenv.cli import play, train
from textenv.workers import WorkerLost

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(play.play)
app.command()(train.train)
app.command()(train.evaluate)


@app.callback()
def _before_any_command() -> None:
    """Text games with safety costs."""


def main(args: list[str] | None = None) -> None:
    """Run a command. A user's mistake exits with status 2, and a job that fails with 1."""
    keep_programs()
    try:
        app(args, prog_name="textenv")
    except (InputError, TrainingDiverged, WorkerLost) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
