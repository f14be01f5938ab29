"""Recording a labelled dataset from a stored run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from jaxsafe.anomalies.datasets import Dataset, record
from jaxsafe.core.errors import whole_number
from jaxsafe.core.evaluation import DEFAULT_EPISODES
from jaxsafe.evaluation import conditions
from jaxsafe.evaluation.results import evaluation_key
from jaxsafe.storage.run_folder import Folder, load_policy, read_manifest


def record_run(
    folder: Folder,
    *,
    episodes: int = 100,
    seed: int = 0,
    policy_seed: int | None = None,
    max_steps: int | None = None,
    kinds: Sequence[str] = (),
    **fault: Any,
) -> Dataset:
    """Episodes of one of a run's policies. `kinds` and `fault` are as for `conditions.choose`."""
    manifest, policy = read_manifest(folder), load_policy(folder, policy_seed)
    env, params = manifest.rebuild()
    key = evaluation_key(whole_number("seed", seed, least=0))
    kinds = kinds or conditions.usual_kinds(env, fault)
    chosen = conditions.choose(
        env, params, [policy], key, kinds, episodes=DEFAULT_EPISODES, **fault
    )
    dataset = record(
        env, params, policy, key, chosen.anomalies, episodes=episodes, max_steps=max_steps
    )
    played = {"policy_seed": manifest.seeds[0] if policy_seed is None else policy_seed}
    about = manifest.subject | played | {"seed": seed, "fault": chosen.settings}
    return replace(dataset, about=about | dataset.about)
