"""`Plan`, and the replay that every plan has been through."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from jaxsafe.core.env import Scenario
from jaxsafe.core.formatting import format_number
from jaxsafe.core.runtime.compiling import program
from jaxsafe.envs.operations.base import OperationsEnv

#: A plan this close to the bound counts as proven. Its margins take a small part of that.
PROVEN_GAP = 1e-3


def relative_gap(value: float, bound: float, floor: float = 0.0) -> float:
    """How far `value` is below `bound`, as a share of the bound, or of `floor` if that is more."""
    return (bound - value) / (max(abs(bound), floor) or 1.0) if np.isfinite(bound) else np.inf


@dataclass(frozen=True, repr=False)
class Plan:
    """The best safe plan that `solve` found for one scenario."""

    #: The return of `actions`, replayed in the environment.
    value: float
    #: No episode of zero cost returns more. Infinite if the solver ended without a bound.
    bound: float
    #: The cost of that replay: 0, or under published rules rounding that no margin could avoid.
    cost: float
    actions: Float[np.ndarray, "steps entries"]
    seconds: float
    #: A small return on this instance's scale, which `gap` divides by if the bound is nearer 0.
    floor: float = 0.0

    @property
    def gap(self) -> float:
        """How far the value may be from the optimum, as a share of the bound."""
        return relative_gap(self.value, self.bound, self.floor)

    @property
    def proven(self) -> bool:
        """Whether the value is within 0.1% of the bound."""
        return bool(self.gap <= PROVEN_GAP)

    def __repr__(self) -> str:
        verdict = "proven" if self.proven else "not proven"
        bound = f"bound {format_number(self.bound)}, gap {self.gap:.3%}"
        return (
            f"<Plan of {len(self.actions):,} steps: return {format_number(self.value)} at cost "
            f"{format_number(self.cost)}; "
            f"{bound if np.isfinite(self.bound) else 'no bound'}, {verdict}>"
        )


@program("env")
def replay(
    env: OperationsEnv, params: Any, scenario: Scenario, actions: Float[Array, "steps entries"]
) -> tuple[Float[Array, " steps"], Float[Array, " steps"]]:
    """The rewards and the costs of playing `actions` in `scenario`."""

    def step(state: Any, action: Array) -> tuple[Any, tuple[Array, Array]]:
        _, state, reward, _, info = env.step_env(jax.random.key(0), state, action, params)
        return state, (reward, info["cost"])

    return jax.lax.scan(step, env.reset_to(scenario, params)[1], actions)[1]
