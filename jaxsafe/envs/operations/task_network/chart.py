"""The chart of a task network: batches on their equipment, stock and demand."""

from typing import Any

import numpy as np

from jaxsafe.envs.operations.task_network.env import TaskNetwork
from jaxsafe.envs.panels import Bar, Episode, Gantt, Panel, Stack, named, stocks


def _batches(env: TaskNetwork, params: Any, state: Any, action: Any) -> Any:
    return env.launch(state, action, params)[3]


def panels(env: TaskNetwork, episode: Episode) -> list[Panel]:
    config, layout = env.config, env.layout
    batches, largest = episode.measure(_batches), episode.param_series("Vmax")
    # Equipment has a row for each unit of it that is ever busy at once.
    free_from: dict[str, list[int]] = {name: [0] for name in config.equipments}
    placed = []
    for step, mode in zip(*np.nonzero(batches), strict=True):
        length, fill = layout.durations[mode], batches[step, mode] / largest[step, mode]
        for name in layout.modes[mode].equipment:
            units = free_from[name]
            unit = next((n for n, free in enumerate(units) if free <= step), len(units))
            units[unit : unit + 1] = [step + length]
            placed.append(((name, unit), step, length, layout.task_of[mode], 0.25 + 0.75 * fill))
    rows = [(name, unit) for name, units in free_from.items() for unit in range(len(units))]
    place = {unit: number for number, unit in enumerate(rows)}
    labels = [name if len(free_from[name]) == 1 else f"{name} #{unit + 1}" for name, unit in rows]
    bars = [Bar(place[unit], *rest) for unit, *rest in placed]
    held = slice(layout.num_reactants, layout.first_equipment)
    stock, most = episode.state_series("stock")[:, held], episode.param_series("Xmax")[:, held]
    return [
        Gantt("Batches, by size", labels, list(config.tasks), bars),
        stocks("Stock", list(config.resources)[held], stock, most),
        Stack("Demand", named(config.products, episode.schedule("demand"))),
    ]
