"""The hardware and software that a result was made with."""

import platform
import re
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jaxsafe


def machine() -> dict[str, Any]:
    """This opens JAX's device. `versions` and `processor` do not."""
    from jaxsafe.core.runtime.devices import find_device

    return {"versions": versions(), "device": find_device(None).device_kind, "host": processor()}


def processor() -> str:
    """The CPU's model, where the system tells it."""
    info = Path("/proc/cpuinfo")
    model = info.exists() and re.search(r"^model name\s*: (.+)$", info.read_text("utf-8"), re.M)
    return model[1] if model else platform.processor() or platform.machine()


def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("jax", "jaxlib", "flax", "optax", "gymnax")}
    return {"jaxsafe": jaxsafe.__version__, "python": platform.python_version(), **libraries}
