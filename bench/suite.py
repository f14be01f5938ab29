"""The comparisons. Each public part of `Suite` yields rows of results."""

import statistics
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

import faults
import jax
import learners
import targets
import workloads
from programs import Rollout, bandwidth
from targets import LANES, OPERATIONS
from timing import Workload, interleave, ratio

from jaxsafe.algorithms.off_policy.base import OffPolicy
from jaxsafe.algorithms.registry import LEARNERS
from jaxsafe.core.runtime.devices import release_programs
from jaxsafe.detection import DETECTORS

LANDER = "LunarLander-v3"
ROBOTS, ROBOT_STEPS = ("Hopper", "Walker2d", "HalfCheetah", "Ant"), 32
UPSTREAM = "SafeOR-Gym (derived)"
#: A timed rollout with less than this share of a bare step's operations has lost some work.
LEAST_WORK = 0.9

Row = dict[str, Any]


class WorkDropped(Exception):
    """XLA has left out part of a timed step, so its speed would be overstated."""


def check_work(name: str, timed: float, bare: float) -> float:
    if timed < LEAST_WORK * bare:
        raise WorkDropped(f"{name}: {timed:,.0f} operations are timed, but a step has {bare:,.0f}.")
    return timed / bare


def check_outputs(name: str, returned: int, expected: int) -> None:
    """Policy and resets can outweigh the operations of a lost output, but not hide its bytes."""
    if returned < expected:
        raise WorkDropped(
            f"{name}: {returned:,} bytes are returned, but the steps make {expected:,}."
        )


def _installed(*packages: str) -> bool:
    missing = [package for package in packages if find_spec(package) is None]
    if missing:
        print(
            f"left out a peer that needs {missing[0]}, of the extra `bench`",
            file=sys.stderr,
        )
    return not missing


@dataclass(frozen=True)
class Suite:
    on_cpu: bool
    quick: bool
    training_config: str | None = None
    text_game: str | None = None

    def control(self) -> Iterator[Row]:
        sizes = targets.CONTROL_LANES[-1:] if self.quick else targets.CONTROL_LANES
        for env_id, target in targets.CONTROL.items():
            for lanes in sizes:
                ours = workloads.rollout(env_id, lanes)
                peer, others = workloads.gymnax_rollout(env_id, lanes), []
                if lanes == sizes[-1] and not self.quick:
                    others = [workloads.gymnasium_single(env_id)]
                    if env_id == "CartPole-v1":
                        others.append(workloads.gymnasium_vectorised(env_id, lanes))
                self._time(ours, peer, *others, rounds=9)
                yield self._beside(ours, peer, "gymnax", target) | self._work(ours)
                yield from (self._beside(ours, o, f"Gymnasium, {o.variant}") for o in others)
                yield from map(self.row, (peer, *others))

    def lander(self) -> Iterator[Row]:
        rollout = partial(workloads.rollout, LANDER, LANES)
        # Noise is the slowest fault, as it draws numbers at every step; drift is like the rest.
        faulty = [] if self.quick else [rollout(fault=kind) for kind in ("noise", "drift")]
        peers = [workloads.gymnasium_single(LANDER)] if _installed("Box2D", "pygame") else []
        # Telling 10% apart takes more rounds than the other ratios do.
        self._time(ours := rollout(), *faulty, *peers, rounds=25)
        row = self._beside(ours, peers[0], "Box2D", targets.LANDER) if peers else self.row(ours)
        yield row | self._work(ours)
        yield from map(self.row, peers)
        for workload in faulty:
            yield self._beside(workload, ours, "nominal", targets.UNDER_FAULT)

    def operations(self) -> Iterator[Row]:
        ratios: dict[str, list[float]] = {}
        for env_id, problem in OPERATIONS.items():
            rollout = partial(workloads.rollout, env_id, LANES)
            plain, others = [ours := rollout("published")], []
            if not self.quick:
                file = workloads.reference_file(f"or/{problem.file}")
                plain += [
                    rollout("corrected"),
                    *([rollout("published", config=file)] if file else []),
                ]
                others = [rollout("published", keep=("reward", "cost")), workloads.inside_jit(ours)]
            self._time(*plain, *others, yardstick := workloads.yardstick())
            for workload in (*plain, *others):
                target = problem.target if any(workload is each for each in plain) else None
                row = self._derived(workload, yardstick, target)
                ratios.setdefault(workload.variant, []).append(row["ratio"])
                yield row | (self._work(ours) if workload is ours else {})
        for number, (variant, own) in enumerate(ratios.items()):
            times = statistics.geometric_mean(own)
            verdict = self._verdict(times, targets.ALL_PROBLEMS if number < len(plain) else None)
            mean: Row = {"library": "jaxsafe", "task": "Geometric mean", "variant": variant}
            mean |= {"lanes": LANES, "peer": UPSTREAM, "ratio": times}
            yield dict.fromkeys(row) | mean | verdict

    def scenarios(self) -> Iterator[Row]:
        for env_id in ["UC-v0"] if self.quick else OPERATIONS:
            rollout = partial(workloads.rollout, env_id, LANES, "corrected")
            varied = [rollout(scenarios=x) for x in ("synthetic", workloads.hourly_year())]
            self._time(fixed := rollout(), *varied, rounds=9)
            yield from (self._beside(x, fixed, "fixed instance", targets.SCENARIOS) for x in varied)

    def shields(self) -> Iterator[Row]:
        for env_id in ["UC-v0"] if self.quick else OPERATIONS:
            for days in (None, "synthetic"):
                rollout = partial(workloads.rollout, env_id, LANES, "corrected", scenarios=days)
                self._time(bare := rollout(), shielded := rollout(shield=True))
                yield self._beside(shielded, bare, "bare", targets.SHIELD)

    def locomotion(self) -> Iterator[Row]:
        if not _installed("brax", "imageio"):
            return
        import mujoco

        # The peers' models make MuJoCo warn on standard output, and write a log file.
        mujoco.set_mju_user_warning(lambda message: None)
        target = targets.ROBOT if self.on_cpu else targets.ROBOT_ON_ACCELERATOR
        for robot in ROBOTS[:1] if self.quick else ROBOTS:
            ours = workloads.rollout(robot, targets.ROBOT_LANES, steps=ROBOT_STEPS)
            peer = workloads.brax_rollout(robot, targets.ROBOT_LANES, ROBOT_STEPS)
            self._time(ours, peer, native := workloads.gymnasium_single(f"{robot}-v5"))
            yield self._beside(ours, peer, "Brax", target) | self._work(ours)
            yield self._beside(ours, native, "MuJoCo")
            yield from map(self.row, (peer, native))

    def batches(self) -> Iterator[Row]:
        """Each environment at other numbers of lanes, as far as the device has room."""
        sizes = (64, 16_384) if self.on_cpu else (16_384, 131_072, 1_048_576)
        ids = [*targets.CONTROL, LANDER, "LunarLanderContinuous-v3", *OPERATIONS]
        # On a CPU, a robot compiles for most of a minute and is no faster with more lanes.
        ids += ROBOTS if not self.on_cpu and _installed("brax") else ()
        memory = jax.numpy.zeros(()).devices().pop().memory_stats() or {}
        room = memory.get("bytes_limit", 2**32) // 8
        for env_id in ids[:1] if self.quick else ids:
            for lanes in sizes:
                most = ROBOT_STEPS if env_id in ROBOTS else workloads.ROLLOUT_STEPS
                steps = min(most, room // (lanes * workloads.row_bytes(env_id)))
                if steps < 8 or (env_id in ROBOTS and lanes > sizes[1]):
                    print(f"left out {env_id} at {lanes:,} lanes, for room", file=sys.stderr)
                    continue
                self._time(ours := workloads.rollout(env_id, lanes, steps=steps))
                yield self.row(ours) | {"variant": f"{steps} steps"}

    def sweeps(self) -> Iterator[Row]:
        self._time(*(both := faults.sweep()))
        programs: Any = [workload.run for workload in both]
        work = check_work("The sweep", *(program.flops for program in programs))
        yield from (self._beside(*both, "nominal") | {"work": work}, self.row(both[1]))

    def draws(self) -> Iterator[Row]:
        for ours, peer in workloads.generators(LANES):
            self._time(ours, peer, rounds=9)
            yield from (self._beside(ours, peer, "jax.random", targets.DRAWS), self.row(peer))

    def detectors(self) -> Iterator[Row]:
        for workload in faults.detectors(["gaussian"] if self.quick else list(DETECTORS)):
            self._time(workload)
            yield self.row(workload)

    def text(self) -> Iterator[Row]:
        if not _installed("textworld", "psutil"):
            return
        import text_games

        with text_games.sides(self.text_game or text_games.ordinary_game()) as (*ours, peer):
            self._time(*ours, peer, rounds=15)  # The interpreter plays two episodes a round.
        for workload, target in zip(ours, targets.TEXT, strict=True):
            yield self._beside(workload, peer, "TextWorld", target) | self._work(workload)
        yield self.row(peer)

    def adapters(self) -> Iterator[Row]:
        for env_id in ["ASU1"] if self.quick else OPERATIONS:
            single, vector = (
                workloads.single_adapter(env_id),
                workloads.vector_adapter(env_id, LANES),
            )
            self._time(single, vector, yardstick := workloads.yardstick())
            yield self._derived(single, yardstick, targets.SINGLE_ADAPTER)
            yield self._derived(vector, yardstick, targets.VECTOR_ADAPTER)

    def training(self) -> Iterator[Row]:
        for algo in ["ppo-lag"] if self.quick else LEARNERS:
            self._time(ours := learners.ours("UC-v0", self.training_config, algo))
            is_off_policy = issubclass(LEARNERS[algo], OffPolicy)
            yield self.row(ours, target=targets.OFF_POLICY if is_off_policy else targets.ON_POLICY)
        for env_id, config in (("UC-v0", self.training_config), ("CartPole-v1", None)):
            ours, example = (
                learners.ours(env_id, config, "ppo-lag"),
                learners.example(env_id, config),
            )
            self._time(example, ours, rounds=9)
            yield self._beside(example, ours, "ppo-lag", targets.EXAMPLE)
        for seeds in () if self.on_cpu or self.quick else (8, 64):
            self._time(ours := learners.ours("UC-v0", self.training_config, "ppo-lag", seeds))
            yield self.row(ours)

    def peers(self) -> Iterator[Row]:
        """PPO-Lagrangian beside other libraries' learners."""
        if _installed("rejax"):
            ours = learners.ours("CartPole-v1", None, "ppo-lag", **learners.EQUAL)
            self._time(ours, peer := learners.rejax_ppo("CartPole-v1"), rounds=9)
            yield from (self._beside(ours, peer, "Rejax", targets.REJAX), self.row(peer))
        if not self.quick and _installed("omnisafe"):
            self._time(ours := learners.ours("UC-v0", self.training_config, "ppo-lag"))
            with ExitStack() as stack, jax.default_device(jax.devices("cpu")[0]):
                peer = learners.omnisafe_ppo_lag("UC-v0", self.training_config, stack)
                peer.measure(0)  # An epoch takes minutes, so one stands for every round.
            for _ in range(5):
                ours.measure(0.3)
            rate = "steps_per_cpu_second" if self.on_cpu else "steps_per_second"
            times = ours.summary()[rate] / peer.summary()[rate]
            yield from (self.row(ours, "OmniSafe", times, targets.OMNISAFE), self.row(peer))

    def _time(self, *group: Workload, rounds: int = 5) -> None:
        release_programs()
        interleave(group, rounds=3 if self.quick else rounds, seconds=0.1 if self.quick else 0.3)

    def _beside(
        self, ours: Workload, peer: Workload, name: str, target: float | None = None
    ) -> Row:
        return self.row(ours, name, ratio(ours, peer, self.on_cpu), target)

    def _derived(self, ours: Workload, yardstick: Workload, target: float | None) -> Row:
        times = OPERATIONS[ours.task].yardsticks * ratio(ours, yardstick, self.on_cpu)
        return self.row(ours, UPSTREAM, times, target)

    def _work(self, ours: Workload) -> Row:
        """That no work was dropped, and how near the record's writing is to the memory's limit."""
        if not isinstance(program := ours.run, Rollout):
            return {}
        check_outputs(ours.task, program.jitted.output_bytes, program.expected_bytes())
        rate = statistics.median(ours.per_cpu_second if self.on_cpu else ours.per_second)
        return {
            "work": None
            if self.quick
            else check_work(ours.task, program.jitted.flops, program.bare_flops()),
            "peak_bytes": program.jitted.peak_bytes,
            "record_bytes": program.record_bytes,
            "state_bytes": program.state_bytes,
            "bandwidth_share": rate * program.record_bytes / bandwidth(self.on_cpu),
        }

    def _verdict(self, reached: float, target: float | None) -> Row:
        if target is None or not self.on_cpu:
            return {"target": None, "met": None}
        return {"target": target, "met": reached >= target}

    def row(
        self,
        workload: Workload,
        peer: str | None = None,
        times: float | None = None,
        target: float | None = None,
    ) -> Row:
        """A target applies to the ratio, or to steps per CPU-second where there is no peer."""
        row: Row = workload.summary() | {"peer": peer, "ratio": times}
        row |= dict.fromkeys(("work", "record_bytes", "state_bytes", "bandwidth_share"))
        return row | self._verdict(row["steps_per_cpu_second"] if times is None else times, target)
