"""What a text run adds to a run folder: each seed's agent, the games and any encoder."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jaxsafe.core.config import Config, Count, expanded, read_json, validate
from jaxsafe.core.errors import ConfigError, InputError
from jaxsafe.storage import ownership, run_folder
from jaxsafe.storage.archives import read_archive, write_archive
from jaxsafe.storage.manifest import Manifest
from jaxsafe.storage.run_folder import Folder
from textenv.agents.agent import Agent
from textenv.agents.knowledge.encoder import Encoder
from textenv.agents.knowledge.graph import Graph
from textenv.game.game import Game
from textenv.sources import load

FORMAT_VERSION = 1
MAX_BYTES = 8 * 2**30
# The folder beside the seeds' archives.
_ENCODER = "encoder"


class _About(Config):
    hidden_size: Count
    words: tuple[str, ...]
    forbidden_entities: tuple[str, ...]
    encoder: str | None = None
    """The digest of its files."""


def seed_name(seed: int) -> str:
    """Its file, within a run's folder."""
    return f"{run_folder.POLICY}/seed-{seed}.npz"


def save_seed(folder: Path, seed: int, agent: Agent, progress: Mapping[str, np.ndarray]) -> None:
    about = _About(
        hidden_size=agent.hidden_size,
        words=agent.words,
        forbidden_entities=agent.forbidden_entities,
        encoder=agent.encoder.digest if agent.encoder else None,
    ).model_dump(exclude_none=True)
    arrays = {"weights": agent.weights, "vectors": agent.vectors, "progress": dict(progress)}
    arrays["triples"] = agent.graph and agent.graph.to_array()
    present = {name: value for name, value in arrays.items() if value is not None}
    with ownership.drafts(folder) as stage:
        (path := stage / seed_name(seed)).parent.mkdir(parents=True)
        write_archive(path, FORMAT_VERSION, about, flatten_dict(present, sep="/"))


def save_encoder(folder: Path, encoder: Encoder) -> None:
    with ownership.drafts(folder) as stage:
        encoder.copy_to(stage / run_folder.POLICY / _ENCODER)


def load_seed(path: Path) -> tuple[Agent, dict[str, np.ndarray]]:
    """The agent, and its columns of the progress."""
    about, flat = read_archive(path, "an agent", FORMAT_VERSION, MAX_BYTES)
    arrays = unflatten_dict(flat, sep="/")
    stored = validate(_About, about, str(path))
    agent = Agent(
        None, stored.hidden_size, stored.words, arrays.get("vectors"), stored.forbidden_entities
    )
    if "triples" in arrays:
        try:
            agent = replace(agent, graph=Graph.from_array(arrays["triples"]))
        except ValueError:
            raise InputError(f"{path}: its triples are damaged.") from None
    if stored.encoder is not None:
        encoder = Encoder(path.absolute().with_name(_ENCODER))
        if encoder.digest != stored.encoder:
            raise InputError(f"{encoder.folder}: is not the encoder that {path.name} learned with.")
        agent = replace(agent, encoder=encoder)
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
    """Load one seed's agent from a run folder, by default the first seed's."""
    manifest = read_manifest(folder)
    if not (path := expanded(folder) / seed_name(manifest.require_seed(seed))).exists():
        raise InputError(f"{path} is missing. Give the command that began the run, with --resume.")
    return replace(load_seed(path)[0], rules=str(manifest.rules))


def digest(value: Any) -> str:
    """It is the same for a value and for the JSON file of it."""
    text = json.dumps(json.loads(json.dumps(value, default=str)), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def save_games(folder: Path, splits: Mapping[str, Sequence[Game]]) -> None:
    with ownership.drafts(folder) as stage:
        for split, games in splits.items():
            (place := stage / run_folder.GAMES / split).mkdir(parents=True)
            for index, game in enumerate(games):
                name = re.sub(r"[^\w-]", "_", game.name)[:60]
                text = json.dumps(game.data, default=str)
                (place / f"{index:04}-{name}.json").write_text(text, encoding="utf-8")


def load_games(folder: Folder, manifest: Manifest, split: str) -> list[Game]:
    """Those that the manifest lists, whatever else lies beside them, under the run's rules."""
    place, found = expanded(folder) / run_folder.GAMES / split, {}
    for path in sorted(place.glob("*.json"), reverse=True):
        with suppress(ConfigError):
            data = read_json(path)
            found[digest(data)] = (path, data)
    games = []
    for index, wanted in enumerate((manifest.instance or {})[split]):
        if wanted not in found:
            raise InputError(
                f"{place}: the run's game {index:04} is missing or has changed. Name the games to "
                "play."
            )
        path, data = found[wanted]
        games.append(Game(path.stem, data, str(path)))
    return load(games, manifest.rules)
