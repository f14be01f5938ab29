"""The chart of a blending plant: what each blender does, and every tank's stock."""

import numpy as np

from jaxsafe.envs.operations.blending.env import Blending
from jaxsafe.envs.panels import Episode, Gantt, Panel, bars_where, stocks


def panels(env: Blending, episode: Episode) -> list[Panel]:
    tanks = {kind: list(names) for kind, names in env.config.tanks.items()}
    stock = {kind: episode.state_series(f"{kind}_stock") for kind in tanks}
    most = {kind: episode.param_series(f"{k}_inv_ub") for kind, k in zip(tanks, "sbd", strict=True)}
    change, least = np.diff(stock["blender"], axis=0), episode.param_series("eps")[:, None]
    work = bars_where(change > least, 0) + bars_where(change < -least, 1)
    ends = ("source", "product")
    return [
        Gantt("Blenders", tanks["blender"], ["filling", "draining"], work),
        stocks("Blender stock", tanks["blender"], stock["blender"], most["blender"]),
        stocks(
            "Source and\nproduct stock",
            [f"{kind} {name}" for kind in ends for name in tanks[kind]],
            *(np.hstack([table[kind] for kind in ends]) for table in (stock, most)),
        ),
    ]
