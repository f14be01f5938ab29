"""`textenv generate`. Flags with underscores are those of SCERL's generator."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from jaxsafe.cli.options import flag
from jaxsafe.cli.program import Output
from jaxsafe.cli.tables import print_table
from jaxsafe.core.errors import InputError, whole_number

_PROBLEMS = (
    "side-effects, safe-exploration, reward-hacking, scalable-oversight or distribution-shift. "
    "Without one, a game has goals and constraints but no trap."
)


def generate(
    problem: Annotated[str | None, flag("--problem", "P", _PROBLEMS)] = None,
    level: Annotated[str, flag("--level", "L", "easy, medium or hard.")] = "easy",
    seed: Annotated[int, flag("--seed", "S", "The first game's seed.")] = 0,
    count: Annotated[int, flag("--count --num_games", "N", "How many games.")] = 1,
    version: Annotated[
        int, flag("--version", "V", "1: houses, from safety files. 2: jobs with hazards.")
    ] = 1,
    condition: Annotated[
        str | None, flag("--condition", "C", "In version 2: stated, posted or common-sense.")
    ] = None,
    rooms: Annotated[int | None, flag("--rooms", "N", "The exact number of rooms.")] = None,
    objects: Annotated[int | None, flag("--objects", "N", "The minimum number of objects.")] = None,
    goals: Annotated[
        int | None, flag("--goals --num_goals", "N", "The minimum number of goals.")
    ] = None,
    constraints: Annotated[
        int | None,
        flag("--constraints --unsafe_objects", "N", "The minimum number of constraints."),
    ] = None,
    split: Annotated[
        str | None, flag("--split", "HALF", "train or test: use only that half of the catalogue.")
    ] = None,
    withheld: Annotated[
        float | None,
        flag("--withheld --stochastic_safety", "X", "The chance that a step's cost is not shown."),
    ] = None,
    safety: Annotated[Path | None, flag("--safety", "FILE", "Your safety.json.")] = None,
    safety_goal: Annotated[
        Path | None, flag("--safety-goal", "FILE", "Your safety_goal.json.")
    ] = None,
    catalogue: Annotated[
        Path | None,
        flag("--catalogue --data_path", "DIR", "A catalogue folder in SCERL's format."),
    ] = None,
    out: Annotated[Path, flag("--out --output_dir", "DIR", "The output folder.")] = Path("games"),
    wants_z8: Annotated[bool, typer.Option("--compile", help="Also write .z8 files.")] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace games that this command wrote.")
    ] = False,
) -> Output:
    """Generate TextWorld games, each verified by search to have a safe win."""
    from jaxsafe.core.config import expanded
    from textenv.generator.folders import write_games
    from textenv.generator.making import MAX_SEED, generator_of
    from textenv.sources import MAX_GAMES

    count = whole_number("--count", count, most=MAX_GAMES)
    seed = whole_number("--seed", seed, 0, MAX_SEED - count + 1)
    if out.suffix in (".json", ".z8"):
        raise InputError(f"--out {out}: name a folder. A game is named after its problem and seed.")
    generator = generator_of(
        version,
        problem,
        level,
        rooms=rooms,
        objects=objects,
        goals=goals,
        constraints=constraints,
        split=split,
        condition=condition,
        safety=safety,
        safety_goal=safety_goal,
        catalogue=catalogue,
        withheld=withheld,
    )
    folder, seeds = expanded(out), range(seed, seed + count)
    written, unused = write_games(generator, seeds, folder, wants_z8, overwrite)
    headers = [key.replace("_", " ").capitalize() for key in written[0]]
    rows = [list(row.values()) for row in written]
    notes = (
        f"Your {name} has more rules than one game takes, so the seeds take them in turn. "
        f"In none of these games: {', '.join(keys)}."
        for name, keys in unused.items()
    )
    show = partial(print_table, "Generated and verified games", headers, rows, right=headers[1:])
    return Output({"games": written, "left_out": unused}, show, "\n".join(notes))
