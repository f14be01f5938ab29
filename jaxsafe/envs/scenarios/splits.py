"""The three splits, and the part of the parameters that says which episodes are drawn."""

from typing import Any

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from jaxsafe.core.errors import InputError, suggestion
from jaxsafe.core.structs import Scalar

SPLITS = ("train", "test", "stress")
STRESS = SPLITS.index("stress")


class Source(struct.PyTreeNode):
    """`params.scenarios`. It has the same shapes in every split."""

    #: An index into `SPLITS`.
    split: Int[Array, ""]
    #: Multiplies every variation and forecast error.
    spread: Scalar
    #: By series, a file's periods: the weeks of `train`, then of `test`, then of `stress`.
    tables: dict[str, Float[Array, "..."]]
    #: The first week of each split in those tables, and their end. None without a file.
    weeks: Int[Array, " 4"] | None


def split_number(split: str) -> Int[Array, ""]:
    if split not in SPLITS:
        raise InputError(f"No split is named {split!r}. {suggestion(str(split), SPLITS)}")
    return jnp.int32(SPLITS.index(split))


def split_of(params: Any) -> str | None:
    """The split that `params` draws from, or None without scenarios."""
    source = getattr(params, "scenarios", None)
    return SPLITS[int(source.split)] if isinstance(source, Source) else None


def with_split(params: Any, split: str) -> Any:
    """Return `params` set to the split "train", "test" or "stress". Nothing is recompiled."""
    if not isinstance(source := getattr(params, "scenarios", None), Source):
        raise InputError("These parameters have no splits. Give make scenarios=, as 'synthetic'.")
    return params.replace(scenarios=source.replace(split=split_number(split)))
