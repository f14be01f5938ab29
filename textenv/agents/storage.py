"""What a text run adds to a run folder: an archive for each seed's agent, and the games."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jaxsafe.core.config import Config, Count, expanded, validate
from jaxsafe.core.errors import InputError
from jaxsafe.experiments import run_folder
from jaxsafe.experiments.archives import read_archive, write_archive
from jaxsafe.experiments.files import replacing, writing
from jaxsafe.experiments.manifest import Manifest
from jaxsafe.experiments.run_folder import Folder
from textenv.agents.agent import Agent
from textenv.game import Game
from textenv.sources import load

FORMAT_VERSION = 1
MAX_BYTES = 8 * 2**30


class _About(Config):
    hidden_size: Count
    words: tuple[str, ...]
    forbidden_entities: tuple[str, ...]


def seed_file(folder: Folder, seed: int) -> Path:
    return expanded(folder) / run_folder.POLICY / f"seed-{seed}.npz"


def save_seed(path: Path, agent: Agent, progress: Mapping[str, np.ndarray]) -> None:
    about = {name: getattr(agent, name) for name in _About.model_fields}
    arrays = {"weights": agent.weights, "vectors": agent.vectors, "progress": dict(progress)}
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    present = {name: value for name, value in arrays.items() if value is not None}
    write_archive(path, FORMAT_VERSION, about, flatten_dict(present, sep="/"))


def load_seed(path: Path) -> tuple[Agent, dict[str, np.ndarray]]:
    """The agent, and its columns of the progress."""
    about, flat = read_archive(path, "an agent", FORMAT_VERSION, MAX_BYTES)
    arrays = unflatten_dict(flat, sep="/")
    agent = Agent(vectors=arrays.get("vectors"), **dict(validate(_About, about, str(path))))
    weights = arrays.get("weights")
    expected = jax.eval_shape(lambda: agent.first_weights(0)) if agent.hidden_size else None
    if jax.tree.map(np.shape, weights) != jax.tree.map(np.shape, expected):
        raise InputError(f"{path}: its weights are not those of the network that it describes.")
    return replace(agent, weights=weights), arrays.get("progress", {})


def read_manifest(folder: Folder) -> Manifest:
    manifest = run_folder.read_manifest(folder)
    if not manifest.reads_text:
        raise InputError(f"{folder} is no text agent's run. Use jaxsafe evaluate or load_policy.")
    return manifest


def load_agent(folder: Folder, seed: int | None = None) -> Agent:
    """The agent of one of a run's seeds, by default the first."""
    manifest = read_manifest(folder)
    seeds = manifest.seeds
    if seed is not None and seed not in seeds:
        raise InputError(f"This run has no seed {seed!r}. Its seeds are {seeds}.")
    if not (path := seed_file(folder, seeds[0] if seed is None else seed)).exists():
        raise InputError(f"{path} is missing. Give the command that began the run, with --resume.")
    return replace(load_seed(path)[0], rules=str(manifest.rules))


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]


def save_games(folder: Folder, splits: Mapping[str, Sequence[Game]]) -> None:
    for split, games in splits.items():
        for index, game in enumerate(games):
            name = re.sub(r"[^\w-]", "_", game.name)[:60]
            path = expanded(folder) / run_folder.GAMES / split / f"{index:04}-{name}.json"
            with replacing(path) as draft:
                path.parent.mkdir(parents=True, exist_ok=True)
                draft.write_text(json.dumps(game.data, default=str), encoding="utf-8")


def load_games(folder: Folder, split: str, rules: str) -> list[Game]:
    """They are stored as they were before any repair."""
    return load(expanded(folder) / run_folder.GAMES / split, rules)
