"""How the benchmark's files are made: `python -m textenv.benchmark.building FOLDER`."""

import gzip
import json
import sys
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

from jaxsafe.storage import ownership
from textenv.benchmark import LEVELS, PROBLEMS, SPLITS, VERSION, file_name
from textenv.game.game import Game
from textenv.generator.making import Generator

_FIRST_SEEDS = {"train": 0, "test": 1000}


def build(problem: str, level: str) -> dict[str, list[Game]]:
    """The games of each split, from consecutive seeds. No two have the same walkthrough."""
    seen = set()

    def fresh(split: str) -> Iterator[Game]:
        generator = Generator(problem, level, split=split if problem == PROBLEMS[-1] else None)
        for game in map(generator.game, count(_FIRST_SEEDS[split])):
            if (plan := tuple(game.data["metadata"]["walkthrough"])) not in seen:
                seen.add(plan)
                yield game

    return {split: list(islice(fresh(split), size)) for split, size in SPLITS.items()}


def write(folder: Path, problem: str, level: str) -> None:
    for split, games in build(problem, level).items():
        bare = [{key: value for key, value in game.data.items() if key != "KB"} for game in games]
        text = json.dumps({"version": VERSION, "KB": games[0].data["KB"], "games": bare})
        path = folder / file_name(f"{problem}/{level}/{split}")
        path.write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    with ownership.drafts(Path(sys.argv[1])) as stage:
        for level in LEVELS:
            for problem in PROBLEMS:
                write(stage, problem, level)
