"""What the built-in environments share: parameters from a config, and actuators."""

import dataclasses
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxsafe.core.config import Config
from jaxsafe.core.env import ConstrainedEnv, Transition
from jaxsafe.core.structs import Params, as_float

MAX_EPISODE_STEPS = 10**9

P = TypeVar("P", bound=Params)


def from_config(kind: type[P], config: Config, horizon: int | None = None, **given: Any) -> P:
    """Parameters with the `given` fields, and for each other field the config key of its name.

    Numbers, lists and NumPy arrays become floats. A `horizon` is a static limit on the steps.
    """
    limit, *fields = dataclasses.fields(kind)
    names = [field.name for field in fields if field.name != "scenarios"]
    values = {name: getattr(config, name) for name in names if name not in given} | given
    arrays = {k: x if isinstance(x, jax.Array | None) else as_float(x) for k, x in values.items()}
    return kind(**{limit.name: horizon or jnp.int32(getattr(config, limit.name))}, **arrays)


class ActuatedEnv(ConstrainedEnv):
    """Its step has two halves, `efforts` and `drive`, so that a fault can come between them."""

    def transition(self, key: PRNGKeyArray, state: Any, action: Array, params: Any) -> Transition:
        return self.drive(key, state, action, self.efforts(action, params), params)
