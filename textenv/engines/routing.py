"""Two engines as one, where each plays some of the games."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

from textenv.engines.lanes import Engine
from textenv.engines.session import Turn

T = TypeVar("T")


class Router:
    """A lane moves to the engine of each game that it starts. An engine with no lane is idle."""

    def __init__(self, engines: Mapping[str, Engine], choices: Sequence[str]) -> None:
        """`choices` names the engine of each game."""
        self.engines, self._choices = engines, choices
        self._places: dict[int, str] = {}

    def reset(self, games: Mapping[int, int]) -> dict[int, Turn]:
        self.release(list(games))
        self._places |= {lane: self._choices[game] for lane, game in games.items()}
        turns: dict[int, Turn] = {}
        for engine, share in self._shares(games):
            turns |= engine.reset(share)
        return turns

    def step(self, commands: Mapping[int, str]) -> dict[int, Turn]:
        turns: dict[int, Turn] = {}
        for engine, share in self._shares(commands):
            turns |= engine.step(share)
        return turns

    def release(self, lanes: Sequence[int]) -> None:
        for engine in self.engines.values():
            engine.release(lanes)

    def close(self) -> None:
        for engine in self.engines.values():
            engine.close()

    def _shares(self, by_lane: Mapping[int, T]) -> Iterator[tuple[Engine, dict[int, T]]]:
        for name, engine in self.engines.items():
            if share := {lane: x for lane, x in by_lane.items() if self._places[lane] == name}:
                yield engine, share
