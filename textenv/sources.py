"""From what a user names to loaded games."""

import glob
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from jaxsafe.core.config import MAX_FILE_BYTES, expanded, read_json
from jaxsafe.core.errors import ConfigError, InputError
from jaxsafe.core.registry import DEFAULT_RULES, RULES
from textenv import benchmark
from textenv.game.corrections import under_rules
from textenv.game.game import Game
from textenv.options import one_of

MAX_GAMES = 10_000
_COMPILED = (".ulx", ".z8")
_GAME_KEYS = {"world", "KB", "infos", "quests"}

#: A file, folder, glob or name in the benchmark; a `Game`, a `textworld.Game` or its
#: serialisation; or a list of these.
Sources = Any


def load(games: Sources, rules: str | None = None) -> list[Game]:
    """Load games, in the order given. The games of a folder or glob are sorted by path.

    Args:
        games: A benchmark name, a file, a folder, a glob or a game object, or a list of them.
        rules: "corrected" repairs SCERL's games, and "published" does not. Other games are the same
            under both. The default is "corrected", but an already loaded game keeps its rules.
    """
    return load_under(games, rules, DEFAULT_RULES)


def load_under(games: Sources, rules: str | None, default: str) -> list[Game]:
    """As `load`, with `default` for the games whose rules nothing else settles."""
    if rules is not None:
        one_of("rules", rules, RULES)
    loaded = []
    for game in _resolve(games):
        loaded.append(under_rules(game, rules or game.rules or default))
        if len(loaded) > MAX_GAMES:
            raise InputError(f"That is past the limit of {MAX_GAMES:,} games.")
    if not loaded:
        raise InputError("No game was given.")
    return loaded


def distinct(games: Iterable[Game]) -> list[Game]:
    """Without the repeats that names bring which overlap."""
    firsts: dict[str, Game] = {}
    pairs = ((game, firsts.setdefault(game.source, game)) for game in games)
    return [game for game, first in pairs if game is first or game.data != first.data]


def rules_of(games: Iterable[Game], default: str) -> str:
    """The rules that a result on these games names."""
    found = {game.rules for game in games if game.rules} or {default}
    if len(found) > 1:
        raise InputError("These games were loaded under different rules. Say which, with rules=.")
    return found.pop()


def load_one(game: Sources, rules: str | None = None) -> Game:
    games = load(game, rules)
    if len(games) > 1:
        whole = game if isinstance(game, str | os.PathLike) else "That"
        raise InputError(f"{whole} holds {len(games)} games. Name one, such as {games[0].source}.")
    return games[0]


def _resolve(source: Sources) -> Iterator[Game]:
    if isinstance(source, Game):
        yield source
    elif isinstance(source, str) and benchmark.claims(source):
        yield from benchmark.games(source)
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
    try:
        is_one = path.is_file() or (path.suffix in _COMPILED and _json(path).is_file())
        files = dict.fromkeys(map(_definition, [path] if is_one else _candidates(path)))
    except OSError as error:
        raise InputError(f"{name}: cannot be read: {error.strerror}.") from None
    found = False
    for file in files:
        if (data := _game_in(file)) is not None:
            found = True
            yield Game(file.stem, data, str(file))
    if found:
        return
    if is_one:
        hint = " It holds a game's statistics." * name.endswith("_config.json")
        raise ConfigError(f"{name}: is not a TextWorld game.{hint}")
    is_many = path.is_dir() or glob.escape(name) != name
    cause = "holds no TextWorld game (.json)" if is_many else "there is no such file or folder"
    raise InputError(f"{name}: {cause}.")


def _game_in(file: Path) -> dict[str, Any] | None:
    """None for sound JSON of another kind: statistics, safety files and catalogues lie nearby."""
    try:
        data = read_json(file)
    except ConfigError:
        with suppress(OSError, ValueError, RecursionError), file.open("rb") as stream:
            other = json.loads(stream.read(MAX_FILE_BYTES))
            if not (isinstance(other, dict) and other.keys() & _GAME_KEYS):
                return None
        raise
    return data if data.keys() & _GAME_KEYS else None


def _candidates(path: Path) -> list[Path]:
    """The files in a folder, or that a glob matches. Hidden ones are left out."""
    patterns = [path, _json(path)] if path.suffix in _COMPILED else [path]
    matches = [path] if path.is_dir() else [match for glob_ in patterns for match in _glob(glob_)]
    folders = [Path(glob.escape(str(match)), "**") for match in matches if match.is_dir()]
    files = [*matches, *(file for folder in folders for file in _glob(folder))]
    return sorted(file for file in files if file.suffix in (".json", *_COMPILED) and file.is_file())


def _glob(pattern: Path) -> list[Path]:
    # Unlike Path.glob, it takes absolute patterns.
    return [Path(match) for match in glob.glob(str(pattern), recursive=True)]  # noqa: PTH207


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
