"""The panels of the three power-system problems."""

from typing import Any

import numpy as np

from jaxsafe.pictures.episode import Episode
from jaxsafe.pictures.measures import figures, levels, measured, schedule
from jaxsafe.pictures.panels import Gantt, Lines, Panel, Stack, named, piled, spells


def _served(env: Any, params: Any, state: Any, action: Any) -> Any:
    return env.demand_window(state, params)[0].sum()


def unit_commitment(env: Any, episode: Episode) -> list[Panel]:
    units = [f"unit {unit}" for unit in range(env.config.num_gen)]
    output = named(units, levels(episode, "power")[1:])
    running = levels(episode, "commitment")[1:]
    panels: list[Panel] = [
        Stack("Dispatch, MW", output, {"demand": measured(episode, _served)}),
        Gantt(
            "Commitment",
            units,
            ["on", "partly on"] if ((running > 0) & (running < 1)).any() else ["on"],
            spells(running >= 1, 0) + spells((running > 0) & (running < 1), 1),
        ),
    ]
    if env.config.num_line:
        angles = levels(episode, "angles")[1:]
        flows = figures(episode, "B") * (angles[:, env.from_bus] - angles[:, env.to_bus])
        limits = np.where(flows < 0, -figures(episode, "F_min"), figures(episode, "F_max"))
        lines = (
            f"line {n}: {i} to {j}"
            for n, (i, j) in enumerate(zip(env.from_bus, env.to_bus, strict=True))
        )
        panels.append(_loading("Flow asked ÷ limit", lines, flows, limits))
    return panels


def _loading(title: str, lines: Any, flows: np.ndarray, limits: np.ndarray) -> Lines:
    shares = flows / np.where(limits > 0, limits, np.nan)
    return Lines(title, named(lines, shares), levels=(-1, 1), at_start=False)


def _grid_blocks(env: Any, params: Any, state: Any, action: Any) -> Any:
    return env.blocks(action, params)[0]


def grid_storage(env: Any, episode: Episode) -> list[Panel]:
    config, demand = env.config, schedule(episode, "PowerDemandAtBus")
    power, charge, discharge, shed, _ = measured(episode, _grid_blocks)
    supply = {
        "batteries, net": (discharge - charge).sum(axis=1),
        "slack bought": levels(episode, "slack")[1:].sum(axis=1),
        "load shed": np.minimum(shed, demand).sum(axis=1),
    }
    batteries = [f"bus {bus}" for bus in config.Buses]
    low, high = (figures(episode, f"Battery{side}Limit").T for side in ("Low", "Up"))
    flows = figures(episode, "LineSusceptance") * levels(episode, "angle_difference")[1:]
    flows *= figures(episode, "is_live")
    lines = (f"line {i} to {j}" for i, j in config.TransmissionLines)
    generation = named(config.Generators, power, "generator {}")
    return [
        Stack("Dispatch", piled(generation, supply), {"demand": demand.sum(axis=1)}),
        Lines(
            "Stored energy",
            named(batteries, levels(episode, "energy")),
            dict(zip(batteries, zip(low, high, strict=True), strict=True)),
        ),
        _loading("Flow ÷ limit", lines, flows, figures(episode, "LinePowerFlowLimit")),
    ]


def _regional_demand(env: Any, params: Any, state: Any, action: Any) -> Any:
    return (params.demand if state.demand is None else state.demand)[state.time]


def capacity_expansion(env: Any, episode: Episode) -> list[Panel]:
    config, demand = env.config, measured(episode, _regional_demand)
    capacity = figures(episode, "gencap")[..., None] * levels(episode, "generators")[1:]
    home = capacity.sum(axis=1) - demand
    panels: list[Panel] = [
        Stack(
            "Capacity", named(config.gencap, capacity.sum(axis=2)), {"demand": demand.sum(axis=1)}
        ),
        Lines("Capacity less demand,\nbefore trade", named(config.demand, home), at_start=False),
    ]
    if config.tlcap:
        built = spells(levels(episode, "built")[1:] > 0, 0)
        panels.append(Gantt("Lines", list(config.tlcap), ["built"], built))
    return panels
