"""Choosing the device to run on."""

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
