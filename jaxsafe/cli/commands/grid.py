"""`jaxsafe grid`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from jaxsafe.cli import options
from jaxsafe.cli.program import Output
from jaxsafe.cli.tables import print_table


def grid(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A TOML grid; see configs/.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="In place of the file's own folder.")
    ] = None,
    wandb: options.Wandb = None,
) -> Output:
    """Train environments by algorithms by seeds by settings.

    Finished cells are skipped, broken ones resumed, and one that fails does not stop the rest.
    """
    from jaxsafe.training.grids import run_grid
    from jaxsafe.training.hosts import is_leader

    result = run_grid(file, out, wandb)
    status = int(any(cell["status"] == "failed" for cell in result["cells"]))
    if not is_leader():
        raise typer.Exit(status)
    return Output(result, partial(_show, result), status=status)


def _show(result: dict[str, Any]) -> None:
    rows = [(cell["cell"], cell["status"], _outcome(cell)) for cell in result["cells"]]
    print_table(f"The runs are in {result['out']}", ["Cell", "Status", "Outcome"], rows)
    print(f"Compare them with: jaxsafe report {result['out']}")


def _outcome(cell: dict[str, Any]) -> str:
    if "error" in cell:
        return str(cell["error"])
    from jaxsafe.evaluation.comparison import metrics_of
    from jaxsafe.evaluation.verdict_words import in_words

    return in_words(metrics_of(cell["seeds"]), means=False)
