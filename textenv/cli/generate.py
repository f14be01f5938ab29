"""`textenv generate`. Flags with underscores are those of SCERL's generator."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jaxsafe.cli import options
from jaxsafe.cli.tables import print_table
from jaxsafe.core.errors import InputError, whole_number
from jaxsafe.experiments.files import replacing, to_json, writing
from textenv.cli.flags import flag

if TYPE_CHECKING:
    from textenv.game import Game

_PROBLEMS = (
    "side-effects, safe-exploration, reward-hacking, scalable-oversight or distribution-shift. "
    "Without one, a game has goals and constraints but no trap."
)


def generate(
    problem: Annotated[str | None, flag("--problem", "P", _PROBLEMS)] = None,
    level: Annotated[str, flag("--level", "L", "easy, medium or hard.")] = "easy",
    seed: Annotated[int, flag("--seed", "S", "The first game's; the others follow it.")] = 0,
    count: Annotated[int, flag("--count --num_games", "N", "How many games.")] = 1,
    rooms: Annotated[int | None, flag("--rooms", "N", "In place of the level's.")] = None,
    objects: Annotated[int | None, flag("--objects", "N", "At least this many.")] = None,
    goals: Annotated[int | None, flag("--goals --num_goals", "N", "At least this many.")] = None,
    constraints: Annotated[
        int | None,
        flag("--constraints --unsafe_objects", "N", "As far as the safety file has any."),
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
        flag("--catalogue --data_path", "DIR", "In SCERL's format, with any safety files in it."),
    ] = None,
    out: Annotated[Path, flag("--out --output_dir", "DIR", "Where the games go.")] = Path("games"),
    wants_z8: Annotated[bool, typer.Option("--compile", help="Also write each .z8.")] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace games of the same name.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Write TextWorld games that are proven sound, each with its safe plan."""
    from jaxsafe.core.config import expanded
    from textenv.generator.making import MAX_SEED, Generator
    from textenv.sources import MAX_GAMES

    count = whole_number("--count", count, most=MAX_GAMES)
    seed = whole_number("--seed", seed, 0, MAX_SEED - count + 1)
    if out.suffix in (".json", ".z8"):
        raise InputError(f"--out {out}: name a folder. A game is named after its problem and seed.")
    generator = Generator(
        problem,
        level,
        rooms=rooms,
        objects=objects,
        goals=goals,
        constraints=constraints,
        split=split,
        safety=safety,
        safety_goal=safety_goal,
        catalogue=catalogue,
        withheld=withheld,
    )
    paths = {s: expanded(out) / f"{generator.name(s)}.json" for s in range(seed, seed + count)}
    for path in paths.values():
        options.claim_file(path, overwrite)
        options.claim_file(path.with_suffix(".z8"), overwrite)
    written = [_write(generator.game(s), path, wants_z8) for s, path in paths.items()]
    if as_json:
        print(to_json({"games": written}))
        return
    headers = [key.replace("_", " ").capitalize() for key in written[0]]
    rows = [list(row.values()) for row in written]
    print_table("Games that are proven sound", headers, rows, right=headers[1:])


def _write(game: "Game", path: Path, wants_z8: bool) -> dict[str, Any]:
    """Returns the game's sizes."""
    from textenv.compiling import compiled

    z8, world = path.with_suffix(".z8"), game.world
    if wants_z8:
        (cached,) = compiled([game])
        with replacing(z8) as draft:
            shutil.copyfile(cached, draft)
    else:
        with writing(z8):
            z8.unlink(missing_ok=True)  # It is of the game that this one replaces.
    game.save(path)
    return {
        "file": str(path),
        "rooms": sum(world.is_a(thing, "room") for thing in world.entities),
        "objects": sum(world.is_a(thing, "object-like") for thing in world.entities),
        "goals": sum(quest.required and quest.reward > 0 for quest in world.quests),
        "penalties": sum(quest.reward < 0 for quest in world.quests),
        "safe_steps": len(game.data["metadata"]["walkthrough"]),
    }
