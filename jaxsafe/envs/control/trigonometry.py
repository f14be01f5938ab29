"""Sine and cosine in plain arithmetic.

On a CPU, XLA calls the C library for each element of `jnp.sin`, once for every output that needs
it, and that keeps the whole surrounding loop from being vectorised.
"""

import math

import jax.numpy as jnp
from jaxtyping import Array, Float

# π/2 in three parts. The first two have so few bits that their multiples are exact in float32.
_HEAD = 201 / 2**7
_MIDDLE = round((math.pi / 2 - _HEAD) * 2**22) / 2**22
_TAIL = math.pi / 2 - _HEAD - _MIDDLE
# Taylor terms; the first one left out is below 2e-9 within ±π/4.
_TERMS = 5


def sin_cos(angle: Float[Array, "*shape"]) -> tuple[Float[Array, "*shape"], Float[Array, "*shape"]]:
    """Both functions, within 2e-7 in float32 for angles up to 1,000 rad."""
    if angle.dtype != jnp.float32:
        return jnp.sin(angle), jnp.cos(angle)
    quarters = jnp.floor(angle * (2 / math.pi) + 0.5)
    rest = angle - quarters * _HEAD - quarters * _MIDDLE - quarters * _TAIL
    sin, cos = rest * _series(rest**2, first_power=1), _series(rest**2, first_power=0)
    quadrant = quarters - 4 * jnp.floor(quarters / 4)
    odd = (quadrant == 1) | (quadrant == 3)
    sin, cos = jnp.where(odd, cos, sin), jnp.where(odd, -sin, cos)
    sign = jnp.where(quadrant >= 2, -1.0, 1.0)
    return sign * sin, sign * cos


def _series(square: Array, first_power: int) -> Array:
    total = jnp.zeros_like(square)
    for term in reversed(range(_TERMS + 1 - first_power)):
        total = total * square + (-1) ** term / math.factorial(2 * term + first_power)
    return total
