"""The chart of grid storage: dispatch against demand, stored energy and line loading."""

from typing import Any

import numpy as np

from jaxsafe.envs.operations.grid_storage.env import GridStorage, with_outage
from jaxsafe.envs.panels import Episode, Lines, Panel, Stack, loading, named, piled


def _grid_blocks(env: GridStorage, params: Any, state: Any, action: Any) -> Any:
    return env.blocks(action, params)[0]


def _live_lines(env: GridStorage, params: Any, state: Any, action: Any) -> Any:
    return with_outage(params, state, state.time).is_live


def panels(env: GridStorage, episode: Episode) -> list[Panel]:
    config, demand = env.config, episode.schedule("PowerDemandAtBus")
    power, charge, discharge, shed, _ = episode.measure(_grid_blocks)
    supply = {
        "batteries, net": (discharge - charge).sum(axis=1),
        "slack bought": episode.state_series("slack")[1:].sum(axis=1),
        "load shed": np.minimum(shed, demand).sum(axis=1),
    }
    batteries = [f"bus {bus}" for bus in config.Buses]
    low, high = (episode.param_series(f"Battery{side}Limit").T for side in ("Low", "Up"))
    flows = episode.param_series("LineSusceptance") * episode.state_series("angle_difference")[1:]
    flows *= episode.measure(_live_lines)
    lines = (f"line {i} to {j}" for i, j in config.TransmissionLines)
    generation = named(config.Generators, power, "generator {}")
    return [
        Stack("Dispatch", piled(generation, supply), {"demand": demand.sum(axis=1)}),
        Lines(
            "Stored energy",
            named(batteries, episode.state_series("energy")),
            dict(zip(batteries, zip(low, high, strict=True), strict=True)),
        ),
        loading("Flow ÷ limit", lines, flows, episode.param_series("LinePowerFlowLimit")),
    ]
