"""The chart of capacity expansion: capacity against demand, each region's margin, lines built."""

from typing import Any

from jaxsafe.envs.operations.capacity_expansion.env import CapacityExpansion
from jaxsafe.envs.panels import Episode, Gantt, Lines, Panel, Stack, bars_where, named


def _regional_demand(env: CapacityExpansion, params: Any, state: Any, action: Any) -> Any:
    params = env.realised(params, state)
    return (params.demand if state.demand is None else state.demand)[state.time]


def panels(env: CapacityExpansion, episode: Episode) -> list[Panel]:
    config, demand = env.config, episode.measure(_regional_demand)
    capacity = episode.param_series("gencap")[..., None] * episode.state_series("generators")[1:]
    home = capacity.sum(axis=1) - demand
    panels: list[Panel] = [
        Stack(
            "Capacity", named(config.gencap, capacity.sum(axis=2)), {"demand": demand.sum(axis=1)}
        ),
        Lines("Capacity less demand,\nbefore trade", named(config.demand, home)),
    ]
    if config.tlcap:
        built = bars_where(episode.state_series("built")[1:] > 0, 0)
        panels.append(Gantt("Lines", list(config.tlcap), ["built"], built))
    return panels
