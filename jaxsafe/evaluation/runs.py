"""`Run`: what training returns, and a run folder gives back."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxsafe.core.config import expanded
from jaxsafe.core.structs import PyTree
from jaxsafe.evaluation.old_summaries import replay_verdicts, with_verdicts
from jaxsafe.evaluation.verdict_words import in_words
from jaxsafe.storage import run_folder
from jaxsafe.storage.checkpoints import seed_policy
from jaxsafe.storage.manifest import Manifest
from jaxsafe.storage.progress_table import read_progress
from jaxsafe.storage.run_folder import Folder
from jaxsafe.storage.summary import read_summary


@dataclass(frozen=True, repr=False)
class Run:
    """The policies of a training run, with its record."""

    #: The content of `run.json`.
    manifest: Manifest
    #: Every seed's policy, stacked on a leading axis.
    actors: PyTree
    #: The columns of `progress.csv`, each `[seeds, updates]`. They are of the stochastic policy.
    progress: dict[str, np.ndarray]
    #: The content of `summary.json`. Its `seeds` are results of the deterministic policies.
    summary: dict[str, Any]
    #: From the start to the end of each update. None for a run that was read from its folder.
    seconds: np.ndarray | None = None

    def policy(self, seed: int | None = None) -> Any:
        """The deterministic policy of one seed, by default the first."""
        return seed_policy(self.manifest, self.actors, seed)

    def __repr__(self) -> str:
        seeds = (f"\n  seed {s['seed']}: {in_words(s)}" for s in self.summary["seeds"])
        return f"<Run of {self.manifest.title}{''.join(seeds)}>"


def load_run(folder: Folder, *, network: Any = None, env: Any = None, params: Any = None) -> Run:
    """A finished run, as `train` returned it. The keywords are those of `load_policy`."""
    run = _without_policies(folder)
    if run.manifest.reads_text:
        return run
    return replace(run, actors=run_folder.read_actors(folder, run.manifest, network, (env, params)))


def load_results(folder: Folder) -> Run:
    """A finished run for a report: with all its verdicts, and needing none of a user's code."""
    run = _without_policies(folder)
    return replace(run, summary=replay_verdicts(expanded(folder), run.manifest, run.summary))


def _without_policies(folder: Folder) -> Run:
    manifest, path = run_folder.read_manifest(folder), expanded(folder)
    run_folder.require_finished(folder)
    summary = read_summary(path / run_folder.SUMMARY, len(manifest.seeds))
    summary["seeds"] = list(map(with_verdicts, summary["seeds"]))
    return Run(manifest, None, read_progress(path, manifest, summary), summary)
