"""The chart of the air separation unit: the price of electricity, output and tanks."""

from typing import Any

from jaxsafe.envs.operations.air_separation.config import HOURS, PRODUCTS
from jaxsafe.envs.operations.air_separation.env import AirSeparation
from jaxsafe.envs.panels import Episode, Lines, Panel, Stack, named, stocks


def _liquid_made(env: AirSeparation, params: Any, state: Any, action: Any) -> Any:
    return env.produce(action, params)[1], env.realised(params, state).demand[state.time // HOURS]


def panels(env: AirSeparation, episode: Episode) -> list[Panel]:
    made, orders = episode.measure(_liquid_made)
    return [
        Lines("Electricity price", {"price": episode.schedule("price")}),
        Stack("Output", named(PRODUCTS, made), {"the day's orders ÷ 24": orders.sum(1) / HOURS}),
        stocks("Tanks", PRODUCTS, episode.state_series("stock"), episode.param_series("IV_u")),
    ]
