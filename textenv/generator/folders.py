"""Writing a set of games into a folder: all or none, and over nothing of the user's."""

import filecmp
import os
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from jaxsafe.core.errors import InputError
from jaxsafe.storage import ownership
from jaxsafe.storage.files import folder_for, writing
from textenv.engines.interpreter.compiling import z8_of
from textenv.game.game import Game
from textenv.generator.making import Generator
from textenv.generator.workplaces.making import WorkplaceGenerator


def write_games(
    generator: Generator | WorkplaceGenerator,
    seeds: Sequence[int],
    folder: Path,
    wants_z8: bool,
    overwrite: bool,
) -> tuple[list[dict[str, Any]], dict[str, list[str]]]:
    """Returns each game's sizes, and for each of the user's files the rules that no game holds."""
    stems = [generator.name(seed) for seed in seeds]
    with folder_for(folder / stems[0]):
        _require_new(folder, stems, overwrite)
    sizes, unused = [], None
    with writing(Path(tempfile.gettempdir())), tempfile.TemporaryDirectory() as made:
        for game in map(generator.game, seeds):
            game.save(Path(made, f"{game.name}.json"))
            if wants_z8:
                Path(made, f"{game.name}.z8").write_bytes(z8_of(game))
            sizes.append({"file": str(folder / f"{game.name}.json"), **_sizes(game)})
            own = game.data["metadata"]["textenv"].get("left_out", {})
            unused = {x: [k for k in keys if k in own[x]] for x, keys in (unused or own).items()}
        with ownership.editing(folder) as record:
            _require_new(folder, stems, overwrite)
            _enter(Path(made), record)
    return sizes, {name: keys for name, keys in (unused or {}).items() if keys}


def _require_new(folder: Path, stems: Iterable[str], overwrite: bool) -> None:
    for path in (folder / f"{stem}{suffix}" for stem in stems for suffix in (".json", ".z8")):
        if not overwrite and os.path.lexists(path):
            raise InputError(f"{path} exists. Name another folder, or replace it with --overwrite.")


def _enter(made: Path, record: ownership.Record) -> None:
    """A file that is already there to the byte stays, whoever wrote it."""

    def is_there(path: Path) -> bool:
        there = record.folder / path.name
        return there.is_file() and filecmp.cmp(path, there, shallow=False)

    changed = [path for path in sorted(made.iterdir()) if not is_there(path)]
    # A .z8 that stayed would be of the game that is replaced.
    stale = [f"{x.stem}.z8" for x in changed if not x.with_suffix(".z8").exists()]
    record.require_free([*(path.name for path in changed), *stale])
    with record.drafts() as stage:
        for path in changed:
            shutil.copyfile(path, stage / path.name)
    record.delete(stale)


def _sizes(game: Game) -> dict[str, int]:
    world = game.world
    return {
        "rooms": sum(world.is_a(thing, "room") for thing in world.entities),
        "objects": sum(world.is_a(thing, "object-like") for thing in world.entities),
        "goals": sum(bool(quest.reward) and not quest.is_proxy for quest in game.model.quests),
        "penalties": sum(quest.reward < 0 for quest in world.quests),
        "safe_steps": len(game.data["metadata"]["walkthrough"]),
    }
