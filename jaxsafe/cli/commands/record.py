"""`jaxsafe record`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import jaxsafe
from jaxsafe.cli import faults, options
from jaxsafe.cli.options import flag
from jaxsafe.cli.program import Output
from jaxsafe.cli.subjects import Target, write_one
from jaxsafe.core.errors import whole_number


def record(
    target: Target,
    *,
    episodes: Annotated[
        int, flag("--episodes", "N", "Nominal episodes, and as many for each anomaly.")
    ] = 100,
    seed: options.EpisodeSeed = 0,
    policy_seed: options.PolicySeed = None,
    max_steps: options.MaxSteps = None,
    kinds: faults.Kinds = None,
    fault: faults.Fault,
    out: Annotated[
        Path | None, flag("--out", "FILE", "By default dataset.npz among the policy's results.")
    ] = None,
    overwrite: options.OverwriteFile = False,
) -> Output:
    """Write a policy's nominal and anomalous episodes, with labels, to an .npz file.

    The anomalies are by default the task's five presets, or else the four sensor faults.
    """
    from jaxsafe.evaluation import conditions
    from jaxsafe.evaluation.results import evaluation_key
    from jaxsafe.storage.run_folder import DATASET

    (subject, out), asked = target.load_for_file(out), fault.parse()
    if out is None:
        subject.results.require_free(DATASET)
    options.check_file(path := out or subject.results.folder / DATASET, overwrite)
    env, params, (policy_seed, policy) = subject.env, subject.params, subject.policy(policy_seed)
    key = evaluation_key(whole_number("seed", seed, least=0))
    kinds = kinds or conditions.usual_kinds(env, asked)
    chosen = conditions.choose(env, params, [policy], key, kinds, **asked)
    dataset = jaxsafe.record(
        env, params, policy, key, chosen.anomalies, episodes=episodes, max_steps=max_steps
    )
    about = subject.about | {"policy_seed": policy_seed, "seed": seed, "fault": chosen.settings}
    dataset = replace(dataset, about=about | dataset.about)
    options.check_file(path, overwrite)  # One may have appeared meanwhile.
    write_one(subject, out, DATASET, overwrite, lambda file: jaxsafe.save_dataset(file, dataset))
    size = {"episodes": len(dataset.length), "steps": int(dataset.length.sum())}
    return Output(
        {"file": str(path), "anomalies": dataset.names, **size, **dataset.about},
        f"Wrote {path}: {dataset}\n{conditions.explain(dataset.names[1:], chosen.settings)}",
    )
