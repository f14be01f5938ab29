"""Keeping a command that works on the CPU away from any accelerator.

JAX takes three quarters of a GPU's memory for its first array, and importing gymnax makes some.
So this is settled before JAX is loaded. Worker processes inherit it.
"""

import os
import sys


def use_cpu_alone() -> None:
    """A program that calls a command with JAX already loaded keeps its settings."""
    if "jax" not in sys.modules:
        os.environ["JAX_PLATFORMS"] = "cpu"
