"""One run of the benchmark, from its arguments to its files. Each returns what has failed."""

import os
import sys
import traceback
from argparse import Namespace
from importlib.metadata import version
from typing import Any

import agreement
import h100
import jax
import launches
import report
import scaling
import second_run
import targets
from programs import bandwidth
from suite import Suite
from workloads import reference_file

import textenv
from jaxsafe import make
from jaxsafe.core.runtime.devices import find_device, stop_caching
from jaxsafe.storage.files import to_json, write_json, writing
from jaxsafe.storage.machine import processor, versions


def count(arguments: Namespace) -> list[str]:
    """Count kernels and waits."""
    stop_caching()
    h100.card()
    with writing(arguments.out):
        arguments.out.mkdir(parents=True, exist_ok=True)
    rows = []
    for row in launches.rows(arguments.quick):
        print("counted {program} of {task}".format(**row), file=sys.stderr)
        rows.append(row)
    results = {"card": h100.CARD, "versions": versions(), "launches": rows}
    write_json(arguments.out / "launches.json", results)
    if arguments.json:
        print(to_json(results))
    else:
        report.print_launches(results)
    print(f"launches.json is in {arguments.out}.", file=sys.stderr)
    return []


def time(arguments: Namespace) -> list[str]:
    """Check an accelerator against the CPU, and time the parts."""
    parts = arguments.only or (targets.QUICK_PARTS if arguments.quick else targets.ALL_PARTS)
    game = arguments.text_game or reference_file("text/games/hard/*51W6hkLgsmEpCE29.json")
    stop_caching()
    device, out = find_device(arguments.device), arguments.out
    make("UC-v0", arguments.training_config)
    if game and "text" in parts:
        textenv.make(game)
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)

    on_cpu = device.platform == "cpu"
    suite = Suite(on_cpu, arguments.quick, arguments.training_config, game)
    with jax.default_device(device):
        results: dict[str, Any] = {
            "device": device.platform,
            "device_kind": device.device_kind,
            "host": f"{os.cpu_count()} cores of {processor()}",
            "versions": versions() | {"gymnasium": version("gymnasium")},
            "quick": arguments.quick,
            "bandwidth": bandwidth(on_cpu),
            "agreement": [],
            "results": [],
            "scaling": [],
            "cache": [],
            "failed": {},
        }
        for part in (part for part in targets.ALL_PARTS if part in parts):
            try:
                _measure(suite, part, device, results)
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
    return list(results["failed"])


def _measure(suite: Suite, part: str, device: jax.Device, results: dict[str, Any]) -> None:
    if part == "agreement":
        _compare(suite, device, results)
    elif part in targets.TIMED_PARTS:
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


def _compare(suite: Suite, device: jax.Device, results: dict[str, Any]) -> None:
    if suite.on_cpu:
        print("left out the agreement: it compares an accelerator with the CPU", file=sys.stderr)
        return
    for row in agreement.rows(device, agreement.tasks(suite.quick)):
        verdict = "agrees" if row["agrees"] else "DOES NOT AGREE"
        print("{task} ({rules}) {} with the CPU".format(verdict, **row), file=sys.stderr)
        results["agreement"].append(row)
    if not all(row["agrees"] for row in results["agreement"]):
        results["failed"]["agreement"] = report.agreement(results)
