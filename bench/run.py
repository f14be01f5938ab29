"""Measure jaxsafe's speed beside its peers, in one run. See docs/benchmark.md."""

import argparse
import os
import platform
import sys
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import report
import scaling
import second_run
import targets
from programs import bandwidth
from suite import PARTS, QUICK_PARTS, Row, Suite

import textenv
from jaxsafe import InputError, make
from jaxsafe.core.devices import find_device
from jaxsafe.experiments.files import to_json, write_json, writing
from jaxsafe.experiments.manifest import versions

ALL_PARTS = (*PARTS, "scaling", "cache")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--device", choices=["cpu", "gpu", "tpu"], help="by default the best present"
    )
    parser.add_argument(
        "--quick", action="store_true", help="fewer parts and variants, shorter timings"
    )
    parser.add_argument("--json", action="store_true", help="print only JSON on standard output")
    parser.add_argument("--training-config", metavar="FILE", help="the UC-v0 instance to train on")
    parser.add_argument(
        "--text-game",
        metavar="FILE",
        default=_median_game(),
        help="by default SCERL's median game under JAXSAFE_REFERENCE, or else a new TextWorld game",
    )
    parser.add_argument("--only", nargs="+", choices=ALL_PARTS, help="parts to run")
    parser.add_argument(
        "--out", type=Path, default="runs/benchmark", help="the folder for the JSON and the plot"
    )
    arguments = parser.parse_args()
    parts, out = arguments.only or (QUICK_PARTS if arguments.quick else ALL_PARTS), arguments.out
    try:
        device = find_device(arguments.device)
        make("UC-v0", arguments.training_config)
        if arguments.text_game and "text" in parts:
            textenv.make(arguments.text_game)
        with writing(out):
            out.mkdir(parents=True, exist_ok=True)
    except InputError as error:
        parser.exit(2, f"Error: {error}\n")

    with jax.default_device(device):
        suite = Suite(
            device.platform == "cpu",
            arguments.quick,
            arguments.training_config,
            arguments.text_game,
        )
        results: dict[str, Any] = {
            "device": device.platform,
            "device_kind": device.device_kind,
            "host": f"{os.cpu_count()} {platform.machine()} cores",
            "versions": versions() | {"gymnasium": version("gymnasium")},
            "quick": arguments.quick,
            "bandwidth": bandwidth(suite.on_cpu),
            "results": [row for part in PARTS if part in parts for row in _rows(suite, part)],
            "scaling": list(scaling.rows(suite.on_cpu)) if "scaling" in parts else [],
            "cache": second_run.both_runs(device.platform) if "cache" in parts else [],
        }
    for run in results["cache"][1:] if suite.on_cpu else ():
        run["met"] = run["compile_seconds"] < targets.SECOND_RUN
    if arguments.json:
        print(to_json(results))
    else:
        report.print_tables(results)
    write_json(out / "benchmark.json", results)
    report.plot(results, out / "benchmark.png")
    print(f"benchmark.json and benchmark.png are in {out}.", file=sys.stderr)


def _rows(suite: Suite, part: str) -> Iterator[Row]:
    for row in getattr(suite, part)():
        print("measured {library} {task} ({variant}) at {lanes}".format(**row), file=sys.stderr)
        yield {"part": part, **row}


def _median_game() -> str | None:
    folder = os.environ.get("JAXSAFE_REFERENCE")
    found = Path(folder).glob("text/games/hard/*51W6hkLgsmEpCE29.json") if folder else ()
    return next(map(str, found), None)


if __name__ == "__main__":
    main()
