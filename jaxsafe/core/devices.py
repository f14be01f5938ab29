"""Choosing the device to run on, and keeping room for programs on it."""

import gc
from pathlib import Path

import jax

from jaxsafe.core.errors import InputError, suggestion

_EXTRAS = {"cpu": None, "gpu": "cuda", "tpu": "tpu"}


def find_device(kind: str | None) -> jax.Device:
    """The first device of a kind, or JAX's default one. Never falls back to another kind."""
    if kind is None:
        return next(iter(jax.numpy.zeros(()).devices()))
    if kind not in _EXTRAS:
        raise InputError(f"No device is named {kind!r}. {suggestion(kind, _EXTRAS)}")
    try:
        return jax.devices(kind)[0]
    except RuntimeError:
        extra = _EXTRAS[kind]
        install = (
            f' If there is one, run pip install ".[{extra}]" in the checkout.' if extra else ""
        )
        raise InputError(f"JAX finds no {kind.upper()} on this machine.{install}") from None


def release_programs() -> None:
    """Forget compiled programs, if they have taken half of the mappings that Linux allows.

    XLA crashes when they run out, which takes some dozens of different trainings in a process.
    """
    limit, used = Path("/proc/sys/vm/max_map_count"), Path("/proc/self/maps")
    if limit.exists() and used.read_bytes().count(b"\n") > int(limit.read_text()) / 2:
        jax.clear_caches()
        gc.collect()
