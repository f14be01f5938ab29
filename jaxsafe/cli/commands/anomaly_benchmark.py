"""`jaxsafe anomaly-benchmark`."""

from pathlib import Path
from typing import Annotated

import jaxsafe
from jaxsafe.cli import faults, options
from jaxsafe.cli.options import flag
from jaxsafe.cli.program import Output
from jaxsafe.cli.tables import print_table


def anomaly_benchmark(
    *,
    detectors: faults.Detectors,
    tasks: Annotated[
        list[str] | None,
        flag("--task", "ID", "An id, classic or robots. By default all eight. May be repeated."),
    ] = None,
    levels: Annotated[
        list[str] | None,
        flag("--level", "L", "paper, easy, medium or hard. By default all. May be repeated."),
    ] = None,
    seeds: Annotated[int, flag("--seeds", "N", "How many, from 0.")] = 3,
    out: Annotated[
        Path | None, flag("--out", "DIR", "For the results. By default a new folder in runs.")
    ] = None,
) -> Output:
    """Score detectors on every task, level and anomaly, under the pretrained policies."""
    from jaxsafe.reports import benchmark_table
    from jaxsafe.robustness.benchmark import CASES, TABLE

    out = options.run_folder(out, False, "anomaly-benchmark")
    found = jaxsafe.anomaly_benchmark(
        detectors.parse(), tasks=tasks or (), levels=levels or (), seeds=seeds, out=out
    )

    def show() -> None:
        rows = benchmark_table.cells(found.cases)
        headers, title = list(rows[0]), benchmark_table.title(found.cases)
        print_table(title, headers, [list(row.values()) for row in rows], right=headers[2:])
        print(benchmark_table.LEGEND)

    data = {name: getattr(found, name).to_dict("records") for name in ("table", "cases")}
    return Output(data, show, f"This table is in {out / TABLE}, and each case in {out / CASES}.")
