"""gymnax's spaces as Gymnasium's."""

from typing import Any

import gymnasium
import jax
import numpy as np
from gymnax.environments import spaces


class Box(gymnasium.spaces.Box):
    """A bounded box of floats. It draws what Gymnasium's does, whose `sample` outlasts a step."""

    def sample(self, mask: None = None, probability: None = None) -> np.ndarray:
        if mask is not None or probability is not None:
            return super().sample(mask, probability)
        low, share = np.asarray(self.low, float), self.np_random.random(self.shape)
        share *= np.asarray(self.high, float) - low
        share += low
        return share.astype(self.dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        """As Gymnasium's own, so that a model saved with its spaces opens without jaxsafe."""
        return gymnasium.spaces.Box, (self.low, self.high, self.shape, self.dtype), vars(self)


def to_gymnasium(space: spaces.Space) -> gymnasium.Space[Any]:
    """gymnax's own conversion warns about bounds, and gives float64 where JAX gives float32."""
    if isinstance(space, spaces.Dict):
        return gymnasium.spaces.Dict({k: to_gymnasium(part) for k, part in space.spaces.items()})
    if not isinstance(space, spaces.Box):
        return spaces.gymnax_space_to_gym_space(space)
    dtype, shape = jax.dtypes.canonicalize_dtype(space.dtype), tuple(map(int, space.shape))
    low, high = (np.full(shape, np.asarray(bound), dtype) for bound in (space.low, space.high))
    return gymnasium.spaces.Box(low, high, shape, dtype.type)


def quick_to_sample(space: gymnasium.Space[Any]) -> gymnasium.Space[Any]:
    """An equal space."""
    if (
        isinstance(space, gymnasium.spaces.Box)
        and space.low.dtype.kind == "f"
        and space.is_bounded()
    ):
        return Box(space.low, space.high, space.shape, space.low.dtype.type)
    return space
