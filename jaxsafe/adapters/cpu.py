"""Keeping a single environment off the accelerator.

JAX takes three quarters of a GPU's memory for the first array that it puts there. Importing gymnax
makes arrays, so the adapters import this module before anything that needs gymnax.
"""

import multiprocessing
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from importlib import import_module
from typing import Any

import jax
from jaxlib.xla_client import make_cpu_client

from jaxsafe.core.runtime.forks import refuse_fork


@cache
def synchronous_cpu() -> Any:
    """A CPU device that computes in the caller's thread, and leaves JAX's own as they are.

    Handing one lane's step to another thread or to an accelerator costs several times the step.
    """
    client: Any = make_cpu_client(asynchronous=False, num_devices=1)
    return client.devices()[0]


def device_scope(lanes: int) -> AbstractContextManager[Any]:
    """Where new arrays go: to the CPU for one lane, and to JAX's default device for several."""
    allowed = jax.config.values["jax_platforms"]
    has_cpu = not allowed or "cpu" in allowed.split(",")
    return jax.default_device("cpu") if lanes == 1 and has_cpu else nullcontext()


def is_gymnasium_worker() -> bool:
    return multiprocessing.current_process().name.startswith("Worker<")


refuse_fork()
# Even opening a GPU takes some of its memory, and Gymnasium's workers only step environments.
if is_gymnasium_worker():
    jax.config.update("jax_platforms", "cpu")
with device_scope(1):
    import_module("gymnax")
