"""Measure jaxsafe's speed beside its peers, in one run. See docs/guides/accelerator.md."""

import argparse
from pathlib import Path

from targets import ALL_PARTS

from jaxsafe.cli.platforms import use_cpu_alone
from jaxsafe.core.errors import InputError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--device", choices=["cpu", "gpu", "tpu"], help="by default the best present")
    add("--quick", action="store_true", help="fewer parts and variants, shorter timings")
    add("--launches", action="store_true", help="time nothing; count what an H100 would launch")
    add("--json", action="store_true", help="print only JSON on standard output")
    add("--training-config", metavar="FILE", help="the UC-v0 instance to train on")
    add(
        "--text-game",
        metavar="FILE",
        help="by default SCERL's median game under JAXSAFE_REFERENCE, or else a new TextWorld game",
    )
    add("--only", nargs="+", choices=ALL_PARTS, help="parts to run")
    add("--out", type=Path, default="runs/benchmark", help="the folder for the JSON and the plot")
    arguments = parser.parse_args()
    if arguments.launches and (arguments.device or arguments.only):
        parser.error("--launches runs nothing, so it takes neither --device nor --only")
    if arguments.launches or arguments.device == "cpu":
        use_cpu_alone()
    import measuring  # Loads JAX.

    try:
        failed = (measuring.count if arguments.launches else measuring.time)(arguments)
    except InputError as error:
        parser.exit(2, f"Error: {error}\n")
    if failed:
        parser.exit(1, f"Failed: {', '.join(failed)}.\n")


if __name__ == "__main__":
    main()
