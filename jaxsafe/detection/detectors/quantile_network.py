"""The recurrent implicit quantile network of Danesh and Fern (arXiv 2107.04982), and its loss."""

import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float

from jaxsafe.core.structs import float_dtype

_COSINES = 128


class QuantileNetwork(nn.Module):
    """Reads one input at a time, and gives any quantile of each sensor's next value."""

    width: int
    sensors: int
    recurrent: bool

    def setup(self) -> None:
        def dense(width: int) -> nn.Dense:
            uniform = nn.initializers.xavier_uniform()
            return nn.Dense(width, kernel_init=uniform, param_dtype=float_dtype())

        self.encoder, self.mixer, self.embedding = (dense(self.width) for _ in range(3))
        self.head = dense(self.sensors)
        if self.recurrent:
            # The default for the recurrent weights takes a QR factorisation, which can deadlock.
            first = nn.initializers.lecun_normal()
            self.cell = nn.GRUCell(
                self.width, recurrent_kernel_init=first, param_dtype=float_dtype()
            )

    def read(
        self, hidden: Float[Array, "*lanes width"], inputs: Array, mask: Array | float = 1.0
    ) -> tuple[Float[Array, "*lanes width"], Float[Array, "*lanes width"]]:
        """The next hidden state, and the features for `quantiles`. `mask` is dropout's mask."""
        encoded = nn.relu(self.encoder(inputs))
        if not self.recurrent:
            return hidden, nn.relu(self.mixer(encoded))
        hidden = self.cell(hidden, encoded)[0]
        return hidden, mask * hidden + nn.relu(self.mixer(mask * hidden))

    def embed(self, level: Float[Array, "*lanes"]) -> Float[Array, "*lanes width"]:
        # Damping the high frequencies keeps the quantiles from rippling with the level.
        waves = jnp.arange(_COSINES, dtype=level.dtype)
        cosines = jnp.cos(jnp.pi * level[..., None] * waves) / (1 + waves / 4)
        return nn.relu(self.embedding(cosines))

    def quantiles(self, features: Array, embedded: Array) -> Float[Array, "*lanes sensors"]:
        """One level serves all sensors."""
        return self.head(features * embedded)

    def __call__(self, hidden: Array, inputs: Array, level: Array) -> Array:
        return self.quantiles(self.read(hidden, inputs)[1], self.embed(level))


def quantile_loss(error: Array, level: Array, huber: float = 0.0) -> Array:
    """The pinball loss of `error` = truth - forecast, rounded off within `huber` of 0.

    Where errors are small beside `huber`, its minimum is an expectile and no quantile.
    """
    size = jnp.abs(error)
    if huber:
        size = jnp.where(size < huber, size**2 / (2 * huber), size - huber / 2)
    return jnp.abs(level - (error < 0)) * size
