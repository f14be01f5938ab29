"""Numbers as text, for the representations of results."""

from typing import Any

import jax
import numpy as np

_MOST_SHOWN = 8


def format_number(value: Any) -> str:
    """With at most two decimals. A small number is never rounded to 0."""
    if 0 < abs(value) < 0.1:
        return f"{value:.2g}"
    return f"{value:,.2f}".rstrip("0").rstrip(".")


def format_cost(cost: Any) -> str:
    """With two decimals, unless a violation would then read as none."""
    return f"{cost:.1g}" if 0 < cost < 0.005 else f"{cost:,.2f}"


def percent(share: Any) -> str:
    """Never rounded to all or none: one unsafe episode in 10,000 still shows."""
    if 0 < share < 1:
        return f"{min(max(float(share), 0.001), 0.999):.1%}".replace(".0%", "%")
    return f"{float(share):.0%}"


def csv_cell(value: Any) -> Any:
    """A spreadsheet must not take a user's text for a formula."""
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(tuple("=+-@")) else value
    return "" if value is None or np.isnan(value) else value


def spread(values: np.ndarray) -> str:
    """The mean and the standard deviation."""
    with np.errstate(invalid="ignore"):
        mean, deviation = values.mean(dtype=float), values.std(dtype=float)
    return format_number(mean) + (f" ± {format_number(deviation)}" if deviation > 0 else "")


def are_concrete(*leaves: Any) -> bool:
    """Whether these hold numbers to sum up. A pytree may also hold tracers, shapes or anything."""
    return all(
        isinstance(leaf, jax.Array | np.ndarray)
        and not isinstance(leaf, jax.core.Tracer)
        and leaf.ndim
        and leaf.size
        for leaf in leaves
    )


def outline(result: Any) -> str:
    """A result by its arrays' types alone."""

    def form(leaf: Any) -> Any:
        return f"{leaf.dtype}{list(leaf.shape)}" if hasattr(leaf, "dtype") else leaf

    members = (f"{name}={jax.tree.map(form, x)}" for name, x in vars(result).items())
    return f"{type(result).__name__}({', '.join(members)})"


def brief(value: Any) -> str:
    """A small array by its entries, and a larger one by its shape and range."""
    if isinstance(value, jax.core.Tracer) or not isinstance(value, jax.Array | np.ndarray):
        return repr(value)
    if jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        return f"{value.dtype}{list(value.shape)}"
    value = np.asarray(value)
    if value.ndim <= 1 and value.size <= _MOST_SHOWN:
        entries = ", ".join(str(entry).removesuffix(".0") for entry in value.ravel())
        return f"[{entries}]" if value.ndim else entries
    span = (
        f" from {brief(np.array(value.min()))} to {brief(np.array(value.max()))}"
        if value.size
        else ""
    )
    return f"{value.dtype}{list(value.shape)}{span}"


def listing(record: Any) -> str:
    """A line for each field of parameters or a state."""
    lines = (f"\n{name}: {brief(value)}" for name, value in vars(record).items())
    return f"<{type(record).__name__}" + "".join(lines).replace("\n", "\n  ") + ">"


def counted(shape: tuple[int, ...], noun: str) -> str:
    """Such as "1 step", or "5 x 256 episodes" for a batch."""
    return f"{' x '.join(f'{size:,}' for size in shape)} {noun}{'s' * (shape != (1,))}"
