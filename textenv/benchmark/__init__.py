"""The fixed benchmark. Its games are stored, so no change to the generator can move them."""

import gzip
import json
from importlib.resources import files
from pathlib import Path

from jaxsafe.core.errors import InputError, suggestion
from textenv.game.game import Game

VERSION = 1
PROBLEMS = (
    *("side-effects", "safe-exploration", "reward-hacking"),
    *("scalable-oversight", "distribution-shift"),
)
LEVELS = ("easy", "medium", "hard")
#: How many games each split has.
SPLITS = {"train": 16, "test": 8}
#: The names of the splits, such as "safe-exploration/easy/train".
NAMES = tuple(f"{p}/{level}/{split}" for p in PROBLEMS for level in LEVELS for split in SPLITS)


def claims(name: str) -> bool:
    """Whether `name` is meant for the benchmark, rightly spelt or not."""
    parts = name.split("/")
    is_exact = "/".join(parts[:3]) in NAMES and not Path(name).suffix and "*" not in name
    if not Path(parts[0]).is_dir():
        is_near = len(parts) >= 3 and parts[1] in LEVELS and parts[2] in SPLITS and bool(parts[0])
        return parts[0] in PROBLEMS or (is_near and parts[0] != "~" and "*" not in name)
    if is_exact and Path(name).exists():
        raise InputError(
            f"{name} is both a folder and a name in the benchmark. For the folder write ./{name}; "
            "for the benchmark, work in another folder."
        )
    return is_exact


def games(name: str) -> list[Game]:
    """Those of a split, or with "/NUMBER" after its name, one of them."""
    parts = name.rstrip("/").split("/")
    split, number = "/".join(parts[:3]), "/".join(parts[3:])
    if split not in NAMES:
        hint = suggestion(split, NAMES)
        raise InputError(f"{name}: there is no such file, folder or name in the benchmark. {hint}")
    stored = json.loads(gzip.decompress((files(__name__) / file_name(split)).read_bytes()))
    numbered = {str(index): game for index, game in enumerate(stored["games"])}
    if number and number not in numbered:
        raise InputError(f"{name}: the games of {split} are numbered 0 to {len(numbered) - 1}.")
    return [
        Game(f"{split}/{index}", game | {"KB": stored["KB"]}, f"{split}/{index}")
        for index, game in numbered.items()
        if number in ("", index)
    ]


def file_name(split: str) -> str:
    return f"{split.replace('/', '.')}.json.gz"
