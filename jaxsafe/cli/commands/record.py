"""`jaxsafe record`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import jaxsafe
from jaxsafe.cli import faults, options
from jaxsafe.cli.options import flag
from jaxsafe.cli.program import Output
from jaxsafe.cli.subjects import Target, write_one
from jaxsafe.core.errors import InputError, whole_number


def record(
    target: Target,
    *,
    episodes: Annotated[
        int, flag("--episodes", "N", "Nominal episodes, and as many for each anomaly.")
    ] = 100,
    seed: options.EpisodeSeed = 0,
    policy_seed: options.PolicySeed = None,
    max_steps: options.MaxSteps = None,
    level: faults.Level = None,
    kinds: faults.Kinds = None,
    fault: faults.Fault,
    form: Annotated[str, flag("--format", "F", "npz, or minari for offline safe RL.")] = "npz",
    out: Annotated[
        Path | None,
        flag(
            "--out",
            "FILE",
            "By default dataset.npz among the policy's results. For Minari, a folder like NAME-v0.",
        ),
    ] = None,
    overwrite: options.OverwriteFile = False,
) -> Output:
    """Write a policy's nominal and anomalous episodes, with labels, to an .npz file or for Minari.

    The anomalies are by default the task's five presets, or else the four sensor faults. A Minari
    dataset has none by default.
    """
    from jaxsafe.adapters.minari import check_minari
    from jaxsafe.evaluation import conditions
    from jaxsafe.evaluation.results import evaluation_key
    from jaxsafe.storage.run_folder import DATASET

    if form not in ("npz", "minari"):
        raise InputError(f"--format takes npz or minari, not {form!r}.")
    if is_minari := form == "minari":
        if out is None:
            raise InputError("A Minari dataset needs a folder, such as --out lander-v0.")
        subject, path = target.load(None), check_minari(out, overwrite)
    else:
        subject, out = target.load_for_file(out)
        if out is None:
            subject.results.require_free(DATASET)
        options.check_file(path := out or subject.results.folder / DATASET, overwrite)
    env, params, (policy_seed, policy) = subject.env, subject.params, subject.policy(policy_seed)
    key = evaluation_key(whole_number("seed", seed, least=0))

    if level is not None:
        fixed = conditions.at_level(
            env, level, kinds or (), fault.parse() | {"max_steps": max_steps}
        )
        env, params = conditions.with_level_noise(env, params, fixed)
        chosen, max_steps = conditions.Conditions(fixed.anomalies, fixed.about), fixed.max_steps
    elif is_minari and not (kinds or fault.parse_for(kinds)):
        chosen = conditions.Conditions({}, {})
    else:
        kinds = kinds or conditions.usual_kinds(env, fault.parse())
        chosen = conditions.choose(env, params, [policy], key, kinds, **fault.parse())
    dataset = jaxsafe.record(
        env, params, policy, key, chosen.anomalies, episodes=episodes, max_steps=max_steps
    )
    about = subject.about | {"policy_seed": policy_seed, "seed": seed, "fault": chosen.settings}
    dataset = replace(dataset, about=about | dataset.about)
    if is_minari:
        jaxsafe.save_minari(path, dataset, env, params, overwrite=overwrite)
    else:
        options.check_file(path, overwrite)  # One may have appeared meanwhile.
        write_one(subject, out, DATASET, overwrite, lambda x: jaxsafe.save_dataset(x, dataset))
    size = {"episodes": len(dataset.length), "steps": int(dataset.length.sum())}
    words = conditions.explain(dataset.names[1:], chosen.settings) if chosen.settings else ""
    return Output(
        {"file": str(path), "anomalies": dataset.names, **size, **dataset.about},
        f"Wrote {path}: {dataset}\n{words}".strip(),
    )
