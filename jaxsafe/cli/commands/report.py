"""`jaxsafe report`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from jaxsafe.cli.program import Output
from jaxsafe.cli.tables import print_rows


def report(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Run folders, or folders of them.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default report/ in the first DIR.")
    ] = None,
) -> Output:
    """Draw return and cost against steps, and rank the runs: safety first, then the gap."""
    from jaxsafe.reports.report import write_report

    result = write_report(folders, out)
    notes = [f"{folder} is unfinished, and left out." for folder in result["unfinished"]]
    notes.append(f"The plots and tables are in {result['out']}.")
    return Output(result, partial(_show, result), "\n".join(notes))


def _show(result: dict[str, Any]) -> None:
    from jaxsafe.evaluation.optimum_words import rivals_heading
    from jaxsafe.reports.report import METHOD, optimum_note, table_of

    for section in result["tasks"]:
        print_rows(f"{section['title']}\n{optimum_note(section)}".strip(), table_of(section))
        if rivals := section.get("rivals"):
            print_rows(rivals_heading(section["optimum"]), rivals)
    print(METHOD)
