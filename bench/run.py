"""Measure jaxsafe's speed beside its peers, in one run. See docs/benchmark.md."""

import argparse
import os
import platform
import sys
import traceback
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import report
import scaling
import second_run
import targets
from programs import bandwidth, stop_caching
from suite import PARTS, QUICK_PARTS, Suite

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
    stop_caching()
    try:
        device = find_device(arguments.device)
        make("UC-v0", arguments.training_config)
        if arguments.text_game and "text" in parts:
            textenv.make(arguments.text_game)
        with writing(out):
            out.mkdir(parents=True, exist_ok=True)
    except InputError as error:
        parser.exit(2, f"Error: {error}\n")

    on_cpu = device.platform == "cpu"
    suite = Suite(on_cpu, arguments.quick, arguments.training_config, arguments.text_game)
    with jax.default_device(device):
        results: dict[str, Any] = {
            "device": device.platform,
            "device_kind": device.device_kind,
            "host": f"{os.cpu_count()} {platform.machine()} cores",
            "versions": versions() | {"gymnasium": version("gymnasium")},
            "quick": arguments.quick,
            "bandwidth": bandwidth(on_cpu),
            "results": [],
            "scaling": [],
            "cache": [],
            "failed": {},
        }
        for part in (part for part in ALL_PARTS if part in parts):
            try:
                _measure(suite, part, results)
            except Exception as error:  # Such as no memory, which need not cost the other parts.
                traceback.print_exc()
                results["failed"][part] = f"{type(error).__name__}: {error}"
            write_json(out / "benchmark.json", results)
    if arguments.json:
        print(to_json(results))
    else:
        report.print_tables(results)
    report.plot(results, out / "benchmark.png")
    print(f"benchmark.json and benchmark.png are in {out}.", file=sys.stderr)
    if results["failed"]:
        parser.exit(1, f"Failed: {', '.join(results['failed'])}.\n")


def _measure(suite: Suite, part: str, results: dict[str, Any]) -> None:
    if part in PARTS:
        for row in getattr(suite, part)():
            print("measured {library} {task} ({variant}) at {lanes}".format(**row), file=sys.stderr)
            results["results"].append({"part": part, **row})
    elif part == "scaling":
        results["scaling"].extend(scaling.rows(suite.on_cpu))
    elif results["device"] == "tpu":
        print("left out the cache: its processes cannot share this one's TPU", file=sys.stderr)
    else:
        _, second = results["cache"] = second_run.both_runs(results["device"])
        second["met"] = second["compile_seconds"] < targets.SECOND_RUN if suite.on_cpu else None


def _median_game() -> str | None:
    folder = os.environ.get("JAXSAFE_REFERENCE")
    found = Path(folder).glob("text/games/hard/*51W6hkLgsmEpCE29.json") if folder else ()
    return next(map(str, found), None)


if __name__ == "__main__":
    main()
