"""Keeping a command that works on the CPU away from any accelerator.

JAX takes three quarters of a GPU's memory for its first array, and importing gymnax makes some.
So this is settled before JAX is loaded. Worker processes inherit it.
"""

import os
import sys
from collections.abc import Sequence
from itertools import pairwise


def use_cpu_alone() -> None:
    """A program that calls a command with JAX already loaded keeps its settings."""
    if "jax" not in sys.modules:
        os.environ["JAX_PLATFORMS"] = "cpu"


def heed_device_option(arguments: Sequence[str] | None) -> None:
    """`--import` loads the user's modules before the command's own options are read."""
    words = sys.argv[1:] if arguments is None else arguments
    parts = [part for word in words for part in word.split("=", 1)]
    asked = [value for option, value in pairwise(parts) if option == "--device"]
    if asked and asked[-1].partition(":")[0] == "cpu":
        use_cpu_alone()
