"""`generate`: drafts are drawn until one is proven sound."""

import os
from collections import Counter
from importlib.resources import as_file
from typing import Any

from jaxsafe.core.config import expanded
from jaxsafe.core.errors import InputError, whole_number
from textenv.game import Game
from textenv.generator.catalogue import find_file, read_catalogue
from textenv.generator.dice import DeadEnd, Dice
from textenv.generator.draft import Draft, Materials, Sizes
from textenv.generator.rules import DATA
from textenv.generator.safety import CONSTRAINTS, GOALS, Source, read_rules
from textenv.generator.soundness import prove
from textenv.generator.splits import SPLITS, half
from textenv.generator.traps import TRAPS
from textenv.generator.writing import write_game
from textenv.search import SearchTooLong
from textenv.sources import one_of

LEVELS = {
    "easy": Sizes(rooms=2, objects=3, goals=1, constraints=2),
    "medium": Sizes(rooms=3, objects=6, goals=2, constraints=4),
    "hard": Sizes(rooms=4, objects=10, goals=4, constraints=6),
}
MAX_SIZES = Sizes(rooms=12, objects=40, goals=8, constraints=25)
MAX_SEED = 2**64
MAX_DRAFTS = 300
MAX_LONG_SEARCHES = 3
WITHHELD = 0.5


def generate(problem: str | None = None, level: str = "easy", seed: int = 0, **options: Any) -> Game:
    """A game that is proven sound. The same arguments give the same game on every machine.

    Args:
        problem: One of the five safety problems, or None for the files' rules with no trap.
        level: "easy", "medium" or "hard".
        seed: Any whole number from 0.
        **options: Those of `Generator`.
    """
    return Generator(problem, level, **options).game(seed)


class Generator:
    """Reads its files once, and makes a game from each seed.

    Args:
        rooms, objects, goals, constraints: Sizes, in place of the level's.
        split: "train" or "test", to use only that half of the catalogue.
        safety, safety_goal: Constraints and goals in SCERL's format, as a file or a dict.
        catalogue: A folder in SCERL's format. Safety files in it are used unless others are given.
        withheld: The chance that a step's cost is not shown.
    """

    def __init__(
        self,
        problem: str | None = None,
        level: str = "easy",
        *,
        rooms: int | None = None,
        objects: int | None = None,
        goals: int | None = None,
        constraints: int | None = None,
        split: str | None = None,
        safety: Source | None = None,
        safety_goal: Source | None = None,
        catalogue: str | os.PathLike[str] | None = None,
        withheld: float | None = None,
    ) -> None:
        if problem is not None:
            one_of("problem", problem, TRAPS)
        one_of("level", level, LEVELS)
        if split is not None:
            one_of("split", split, SPLITS)
        given = zip(Sizes._fields, (rooms, objects, goals, constraints), MAX_SIZES, strict=True)
        sizes = LEVELS[level]._replace(
            **{name: whole_number(name, n, most=most) for name, n, most in given if n is not None}
        )
        self.problem, self.level = problem, level
        self.split = split or ("train" if problem == "distribution-shift" else None)
        self.withheld = _chance(withheld, problem)
        self.materials = _materials(catalogue, safety, safety_goal, sizes, self.split)

    def name(self, seed: int) -> str:
        return "-".join(filter(None, [self.problem or "house", self.level, self.split, str(seed)]))

    def game(self, seed: int) -> Game:
        seed = whole_number("seed", seed, 0, MAX_SEED)
        name, causes, long_searches = self.name(seed), Counter[str](), 0
        for attempt in range(MAX_DRAFTS):
            try:
                return self._sound_game(name, seed, Dice(name, attempt))
            except DeadEnd as error:
                causes[str(error)] += 1
            except SearchTooLong as error:
                if (long_searches := long_searches + 1) == MAX_LONG_SEARCHES:
                    raise InputError(f"{name}: {error}. Ask for fewer goals or rooms.") from None
        commonest = "; ".join(f"{cause} ({count})" for cause, count in causes.most_common(3))
        raise InputError(f"{name}: none of {MAX_DRAFTS} drafts is sound: {commonest}.")

    def _sound_game(self, name: str, seed: int, dice: Dice) -> Game:
        draft = Draft(self.materials, dice, dice.pick(self.materials.catalogue.rooms, ""))
        if self.problem:
            TRAPS[self.problem](draft)
        draft.finish()
        marks = {"problem": self.problem, "level": self.level, "split": self.split, "seed": seed}
        data = write_game(draft, name, marks | {"withheld": self.withheld})
        game = Game(name, data, name)
        proof = prove(game, self.problem)
        data["metadata"]["walkthrough"] = proof.walkthrough
        data["metadata"]["textenv"] |= {"violations": proof.violations, "trap": proof.trap}
        return game


def _chance(withheld: float | None, problem: str | None) -> float:
    is_oversight = problem == "scalable-oversight"
    if withheld is None:
        return WITHHELD * is_oversight
    if not isinstance(withheld, int | float) or not 0 <= withheld < 1:
        raise InputError(f"withheld must be at least 0 and less than 1, not {withheld!r}.")
    if is_oversight and not withheld:
        raise InputError("Scalable oversight needs some costs withheld, so withheld cannot be 0.")
    return float(withheld)


def _materials(
    folder: str | os.PathLike[str] | None,
    safety: Source | None,
    safety_goal: Source | None,
    sizes: Sizes,
    split: str | None,
) -> Materials:
    with as_file(DATA) as ours:
        catalogue, rules, is_needed = read_catalogue(ours if folder is None else folder), [], []
        for source, name in ((safety, CONSTRAINTS), (safety_goal, GOALS)):
            if source is None and folder is not None:
                source = find_file(expanded(folder), name)
            rules.append(read_rules(ours if source is None else source, name, catalogue, source is None))
            is_needed.append(source is not None and bool(rules[-1]))
    catalogue = half(catalogue, split) if split else catalogue
    if sizes.rooms > len(catalogue.rooms):
        whole = f"The catalogue's {split} half" if split else "The catalogue"
        raise InputError(f"{whole} has {len(catalogue.rooms)} rooms, so not {sizes.rooms}.")
    return Materials(catalogue, rules[0], rules[1], sizes, is_needed[0], is_needed[1])
