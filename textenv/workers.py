"""Interpreter lanes in worker processes, so that a crash or hang there cannot take Python along.

Workers are new programs, not forks, as the parent may have started JAX. A worker ends when its
connection closes, which also happens if the parent is killed.
"""

import os
import socket
import subprocess
import sys
import weakref
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from textenv.interpreter import InterpreterSession, Machine, Program
from textenv.lanes import Lanes
from textenv.session import Turn

#: How long a worker may take to answer, and how much longer for each lane that it was asked about.
PATIENCE_SECONDS, LANE_SECONDS = 30.0, 2.0
_EXIT_SECONDS = 1.0


class WorkerLost(RuntimeError):
    """An interpreter's process died or hung. `reset` starts new ones."""


class _Worker(NamedTuple):
    process: "subprocess.Popen[bytes]"
    connection: Connection


class Workers:
    def __init__(self, programs: Sequence[Program], count: int, wants: tuple[bool, bool]) -> None:
        self._setup, self._count = (programs, wants), count
        self._workers: list[_Worker] = []
        weakref.finalize(self, _stop, self._workers)

    @property
    def pids(self) -> list[int]:
        return [worker.process.pid for worker in self._workers]

    def reset(self, games: Mapping[int, int]) -> dict[int, Turn]:
        return self._call("reset", games)

    def step(self, commands: Mapping[int, str]) -> dict[int, Turn]:
        return self._call("step", commands)

    def close(self) -> None:
        _stop(self._workers)

    def _call(self, method: str, by_lane: Mapping[int, Any]) -> dict[int, Turn]:
        shares: dict[int, dict[int, Any]] = defaultdict(dict)
        for lane, argument in by_lane.items():
            shares[lane % self._count][lane] = argument
        turns: dict[int, Turn] = {}
        try:
            if not self._workers:
                self._start()
            for number, share in shares.items():
                self._workers[number].connection.send((method, share))
            for number, share in shares.items():
                connection = self._workers[number].connection
                if not connection.poll(PATIENCE_SECONDS + LANE_SECONDS * len(share)):
                    raise TimeoutError
                turns |= connection.recv()
        except BaseException as error:  # After Ctrl-C too, the lanes are out of step.
            self.close()
            if isinstance(error, EOFError | ConnectionError | TimeoutError):
                fate = "hung" if isinstance(error, TimeoutError) else "died"
                raise WorkerLost(f"An interpreter's process {fate}. Call reset to go on.") from None
            raise
        return turns

    def _start(self) -> None:
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(path or "." for path in sys.path),
            "OPENBLAS_NUM_THREADS": "1",
        }
        for _ in range(self._count):
            ours, theirs = socket.socketpair()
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
            worker.connection.send(self._setup)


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
    programs, wants = connection.recv()
    machines: dict[int, Machine] = defaultdict(Machine)
    lanes = Lanes(lambda lane, game: InterpreterSession(programs[game], machines[lane], *wants))
    while True:
        method, by_lane = connection.recv()
        connection.send(getattr(lanes, method)(by_lane))


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[1])))
