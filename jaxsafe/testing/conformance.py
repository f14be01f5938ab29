"""`check_env`, which runs every check and reports all that fail."""

from collections.abc import Callable, Iterable
from typing import Any

from jaxsafe.core.env import Env
from jaxsafe.core.errors import InputError, suggestion, whole_number
from jaxsafe.testing import behaviour, tracing
from jaxsafe.testing.probe import Breach, Probe

#: The checks that `check_env` runs, by name.
CHECKS: dict[str, Callable[[Probe], None]] = {
    "one_trace": tracing.one_trace,
    "no_callbacks": tracing.no_callbacks,
    "dtypes": tracing.dtypes,
    "names": behaviour.names,
    "spaces": behaviour.spaces_hold,
    "mask": behaviour.action_mask,
    "costs": behaviour.costs,
    "vmap": behaviour.vmap_equals_single_lanes,
    "determinism": behaviour.determinism,
    "fresh_reset": behaviour.fresh_reset,
    "final_observation": behaviour.final_observation,
    "nan_action": behaviour.nan_action,
    "scenarios": behaviour.scenarios,
}


class ConformanceError(AssertionError):
    """An environment breaks the contract. `failures` maps each failed check to its cause."""

    def __init__(self, name: str, failures: dict[str, str]) -> None:
        checks: dict[str, list[str]] = {}
        for check, cause in failures.items():
            checks.setdefault(cause, []).append(check)
        # One crash can stop most checks, and would bury the one that names its cause.
        causes = sorted(checks, key=lambda cause: len(checks[cause]))
        lines = "".join(f"\n  {', '.join(checks[cause])}: {cause}" for cause in causes)
        super().__init__(f"{name} breaks the jaxsafe contract:{lines}")
        self.failures = failures


def check_env(
    env: Env,
    params: Any = None,
    *,
    seed: int = 0,
    max_steps: int = 5_000,
    checks: Iterable[str] | None = None,
) -> None:
    """Check an environment against the contract, by running eight copies for two episodes each.

    | Check | Passes when |
    |---|---|
    | `one_trace` | Later steps and new parameter values need no recompilation |
    | `no_callbacks` | Nothing calls back to the host |
    | `dtypes` | Reset and step return the same trees, shapes and dtypes, with x64 off and on |
    | `names` | Each entry and cost has one distinct name |
    | `spaces` | Observations, including final ones, lie inside the declared space |
    | `mask` | An action mask has one flag for each action, and always allows one |
    | `costs` | Costs are finite, non-negative scalars that sum to the total |
    | `vmap` | A copy behaves the same in a batch as alone |
    | `determinism` | The same key gives the same episode, even after recompiling |
    | `fresh_reset` | An automatic reset draws a new start, independent of the last episode |
    | `final_observation` | It is the observation that the step led to, before the reset |
    | `nan_action` | A NaN in a continuous action has a cost, and affects no other copy |
    | `scenarios` | `reset_to(sample_scenario(key))` equals `reset(key)` |

    Args:
        env: The environment.
        params: Its parameters; by default `env.default_params`.
        seed: Seed of the episodes and actions.
        max_steps: How long to wait for episodes to end.
        checks: Names from `CHECKS`; by default all.

    Raises:
        ConformanceError: Some check failed.
    """
    names = [checks] if isinstance(checks, str) else list(CHECKS if checks is None else checks)
    for name in names:
        if name not in CHECKS:
            raise InputError(f"No check is named {name!r}. {suggestion(name, CHECKS)}")
    params = env.default_params if params is None else params
    probe = Probe(env, params, seed, whole_number("max_steps", max_steps))
    failures, crash = {}, None
    for name in names:
        try:
            CHECKS[name](probe)
        except Breach as breach:
            failures[name] = str(breach)
        except Exception as error:  # The environment's own code failed; the other checks go on.
            first_line = str(error).partition("\n")[0]
            failures[name], crash = f"{type(error).__name__}: {first_line}", crash or error
    if failures:
        raise ConformanceError(env.name, failures) from crash
