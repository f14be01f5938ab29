"""A plant's fixed structure, as index tables."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxsafe.envs.operations.groups import GroupSum, index_table
from jaxsafe.envs.operations.short_names import name_key
from jaxsafe.envs.operations.task_network.config import TaskNetworkConfig
from jaxsafe.envs.operations.task_network.parts import Mode, Task


class Link(NamedTuple):
    """A task's use or output of one resource or utility, for each unit of batch."""

    task: int
    target: int
    amount: float
    delay: int = 0


class Layout:
    """Resources run reactants, intermediates, products, equipment. Modes run in action order."""

    def __init__(self, config: TaskNetworkConfig, *, gross: bool) -> None:
        index = {name: j for j, name in enumerate(config.resources)}
        self.num_reactants = len(config.reactants)
        first_product = self.num_reactants + len(config.intermediates)
        self.products = slice(first_product, first_product + len(config.products))
        self.first_equipment = self.products.stop
        self.is_bounded = np.arange(len(index)) >= self.num_reactants
        self.is_equipment = np.arange(len(index)) >= self.first_equipment
        self.num_bounded = len(index) - self.num_reactants
        self.queue_length = config.longest_task * self.num_bounded

        tasks = list(config.tasks.values())
        self.num_tasks = len(tasks)
        utilities = {name: u for u, name in enumerate(config.used_utilities)}
        self.inputs: list[Link] = []
        self.outputs: list[Link] = []
        self.utilities: list[Link] = []
        entries: dict[int, tuple[int, Mode]] = {}
        for i, task in enumerate(tasks):
            for name, amount in task.gross if gross else task.net.items():
                if amount < 0:
                    self.inputs.append(Link(i, index[name], -amount))
                else:
                    self.outputs.append(Link(i, index[name], amount, task.delay(name)))
            self.utilities += [Link(i, utilities[u], rate) for u, rate in task.utilities.items()]
            for mode in task.modes:
                entry = i
                if config.chooses_equipment:
                    entry = i * len(config.equipments) + index[mode.equipment[0]]
                    entry -= self.first_equipment
                entries[entry] = (i, mode)
        self.live_entries = index_table(sorted(entries))
        task_of, self.modes = zip(*(entries[entry] for entry in sorted(entries)), strict=True)
        self.task_of = index_table(task_of)
        task_names, depths = list(config.tasks), _depths(tasks)
        keys = [
            (depths[i], name_key(task_names[i]), [name_key(name) for name in mode.equipment])
            for i, mode in zip(task_of, self.modes, strict=True)
        ]
        #: The modes from upstream to downstream, and then by the names of task and equipment.
        self.turns = index_table(sorted(range(len(keys)), key=keys.__getitem__))
        self.depths = index_table([depths[i] for i in task_of])
        self.durations = index_table([tasks[i].duration for i in task_of])
        self.per_task = GroupSum(task_of, len(tasks))
        self.per_input = GroupSum([link.target for link in self.inputs], len(index))

        # Row s lists what mode s draws on. Rows are padded with -1.
        limiting: list[list[int]] = [[] for _ in tasks]
        for number, link in enumerate(self.inputs):
            if self.is_bounded[link.target]:
                limiting[link.task].append(number)
        self.limiting_links = padded([limiting[i] for i in task_of])
        self.limiting_stocks = padded(
            [[self.inputs[n].target for n in limiting[i]] for i in task_of]
        )
        needs = [[index[name] for name in mode.equipment] for mode in self.modes]
        self.needed_equipment = padded(needs)

        holds = [
            (s, j, tasks[task_of[s]].duration) for s, needed in enumerate(needs) for j in needed
        ]
        self.holder = index_table([s for s, _, _ in holds])
        self.per_held = GroupSum([j for _, j, _ in holds], len(index))
        arrivals = [(link.target, link.delay) for link in self.outputs]
        arrivals += [(j, delay) for _, j, delay in holds]
        slots = [(delay - 1) * self.num_bounded + j - self.num_reactants for j, delay in arrivals]
        #: Takes the outputs, followed by the held equipment, to their places in the queue.
        self.per_slot = GroupSum(slots, self.queue_length)


def _depths(tasks: Sequence[Task]) -> list[int]:
    """How many tasks have to run, one after another, before each can. Those in a loop come last."""
    depths = [len(tasks)] * len(tasks)
    awaited = {name for task in tasks for name in task.int_prod.values()}
    waiting = set(range(len(tasks)))
    for depth in range(len(tasks)):
        ready = {i for i in waiting if awaited.isdisjoint(tasks[i].int_react.values())}
        if not ready:
            break
        for i in ready:
            depths[i] = depth
            awaited.difference_update(tasks[i].int_prod.values())
        waiting -= ready
    return depths


def tasks_of(links: Sequence[Link]) -> np.ndarray:
    return index_table([link.task for link in links])


def padded(rows: list[list[int]]) -> np.ndarray:
    """Rows of any length as one table, filled up with -1."""
    width = max(1, *map(len, rows))
    return index_table([row + [-1] * (width - len(row)) for row in rows])


def stages_of(layout: Layout) -> int:
    """The most tasks by which any task is from a product, itself included, by its shortest way."""
    reached, stages = set(range(layout.products.start, layout.products.stop)), 0
    tasks: set[int] = set()
    while makers := {link.task for link in layout.outputs if link.target in reached} - tasks:
        tasks |= makers
        reached = {link.target for link in layout.inputs if link.task in makers}
        stages += 1
    return stages
