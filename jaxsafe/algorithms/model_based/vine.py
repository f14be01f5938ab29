"""A policy gradient from replays alone, after the "vine" samples of Schulman et al. (2015).

It needs no gradient through the step, and it sees the cliffs that such a gradient misses, as where
a blend that is just off specification cannot be sold.
"""

from jaxsafe.algorithms.model_based.base import ModelBased, ModelBasedSettings
from jaxsafe.core.config import Positive


class Vine(ModelBased):
    class Settings(ModelBasedSettings):
        noise_start: Positive = 0.3
        """The standard deviation of the levels at the start, before their tanh."""
        noise_end: Positive = 0.02
        """The same at the end. It falls geometrically."""

    differentiates = False
