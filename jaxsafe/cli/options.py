"""Options that several commands share, and how their text is read."""

import inspect
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from jaxsafe.core.errors import InputError
from jaxsafe.storage.files import folder_for, writing


def flag(names: str, metavar: str, text: str) -> Any:
    """An option with all the spellings in `names`."""
    return typer.Option(*names.split(), metavar=metavar, help=text)


EnvId = Annotated[str, typer.Argument(metavar="ID", help="An id from `jaxsafe list`.")]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The run folder; by default a new one in runs.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace a run in DIR.")]
OverwriteFile = Annotated[bool, typer.Option("--overwrite", help="Replace FILE.")]
EpisodeSeed = Annotated[int, typer.Option(metavar="S", help="Draws other episodes.")]
PolicySeed = Annotated[
    int | None, typer.Option(metavar="S", help="Which of the run's policies; by default the first.")
]
ConfigFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A JSON instance; by default the bundled one.")
]
CostLimit = Annotated[
    list[str] | None,
    typer.Option(metavar="X", help="A limit on episode cost, or NAME=X for each constraint."),
]
Rules = Annotated[
    str, typer.Option(metavar="R", help="corrected, or published to compare with the papers.")
]
RunRules = Annotated[
    str | None,
    typer.Option(
        metavar="R",
        help="corrected, or published to compare with the papers. By default corrected, or those "
        "of the run that is resumed.",
    ),
]
Device = Annotated[
    str | None, typer.Option(metavar="D", help="cpu, gpu or tpu; by default the best present.")
]
MaxSteps = Annotated[int | None, typer.Option(metavar="N", help="Cut episodes here.")]
SolveSeconds = Annotated[float, typer.Option(metavar="SECONDS", help="For each solve.")]
ResultsOut = Annotated[
    Path | None,
    flag("--out", "DIR", "For the results. By default the run's folder, or a new one in runs."),
]
Solves = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        help="The most episodes to solve for the gap to the optimum; 0 for none. By default 32, "
        "and with scenarios 8 of each split, which MPC also runs.",
    ),
]
Split = Annotated[
    str | None, flag("--split", "NAME", "With scenarios: train, test (the default) or stress.")
]
Wandb = Annotated[str | None, typer.Option(metavar="PROJECT", help="Also log to Weights & Biases.")]
Imports = Annotated[
    list[str] | None,
    typer.Option(
        "--import",
        metavar="MODULE",
        help="A module or .py file that registers your environment, learner or detector.",
    ),
]


@dataclass(frozen=True)
class Hosts:
    coordinator: Annotated[
        str | None,
        flag(
            "--coordinator",
            "HOST:PORT",
            "Train on several hosts: the address of process 0, or auto on a known cluster.",
        ),
    ] = None
    processes: Annotated[int | None, flag("--processes", "N", "How many there are.")] = None
    process_id: Annotated[int | None, flag("--process-id", "I", "Which this is, from 0.")] = None


@dataclass(frozen=True)
class Scenarios:
    source: Annotated[
        str | None,
        flag(
            "--scenarios",
            "SOURCE",
            "Draw each episode's series: synthetic, a CSV file of hourly data, or a JSON file of "
            "settings.",
        ),
    ] = None
    columns: Annotated[
        list[str] | None,
        flag("--column", "SERIES=HEADER", "The CSV file's column for a series. May be repeated."),
    ] = None
    scales: Annotated[
        list[str] | None,
        flag(
            "--scale", "SERIES=X", "A factor for that column; or mean or peak, as the instance's."
        ),
    ] = None

    def parse(self) -> dict[str, Any] | str | None:
        """The value for `make`."""
        from jaxsafe.envs.scenarios.settings import as_mapping

        if not (self.columns or self.scales):
            return self.source
        if self.source is None:
            raise InputError("--column and --scale need --scenarios FILE.csv.")
        settings = as_mapping(self.source)
        columns = parse_pairs("--column", self.columns or [], as_text=True)
        for key, pairs in {
            "columns": columns,
            "scale": parse_pairs("--scale", self.scales or []),
        }.items():
            settings |= {key: settings.get(key, {}) | pairs} if pairs else {}
        return settings


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def check_file(path: Path, overwrite: bool) -> None:
    """Refuse before the work a file that may not or cannot be written. It leaves nothing."""
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{path} exists. Name another file, or replace it with --overwrite.")
    with folder_for(path), writing(path):
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file.")


@contextmanager
def new_file(path: Path, overwrite: bool) -> Iterator[Path]:
    """Around the writing of a file. It checks again, as one may have appeared meanwhile."""
    check_file(path, overwrite)
    with folder_for(path):
        yield path


def run_folder(out: Path | None, resume: bool, name: str) -> Path:
    """`out`, or else a new folder in runs."""
    if out is None and resume:
        raise InputError("--resume needs the run's folder as --out.")
    name = re.sub(r"[^\w-]", "_", name)
    return out or Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}")


@contextmanager
def resumable(out: Path) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print(
            f"\nStopped. To go on, give the same command with --out {out} --resume, "
            "and without --overwrite.",
            file=sys.stderr,
        )
        raise typer.Exit(130) from None


def parse_pairs(option: str, pairs: list[str], *, as_text: bool = False) -> dict[str, Any]:
    """`NAME=VALUE` texts as a dictionary. A value is read as JSON, or else kept as text."""
    from jaxsafe.core.config import parse_json

    parsed: dict[str, Any] = {}
    for pair in pairs:
        name, equals, text = (part.strip() for part in pair.partition("="))
        if not equals or name in parsed:
            raise InputError(f"{option} takes NAME=VALUE, once for each name, not {pair!r:.60}.")
        try:
            parsed[name] = text if as_text else parse_json(text, f"{option} {name}")
        except InputError:
            raise
        except ValueError:
            parsed[name] = text
    return parsed


def parse_settings(pairs: list[str] | None, train: Callable[..., Any], tool: str) -> dict[str, Any]:
    """The values of `--set`, none of which may be an argument of `train` itself."""
    chosen = parse_pairs("--set", pairs or [])
    for name in chosen.keys() & inspect.signature(train).parameters.keys():
        raise InputError(f"--set {name}: this is no learner's setting. See {tool} train --help.")
    return chosen


def parse_cost_limit(texts: list[str] | None) -> float | dict[str, Any] | None:
    if not texts:
        return None
    if len(texts) > 1 or "=" in texts[0]:
        return parse_pairs("--cost-limit", texts)
    return parse_number("--cost-limit", texts[0])


def parse_number(option: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{option} takes a number such as 25 or 2e6, not {text!r:.60}.") from None
