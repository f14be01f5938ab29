"""The options that describe faults, and the `record` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from jaxsafe.cli import options
from jaxsafe.core.errors import InputError
from jaxsafe.experiments.files import to_json

Kinds = Annotated[
    list[str] | None,
    typer.Option(
        "--anomaly",
        metavar="KIND",
        help="noise, shutdown, calibration, drift, bias, stuck, dropout, delay, quantisation, "
        "correlated_noise, actuator_gain, actuator_offset, actuator_noise, dropped_commands; "
        "all; or presets, for the benchmark's five. May be repeated.",
    ),
]
Sensors = Annotated[
    str | None,
    typer.Option(
        metavar="LIST",
        help="Faulty sensors: indices or names (0,2 or 'stock_*'), a fraction (0.5), or all. "
        "By default a third, drawn for each episode.",
    ),
]
Onset = Annotated[
    str | None,
    typer.Option(
        metavar="STEP",
        help="The last nominal step, or a range (5-15). By default a third of an episode.",
    ),
]
Strength = Annotated[
    float | None,
    typer.Option(
        metavar="X", help="The fault's size, gain, probability or delay, in its own unit."
    ),
]
Spreads = Annotated[
    float | None,
    typer.Option(metavar="X", help="The fault's size, in units of each sensor's nominal spread."),
]


def parse_fault(
    sensors: str | None, onset: str | None, strength: float | None, spreads: float | None
) -> dict[str, Any]:
    """The options that were given, as keywords of `anomalies.standard_fault`."""
    given: dict[str, tuple[Any, Any]] = {
        "sensors": (sensors, _parse_sensors),
        "onset": (onset, _parse_onset),
        "strength": (strength, float),
        "spreads": (spreads, float),
    }
    return {name: parse(text) for name, (text, parse) in given.items() if text is not None}


def _parse_sensors(text: str) -> list[int | str] | float | None:
    """Indices and names with commas between them, a fraction, or "all"."""
    if text == "all":
        return None
    if "." in text and text.replace(".", "", 1).isdecimal():
        return float(text)
    parts = [part.strip() for part in text.split(",")]
    return [int(part) if part.removeprefix("-").isdecimal() else part for part in parts]


def _parse_onset(text: str) -> int | tuple[int, int]:
    """A step, or FIRST-LAST."""
    first, dash, last = (part.strip() for part in text.partition("-"))
    if not first.isdecimal() or (dash and not last.isdecimal()):
        raise InputError(f"--onset takes a step such as 10, or a range such as 5-15, not {text!r}.")
    return (int(first), int(last)) if dash else int(first)


def record(
    folder: options.RunFolder,
    episodes: Annotated[
        int, typer.Option(metavar="N", help="Nominal episodes, and as many for each anomaly.")
    ] = 100,
    seed: Annotated[int, typer.Option(metavar="S", help="Draws other episodes.")] = 0,
    policy_seed: options.PolicySeed = None,
    max_steps: Annotated[int | None, typer.Option(metavar="N", help="Cut episodes here.")] = None,
    kinds: Kinds = None,
    sensors: Sensors = None,
    onset: Onset = None,
    strength: Strength = None,
    spreads: Spreads = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default dataset.npz in DIR.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace FILE.")] = False,
    device: options.Device = None,
    as_json: options.Json = False,
    imports: options.Imports = None,
) -> None:
    """Write a policy's nominal and anomalous episodes, with labels, to an .npz file.

    The anomalies are by default the task's five presets, or else the four sensor faults.
    """
    from jaxsafe.core.config import expanded
    from jaxsafe.experiments.conditions import explain
    from jaxsafe.experiments.dataset_files import save_dataset
    from jaxsafe.experiments.recording import record_run
    from jaxsafe.experiments.run_folder import read_manifest

    options.load_modules(imports)
    read_manifest(folder)
    out = expanded(out or folder / "dataset.npz")
    options.claim_file(out, overwrite)
    with options.on_device(device):
        dataset = record_run(
            folder,
            episodes=episodes,
            seed=seed,
            policy_seed=policy_seed,
            max_steps=max_steps,
            kinds=kinds or (),
            **parse_fault(sensors, onset, strength, spreads),
        )
    save_dataset(out, dataset)
    if as_json:
        size = {"episodes": len(dataset.length), "steps": int(dataset.length.sum())}
        print(to_json({"file": str(out), "anomalies": dataset.names, **size, **dataset.about}))
    else:
        print(f"Wrote {out}: {dataset}\n{explain(dataset.names[1:], dataset.about['fault'])}")
