"""SafeOR-Gym's entry points."""

import sys
from importlib import import_module
from typing import Any

import numpy as np

from jaxsafe.adapters.cmdp import TorchLanes
from jaxsafe.core.config import ConfigSource
from jaxsafe.solver.solve import require_solvable, solve


class SafeOREnv(TorchLanes):
    """One environment as SafeOR-Gym has it. The trainer adds the reset and the time limit."""

    need_auto_reset_wrapper = True
    need_time_limit_wrapper = True

    def __init__(self, env_id: str, device: Any = "cpu", **settings: Any) -> None:
        super().__init__(env_id, 1, device, autoreset_mode="Disabled", **settings)

    @property
    def rules(self) -> str:
        """The name of the rules that it runs under."""
        return str(self.lanes.jax_env.spec.rules)

    def step(self, action: Any) -> tuple[Any, ...]:
        """`obs, reward, cost, terminated, truncated` as float32 tensors, and an empty `info`."""
        return *map(self._tensor, self._step(action)[:5]), {}


def safeor_make(
    env_id: str,
    config_file: ConfigSource | None = None,
    *,
    rules: str | None = None,
    **settings: Any,
) -> SafeOREnv:
    """One environment with torch tensors, as SafeOR-Gym's function of this name returns it.

    Args:
        env_id: One of `list_envs()`.
        config_file: A JSON file or a dictionary; by default the bundled instance.
        rules: By default "published", which gives SafeOR-Gym's numbers, and says so on standard
            error. The result's `rules` names them too.
        **settings: `device` for the tensors, and whatever `gymnasium.make` takes for our ids.
    """
    if "omnisafe" in sys.modules:  # Makes the result an instance of its CMDP.
        import_module("jaxsafe.adapters.omnisafe")
    env = SafeOREnv(env_id, config=config_file, rules=rules or "published", **settings)
    if rules is None and env.lanes.jax_env.spec.has_rules:
        print(
            f"{env_id} runs under published rules, which give SafeOR-Gym's numbers. "
            'Only rules="corrected" makes an episode of zero cost a feasible plan.',
            file=sys.stderr,
        )
    return env


def optimal_simulation_actions(env: SafeOREnv, solver: Any = None, **limits: Any) -> np.ndarray:
    """The best safe plan, `[T, action size]`, for the episode that `env.reset` last began.

    Args:
        env: From `safeor_make`. Where nothing is random it need not have been reset.
        solver: Has no effect: the solver is HiGHS.
        **limits: `time_limit`, `gap` and `progress`, as for `jaxsafe.solve`.
    """
    lanes = env.lanes
    require_solvable(lanes.jax_env)
    scenario = lanes.scenario(0) if lanes.jax_env.is_random(lanes.params) else None
    return solve(lanes.jax_env, lanes.params, scenario, **limits).actions
