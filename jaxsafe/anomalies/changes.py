"""Changes to the physical parameters in `params`."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments.classic_control import cartpole
from jaxtyping import Array, Float, Shaped

from jaxsafe.anomalies.course import blended
from jaxsafe.anomalies.targets import Selection
from jaxsafe.core.env import Env
from jaxsafe.core.errors import InputError, suggestion
from jaxsafe.core.extended import Extended
from jaxsafe.envs.scenarios.splits import split_of


class Change(NamedTuple):
    """`factor` times a parameter plus `offset`, on the `entries` of its last axis."""

    factor: Float[Array, "..."]
    offset: Float[Array, "..."]
    entries: Selection

    def of(self, name: str, old: Array, weight: Shaped[Array, ""]) -> Array:
        for amount in (self.factor, self.offset):
            if amount.ndim and amount.shape != old.shape[-amount.ndim :]:
                raise InputError(f"params.{name} has the shape {old.shape}, not {amount.shape}.")
        # A parameter that is infinite can still be set to a value.
        new = jnp.where(self.factor == 0, 0, self.factor * old) + self.offset
        new = blended(old, new, weight)
        if not jnp.issubdtype(old.dtype, jnp.floating):
            new = jnp.round(new)
        last_axis = old.shape[-1:]
        hit = self.entries.chosen([str(i) for i in range(np.prod(last_axis, dtype=int))])
        return jnp.where((weight > 0) & hit.reshape(last_axis), new.astype(old.dtype), old)


def _own(params: Any) -> Any:
    return _own(params.inner) if isinstance(params, Extended) else params


def _fields(params: Any) -> dict[str, Any]:
    """The fields that are arrays or numbers in the pytree."""
    leaves = jax.tree.leaves_with_path(_own(params))
    return {path[0].name: leaf for path, leaf in leaves if len(path) == 1}


def changed(params: Any, changes: Mapping[str, Change], weight: Shaped[Array, ""]) -> Any:
    """`params` with that share of the changes made. jaxsafe's steps derive all else from them."""
    if not changes:
        return params
    fields = _fields(params)
    for name in changes:
        if name not in fields:
            raise InputError(f"params has no number named {name!r}. {suggestion(name, fields)}")
    params = params.replace(
        **{
            name: change.of(name, jnp.asarray(fields[name]), weight)
            for name, change in changes.items()
        }
    )
    if isinstance(_own(params), cartpole.EnvParams):  # gymnax's own stores two derived parameters.
        derived = {
            "total_mass": params.masscart + params.masspole,
            "polemass_length": params.masspole * params.length,
        }
        params = params.replace(**{n: x for n, x in derived.items() if n not in changes})
    return params


def require_effect(env: Env, params: Any, name: str) -> None:
    """Refuse a parameter that no step reads, as its change would be labelled but never happen."""
    key = partial(jax.random.key, 0)

    def step(size: Array, state: Any, params: Any) -> Any:
        scaled = {name: Change(size, size, Selection.parse(None, "entry"))}
        action = env.action_space(params).sample(key())
        return env.step_env(key(), state, action, changed(params, scaled, jnp.bool_(True)))

    arguments = jax.eval_shape(lambda: (jnp.float32(1), env.reset(key(), params)[1], params))
    # `jit` drops the arguments on which no result depends.
    if 0 not in jax.export.export(jax.jit(step))(*arguments).module_kept_var_idx:
        hint = " Scenarios replace the instance's series; their split stress has surges."
        raise InputError(
            f"No step of {env.name} reads params.{name}, so it cannot change during an episode."
            + hint * (split_of(params) is not None)
        )
