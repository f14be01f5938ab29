"""Choosing the device to run on, and keeping room for programs on it."""

import gc
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental.compilation_cache import compilation_cache
from jax.extend.core import get_opaque_trace_state

from jaxsafe.core.errors import InputError, suggestion

_EXTRAS = {"cpu": None, "gpu": "cuda", "tpu": "tpu"}
#: Compiler options for a CPU program of many small kernels. Splitting a kernel among threads,
#: handing a short sum to the YNNPACK library, and running kernels side by side each cost more than
#: the kernel itself. JAX takes options only for the outermost `jit`.
SMALL_KERNELS: dict[str, Any] = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}


def find_device(kind: str | None) -> jax.Device:
    """This process's first device of a kind, or JAX's default one. Never one of another kind."""
    if kind is None:
        return next(iter(jnp.zeros(()).devices()))
    if kind not in _EXTRAS:
        raise InputError(f"No device is named {kind!r}. {suggestion(kind, _EXTRAS)}")
    try:
        return jax.local_devices(backend=kind)[0]
    except RuntimeError:
        extra = _EXTRAS[kind]
        install = (
            f' If there is one, run pip install ".[{extra}]" in the checkout.' if extra else ""
        )
        raise InputError(f"JAX finds no {kind.upper()} on this machine.{install}") from None


def sole_cpu(arguments: Any) -> jax.Device | None:
    """The device that holds all of `arguments`, if it is a CPU and nothing is being traced."""
    tracing = get_opaque_trace_state()
    with jax.core.eval_context():
        if tracing != get_opaque_trace_state():
            return None
    arrays = [leaf for leaf in jax.tree.leaves(arguments) if isinstance(leaf, jax.Array)]
    device, *others = {device for array in arrays for device in array.devices()}
    return device if device.platform == "cpu" and not others else None


def stop_caching() -> None:
    """Turn off JAX's persistent cache of compiled programs."""
    jax.config.update("jax_enable_compilation_cache", False)
    compilation_cache.reset_cache()  # JAX reads that flag at its first compile, during imports.


def release_programs() -> None:
    """Forget compiled programs, if they have taken half of the mappings that Linux allows.

    XLA crashes when they run out, which takes some dozens of different trainings in a process.
    """
    limit, used = Path("/proc/sys/vm/max_map_count"), Path("/proc/self/maps")
    if limit.exists() and used.read_bytes().count(b"\n") > int(limit.read_text()) / 2:
        jax.clear_caches()
        gc.collect()
