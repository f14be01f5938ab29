"""`Run`: what training returns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxsafe.algorithms.components.actor import Actor
from jaxsafe.core.errors import InputError
from jaxsafe.core.evaluation import DEFAULT_EPISODES
from jaxsafe.evaluation.results import (
    VERDICTS,
    Evaluator,
    by_seed,
    evaluation_key,
    has_diverged,
    pick,
    verdicts_first,
)
from jaxsafe.evaluation.verdict_words import in_words
from jaxsafe.storage.manifest import Manifest


@dataclass(frozen=True, repr=False)
class Run:
    """The policies of a training run, with its record."""

    #: The content of `run.json`.
    manifest: Manifest
    #: Every seed's policy, stacked on a leading axis.
    actors: Actor
    #: The columns of `progress.csv`, each `[seeds, updates]`. Training play is sampled.
    progress: dict[str, np.ndarray]
    #: The content of `summary.json`. Its `seeds` are results of deterministic play.
    summary: dict[str, Any]
    #: From the start to the end of each update. None for a run that was read from its folder.
    seconds: np.ndarray | None = None

    def policy(self, seed: int | None = None) -> Actor:
        """The deterministic policy of one seed, by default the first."""
        return seed_policy(self.manifest, self.actors, seed)

    def __repr__(self) -> str:
        seeds = (f"\n  seed {s['seed']}: {in_words(s)}" for s in self.summary["seeds"])
        return f"<Run of {self.manifest.title}{''.join(seeds)}>"


def seed_policy(manifest: Manifest, actors: Actor, seed: int | None) -> Actor:
    manifest.require_policies()
    if seed is not None and seed not in manifest.seeds:
        raise InputError(f"This run has no seed {seed!r}. Its seeds are {manifest.seeds}.")
    seed = manifest.seeds[0] if seed is None else seed
    actor = pick(actors, manifest.seeds.index(seed))
    if has_diverged(actor):
        raise InputError(f"Seed {seed} of this run diverged, so it has no policy. Name another.")
    return actor


def replay_verdicts(run: Run) -> Run:
    """`run` with the verdicts that its summary lacks, if its episodes can be played again."""
    manifest, results = run.manifest, run.summary["seeds"]
    played = [result for result in results if "diverged" not in result]
    lacks_service = "optimum" in run.summary and any("service_level" not in r for r in played)
    if not lacks_service and all(None not in (r["safe_rate"], r["zero_cost_rate"]) for r in played):
        return run
    try:
        task = manifest.rebuild()
    except InputError:
        return run
    size = run.summary.get("episodes", DEFAULT_EPISODES), evaluation_key(0)
    again = Evaluator(*task, by_seed(run.actors, manifest.seeds), manifest.cost_limit, *size).play()
    seeds = [
        verdicts_first(old | {n: new[n] for n in VERDICTS if n in new and old.get(n) is None})
        for old, new in zip(results, again, strict=True)
    ]
    return replace(run, summary=run.summary | {"seeds": seeds})
