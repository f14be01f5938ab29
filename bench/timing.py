"""Timing several workloads in turn, so that a change in the machine's load hits them alike."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
from programs import Program


@dataclass
class Workload:
    """`run` does `steps` environment steps, and returns what they produced."""

    library: str
    task: str
    variant: str
    lanes: int
    steps: int
    run: Callable[[], Any]
    compile_seconds: float | None = None
    per_second: list[float] = field(default_factory=list)
    per_cpu_second: list[float] = field(default_factory=list)
    #: The CPU-seconds so far of any processes that work for it.
    workers_cpu: Callable[[], float] = float
    #: Whether a `run` that is no `Program` compiles in its first call.
    is_jitted: bool = False

    def compile(self) -> None:
        """Trace and compile, and run once untimed."""
        if isinstance(self.run, Program):
            self.compile_seconds = self.run.compile()
        first = self._time(0)[0]
        if self.is_jitted:
            self.compile_seconds = max(first - self._time(0)[0], 0)

    def measure(self, seconds: float) -> None:
        wall, cpu, calls = self._time(seconds)
        self.per_second.append(calls * self.steps / wall)
        self.per_cpu_second.append(calls * self.steps / cpu)

    def _time(self, seconds: float) -> tuple[float, float, int]:
        wall, cpu, calls = time.perf_counter(), self._cpu(), 0
        while calls == 0 or time.perf_counter() - wall < seconds:
            jax.block_until_ready(self.run())
            calls += 1
        return time.perf_counter() - wall, self._cpu() - cpu, calls

    def _cpu(self) -> float:
        return time.process_time() + self.workers_cpu()

    def summary(self) -> dict[str, Any]:
        """The spread is the range of the rounds' speeds, over their median."""
        speed = statistics.median(self.per_second)
        return {
            **{name: getattr(self, name) for name in ("library", "task", "variant", "lanes")},
            "compile_seconds": self.compile_seconds,
            "steps_per_second": speed,
            "steps_per_cpu_second": statistics.median(self.per_cpu_second),
            "spread": (max(self.per_second) - min(self.per_second)) / speed,
            "peak_bytes": self.run.peak_bytes if isinstance(self.run, Program) else None,
        }


def interleave(workloads: Sequence[Workload], rounds: int, seconds: float) -> None:
    # Only a `Program` survives the clearing of JAX's caches, which every compile time begins with.
    for are_programs in (True, False):
        jax.clear_caches()
        for workload in workloads:
            if isinstance(workload.run, Program) == are_programs:
                workload.compile()
    for _ in range(rounds):
        for workload in workloads:
            workload.measure(seconds)


def ratio(ours: Workload, peer: Workload, on_cpu: bool) -> float:
    """The median over rounds: by CPU time, or by the clock where an accelerator works."""
    rates = [w.per_cpu_second if on_cpu else w.per_second for w in (ours, peer)]
    return statistics.median(a / b for a, b in zip(*rates, strict=True))
