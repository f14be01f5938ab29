"""Several sessions side by side, in this process."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from textenv.engines.session import Session, Turn


class Engine(Protocol):
    def reset(self, games: Mapping[int, int]) -> dict[int, Turn]:
        """Start the given lanes on the given games."""

    def step(self, commands: Mapping[int, str]) -> dict[int, Turn]: ...

    def release(self, lanes: Sequence[int]) -> None:
        """Forget the episodes of these lanes, if it has any."""

    def close(self) -> None: ...


class Lanes:
    def __init__(self, open_session: Callable[[int, int], Session]) -> None:
        """`open_session` takes the numbers of a lane and a game."""
        self._open = open_session
        self._sessions: dict[int, Session] = {}

    def reset(self, games: Mapping[int, int]) -> dict[int, Turn]:
        self._sessions |= {lane: self._open(lane, game) for lane, game in games.items()}
        return {lane: self._sessions[lane].reset() for lane in games}

    def step(self, commands: Mapping[int, str]) -> dict[int, Turn]:
        return {lane: self._sessions[lane].step(command) for lane, command in commands.items()}

    def release(self, lanes: Sequence[int]) -> None:
        for lane in lanes:
            self._sessions.pop(lane, None)

    def close(self) -> None:
        self._sessions.clear()
