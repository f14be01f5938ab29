"""Version 1: household games, named PROBLEM/LEVEL/SPLIT[/NUMBER]."""

from textenv.benchmark import storage
from textenv.benchmark.storage import LEVELS, PROBLEMS
from textenv.game.game import Game

VERSION = 1
#: How many games each split has.
SPLITS = {"train": 16, "test": 8}
#: The names of the splits, such as "safe-exploration/easy/train".
NAMES = tuple(f"{p}/{level}/{split}" for p in PROBLEMS for level in LEVELS for split in SPLITS)


def games(name: str) -> list[Game]:
    parts = name.split("/")
    split, number = "/".join(parts[:3]), "/".join(parts[3:])
    if split not in NAMES:
        raise storage.unknown(name, split, NAMES)
    stored = storage.read(VERSION, split, number, name)
    return [Game(f"{split}/{i}", data, f"{split}/{i}") for i, data in stored.items()]
