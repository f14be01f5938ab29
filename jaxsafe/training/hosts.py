"""Training on several hosts: the first process reads, writes and decides for all."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxsafe.core.errors import InputError, whole_number
from jaxsafe.core.runtime.devices import stop_caching
from jaxsafe.storage.files import stdout_to_stderr


def is_leader() -> bool:
    return jax.process_index() == 0


def by_leader(work: Callable[[], Any], like: Any = ()) -> Any:
    """What `work` gives in the first process, in all of them. `like` has its shapes and types.

    An error that stops the first process stops the others too, so that none waits for ever.
    """
    if jax.process_count() == 1:
        return work()
    result, failure = like, None
    if is_leader():
        try:
            result = work()
        except Exception as error:
            failure = error
    leaves, structure = jax.tree.flatten(like)
    sent = [np.int32(failure is not None), *(jax.tree.leaves(result) if leaves else ())]
    failed, *shared = multihost_utils.broadcast_one_to_all(list(map(np.asarray, sent)))
    if failed:
        raise failure or InputError("Process 0 has stopped; its output says why.")
    types = (np.asarray(leaf).dtype for leaf in leaves)
    return jax.tree.unflatten(structure, list(map(np.asarray, shared, types)))


def by_all(work: Callable[[], Any]) -> Any:
    """What `work` gives in this process. If it fails in any, it fails in all."""
    if jax.process_count() == 1:
        return work()
    result, failure = None, None
    try:
        result = work()
    except Exception as error:
        failure = error
    failed = multihost_utils.process_allgather(np.int32(failure is not None))
    if failed.any():
        raise failure or InputError(f"Process {failed.argmax()} has stopped; its output says why.")
    return result


def compile_alike() -> None:
    """On several hosts, have every process compile every program.

    Only process 0 writes JAX's cache, and on GPUs XLA shares out the tuning of a program among all
    processes. One that found its program in the cache would leave the others waiting for ever.
    """
    if jax.process_count() > 1:
        stop_caching()


@contextmanager
def connected(
    coordinator: str | None, processes: int | None, process_id: int | None
) -> Iterator[None]:
    """Join the other processes. "auto" lets JAX read the cluster's variables, as under Slurm."""
    if coordinator is None:
        if (processes, process_id) != (None, None):
            raise InputError("--processes and --process-id need --coordinator HOST:PORT.")
        yield
        return
    # Process 0 compiles some programs alone, so their tuning must not wait for the others.
    os.environ["XLA_FLAGS"] = f"--xla_gpu_shard_autotuning=false {os.environ.get('XLA_FLAGS', '')}"
    try:
        if coordinator == "auto":
            jax.distributed.initialize()
        else:
            if not coordinator.rpartition(":")[2].isdecimal():
                raise InputError(f"it takes HOST:PORT or auto, not {coordinator!r}")
            count = whole_number("--processes", processes)
            number = whole_number("--process-id", process_id, least=0, most=count - 1)
            jax.distributed.initialize(
                coordinator,
                count,
                number,
                cluster_detection_method="deactivate",
                # JAX would otherwise listen on every interface.
                coordinator_bind_address=coordinator,
            )
    except (ValueError, RuntimeError) as error:
        raise InputError(f"--coordinator: {str(error).removesuffix('.')}.") from None
    compile_alike()
    with stdout_to_stderr():  # The library behind CPU collectives prints.
        yield
