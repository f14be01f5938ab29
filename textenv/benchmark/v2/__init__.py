"""Version 2: jobs with hazards, named v2/[PROBLEM/][LEVEL/][CONDITION/]SPLIT[/NUMBER].

A part that is left out stands for all of its kind. The split never is, so that no name mixes
training games with test games.
"""

from difflib import get_close_matches
from itertools import product

from jaxsafe.core.errors import InputError
from textenv.benchmark import storage
from textenv.benchmark.storage import LEVELS, PROBLEMS
from textenv.game.game import Game
from textenv.generator.workplaces.conditions import CONDITIONS, under_condition

VERSION, PREFIX = 2, "v2"
#: How many worlds each problem has at each level. Each gives a game under each condition.
SPLITS = {"train": 32, "test": 12}
_PARTS = (PROBLEMS, LEVELS, CONDITIONS)
#: Every name of a split, from "v2/test" to "v2/side-effects/easy/stated/test".
NAMES = tuple(
    "/".join(filter(None, [PREFIX, *parts]))
    for parts in product(*(("", *kind) for kind in _PARTS), SPLITS)
)


def games(name: str) -> list[Game]:
    whole, _, number = name.rpartition("/")
    if not number.isdecimal():
        whole, number = name, ""
    if whole not in NAMES:
        parts = (PREFIX, *(x for kind in (*_PARTS, SPLITS) for x in kind))
        spelt = {next(iter(get_close_matches(x, parts, n=1)), x) for x in whole.split("/")}
        given = sorted(spelt, key=lambda x: parts.index(x) if x in parts else 99)
        meant = "/".join(given) + "/test" * SPLITS.keys().isdisjoint(given)
        raise storage.unknown(name, meant, NAMES)
    *given, split = whole.split("/")
    problems, levels, conditions = ([x for x in kind if x in given] or kind for kind in _PARTS)
    if number and len(given) <= len(_PARTS):
        full = "/".join([PREFIX, problems[0], levels[0], conditions[0], split, number])
        raise InputError(f"{name}: a single game takes its full name, such as {full}.")
    found = []
    for problem, level in product(problems, levels):
        worlds = storage.read(VERSION, f"{problem}/{level}/{split}", number, name)
        for condition, (index, world) in product(conditions, worlds.items()):
            own = f"{PREFIX}/{problem}/{level}/{condition}/{split}/{index}"
            found.append(Game(own, under_condition(world, condition), own))
    return found
