"""A user's Flax module, as `network=` takes it: its contract, and how a run knows it again."""

import hashlib
import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from flax.errors import FlaxError

from jaxsafe.core.config import Config
from jaxsafe.core.errors import InputError
from jaxsafe.core.structs import PyTree, as_float

_PROBES = 4


def require_module(network: Any) -> None:
    if not isinstance(network, nn.Module):
        found = f"the class {network.__name__}" if isinstance(network, type) else f"{network!r:.60}"
        raise InputError(
            f"network must be an instance of a flax.linen.Module, such as MyNetwork(), not {found}."
        )


def checked_shapes(network: Any, features: int) -> PyTree:
    """The shapes of the module's parameters, if it keeps the contract."""
    require_module(network)
    row = jax.ShapeDtypeStruct((features,), as_float(0).dtype)
    contract = f"The network {type(network).__name__} must map one vector of {features} features"
    try:
        variables = jax.eval_shape(network.init, jax.random.key(0), row)
        output = jax.eval_shape(
            network.apply, {"params": variables.get("params", {})} | variables, row
        )
    except (FlaxError, TypeError, ValueError, IndexError) as error:
        raise InputError(
            f"{contract}, with no other argument or key. It raised: {error}"
        ) from error
    if set(variables) != {"params"}:
        raise InputError(
            f"{contract} with variables in 'params' alone, but has {sorted(variables)}. "
            "In place of BatchNorm, take LayerNorm."
        )
    is_array = isinstance(output, jax.ShapeDtypeStruct)
    if not (
        is_array and output.ndim == 1 and output.size and jnp.issubdtype(output.dtype, jnp.floating)
    ):
        found = (
            f"{output.dtype} of shape {output.shape}" if is_array else f"a {type(output).__name__}"
        )
        raise InputError(
            f"{contract} to one vector of floats, but gives {found}. The learner adds the layers "
            "for actions and values."
        )
    return variables["params"]


class Fingerprint(Config):
    """Tells modules apart by what they compute, since a run folder holds no code."""

    name: str
    """For messages only: a module can be renamed."""
    shapes: str
    """A digest of the parameters' names and shapes."""
    outputs: tuple[float, ...]
    """For fixed parameters and inputs. They show a change of activation or of wiring."""

    @classmethod
    def of(cls, network: nn.Module, features: int) -> Self:
        shapes = checked_shapes(network, features)
        listing = [(jax.tree_util.keystr(p), x.shape) for p, x in jax.tree.leaves_with_path(shapes)]
        draws = np.random.RandomState(0)  # Its stream, unlike JAX's, is the same in every release.

        def draw(shape: tuple[int, ...]) -> np.ndarray:
            return draws.normal(0, max(math.prod(shape[:-1]), 1) ** -0.5, shape)

        params = jax.tree.map(lambda x: draw(x.shape).astype(x.dtype), shapes)
        rows = as_float(2 * draws.normal(size=(_PROBES, features)))
        with jax.default_matmul_precision("highest"):
            apply = jax.jit(
                jax.vmap(lambda params, x: network.apply({"params": params}, x), (None, 0))
            )
            outputs = np.nan_to_num(np.asarray(apply(params, rows), float), posinf=0, neginf=0)
        return cls(
            name=type(network).__name__,
            shapes=hashlib.sha256(repr(listing).encode()).hexdigest()[:16],
            outputs=tuple(float(f"{x:.6g}") for x in outputs @ draw((outputs.shape[1], 1))[:, 0]),
        )

    def matches(self, other: Self | None) -> bool:
        """Up to the rounding of different devices."""
        if other is None or (self.shapes, len(self.outputs)) != (other.shapes, len(other.outputs)):
            return False
        return bool(math.dist(self.outputs, other.outputs) <= 1e-3 * math.hypot(*self.outputs))

    def mismatch(self, other: Self) -> str:
        """Why `other` cannot take weights that were trained with this one."""
        cause = "computes something else" if self.shapes == other.shapes else "has other parameters"
        return f"the run was trained with a network {self.name}, and this {other.name} {cause}."
