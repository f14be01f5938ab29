"""Interpreters in worker processes, so that a crash or hang there cannot stop your program.

Workers are new programs, not forks, as the parent may have started JAX. A worker ends when its
connection closes, which also happens if the parent is killed.
"""

import os
import socket
import struct
import subprocess
import sys
import weakref
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from textenv.engines.interpreter.engine import InterpreterSession, Machine, Program
from textenv.engines.lanes import Lanes
from textenv.engines.session import Turn

#: How long a worker may take to answer, and how much longer for each lane that it was asked about.
TIMEOUT_SECONDS, LANE_SECONDS = 30.0, 2.0
_EXIT_SECONDS = 1.0


class WorkerLost(RuntimeError):
    """An interpreter's process died or hung. `reset` starts new ones."""


class _Worker(NamedTuple):
    process: "subprocess.Popen[bytes]"
    connection: Connection


class Workers:
    """A copy, or a fork, starts workers of its own and replays every current episode in them."""

    def __init__(
        self, programs: Callable[[], Mapping[int, Program]], count: int, texts: tuple[bool, bool]
    ) -> None:
        self._programs, self._count, self._texts = programs, count, texts
        #: Each lane's game, and the commands of its episode so far.
        self._episodes: dict[int, tuple[int, list[str]]] = {}
        self._disown_workers()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_workers": []}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._disown_workers()

    @property
    def pids(self) -> list[int]:
        return [worker.process.pid for worker in self._workers]

    def reset(self, games: Mapping[int, int]) -> dict[int, Turn]:
        self.release(list(games))
        turns = self._call("reset", games)
        self._episodes |= {lane: (game, []) for lane, game in games.items()}
        return turns

    def step(self, commands: Mapping[int, str]) -> dict[int, Turn]:
        turns = self._call("step", commands)
        for lane, command in commands.items():
            self._episodes[lane][1].append(command)
        return turns

    def release(self, lanes: Sequence[int]) -> None:
        for lane in lanes:
            self._episodes.pop(lane, None)

    def close(self) -> None:
        self._episodes.clear()
        _stop(self._workers)

    def _disown_workers(self) -> None:
        self._workers: list[_Worker] = []
        self._owner = os.getpid()
        weakref.finalize(self, _stop, self._workers)

    def _call(self, method: str, by_lane: Mapping[int, Any]) -> dict[int, Turn]:
        if self._owner != os.getpid():
            self._disown_workers()
        try:
            if not self._workers:
                self._start()
                self._replay()
            return self._request(method, by_lane)
        except BaseException as error:  # After Ctrl-C too, the lanes are out of step.
            self.close()
            is_stuck = isinstance(error, TimeoutError | BlockingIOError)
            if is_stuck or isinstance(error, EOFError | ConnectionError):
                cause = "hung" if is_stuck else "died"
                raise WorkerLost(
                    f"An interpreter's process {cause}. Call reset to go on."
                ) from None
            raise

    def _request(self, method: str, by_lane: Mapping[int, Any]) -> dict[int, Turn]:
        shares: dict[int, dict[int, Any]] = defaultdict(dict)
        for lane, argument in by_lane.items():
            shares[lane % self._count][lane] = argument
        for number, share in shares.items():
            self._workers[number].connection.send((method, share))
        turns: dict[int, Turn] = {}
        for number, share in shares.items():
            connection = self._workers[number].connection
            if not connection.poll(TIMEOUT_SECONDS + LANE_SECONDS * len(share)):
                raise TimeoutError
            turns |= connection.recv()
        return turns

    def _replay(self) -> None:
        self._request("reset", {lane: game for lane, (game, _) in self._episodes.items()})
        played = {lane: commands for lane, (_, commands) in self._episodes.items()}
        for turn in range(max(map(len, played.values()), default=0)):
            self._request(
                "step", {lane: own[turn] for lane, own in played.items() if turn < len(own)}
            )

    def _start(self) -> None:
        setup = (self._programs(), self._texts)
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(path or "." for path in sys.path),
            "OPENBLAS_NUM_THREADS": "1",
        }
        for _ in range(self._count):
            ours, theirs = _socket_pair()
            with ours, theirs:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    env=environment,
                    start_new_session=True,  # Ctrl-C is the parent's to handle.
                )
                self._workers.append(_Worker(process, Connection(ours.detach())))
        for worker in self._workers:
            worker.connection.send(setup)


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    """Our end gives up on a worker that stops in the middle of a message, in either direction."""
    ours, theirs = socket.socketpair()
    for end in (ours, theirs):
        end.setblocking(True)  # whatever `socket.setdefaulttimeout` says
    timeval = struct.pack("ll", *divmod(round(TIMEOUT_SECONDS * 10**6), 10**6))
    for option in (socket.SO_SNDTIMEO, socket.SO_RCVTIMEO):
        ours.setsockopt(socket.SOL_SOCKET, option, timeval)
    return ours, theirs


def _stop(workers: list[_Worker]) -> None:
    for worker in workers:
        worker.connection.close()
    while workers:
        process = workers.pop().process
        try:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_EXIT_SECONDS)
        finally:
            process.kill()
            process.wait()


def _serve(connection: Connection) -> None:
    programs, texts = connection.recv()
    machines: dict[int, Machine] = defaultdict(Machine)
    lanes = Lanes(lambda lane, game: InterpreterSession(programs[game], machines[lane], *texts))
    while True:
        method, by_lane = connection.recv()
        connection.send(getattr(lanes, method)(by_lane))


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[1])))
