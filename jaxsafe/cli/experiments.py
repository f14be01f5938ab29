"""The commands about many runs: `grid` and `report`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from jaxsafe.cli import options
from jaxsafe.cli.tables import print_table
from jaxsafe.storage.files import to_json


def grid(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A TOML grid; see configs/.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="In place of the file's own folder.")
    ] = None,
    wandb: options.Wandb = None,
    device: options.Device = None,
    coordinator: options.Coordinator = None,
    processes: options.Processes = None,
    process_id: options.ProcessId = None,
    as_json: options.Json = False,
    imports: options.Imports = None,
) -> None:
    """Train environments by algorithms by seeds by settings.

    Finished cells are skipped, broken ones resumed, and one that fails does not stop the rest.
    """
    from jaxsafe.training.hosts import connected, is_leader

    with connected(coordinator, processes, process_id), options.on_device(device):
        # Importing gymnax starts JAX's backend, which must wait until the hosts have met.
        from jaxsafe.training.grids import run_grid

        options.load_modules(imports)
        result = run_grid(file, out, wandb)
    if is_leader() and as_json:
        print(to_json(result))
    elif is_leader():
        rows = [(cell["cell"], cell["status"], _outcome(cell)) for cell in result["cells"]]
        print_table(f"The runs are in {result['out']}", ["Cell", "Status", "Outcome"], rows)
        print(f"Compare them with: jaxsafe report {result['out']}")
    if any(cell["status"] == "failed" for cell in result["cells"]):
        raise typer.Exit(1)


def _outcome(cell: dict[str, Any]) -> str:
    if "error" in cell:
        return str(cell["error"])
    from jaxsafe.evaluation.comparison import figures_of
    from jaxsafe.evaluation.verdict_words import in_words

    return in_words(figures_of(cell["seeds"]), figures=False)


def report(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Run folders, or folders of them.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default report/ in the first DIR.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Draw return and cost against steps, and rank the runs: safety first, then the gap."""
    from jaxsafe.reports.report import write_report

    show_report(write_report(folders, out), as_json)


def show_report(result: dict[str, Any], as_json: bool) -> None:
    from jaxsafe.reports.report import METHOD, optimum_note, table_of

    if as_json:
        print(to_json(result))
    else:
        for section in result["tasks"]:
            rows, title = table_of(section), f"{section['title']}\n{optimum_note(section)}".strip()
            headers = list(rows[0])
            print_table(title, headers, [list(row.values()) for row in rows], right=headers[1:])
        print(METHOD)
    for folder in result["unfinished"]:
        print(f"{folder} is unfinished, and left out.", file=sys.stderr)
    print(f"The figures and tables are in {result['out']}.", file=sys.stderr)
