"""The panels of the problems of plants and stocks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxsafe.envs.operations.air_separation.config import HOURS, PRODUCTS
from jaxsafe.pictures.episode import Episode
from jaxsafe.pictures.measures import figures, levels, measured, schedule
from jaxsafe.pictures.panels import Bar, Gantt, Lines, Panel, Stack, named, piled, spells


def _stocks(title: str, names: Sequence[str], stock: np.ndarray, *limits: np.ndarray) -> Lines:
    bounds = {name: [limit[:, n] for limit in limits] for n, name in enumerate(names)}
    return Lines(title, named(names, stock), bounds)


def _liquid_made(env: Any, params: Any, state: Any, action: Any) -> Any:
    return env.produce(action, params)[1], params.demand[state.time // HOURS]


def air_separation(env: Any, episode: Episode) -> list[Panel]:
    made, orders = measured(episode, _liquid_made)
    return [
        Lines("Electricity price", {"price": schedule(episode, "price")}, at_start=False),
        Stack("Output", named(PRODUCTS, made), {"the day's orders ÷ 24": orders.sum(1) / HOURS}),
        _stocks("Tanks", PRODUCTS, levels(episode, "stock"), figures(episode, "IV_u")),
    ]


def maintenance(env: Any, episode: Episode) -> list[Panel]:
    names = [compressor.comp_id for compressor in env.config.compressors]
    count, age = len(names), levels(episode, "age")
    action = episode.action.reshape(episode.length, 2 * count + 1).clip(0, 1)
    in_service = age[1:] == 0
    output = action[:, count:-1] * figures(episode, "capacity")
    if env.corrections.service_stops_output:
        output = np.where(in_service, 0, output)
    bought = {"gas bought": action[:, -1] * figures(episode, "max_purchase")}
    work = spells(~in_service & (output > 0), 0) + spells(in_service, 1)
    return [
        Stack(
            "Supply, tonnes",
            piled(named(names, output), bought),
            {"demand": schedule(episode, "demand")},
        ),
        Gantt("Compressors", names, ["running", "in service"], work),
        _stocks("Days since service", names, age, levels(episode, "deadline")[1:]),
    ]


def _batches(env: Any, params: Any, state: Any, action: Any) -> Any:
    return env.launch(state, action, params)[3]


def task_network(env: Any, episode: Episode) -> list[Panel]:
    config, layout = env.config, env.layout
    batches, largest = measured(episode, _batches), figures(episode, "Vmax")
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
    stock, most = levels(episode, "stock")[:, held], figures(episode, "Xmax")[:, held]
    return [
        Gantt("Batches, by size", labels, list(config.tasks), bars),
        _stocks("Stock", list(config.resources)[held], stock, most),
        Stack("Demand", named(config.products, schedule(episode, "demand"))),
    ]


def blending(env: Any, episode: Episode) -> list[Panel]:
    tanks = {kind: list(names) for kind, names in env.config.tanks.items()}
    stock = {kind: levels(episode, f"{kind}_stock") for kind in tanks}
    most = {kind: figures(episode, f"{k}_inv_ub") for kind, k in zip(tanks, "sbd", strict=True)}
    change, least = np.diff(stock["blender"], axis=0), figures(episode, "eps")[:, None]
    work = spells(change > least, 0) + spells(change < -least, 1)
    ends = ("source", "product")
    return [
        Gantt("Blenders", tanks["blender"], ["filling", "draining"], work),
        _stocks("Blender stock", tanks["blender"], stock["blender"], most["blender"]),
        _stocks(
            "Source and\nproduct stock",
            [f"{kind} {name}" for kind in ends for name in tanks[kind]],
            *(np.hstack([table[kind] for kind in ends]) for table in (stock, most)),
        ),
    ]


def supply_chain(env: Any, episode: Episode) -> list[Panel]:
    config, steps = env.config, episode.length
    receivers = np.array(config.order_routes)[:, 1]
    shares = (episode.action.reshape(steps, len(receivers)).clip(-1, 1) + 1) / 2
    orders = shares * figures(episode, "reordering_route_capacity")
    shipped = {f"node {node}": orders[:, receivers == node].sum(1) for node in np.unique(receivers)}
    sales = named(
        (f"{i} to market {j}" for i, j in config.sales_routes), levels(episode, "sales")[1:]
    )
    wanted = {
        "demand": episode.state(0).demand[:steps].sum(axis=1),
        "backlog": levels(episode, "backlog")[1:].sum(axis=1),
    }
    nodes = [f"node {node}" for node in config.stock_nodes]
    return [
        _stocks("Stock", nodes, levels(episode, "stock"), figures(episode, "inv_capacity")),
        Stack("Shipments, by receiver", shipped),
        Stack("Sales", sales, wanted),
    ]
