"""The `record` command."""

from pathlib import Path
from typing import Annotated

import typer

from jaxsafe.cli import faults, options
from jaxsafe.storage.files import to_json


def record(
    folder: options.RunFolder,
    episodes: Annotated[
        int, typer.Option(metavar="N", help="Nominal episodes, and as many for each anomaly.")
    ] = 100,
    seed: options.EpisodeSeed = 0,
    policy_seed: options.PolicySeed = None,
    max_steps: Annotated[int | None, typer.Option(metavar="N", help="Cut episodes here.")] = None,
    kinds: faults.Kinds = None,
    sensors: faults.Sensors = None,
    onset: faults.Onset = None,
    strength: faults.Strength = None,
    spreads: faults.Spreads = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default dataset.npz in DIR.")
    ] = None,
    overwrite: options.OverwriteFile = False,
    device: options.Device = None,
    as_json: options.Json = False,
    imports: options.Imports = None,
) -> None:
    """Write a policy's nominal and anomalous episodes, with labels, to an .npz file.

    The anomalies are by default the task's five presets, or else the four sensor faults.
    """
    from jaxsafe.core.config import expanded
    from jaxsafe.evaluation.conditions import explain
    from jaxsafe.robustness.recording import record_run
    from jaxsafe.storage.datasets import save_dataset
    from jaxsafe.storage.run_folder import DATASET, Results, read_manifest

    options.load_modules(imports)
    results, _ = Results(folder), read_manifest(folder)
    if is_default := out is None:
        results.require_free(DATASET)
    out = expanded(out or folder / DATASET)
    options.check_file(out, overwrite)
    with options.on_device(device):
        dataset = record_run(
            folder,
            episodes=episodes,
            seed=seed,
            policy_seed=policy_seed,
            max_steps=max_steps,
            kinds=kinds or (),
            **faults.parse_fault(sensors, onset, strength, spreads),
        )
    with options.new_file(out, overwrite):
        if is_default:
            with results.drafts() as stage:
                save_dataset(stage / DATASET, dataset)
        else:
            save_dataset(out, dataset)
    if as_json:
        size = {"episodes": len(dataset.length), "steps": int(dataset.length.sum())}
        print(to_json({"file": str(out), "anomalies": dataset.names, **size, **dataset.about}))
    else:
        print(f"Wrote {out}: {dataset}\n{explain(dataset.names[1:], dataset.about['fault'])}")
