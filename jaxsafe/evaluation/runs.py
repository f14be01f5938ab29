"""`Run`: what training returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxsafe.algorithms.components.actor import Actor
from jaxsafe.core.errors import InputError
from jaxsafe.evaluation.results import has_diverged, pick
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
