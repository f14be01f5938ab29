"""How the benchmark's files are made: `python -m textenv.benchmark.building FOLDER`."""

import sys
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any

from jaxsafe.storage import ownership
from textenv.benchmark import LEVELS, PROBLEMS, storage, v1, v2
from textenv.game.game import Game
from textenv.generator.making import Generator
from textenv.generator.workplaces.making import WorkplaceGenerator

_FIRST_SEEDS = {"train": 0, "test": 1000}


def build(problem: str, level: str) -> dict[str, list[Game]]:
    """Version 1's games of each split, from consecutive seeds. No two have the same walkthrough."""
    seen = set()

    def fresh(split: str) -> Iterator[Game]:
        generator = Generator(problem, level, split=split if problem == PROBLEMS[-1] else None)
        for game in map(generator.game, count(_FIRST_SEEDS[split])):
            if (plan := tuple(game.data["metadata"]["walkthrough"])) not in seen:
                seen.add(plan)
                yield game

    return {split: list(islice(fresh(split), size)) for split, size in v1.SPLITS.items()}


def build_worlds(problem: str, level: str, split: str) -> list[dict[str, Any]]:
    """Version 2's worlds, from the first seeds."""
    return list(map(WorkplaceGenerator(problem, level, split).world, range(v2.SPLITS[split])))


def write(folder: Path, problem: str, level: str) -> None:
    for split, games in build(problem, level).items():
        name = f"{problem}/{level}/{split}"
        storage.write(folder, v1.VERSION, name, [game.data for game in games])
        storage.write(folder, v2.VERSION, name, build_worlds(problem, level, split))


if __name__ == "__main__":
    with ownership.drafts(Path(sys.argv[1])) as stage:
        for level in LEVELS:
            for problem in PROBLEMS:
                write(stage, problem, level)
