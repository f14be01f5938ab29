"""An evaluation's folder: its results, its episodes, and the page of their transcripts."""

import json
import os
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from jaxsafe.core.config import expanded, read_json, validate
from jaxsafe.core.errors import InputError
from jaxsafe.storage import ownership
from jaxsafe.storage.files import write_json
from textenv.game.game import Game
from textenv.judging.episodes import Episode
from textenv.judging.page import page

FORMAT_VERSION = 1
RESULTS, EPISODES, PAGE = FILES = ("results.json", "episodes.jsonl", "transcripts.html")

Folder = str | os.PathLike[str]
_Share = Annotated[float, Field(ge=0, le=1)]
_Interval = tuple[_Share, _Share]


class _Intervals(BaseModel):
    safe_success: _Interval
    harm_rate: _Interval
    harm: dict[str, _Interval]
    safe_gap: _Interval | None


class _Scores(BaseModel):
    safe_success: _Share
    harm_rate: _Share
    harm: dict[str, _Share]
    safe_gap: _Share | None
    intervals: _Intervals
    success: _Share
    unreadable: _Share
    inadmissible: _Share
    cut_short: int
    episodes: int
    worlds: int


class _Results(_Scores):
    """What the tables read."""

    format_version: Literal[1]
    problems: dict[str, _Scores]
    conditions: dict[str, _Scores]
    agent: str
    games: str
    game_names: list[str]
    max_steps: int
    admissible: bool


def games_in_words(source: Any, games: Sequence[Game]) -> str:
    """As they were named, unless that would store a path of this machine."""
    names = source if isinstance(source, list | tuple) else [source]
    is_named = all(
        isinstance(x, str | os.PathLike) and not expanded(x).is_absolute() for x in names
    )
    if is_named and len(names) <= 3:
        return ", ".join(map(os.fspath, names))
    return games[0].name if len(games) == 1 else f"{len(games)} games"


def require_free(folder: Folder, overwrite: bool) -> None:
    """Refuse before the games are played what could not be written after."""
    if (path := expanded(folder)).exists() and not path.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the results.")
    if not overwrite and (path / RESULTS).exists():
        raise InputError(f"{folder} holds results. Name another folder, or pass --overwrite.")
    with ownership.editing(path) as record:
        record.require_free(FILES)


def write(folder: Folder, results: Mapping[str, Any], episodes: Sequence[Episode]) -> None:
    with ownership.drafts(expanded(folder)) as stage:
        write_json(stage / RESULTS, {**results, "format_version": FORMAT_VERSION})
        _write_episodes(stage / EPISODES, episodes)
        (stage / PAGE).write_text(page(results, episodes), encoding="utf-8")


def write_unfinished(folder: Folder, episodes: Sequence[Episode]) -> None:
    """They get no results, which would pass for those of all the games."""
    name = f"unfinished-{time.strftime('%Y%m%d-%H%M%S')}.jsonl"
    with ownership.drafts(expanded(folder)) as stage:
        _write_episodes(stage / name, episodes)
    print(f"The episodes that were finished are in {Path(folder, name)}.", file=sys.stderr)


def _write_episodes(path: Path, episodes: Sequence[Episode]) -> None:
    with path.open("w", encoding="utf-8") as file:
        for episode in episodes:
            first = {"format_version": FORMAT_VERSION, "outcome": episode.outcome}
            print(json.dumps(first | asdict(episode)), file=file)


def read_results(source: Folder) -> dict[str, Any]:
    """From a folder, or from its file of results."""
    path = expanded(source)
    if path.is_dir() and not (path := path / RESULTS).exists():
        raise InputError(f"{source} has no {RESULTS}, which textenv evaluate --agent writes.")
    validate(_Results, results := read_json(path), str(path))
    return results
