"""The bundled benchmark. Its games are stored, so changes to a generator cannot alter them."""

import glob
from pathlib import Path

from jaxsafe.core.errors import InputError
from textenv.benchmark import v1, v2
from textenv.benchmark.storage import LEVELS, PROBLEMS
from textenv.benchmark.v1 import NAMES, SPLITS, VERSION
from textenv.game.game import Game

__all__ = ["LEVELS", "NAMES", "PROBLEMS", "SPLITS", "VERSION", "v2"]


def is_split(name: str) -> bool:
    """Whether `name` is a training or test split of either benchmark version."""
    return name in NAMES or name in v2.NAMES


def claims(name: str) -> bool:
    """Whether `name` looks like a benchmark name, even a misspelt one."""
    parts = name.split("/")
    is_plain = not Path(name).suffix and glob.escape(name) == name
    is_exact = is_plain and any(is_split("/".join(parts[:size])) for size in range(2, 6))
    if not Path(parts[0]).is_dir():
        is_near = len(parts) >= 3 and parts[1] in LEVELS and parts[2] in SPLITS and bool(parts[0])
        is_near &= parts[0] != "~" and "*" not in name
        return parts[0] in (*PROBLEMS, v2.PREFIX) or is_near
    if is_exact and Path(name).exists():
        raise InputError(
            f"{name} is both a folder and a name in the benchmark. For the folder write ./{name}; "
            "for the benchmark, work in another folder."
        )
    return is_exact


def games(name: str) -> list[Game]:
    """Return the games of a split, or one game if its full name is followed by "/NUMBER"."""
    name = name.rstrip("/")
    return (v2 if name.split("/")[0] == v2.PREFIX else v1).games(name)
