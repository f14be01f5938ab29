"""Compiling for an NVIDIA H100 without one, and counting what a program would launch.

XLA's GPU compiler needs only a description of the card. Nothing runs, so there are no times.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import jax
from jax.experimental import topologies

from jaxsafe import InputError

CARD = "NVIDIA H100 80GB HBM3"
_KIB, _MIB, _GIB = 2**10, 2**20, 2**30
# The SXM model, of compute capability 9.0, under the names of XLA's GpuDeviceInfoProto.
_FACTS = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "device_memory_size": 80 * _GIB,
    "memory_bandwidth": 3_350 * 10**9,
    "l2_cache_size": 50 * _MIB,
    "shared_memory_per_core": 228 * _KIB,
    "shared_memory_per_block_optin": 227 * _KIB,
    "shared_memory_per_block": 48 * _KIB,
    "registers_per_core_limit": 2**16,
    "registers_per_block_limit": 2**16,
    "threads_per_core_limit": 2_048,
    "threads_per_block_limit": 1_024,
    "threads_per_warp": 32,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
}
# Tuning a matrix product would run it, so each is one call of cuBLAS.
_WITHOUT_A_CARD: dict[str, Any] = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False}
# These only name or regroup arrays that exist.
_NO_KERNEL = {
    *("parameter", "constant", "bitcast", "tuple", "get-tuple-element"),
    *("opt-barrier", "after-all", "add-dependency"),
}
_INSTRUCTION = re.compile(r"\s+(?:ROOT )?%\S+ = .*?[\]})] (?P<operation>[a-z][\w-]*)\(")


@dataclass
class Launches:
    """What one call launches. Copies count as kernels."""

    kernels: int = 0
    #: Branches, each of which waits for the host. The kernels of all their sides are counted.
    branches: int = 0
    #: Loops whose length depends on data. Each round waits for the host, and launches this much.
    open_loops: list["Launches"] = field(default_factory=list)

    @property
    def waits(self) -> int:
        """At least this many: a loop that is never entered still asks once."""
        return self.branches + len(self.open_loops)

    def add(self, other: "Launches", times: int = 1) -> None:
        self.kernels += times * other.kernels
        self.branches += times * other.branches
        self.open_loops += times * other.open_loops


@cache
def card() -> Any:
    """A device that can be compiled for, and not run on."""
    fields = " ".join(f"{name}: {value}" for name, value in _FACTS.items())
    description = f"""
        platform_name: "CUDA"
        device_description_str: "{CARD}"
        gpu_device_info {{ {fields} cuda_compute_capability {{ major: 9 }} }}
        runtime_version {{ major: 12 minor: 9 }}
        dnn_version_info {{ major: 9 minor: 7 }}
    """
    jax.devices()  # JAX loads its plugins with its first backend.
    try:
        host = topologies.get_topology_desc("", "cuda", target_config=description, topology="1x1x1")
    except RuntimeError as error:
        raise InputError(
            'Counting launches needs XLA\'s GPU compiler: pip install ".[launches]", and without '
            f"CUDA set JAX_PLATFORMS=cpu. ({error})"
        ) from None
    return host.devices[0]


def compiled_text(function: Callable[..., Any], *arguments: Any) -> str:
    """The optimised HLO of `function`. Only the shapes of `arguments` matter."""
    on_card = jax.sharding.SingleDeviceSharding(card())
    shapes = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=on_card),
        jax.eval_shape(lambda *given: given, *arguments),
    )
    return jax.jit(function).lower(*shapes).compile(_WITHOUT_A_CARD).as_text() or ""


def count(hlo: str) -> Launches:
    """From the text of a compiled program."""
    bodies: dict[str, list[str]] = {}
    for line in hlo.splitlines():
        if heading := re.match(r"(ENTRY )?%(\S+) .*\{$", line):
            body = bodies["ENTRY" if heading[1] else heading[2]] = []
        elif bodies and _INSTRUCTION.match(line):
            body.append(line)

    def within(name: str) -> Launches:
        total = Launches()
        for line in bodies[name]:
            operation = _INSTRUCTION.match(line)["operation"]  # type: ignore[index]
            if operation == "while":
                one_round = within(*re.findall(r"body=%([\w.-]+)", line))
                if rounds := re.search(r'"known_trip_count":\{"n":"(\d+)"', line):
                    total.add(one_round, int(rounds[1]))
                else:
                    one_round.add(within(*re.findall(r"condition=%([\w.-]+)", line)))
                    total.open_loops.append(one_round)
            elif operation == "conditional":
                total.branches += 1
                for sides in re.findall(r"_computations?=(\{.*?\}|\S+)", line):
                    for side in re.findall(r"%([\w.-]+)", sides):
                        total.add(within(side))
            elif operation == "call":
                total.add(within(*re.findall(r"to_apply=%([\w.-]+)", line)))
            elif operation not in _NO_KERNEL and not operation.endswith("-done"):
                total.kernels += 1
        return total

    return within("ENTRY")
