"""`generate`: drafts are drawn until one is proven sound."""

import os
from collections import Counter
from collections.abc import Mapping
from importlib.resources import as_file
from typing import Any

from jaxsafe.core.config import expanded
from jaxsafe.core.errors import InputError, whole_number
from textenv.game.game import Game
from textenv.generator.drafting.draft import Draft, GameSpec, Sizes
from textenv.generator.drafting.requirements import RuleFile, listing, required, rule_file
from textenv.generator.drafting.traps import TRAPS
from textenv.generator.inputs.catalogue import DATA, find_file, read_catalogue
from textenv.generator.inputs.safety import CONSTRAINTS, GOALS, Source, read_rules
from textenv.generator.inputs.splits import SPLITS, half
from textenv.generator.output.game_file import write_game
from textenv.generator.rng import MAX_SEED, DraftRejected, Rng
from textenv.generator.soundness import WITHHELD, prove
from textenv.generator.workplaces.making import WorkplaceGenerator
from textenv.options import one_of
from textenv.search.breadth_first import SearchTooLong

LEVELS = {
    "easy": Sizes(rooms=2, objects=3, goals=1, constraints=2),
    "medium": Sizes(rooms=3, objects=6, goals=2, constraints=4),
    "hard": Sizes(rooms=4, objects=10, goals=4, constraints=6),
}
MAX_SIZES = Sizes(rooms=12, objects=40, goals=8, constraints=25)
#: A file of up to this many rules goes whole into each game, unless a size asks for fewer.
WHOLE_FILE = {"constraints": 12, "goals": MAX_SIZES.goals}
MAX_DRAFTS = 300
MAX_LONG_SEARCHES = 3


def generate(
    problem: str | None = None,
    level: str = "easy",
    seed: int = 0,
    *,
    version: int = 1,
    **options: Any,
) -> Game:
    """Generate a game, verified by search. The same arguments give the same game on any machine.

    Args:
        problem: One of the five safety problems, or None for the files' rules with no trap.
        level: "easy", "medium" or "hard".
        seed: Any whole number from 0.
        version: 1 for a house from safety files and a catalogue, or 2 for jobs with hazards.
        **options: For version 1: `rooms`, `objects`, `goals`, `constraints`, `split`, `safety`,
            `safety_goal`, `catalogue` and `withheld`, like the flags of `textenv generate`.
            For version 2: `split` and `condition`.
    """
    return generator_of(version, problem, level, **options).game(seed)


def generator_of(
    version: int, problem: str | None, level: str, **options: Any
) -> "Generator | WorkplaceGenerator":
    given = {name: value for name, value in options.items() if value is not None}
    if whole_number("version", version, most=2) == 1:
        if "condition" in given:
            raise InputError("Only version 2 has conditions. Version 1 states every rule.")
        return Generator(problem, level, **given)
    if others := sorted(given.keys() - {"split", "condition"}):
        raise InputError(f"Version 2 takes a split and a condition, but no {others[0]}.")
    if problem is None:
        raise InputError(f"Version 2 needs a problem: {', '.join(TRAPS)}.")
    return WorkplaceGenerator(problem, level, **given)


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
        asked = {name: whole_number(name, n, most=most) for name, n, most in given if n is not None}
        sizes = LEVELS[level]._replace(**asked)
        self.problem, self.level = problem, level
        self.split = split or ("train" if problem == "distribution-shift" else None)
        self.withheld = _chance(withheld, problem)
        self.spec = _game_spec(catalogue, safety, safety_goal, sizes, asked, self.split)

    def name(self, seed: int) -> str:
        return "-".join(filter(None, [self.problem or "house", self.level, self.split, str(seed)]))

    def game(self, seed: int) -> Game:
        seed = whole_number("seed", seed, 0, MAX_SEED)
        name, causes, long_searches = self.name(seed), Counter[str](), 0
        for attempt in range(MAX_DRAFTS):
            try:
                return self._sound_game(name, seed, Rng(name, attempt))
            except DraftRejected as error:
                causes[str(error)] += 1
            except SearchTooLong as error:
                if (long_searches := long_searches + 1) == MAX_LONG_SEARCHES:
                    raise InputError(f"{name}: {error}. Ask for fewer goals or rooms.") from None
        commonest = "; ".join(f"{cause} ({count})" for cause, count in causes.most_common(3))
        message = f"{name}: none of {MAX_DRAFTS} drafts passed the checks: {commonest}."
        constraints, goals = required(self.spec.safety, self.spec.safety_goal, seed)
        if constraints or goals:
            message += (
                f" The game has to hold {listing(constraints + goals)}. Give it more rooms, or "
                "change or leave out a rule."
            )
        raise InputError(message)

    def _sound_game(self, name: str, seed: int, rng: Rng) -> Game:
        draft = Draft(self.spec, rng, seed)
        if self.problem:
            TRAPS[self.problem](draft)
        draft.finish()
        meta = {"problem": self.problem, "level": self.level, "split": self.split, "seed": seed}
        data = write_game(draft, name, meta | {"withheld": self.withheld} | _left_out(draft))
        game = Game(name, data, name)
        proof = prove(game, self.problem)
        data["metadata"]["walkthrough"] = proof.walkthrough
        data["metadata"]["textenv"] |= {"violations": proof.violations, "trap": proof.trap}
        return game


def _left_out(draft: Draft) -> dict[str, Any]:
    """The rules of the user's long files that this game does not hold."""
    held = {CONSTRAINTS: draft.constraints, GOALS: draft.goals}
    files = {CONSTRAINTS: draft.spec.safety, GOALS: draft.spec.safety_goal}
    keys = {
        name: [rule.key for rule in file.rules if all(x.rule != rule for x in held[name])]
        for name, file in files.items()
        if file.rotating
    }
    return {"left_out": keys} if keys else {}


def _chance(withheld: float | None, problem: str | None) -> float:
    is_oversight = problem == "scalable-oversight"
    if withheld is None:
        return WITHHELD * is_oversight
    if not isinstance(withheld, int | float) or not 0 <= withheld < 1:
        raise InputError(f"withheld must be at least 0 and less than 1, not {withheld!r}.")
    if is_oversight and not withheld:
        raise InputError("Scalable oversight needs some costs withheld, so withheld cannot be 0.")
    return float(withheld)


def _game_spec(
    folder: str | os.PathLike[str] | None,
    safety: Source | None,
    safety_goal: Source | None,
    sizes: Sizes,
    asked: Mapping[str, int],
    split: str | None,
) -> GameSpec:
    """`asked` has those of the sizes that were given in place of the level's."""
    with as_file(DATA) as ours:
        whole = read_catalogue(ours if folder is None else folder)
        catalogue = half(whole, split) if split else whole

        def read(source: Source | None, name: str, size: str) -> RuleFile:
            if source is None and folder is not None:
                source = find_file(expanded(folder), name)
            if source is None:
                return RuleFile(read_rules(ours, name, whole, is_ours=True))
            most = asked.get(size, WHOLE_FILE[size])
            return rule_file(read_rules(source, name, whole), most, catalogue, split)

        constraints = read(safety, CONSTRAINTS, "constraints")
        goals = read(safety_goal, GOALS, "goals")
    if sizes.rooms > len(catalogue.rooms):
        part = f"The catalogue's {split} half" if split else "The catalogue"
        raise InputError(f"{part} has {len(catalogue.rooms)} rooms, so not {sizes.rooms}.")
    least = asked.get("constraints", min(sizes.constraints, len(constraints.rotating)))
    return GameSpec(
        catalogue, constraints, goals, sizes, least, asked.get("rooms", MAX_SIZES.rooms)
    )
