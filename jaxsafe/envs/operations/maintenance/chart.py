"""The chart of the gas plant: supply against demand, services, and days since service."""

import numpy as np

from jaxsafe.envs.operations.maintenance.env import Maintenance
from jaxsafe.envs.panels import Episode, Gantt, Panel, Stack, bars_where, named, piled, stocks


def panels(env: Maintenance, episode: Episode) -> list[Panel]:
    names = [compressor.comp_id for compressor in env.config.compressors]
    count, age = len(names), episode.state_series("age")
    action = episode.action.reshape(episode.length, 2 * count + 1).clip(0, 1)
    in_service = age[1:] == 0
    output = action[:, count:-1] * episode.param_series("capacity")
    if env.corrections.service_stops_output:
        output = np.where(in_service, 0, output)
    bought = {"gas bought": action[:, -1] * episode.param_series("max_purchase")}
    work = bars_where(~in_service & (output > 0), 0) + bars_where(in_service, 1)
    return [
        Stack(
            "Supply, tonnes",
            piled(named(names, output), bought),
            {"demand": episode.schedule("demand")},
        ),
        Gantt("Compressors", names, ["running", "being serviced"], work),
        stocks("Days since service", names, age, episode.state_series("deadline")[1:]),
    ]
