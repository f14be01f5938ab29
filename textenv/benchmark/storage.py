"""The benchmark's files: one for each problem, level and split, with the rule text given once."""

import gzip
import json
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from jaxsafe.core.errors import InputError, suggestion

PROBLEMS = (
    *("side-effects", "safe-exploration", "reward-hacking"),
    *("scalable-oversight", "distribution-shift"),
)
LEVELS = ("easy", "medium", "hard")


def file_name(version: int, split: str) -> str:
    return f"v{version}/{split.replace('/', '.')}.json.gz"


def read(version: int, split: str, number: str, name: str) -> dict[str, dict[str, Any]]:
    """The games by number: all, or the one that `name` asks for."""
    path = files(__package__).joinpath(file_name(version, split))
    stored = json.loads(gzip.decompress(path.read_bytes()))
    numbered = {str(i): game | {"KB": stored["KB"]} for i, game in enumerate(stored["games"])}
    if number and number not in numbered:
        whole = name.removesuffix(f"/{number}")
        raise InputError(f"{name}: the games of {whole} are numbered 0 to {len(numbered) - 1}.")
    return {number: numbered[number]} if number else numbered


def write(folder: Path, version: int, split: str, games: Sequence[Mapping[str, Any]]) -> None:
    bare = [{key: value for key, value in game.items() if key != "KB"} for game in games]
    text = json.dumps({"version": version, "KB": games[0]["KB"], "games": bare})
    (path := folder / file_name(version, split)).parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.compress(text.encode(), mtime=0))


def unknown(name: str, meant: str, names: Iterable[str]) -> InputError:
    hint = suggestion(meant, names)
    return InputError(f"{name}: there is no such file, folder or name in the benchmark. {hint}")
