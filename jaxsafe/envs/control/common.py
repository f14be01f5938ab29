"""What the classic control tasks share."""

from typing import TypeVar

import jax.numpy as jnp

from jaxsafe.core.config import Config
from jaxsafe.core.structs import Params, as_float

MAX_EPISODE_STEPS = 10**9
TRAINING_DEFAULTS = {"steps": 1_000_000}

P = TypeVar("P", bound=Params)


def params_from(kind: type[P], config: Config) -> P:
    """Parameters that have one array for each config key."""
    figures = config.model_dump()
    limit = jnp.int32(figures.pop("max_steps_in_episode"))
    return kind(max_steps_in_episode=limit, **{k: as_float(v) for k, v in figures.items()})
