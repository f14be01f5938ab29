"""The chart of unit commitment: dispatch against demand, commitment and line loading."""

from typing import Any

import numpy as np

from jaxsafe.envs.operations.unit_commitment.env import UnitCommitment
from jaxsafe.envs.panels import Episode, Gantt, Panel, Stack, bars_where, loading, named, piled


def _served(env: UnitCommitment, params: Any, state: Any, action: Any) -> Any:
    return env.demand_window(state, params)[0].sum()


def _renewables(env: UnitCommitment, params: Any, state: Any, action: Any) -> Any:
    window = env.renewables_window(state, params)
    return None if window is None else window[0].sum()


def panels(env: UnitCommitment, episode: Episode) -> list[Panel]:
    units = [f"unit {unit}" for unit in range(env.config.num_gen)]
    power, demand = episode.state_series("power")[1:], episode.measure(_served)
    output = named(units, power)
    if env.config.renewables is not None:
        available = episode.measure(_renewables)
        used = np.clip(demand - power.sum(axis=1), 0, available)
        output = dict(piled(output, {"renewables": used}))
    running = episode.state_series("commitment")[1:]
    panels: list[Panel] = [
        Stack("Dispatch, MW", output, {"demand": demand}),
        Gantt(
            "Commitment",
            units,
            ["on", "partly on"] if ((running > 0) & (running < 1)).any() else ["on"],
            bars_where(running >= 1, 0) + bars_where((running > 0) & (running < 1), 1),
        ),
    ]
    if env.config.num_line:
        angles = episode.state_series("angles")[1:]
        flows = episode.param_series("B") * (angles[:, env.from_bus] - angles[:, env.to_bus])
        limits = np.where(flows < 0, -episode.param_series("F_min"), episode.param_series("F_max"))
        labels = (
            f"line {n}: {i} to {j}"
            for n, (i, j) in enumerate(zip(env.from_bus, env.to_bus, strict=True))
        )
        panels.append(loading("Flow asked ÷ limit", labels, flows, limits))
    return panels
