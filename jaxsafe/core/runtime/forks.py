"""Refusing work in a forked process, where JAX would wait for ever for its parent's threads."""

import os
import sys

from jaxsafe.core.errors import InputError

_has_lost_threads = False


def _after_fork() -> None:
    global _has_lost_threads
    # JAX's own way to ask takes a lock, which one of the lost threads may hold.
    _has_lost_threads = bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))


def is_forked() -> bool:
    """Whether this process is a fork of one in which JAX had started."""
    return _has_lost_threads


def refuse_fork() -> None:
    if _has_lost_threads:
        raise InputError(
            "This process was forked after JAX had started, and JAX does not survive a fork. "
            'Start workers with "spawn": vector_kwargs={"context": "spawn"} for make_vec, '
            'start_method="spawn" for SubprocVecEnv, or multiprocessing.get_context("spawn"). '
            "Or leave out make_vec's vectorization_mode, to step all lanes in one quicker call."
        )


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
