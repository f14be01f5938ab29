"""`jaxsafe report`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from jaxsafe.cli.program import Output
from jaxsafe.cli.tables import print_table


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
        rows, title = table_of(section), f"{section['title']}\n{optimum_note(section)}".strip()
        headers = list(rows[0])
        print_table(title, headers, [list(row.values()) for row in rows], right=headers[1:])
        if rivals := section.get("rivals"):
            headers, cells = list(rivals[0]), [list(row.values()) for row in rivals]
            print_table(rivals_heading(section["optimum"]), headers, cells, right=headers[1:])
    print(METHOD)
