"""Measure jaxsafe's speed beside gymnax and Gymnasium, in one run. See docs/benchmark.md."""

import argparse
import os
import platform
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import scaling
from suite import PARTS, Row, Suite

import textenv
from jaxsafe import InputError, make
from jaxsafe.cli.tables import print_table
from jaxsafe.core.devices import find_device
from jaxsafe.experiments.files import to_json
from jaxsafe.experiments.manifest import versions

_VERDICTS = {True: "met", False: "MISSED", None: ""}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--device", choices=["cpu", "gpu", "tpu"], help="by default the best present"
    )
    parser.add_argument("--quick", action="store_true", help="fewer variants and shorter timings")
    parser.add_argument("--json", action="store_true", help="print only JSON on standard output")
    parser.add_argument("--training-config", metavar="FILE", help="the UC-v0 instance to train on")
    parser.add_argument(
        "--text-game",
        metavar="FILE",
        default=_median_game(),
        help="by default SCERL's median game under JAXSAFE_REFERENCE, or else a new TextWorld game",
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="parts to run")
    arguments = parser.parse_args()
    try:
        device = find_device(arguments.device)
        make("UC-v0", arguments.training_config)
        if arguments.text_game and "text" in arguments.only:
            textenv.make(arguments.text_game)
    except InputError as error:
        parser.exit(2, f"Error: {error}\n")

    rows = []
    with jax.default_device(device):
        suite = Suite(
            device.platform == "cpu",
            arguments.quick,
            arguments.training_config,
            arguments.text_game,
        )
        for row in suite.rows(arguments.only):
            print("measured {library} {task} ({variant}) at {lanes}".format(**row), file=sys.stderr)
            rows.append(row)
        scales = "scaling" in arguments.only and not arguments.quick
        growth = list(scaling.rows(suite.on_cpu)) if scales else []
    report = {
        "device": device.platform,
        "device_kind": device.device_kind,
        "host": f"{os.cpu_count()} {platform.machine()} cores",
        "versions": versions() | {"gymnasium": version("gymnasium")},
        "quick": arguments.quick,
        "results": rows,
        "scaling": growth,
    }
    if arguments.json:
        print(to_json(report))
    else:
        _print(report)


def _median_game() -> str | None:
    folder = os.environ.get("JAXSAFE_REFERENCE")
    found = Path(folder).glob("text/games/hard/*51W6hkLgsmEpCE29.json") if folder else ()
    return next(map(str, found), None)


def _print(report: dict[str, Any]) -> None:
    clock = "per CPU-second" if report["device"] == "cpu" else "per second of wall time"
    title = (
        f"{report['device_kind']}, {report['host']}, jax {report['versions']['jax']}. "
        f"Ratios are {clock}."
    )
    rows = [_cells(row) for row in report["results"]]
    numeric = ("Lanes", "Compile, s", "Steps/s", "Steps/CPU-s")
    if rows:
        print_table(title, list(rows[0]), [list(cells.values()) for cells in rows], right=numeric)
    if report["scaling"]:
        headers = ["Task", "Entries", "Time", "Memory", "Compile, s", "Target"]
        growth = [
            [
                row["task"],
                *(f"{row[name]:.1f}" for name in ("entries", "time", "memory", "compile_seconds")),
                _VERDICTS[row["met"]],
            ]
            for row in report["scaling"]
        ]
        title = f"Growth on an instance of {scaling.FACTOR} times the bundled size"
        print_table(title, headers, growth, right=headers[1:-1])


def _cells(row: Row) -> dict[str, str]:
    return {
        "Task": row["task"],
        "Run": f"{row['library']}, {row['variant']}",
        "Lanes": f"{row['lanes']:,}",
        "Compile, s": "" if row["compile_seconds"] is None else f"{row['compile_seconds']:.1f}",
        "Steps/s": f"{row['steps_per_second']:,.0f}",
        "Steps/CPU-s": f"{row['steps_per_cpu_second']:,.0f}",
        "Ratio": f"{row['ratio']:,.{2 if row['ratio'] < 2 else 1}f} x {row['peer']}"
        if row["peer"]
        else "",
        "Target": f"{row['target']:,g}: {_VERDICTS[row['met']]}" if row["target"] else "",
    }


if __name__ == "__main__":
    main()
