"""Compiling games for the interpreter, once each."""

import hashlib
import json
import os
import re
import tempfile
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

from jaxsafe.core.config import expanded, read_bytes
from jaxsafe.core.errors import ConfigError
from jaxsafe.storage.files import writing
from textenv.game.game import Game

#: Changes whenever the same game would be compiled differently.
CACHE_VERSION = 2
_CHECKSUM_BYTES, _MAX_BYTES = 32, 2**22


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "textenv")
    return expanded(os.environ.get("TEXTENV_CACHE") or default).absolute()


def handles(game: Game) -> dict[str, str]:
    """For each thing, a word that the parser takes for that thing alone."""
    return {thing: f"zq{index}" for index, thing in enumerate(sorted(game.world.entities))}


def compiled(games: Sequence[Game]) -> list[Path]:
    """Each game's `.z8` file, in a cache that is keyed by its content. A damaged one is remade."""
    folder, tools = cache_folder(), [CACHE_VERSION, version("textworld")]
    contents = (json.dumps([tools, game.data], sort_keys=True, default=str) for game in games)
    paths = [folder / f"{hashlib.sha256(text.encode()).hexdigest()}.z8" for text in contents]
    missing = {path: game for path, game in zip(paths, games, strict=True) if not _is_intact(path)}
    sources = list(map(_source, missing.values()))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(_compile, missing.values(), sources, missing))
    return paths


def z8_of(game: Game) -> bytes:
    """The compiled game as Inform wrote it."""
    return compiled([game])[0].read_bytes()[:-_CHECKSUM_BYTES]


def _checksum(path: Path, code: bytes) -> bytes:
    """It ends each entry of the cache, where the Z-machine never reads, and binds it to its key."""
    return hashlib.sha256(path.name.encode() + code).digest()


def _is_intact(path: Path) -> bool:
    try:
        entry = read_bytes(path, _MAX_BYTES)
    except ConfigError:
        return False
    return entry[-_CHECKSUM_BYTES:] == _checksum(path, entry[:-_CHECKSUM_BYTES])


def _source(game: Game) -> str:
    import textworld
    from textworld.generator.inform7 import generate_inform7_source

    try:
        original = textworld.Game.deserialize({"grammar": {}, **game.data})
        for thing, handle in handles(game).items():
            original.infos[thing].synonyms = [*(original.infos[thing].synonyms or ()), handle]
        with warnings.catch_warnings(action="ignore"):  # of facts that Inform has no phrase for
            source = generate_inform7_source(original)
    except Exception as error:  # TextWorld checks little, and fails wherever it first trips.
        raise ConfigError(f"{game.source}: TextWorld cannot read this game: {error!r}.") from None
    # If "on" alone named the "book on birds", no wording of "put it on the shelf" would be read.
    prepositions = {word for a in game.model.actions for word in a.verb.partition("{}")[2].split()}
    return re.sub(
        r'(?m)^Understand "(\w+)" as \S+\.$',
        lambda line: "" if line[1].lower() in prepositions else line[0],
        source,
    )


def _compile(game: Game, source: str, path: Path) -> None:
    from textworld.generator.inform7.world2inform7 import (
        CouldNotCompileGameError,
        compile_inform7_game,
    )

    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
            draft = Path(folder, "game.z8")
            try:
                compile_inform7_game(source, str(draft))
            except (CouldNotCompileGameError, UnicodeDecodeError) as error:
                # Inform complains in Latin-1, which TextWorld takes for UTF-8.
                is_undecoded = isinstance(error, UnicodeDecodeError)
                said = error.object.decode("latin-1") if is_undecoded else str(error)
                cause = " ".join(said.split(">-->")[:2][-1].split())[:300]
                raise ConfigError(f"{game.source}: Inform 7 cannot compile it: {cause}") from None
            code = draft.read_bytes()
            draft.write_bytes(code + _checksum(path, code))
            draft.replace(path)
