"""How long a short training job compiles, with an empty cache and then with a full one."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

JOB = ("train", "SupplyChain-v0", "--algo", "auto", "--scenarios", "synthetic", "--faults")
_EVENTS = {
    "/jax/core/compile/backend_compile_duration": "compile_seconds",
    "/jax/core/compile/jaxpr_to_mlir_module_duration": "lowering_seconds",
}


def both_runs(device: str) -> list[dict[str, Any]]:
    """Each is a process of its own. Reading a program from the cache counts as compiling."""
    runs = []
    with tempfile.TemporaryDirectory() as folder:
        variables = os.environ | {
            "JAX_COMPILATION_CACHE_DIR": str(Path(folder, "programs")),
            "JAX_ENABLE_COMPILATION_CACHE": "1",
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # This process holds the device too.
        }
        for run in ("first", "second"):
            command = [sys.executable, __file__, *JOB, "--device", device, "--out", run]
            started = time.perf_counter()
            done = subprocess.run(command, cwd=folder, env=variables, capture_output=True)
            if done.returncode:
                raise RuntimeError(done.stderr.decode(errors="replace"))
            seconds = {"run": run, "seconds": time.perf_counter() - started}
            runs.append(seconds | json.loads(done.stdout.splitlines()[-1]))
    return runs


def _run_and_count() -> None:
    from jaxsafe.cli import app
    from jaxsafe.cli.caching import enable_cache

    enable_cache()
    from jax import monitoring

    totals: Any = Counter()
    monitoring.register_event_duration_secs_listener(
        lambda event, duration_secs, **_: totals.update({event: duration_secs})
    )
    app(sys.argv[1:], standalone_mode=False)
    print(json.dumps({name: totals[event] for event, name in _EVENTS.items()}))


if __name__ == "__main__":
    _run_and_count()
