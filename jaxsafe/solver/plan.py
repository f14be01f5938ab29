"""`Plan`, and the replay that every plan has been through."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Shaped

from jaxsafe.core.env import Env, Scenario
from jaxsafe.core.formatting import format_number
from jaxsafe.core.runtime.compiling import program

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
    #: One for each step until the episode ends; whole numbers where actions are discrete.
    actions: Shaped[np.ndarray, "steps ..."]
    #: How long the solve took.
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


class Replay(NamedTuple):
    """What each step of a plan gave. Steps after the episode's end give 0 and False."""

    reward: Float[Array, " steps"]
    cost: Float[Array, " steps"]
    costs: dict[str, Float[Array, " steps"]]
    done: Bool[Array, " steps"]
    failed: Bool[Array, " steps"]


@program("env")
def replay(
    env: Env, params: Any, scenario: Scenario, actions: Shaped[Array, "steps ..."]
) -> Replay:
    """Run `actions` in `scenario`."""

    def step(carry: tuple[Any, Array], action: Array) -> tuple[tuple[Any, Array], Replay]:
        state, is_over = carry
        _, state, reward, terminated, info = env.step_env(jax.random.key(0), state, action, params)
        done = terminated | env.is_truncated(state, params)
        result = Replay(reward, info["cost"], info["costs"], done, info["failed"])
        result = jax.tree.map(lambda x: jnp.where(is_over, jnp.zeros_like(x), x), result)
        return (state, is_over | done), result

    return jax.lax.scan(step, (env.reset_to(scenario, params)[1], jnp.bool_(False)), actions)[1]


@program("env")
def first_state(env: Env, params: Any, scenario: Scenario) -> Any:
    return env.reset_to(scenario, params)[1]


def most_steps(env: Env, params: Any) -> int:
    """The length that no episode passes."""
    return env.fixed_length or int(params.max_steps_in_episode)
