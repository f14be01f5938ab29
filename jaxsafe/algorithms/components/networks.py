"""The networks behind actors and critics: an MLP, after a user's Flax module if there is one."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, PRNGKeyArray

from jaxsafe.core.structs import PyTree, as_float, float_dtype

_POLAR_STEPS = 40


def orthogonal(
    gain: float, key: PRNGKeyArray, shape: Any, dtype: Any
) -> Float[Array, "rows columns"]:
    """`gain` times the polar factor of a normal matrix, by the Newton-Schulz iteration.

    Flax's own takes a QR factorisation. Batched over seeds, those can deadlock XLA's CPU threads.
    """

    def step(_: Array, tall: Array) -> Array:
        return 1.5 * tall - 0.5 * tall @ (tall.T @ tall)

    tall = jax.random.normal(key, sorted(shape, reverse=True), dtype)
    tall = jax.lax.fori_loop(0, _POLAR_STEPS, step, tall / jnp.sqrt(jnp.sum(tall**2)))
    return gain * (tall if shape[0] >= shape[1] else tall.T)


class MLP(nn.Module):
    """Hidden layers and a linear output, initialised orthogonally."""

    hidden: tuple[int, ...]
    outputs: int
    output_gain: float = 1.0
    activation: Callable[[Array], Array] = nn.tanh

    @nn.compact
    def __call__(self, x: Float[Array, "... inputs"]) -> Float[Array, "... outputs"]:
        def dense(width: int, gain: float) -> nn.Dense:
            return nn.Dense(width, kernel_init=partial(orthogonal, gain), param_dtype=float_dtype())

        for width in self.hidden:
            x = self.activation(dense(width, math.sqrt(2))(x))
        return dense(self.outputs, self.output_gain)(x)


class Network(NamedTuple):
    """`torso` on the first `torso_inputs` of a row, and `mlp` on its output and the rest."""

    mlp: MLP
    torso: nn.Module | None = None
    torso_inputs: int | None = None

    def init(self, key: PRNGKeyArray, inputs: int) -> dict[str, PyTree]:
        row, weights = as_float(jnp.zeros(inputs)), {}
        if self.torso is not None:
            key, torso_key = jax.random.split(key)
            weights = {"torso": self.torso.init(torso_key, row[: self.torso_inputs])["params"]}
        return weights | dict(self.mlp.init(key, self._encode(weights, row)))

    def __call__(
        self, weights: dict[str, PyTree], x: Float[Array, "... inputs"]
    ) -> Float[Array, "... outputs"]:
        return jnp.asarray(self.mlp.apply({"params": weights["params"]}, self._encode(weights, x)))

    def _encode(self, weights: dict[str, PyTree], x: Array) -> Array:
        if self.torso is None:
            return x
        apply = partial(self.torso.apply, {"params": weights["torso"]})
        features, rest = jnp.split(x, [self.torso_inputs or x.shape[-1]], axis=-1)
        encoded = jnp.vectorize(apply, signature="(i)->(o)")(features)
        return jnp.concatenate([as_float(encoded), rest], axis=-1)
