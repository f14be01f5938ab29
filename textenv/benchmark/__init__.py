"""The fixed benchmark. Its games are stored, so no change to a generator can move them."""

import glob
from pathlib import Path

from jaxsafe.core.errors import InputError
from textenv.benchmark import v1, v2
from textenv.benchmark.storage import LEVELS, PROBLEMS
from textenv.benchmark.v1 import NAMES, SPLITS, VERSION
from textenv.game.game import Game

__all__ = ["LEVELS", "NAMES", "PROBLEMS", "SPLITS", "VERSION", "v2"]


def is_split(name: str) -> bool:
    """Whether `name` is that of training or test games, in either version."""
    return name in NAMES or name in v2.NAMES


def claims(name: str) -> bool:
    """Whether `name` is meant for the benchmark, rightly spelt or not."""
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
    """Those of a split, or with "/NUMBER" after its full name, one of them."""
    name = name.rstrip("/")
    return (v2 if name.split("/")[0] == v2.PREFIX else v1).games(name)
