"""JAX's persistent cache of compiled programs, which the commands turn on."""

import os
import sys

from platformdirs import user_cache_path

MAX_BYTES = 2**29


def keep_programs() -> None:
    """Set defaults in the environment, which JAX reads when it is first imported.

    The user's own `JAX_COMPILATION_CACHE_DIR` or `JAX_ENABLE_COMPILATION_CACHE=0` wins. A program
    that calls a command with JAX already loaded keeps its settings.
    """
    if "jax" in sys.modules:
        return
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = user_cache_path("jaxsafe", appauthor=False) / "programs"
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError:
            return  # A home that cannot be written only costs time.
        if not os.access(folder, os.W_OK):
            return
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(MAX_BYTES))
    # The many small programs add up to seconds.
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
