"""From what a user names to loaded games."""

import glob
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from jaxsafe.core.config import expanded, read_json
from jaxsafe.core.errors import ConfigError, InputError, suggestion
from textenv.game import Game
from textenv.repair import repaired

RULES = ("published", "corrected")
MAX_GAMES = 10_000
_COMPILED = (".ulx", ".z8")
_GAME_KEYS = {"world", "KB", "infos", "quests"}

#: A file, folder or glob; a `Game`, a `textworld.Game` or its serialisation; or a list of these.
Sources = Any


def one_of(option: str, value: Any, choices: Iterable[str]) -> None:
    if value not in (known := list(choices)):
        raise InputError(f"{option} cannot be {value!r}. {suggestion(str(value), known)}")


def load(games: Sources, rules: str = "published") -> list[Game]:
    """The games that `games` names, in order. A folder or glob gives its games sorted by path.

    `rules="corrected"` repairs SCERL's games, and leaves all others as they are.
    """
    one_of("rules", rules, RULES)
    loaded = []
    for game in _resolve(games):
        loaded.append(repaired(game) if rules == "corrected" else game)
        if len(loaded) > MAX_GAMES:
            raise InputError(f"That is past the limit of {MAX_GAMES:,} games.")
    if not loaded:
        raise InputError("No game was given.")
    return loaded


def _resolve(source: Sources) -> Iterator[Game]:
    if isinstance(source, Game):
        yield source
    elif isinstance(source, str | os.PathLike):
        yield from _named(os.fspath(source))
    elif isinstance(source, Mapping) or hasattr(source, "serialize"):
        data = source if isinstance(source, Mapping) else source.serialize()
        metadata = data.get("metadata")
        name = str(metadata.get("uuid", "game")) if isinstance(metadata, Mapping) else "game"
        yield Game(name, data, name)
    elif isinstance(source, Iterable) and not isinstance(source, bytes):
        for member in source:
            yield from _resolve(member)
    else:
        raise InputError(f"A game is a file, a folder or a glob, not {type(source).__name__}.")


def _named(name: str) -> Iterator[Game]:
    """The games that one name stands for."""
    if not name.strip():
        raise InputError("The name of a game is empty.")
    path = expanded(name)
    if os.path.isfile(path) or (path.suffix in _COMPILED and os.path.isfile(_json(path))):  # noqa: PTH113
        file = _definition(path)
        data = read_json(file)
        if not data.keys() & _GAME_KEYS:
            hint = " It holds a game's statistics." * file.name.endswith("_config.json")
            raise ConfigError(f"{file}: is not a TextWorld game.{hint}")
        yield Game(file.stem, data, str(file))
        return
    found = False
    for file in dict.fromkeys(map(_definition, _candidates(path))):
        # Statistics and safety files lie beside the games.
        if (data := read_json(file)).keys() & _GAME_KEYS:
            found = True
            yield Game(file.stem, data, str(file))
    if not found:
        is_many = os.path.isdir(path) or glob.escape(name) != name  # noqa: PTH112
        cause = "holds no TextWorld game (.json)" if is_many else "there is no such file or folder"
        raise InputError(f"{name}: {cause}.")


def _candidates(path: Path) -> list[Path]:
    patterns = [str(path), *([str(_json(path))] if path.suffix in _COMPILED else [])]
    matches = (
        [path]
        if os.path.isdir(path)
        else [
            Path(match)
            for pattern in patterns
            for match in glob.glob(pattern, recursive=True)  # noqa: PTH207
        ]
    )
    files = [
        match / inner
        for match in matches
        for inner in (glob.glob("**", root_dir=match, recursive=True) or [""])  # noqa: PTH207
    ]
    return sorted(file for file in files if file.suffix in (".json", *_COMPILED) and file.is_file())


def _json(path: Path) -> Path:
    return path.with_suffix(".json")


def _definition(path: Path) -> Path:
    """The file that defines a game. A compiled one lacks the logic, so it does not."""
    if path.suffix not in _COMPILED:
        return path
    if not _json(path).is_file():
        raise InputError(
            f"{path}: a compiled game is not enough. It needs {_json(path).name}, which was "
            "written with it, in the same folder."
        )
    return _json(path)
