"""What SafeOR-Gym's environment and OmniSafe's share: torch tensors, and totals to log."""

import sys
from collections import deque
from collections.abc import Mapping
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from jaxsafe.adapters.gymnasium import GymnasiumVectorEnv
from jaxsafe.core.errors import InputError


def optional(package: str, advice: str) -> ModuleType:
    """A package that jaxsafe does not depend on."""
    try:
        return import_module(package)
    except ImportError as error:
        raise MissingPackage(f"{package} cannot be imported ({error}). {advice}") from error


class MissingPackage(InputError, ImportError):
    """Names what to install."""


class TorchLanes:
    """A constrained environment in OmniSafe's terms. With one lane, nothing has a batch axis."""

    def __init__(self, env_id: str, num_envs: int, device: Any, **settings: Any) -> None:
        self._device = self._torch.device(device)
        #: Has `jax_env` and `params`.
        self.lanes = GymnasiumVectorEnv(env_id, num_envs=num_envs, **settings)
        self._action_space: Any = self.lanes.single_action_space
        self._observation_space: Any = self.lanes.single_observation_space
        self._num_envs, self._metadata = self.lanes.num_envs, self.lanes.metadata
        self._columns = [f"Costs/{name}" for name in self.lanes.cost_names]
        self._totals = np.zeros((self._num_envs, len(self._columns)))
        # The totals of the episodes that ended in the last step, in the order of their lanes.
        self._finished: deque[np.ndarray] = deque()
        self._seed: int | None = None

    @property
    def _torch(self) -> Any:
        """No attribute, since a module cannot be copied or pickled."""
        return sys.modules.get("torch") or optional("torch", "Install it with: pip install torch")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {repr(self.lanes.jax_env).removeprefix('<')}"

    @property
    def action_space(self) -> Any:
        return self._action_space

    @property
    def observation_space(self) -> Any:
        return self._observation_space

    @property
    def num_envs(self) -> int:
        return self._num_envs

    @property
    def metadata(self) -> dict[str, Any]:
        return self._metadata

    @property
    def max_episode_steps(self) -> int:
        return int(self.lanes.params.max_steps_in_episode)

    @property
    def env_spec_log(self) -> dict[str, float]:
        """Each constraint's total: of the next episode to log, or else so far in the first lane."""
        totals = self._finished[0] if self._finished else self._totals[0]
        return dict(zip(self._columns, totals.tolist(), strict=True))

    def spec_log(self, logger: Any) -> None:
        """Store one episode's totals, and let them go."""
        logger.store(self.env_spec_log)
        if self._finished:
            self._finished.popleft()
        else:
            self._totals[0] = 0

    def set_seed(self, seed: int) -> None:
        """Seed the next reset. Later ones go on from there."""
        self._seed = seed
        self._action_space.seed(seed)

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        seed, self._seed = self._seed if seed is None else seed, None
        self._totals[:] = 0
        obs, info = self.lanes.reset(seed=None if seed is None else int(seed), options=options)
        return self._tensor(obs), info

    def sample_action(self) -> Any:
        return self._tensor(np.stack([self._action_space.sample() for _ in self._totals]))

    def render(self) -> Any:
        """The first lane, as an RGB array. It takes `render_mode="rgb_array"`."""
        frames = self.lanes.render()
        return frames and frames[0]

    def save(self) -> dict[str, Any]:
        """OmniSafe's checkpoints need nothing of ours."""
        return {}

    def close(self) -> None:
        self.lanes.close()

    def _step(self, action: Any) -> tuple[Any, Any, Any, Any, Any, Mapping[str, Any]]:
        """The six values, in NumPy and with a batch axis."""
        is_tensor = isinstance(action, self._torch.Tensor)
        action = np.asarray(action.detach().cpu() if is_tensor else action)
        obs, reward, terminated, truncated, info = self.lanes.step(
            action[None] if self._num_envs == 1 else action
        )
        for column, name in enumerate(self.lanes.cost_names):
            self._totals[:, column] += info["costs"][name]
        ended = terminated | truncated
        self._finished = deque(self._totals[ended])
        self._totals[ended] = 0
        return obs, reward, info["cost"], terminated, truncated, info

    def _tensor(self, rows: np.ndarray, dtype: type = np.float32) -> Any:
        values: Any = np.asarray(rows[0] if self._num_envs == 1 else rows, dtype)
        return self._torch.from_numpy(values).to(self._device)
