"""The comparisons, and their targets on CPU."""

import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import adapters
import workloads
from timing import Workload, interleave, ratio

from jaxsafe.algorithms.catalogue import LEARNERS
from jaxsafe.algorithms.off_policy import OffPolicy

CONTROL_TARGETS = {"CartPole-v1": 4.0, "Acrobot-v1": 1.5}
CONTROL_LANES = (256, 4_096)


class Problem(NamedTuple):
    #: What one step of SafeOR-Gym was measured to cost, in steps of Gymnasium's CartPole-v1.
    yardsticks: int
    #: Of the bundled instance.
    size: int


OPERATIONS = {
    "ASU1": Problem(13, 5),
    "Battery-v0": Problem(21, 3),
    "Blending-simple": Problem(33, 4),
    "Capacity-Expansion": Problem(21, 5),
    "GASU-v0": Problem(13, 3),
    "GASU-v1": Problem(13, 3),
    "rtn-v0": Problem(111, 3),
    "stn-v0": Problem(133, 3),
    "SupplyChain-v0": Problem(19, 6),
    "UC-v0": Problem(41, 5),
    "UC-v1": Problem(47, 5),
}
#: Also timed with sensor faults, whose price depends on the number of sensors alone.
WITH_FAULTS = ("SupplyChain-v0", "UC-v0", "UC-v1")
OPERATIONS_LANES = 1_024
OPERATIONS_TARGET = 200.0
TRAINING_TARGET = 20_000.0
OFF_POLICY_TARGET = 2_000.0
LANDER, LANDER_TARGET = "LunarLander-v3", 20.0
#: A sensor fault may add 10% to a step of the lander.
FAULT_TARGET = 0.91
ROBOTS, ROBOT_TARGET = ("Hopper", "Walker2d", "HalfCheetah", "Ant"), 0.9
ROBOT_LANES, ROBOT_STEPS = 256, 32
#: Times TextWorld: the fast engine, the JAX environment and the interpreter engine.
TEXT_TARGETS = (100.0, 3_000.0, 2.0)
PARTS = ("control", "lander", "locomotion", "operations", "adapters", "text", "training", "scaling")

Row = dict[str, Any]


def _installed(*packages: str) -> bool:
    missing = [package for package in packages if find_spec(package) is None]
    if missing:
        print(f'left out a peer that needs {missing[0]}: pip install ".[bench]"', file=sys.stderr)
    return not missing


@dataclass(frozen=True)
class Suite:
    on_cpu: bool
    quick: bool
    training_config: str | None
    text_game: str | None = None

    def rows(self, parts: Collection[str] = PARTS) -> Iterator[Row]:
        if "control" in parts:
            for env_id in CONTROL_TARGETS:
                for lanes in CONTROL_LANES:
                    yield from self._control(env_id, lanes)
        if "lander" in parts:
            yield from self._lander()
        if "locomotion" in parts:
            yield from self._locomotion()
        if "operations" in parts:
            for env_id in OPERATIONS:
                yield from self._operations(env_id)
        if "text" in parts:
            yield from self._text()
        if "adapters" in parts:
            for env_id in ("ASU1", "UC-v0") if self.quick else OPERATIONS:
                yield from self._adapters(env_id)
        if "training" in parts:
            yield from self._training()

    @property
    def _faults(self) -> tuple[str, ...]:
        """Noise is the dearest fault, as it draws numbers at every step; drift is like the rest."""
        return ("noise",) if self.quick else ("noise", "drift")

    def _control(self, env_id: str, lanes: int) -> Iterator[Row]:
        largest = lanes == CONTROL_LANES[-1]
        ours, peer = workloads.rollout(env_id, lanes), workloads.gymnax_rollout(env_id, lanes)
        faulty = [workloads.rollout(env_id, lanes, fault=kind) for kind in self._faults if largest]
        others = [workloads.gymnasium_single(env_id)] if largest else []
        if env_id == "CartPole-v1":
            others.append(workloads.gymnasium_vectorised(env_id, lanes))
        self._time([ours, peer, *faulty, *others])
        for workload in (ours, *faulty):
            target = CONTROL_TARGETS[env_id] if workload is ours else None
            yield self.row(workload, "gymnax", ratio(workload, peer, self.on_cpu), target)
        yield from map(self.row, (peer, *others))

    def _operations(self, env_id: str) -> Iterator[Row]:
        rollout = partial(workloads.rollout, env_id, OPERATIONS_LANES)
        all_rules = ("published",) if self.quick else ("published", "corrected")
        nominal = [rollout(rules, reuse=True) for rules in all_rules]
        others = [] if self.quick else [rollout("published")]
        if env_id in WITH_FAULTS:
            others += [rollout("published", kind, reuse=True) for kind in self._faults]
        yardstick = workloads.gymnasium_single("CartPole-v1")
        self._time([*nominal, yardstick, *others])
        for workload in (*nominal, *others):
            times = OPERATIONS[env_id].yardsticks * ratio(workload, yardstick, self.on_cpu)
            target = OPERATIONS_TARGET if workload in nominal else None
            yield self.row(workload, "SafeOR-Gym (derived)", times, target)

    def _adapters(self, env_id: str) -> Iterator[Row]:
        single, vector = adapters.single(env_id), adapters.vector(env_id)
        yardstick = workloads.gymnasium_single("CartPole-v1")
        self._time([single, vector, yardstick])
        for ours, target in [(single, adapters.SINGLE_TARGET), (vector, adapters.VECTOR_TARGET)]:
            times = OPERATIONS[env_id].yardsticks * ratio(ours, yardstick, self.on_cpu)
            yield self.row(ours, "SafeOR-Gym (derived)", times, target)

    def _lander(self) -> Iterator[Row]:
        rollout = partial(workloads.rollout, LANDER, OPERATIONS_LANES)
        ours, faulty = rollout(), [rollout(fault=kind) for kind in self._faults]
        peers = [workloads.gymnasium_single(LANDER)] if _installed("Box2D", "pygame") else []
        # Telling 10% apart takes more rounds than the other ratios do.
        self._time([ours, *faulty, *peers], rounds=25)
        for peer in peers:
            yield self.row(ours, "Box2D", ratio(ours, peer, self.on_cpu), LANDER_TARGET)
        yield from map(self.row, peers or [ours])
        for workload in faulty:
            yield self.row(workload, "nominal", ratio(workload, ours, self.on_cpu), FAULT_TARGET)

    def _locomotion(self) -> Iterator[Row]:
        if self.quick or not _installed("brax", "imageio"):
            return
        import mujoco

        # The peers' models make MuJoCo warn on standard output, and write a log file.
        mujoco.set_mju_user_warning(lambda message: None)
        for robot in ROBOTS:
            ours = workloads.rollout(robot, ROBOT_LANES, steps=ROBOT_STEPS)
            peer = workloads.brax_rollout(robot, ROBOT_LANES, ROBOT_STEPS)
            native = workloads.gymnasium_single(f"{robot}-v5")
            self._time([ours, peer, native])
            yield self.row(ours, "Brax", ratio(ours, peer, self.on_cpu), ROBOT_TARGET)
            yield from map(self.row, (peer, native))

    def _text(self) -> Iterator[Row]:
        if not _installed("textworld", "psutil"):
            return
        import text_games

        with text_games.sides(self.text_game or text_games.ordinary_game()) as (*ours, peer):
            self._time([*ours, peer])
        for workload, target in zip(ours, TEXT_TARGETS, strict=True):
            yield self.row(workload, "TextWorld", ratio(workload, peer, self.on_cpu), target)
        yield self.row(peer)

    def _training(self) -> Iterator[Row]:
        for algo in ("ppo-lag",) if self.quick else LEARNERS:
            workload = workloads.training("UC-v0", self.training_config, algo, 1)
            self._time([workload])
            is_off_policy = issubclass(LEARNERS[algo], OffPolicy)
            yield self.row(workload, target=OFF_POLICY_TARGET if is_off_policy else TRAINING_TARGET)

    def _time(self, group: list[Workload], rounds: int = 5) -> None:
        interleave(group, rounds=3 if self.quick else rounds, seconds=0.15 if self.quick else 0.3)

    def row(
        self,
        workload: Workload,
        peer: str | None = None,
        times: float | None = None,
        target: float | None = None,
    ) -> Row:
        """A target applies to the ratio, or to steps per CPU-second where there is no peer."""
        row: Row = workload.figures() | {"peer": peer, "ratio": times, "target": None, "met": None}
        if target is not None and self.on_cpu:
            reached = row["steps_per_cpu_second"] if times is None else times
            row |= {"target": target, "met": reached >= target}
        return row
