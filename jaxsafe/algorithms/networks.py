"""The multilayer perceptron behind actors and critics."""

import math

from flax import linen as nn
from jaxtyping import Array, Float

from jaxsafe.core.structs import float_dtype


class MLP(nn.Module):
    """Tanh layers and a linear output, initialised orthogonally."""

    hidden: tuple[int, ...]
    outputs: int
    output_gain: float = 1.0

    @nn.compact
    def __call__(self, x: Float[Array, "... inputs"]) -> Float[Array, "... outputs"]:
        def dense(width: int, gain: float) -> nn.Dense:
            initial = nn.initializers.orthogonal(gain)
            return nn.Dense(width, kernel_init=initial, param_dtype=float_dtype())

        for width in self.hidden:
            x = nn.tanh(dense(width, math.sqrt(2))(x))
        return dense(self.outputs, self.output_gain)(x)
