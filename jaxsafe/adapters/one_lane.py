"""A single lane on the CPU. Its step takes a microsecond, so all the time goes to calling it."""

import re
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array

from jaxsafe.adapters.cpu import device_scope, synchronous_cpu
from jaxsafe.adapters.lanes import HostLanes, Outcome
from jaxsafe.adapters.packing import only_lane
from jaxsafe.core.env import Env
from jaxsafe.core.runtime.devices import SMALL_KERNELS

# XLA reads a NumPy array in place if its address is a multiple of this.
_ALIGNMENT = 64
# What XLA cannot put into a kernel with other operations, or should leave to a library.
_UNFUSABLE = re.compile(
    r"stablehlo\.(custom_call|scatter|select_and_scatter|sort|fft|convolution|cholesky"
    r"|triangular_solve|rng\w*|dot\w*)\b|chlo\.top_k"
)


def _as_one_kernel(function: Callable[..., list[Array]], *arguments: Any) -> list[Array]:
    """Inside `jit`: `function(*arguments)`, with the mark that XLA gives to its own small loops.

    Otherwise the step is dozens of kernels, which XLA shares out among threads.
    """
    jitted, shapes = jax.jit(function), jax.eval_shape(lambda: arguments)
    first, *others = jitted(*arguments)
    with device_scope(1):
        text = jitted.trace(*shapes).lower(lowering_platforms=("cpu",)).as_text()
    if _UNFUSABLE.search(text):
        return [first, *others]
    return [set_xla_metadata(first, xla_cpu_small_call="true", inlineable="false"), *others]


class OneLane(HostLanes):
    """Keeps its carry, outcome and action in one NumPy array, which the step reads in place."""

    compiler_options = SMALL_KERNELS

    def __init__(self, env: Env, params: Any, count: int = 1) -> None:
        with device_scope(1):
            super().__init__(env, params, count)
        self._allocate()

    def _allocate(self) -> None:
        word, carried = self._carries.word, self._carries.words
        written = carried + self._outcomes.words
        size = (written + self._actions.size) * word.itemsize
        buffer = np.zeros(size + _ALIGNMENT, np.uint8)
        words = buffer[-buffer.ctypes.data % _ALIGNMENT :][:size].view(word)
        self._carried, self._outcome, action = np.split(words, [carried, written])
        self._written = words[:written].data.cast("B")
        self._action = self._as_action(action)
        self._read = self._outcomes.lane_reader(self._outcome)
        sent = jax.device_put(words, synchronous_cpu())
        self._input = sent if sent.unsafe_buffer_pointer() == words.ctypes.data else words

    def _as_action(self, words: Any) -> Any:
        is_float = self._actions.dtype.kind == "f"
        return words.view(self._actions.dtype if is_float else words.dtype).reshape(
            self._actions.shape[1:]
        )

    @property
    def _carry(self) -> list[Any] | None:
        return None if self._large is None else [self._carried.copy(), *self._large]

    @_carry.setter
    def _carry(self, buffers: list[Any] | None) -> None:
        #: The leaves of the carry that have arrays of their own.
        self._large: Any = None
        if buffers is not None:
            self._carried[:], *self._large = buffers

    def __deepcopy__(self, memo: Any) -> Self:
        clone = super().__deepcopy__(memo)
        clone._allocate()
        clone._carry = self._carry
        return clone

    @property
    def has_started(self) -> bool:
        return self._large is not None

    def step(self, actions: Any) -> Outcome:
        return self._fetched(self._take(self._checked(actions, self._actions.shape)[0]))

    def step_unbatched(self, action: Any) -> Outcome:
        """`step` without the lane's axis, and with Python numbers for scalars."""
        large = self._take(self._checked(action, self._action.shape))
        return self._read() if self._read else only_lane(self._fetched(large))

    def _take(self, action: np.ndarray) -> list[Array]:
        """Take a step, and return the large leaves of its outcome."""
        self._action[...] = action
        words, *large = self._step(self._input, *self._packed_params, *self._large)
        self._written[:] = memoryview(words).cast("B")
        self._large, large = large[: len(self._large)], large[len(self._large) :]
        return large

    def _fetched(self, large: list[Array]) -> Outcome:
        return self._outcomes.fetch([self._outcome, *large])

    def _packed_step(self, *arrays: Array) -> list[Array]:
        advance, cut = super()._packed_step, len(self._packed_params)

        def step(words: Array, *rest: Array) -> list[Array]:
            action = self._as_action(words[len(words) - self._actions.size :])
            carry = [words[: self._carries.words], *rest[cut:]]
            carry, outcome = advance(rest[:cut], carry, action[None].astype(self._actions.dtype))
            return [jnp.concatenate([carry[0], outcome[0]]), *carry[1:], *outcome[1:]]

        return _as_one_kernel(step, *arrays)
