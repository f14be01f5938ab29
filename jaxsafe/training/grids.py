"""Grids of runs: environments by algorithms by settings, each with all its seeds."""

import itertools
import json
import math
import re
import sys
import tomllib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, model_validator

from jaxsafe.algorithms.auto import AUTO, choose, known_name, setting_names
from jaxsafe.core.config import (
    Config,
    Count,
    NonNegative,
    PositiveCount,
    expanded,
    read_bytes,
    too_deep,
    validate,
)
from jaxsafe.core.errors import ConfigError, InputError, suggestion
from jaxsafe.core.registry import DEFAULT_RULES, RULES, lookup, make
from jaxsafe.envs.scenarios.settings import as_mapping
from jaxsafe.storage import run_folder
from jaxsafe.training.hosts import by_all, is_leader
from jaxsafe.training.train import seed_numbers, stored_rules, train

MAX_FILE_BYTES = 2**20
MAX_CELLS = 10_000


class GridEnv(Config):
    id: str
    name: str | None = None
    """Names its folders; by default made of the id, the rules and the files."""
    rules: Literal["published", "corrected"] | None = None
    config: str | None = None
    """A JSON instance, relative to the grid's file."""
    scenarios: str | dict[str, Any] | None = None
    """As for `make`, with a file relative to the grid's. By default the grid's own."""
    keywords: dict[str, Any] = Field({})
    """Keywords of `make`."""
    cost_limit: NonNegative | dict[str, NonNegative] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_id(cls, entry: Any) -> Any:
        return {"id": entry} if isinstance(entry, str) else entry


class Grid(Config):
    format_version: Literal[1] = 1
    envs: list[GridEnv] = Field(min_length=1)
    algos: list[str] = Field(min_length=1)
    shield: bool | Annotated[list[bool], Field(min_length=1)] | None = None
    """As for `train`. With `[true, false]`, every cell is run both ways."""
    seeds: PositiveCount | list[Count] = 1
    rules: Literal["published", "corrected"] | None = None
    """By default corrected, or those that an environment's runs in `out` began with."""
    cost_limit: NonNegative | dict[str, NonNegative] | None = None
    scenarios: str | dict[str, Any] | None = None
    steps: PositiveCount | None = None
    solves: Count | None = None
    out: str | None = None
    """Relative to the working directory; by default runs/ and the file's name."""
    settings: dict[str, Any] = Field({})
    """For every learner that has them."""
    settings_of: dict[str, dict[str, Any]] = Field({})
    """By learner, over `steps` and `settings`."""
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field({})
    """Settings of which every combination is run."""

    @property
    def shields(self) -> list[bool | None]:
        return [*dict.fromkeys(self.shield)] if isinstance(self.shield, list) else [self.shield]


class Cell(NamedTuple):
    name: str
    env: GridEnv
    algo: str
    shield: bool | None
    settings: dict[str, Any]
    #: Those that are left out if the learner that "auto" picks has no such setting.
    optional: set[str]


def read_grid(path: Path) -> Grid:
    content = read_bytes(path, MAX_FILE_BYTES)
    try:
        data = tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path}: is not UTF-8 text (see byte {error.start}).") from None
    except RecursionError:
        raise too_deep(path) from None
    except ValueError as error:
        raise ConfigError(f"{path}: cannot be read as TOML: {error}.") from None
    return validate(Grid, data, str(path))


def cells_of(grid: Grid, path: Path, out: Path | None = None) -> list[Cell]:
    """Every cell, after checking all the names in the grid."""
    key = "algos"
    try:
        algos, key = list(dict.fromkeys(map(known_name, grid.algos))), "seeds"
        seed_numbers(grid.seeds, 0)
        key = "envs"
        for env in grid.envs:
            lookup(env.id)
        known = {name for algo in algos for name in setting_names(algo)}
        for key in ("settings", "sweep"):
            for name in getattr(grid, key).keys() - known:
                raise InputError(f"no learner here takes {name!r}. {suggestion(name, known)}")
        key = "settings_of"
        for algo, own in grid.settings_of.items():
            if known_name(algo) not in algos:
                raise InputError(f"{algo} is not among algos.")
            known = setting_names(algo)
            for name in own.keys() - known:
                raise InputError(f"{algo} does not take {name!r}. {suggestion(name, known)}")
        key = "sweep"
        count = len(grid.envs) * len(algos) * math.prod(map(len, grid.sweep.values()))
        count *= len(grid.shields)
        if count > MAX_CELLS:
            raise InputError(f"makes {count:,} cells; the limit is {MAX_CELLS:,}.")
    except InputError as error:
        raise ConfigError(f"{path}: {key}: {error}") from None
    shared = {"scenarios": grid.scenarios}
    envs = [
        env if env.scenarios is not None else env.model_copy(update=shared) for env in grid.envs
    ]
    envs = [env.model_copy(update={"rules": _rules(grid, env, out)}) for env in envs]
    cells = [cell for env in envs for algo in algos for cell in _cells(grid, env, algo)]
    seen: set[str] = set()
    for cell in cells:
        if cell.name.lower() in seen:
            raise ConfigError(
                f"{path}: two cells would share the folder {cell.name}. "
                "Give each entry of envs a name, and list each swept value once."
            )
        seen.add(cell.name.lower())
    return cells


def _slug(text: str) -> str:
    return re.sub(r"[^\w.=+-]+", "_", text).strip("_.") or "_"


def _task_folder(env: GridEnv, rules: str | None) -> str:
    days = env.scenarios
    days = (
        str(days.get("name") or days.get("file") or "synthetic") if isinstance(days, dict) else days
    )
    parts = [env.id, rules, *(Path(file or "").stem for file in (env.config, days))]
    return _slug(env.name or "-".join(filter(None, parts)))


def _rules(grid: Grid, env: GridEnv, out: Path | None) -> str:
    """Those that the file names, or else those of the runs that are to be resumed."""
    if (named := env.rules or grid.rules) or out is None:
        return named or DEFAULT_RULES
    taken = {_task_folder(other, other.rules) for other in grid.envs if other.rules}
    names = [_task_folder(env, rules) for rules in (DEFAULT_RULES, *RULES)]
    runs = (run for name in names if name not in taken for run in sorted((out / name).glob("*")))
    return stored_rules(*runs) or DEFAULT_RULES


def _cells(grid: Grid, env: GridEnv, algo: str) -> Iterator[Cell]:
    limit = grid.cost_limit if env.cost_limit is None else env.cost_limit
    env = env.model_copy(update={"cost_limit": limit})
    task = _task_folder(env, env.rules)
    known = setting_names(algo)
    shared = ({"steps": grid.steps} if grid.steps else {}) | grid.settings
    fixed = {name: value for name, value in shared.items() if name in known}
    optional = set(fixed)
    for own in (own for name, own in grid.settings_of.items() if known_name(name) == algo):
        fixed, optional = fixed | own, optional - own.keys()
    swept = {name: values for name, values in grid.sweep.items() if name in known}
    for values in itertools.product(*swept.values()):
        chosen = dict(zip(swept, values, strict=True))
        labels = (_slug(f"{name}={json.dumps(x, default=str)}") for name, x in chosen.items())
        name = f"{task}/{'-'.join([algo, *labels])}"
        for shield in grid.shields:
            mark = "" if shield in (None, algo == AUTO) else "-shield" if shield else "-no-shield"
            yield Cell(name + mark, env, algo, shield, fixed | chosen, optional - chosen.keys())


def _make(env: GridEnv, folder: Path) -> tuple[Any, Any]:
    config = folder / expanded(env.config) if env.config else None
    keywords = dict(env.keywords)
    if env.scenarios is not None:
        keywords["scenarios"] = as_mapping(env.scenarios, folder)
    return make(env.id, config, rules=str(env.rules), **keywords)


def run_grid(path: Path, out: Path | None = None, wandb: str | None = None) -> dict[str, Any]:
    """Run every cell that is not finished, and say of each what became of it."""
    grid = read_grid(path)
    out = expanded(out or grid.out or Path("runs", path.stem))
    cells = cells_of(grid, path, out)
    results = []
    for number, cell in enumerate(cells, 1):
        folder, env = out / cell.name, cell.env
        status = "resumed" if (folder / run_folder.MANIFEST).exists() else "trained"
        status = "skipped" if run_folder.is_finished(folder) else status
        if is_leader():
            print(f"Cell {number} of {len(cells)}: {cell.name}", file=sys.stderr)
        try:
            task, params = by_all(partial(_make, env, expanded(path).parent))
            algo, shield = choose(task, cell.algo, cell.shield)
            unknown = cell.optional - setting_names(algo)
            options: dict[str, Any] = {
                **{name: x for name, x in cell.settings.items() if name not in unknown},
                "shield": shield,
                "cost_limit": env.cost_limit,
                "seeds": grid.seeds,
                "solves": grid.solves,
            }
            options |= {"out": folder, "resume": True, "wandb": wandb}
            outcome = {"seeds": train(task, params, algo, **options).summary["seeds"]}
        except Exception as error:  # Whatever stops one cell must not stop a night's others.
            status, outcome = "failed", {"error": str(error) or type(error).__name__}
            print(f"Failed: {outcome['error']}", file=sys.stderr)
        results.append({"cell": cell.name, "status": status, **outcome})
    return {"out": str(out), "cells": results}
