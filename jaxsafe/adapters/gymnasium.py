"""Any jaxsafe or gymnax environment as a Gymnasium one, single or batched."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import gymnasium
import jax
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from jaxsafe.adapters.cpu import device_scope, is_gymnasium_worker
from jaxsafe.adapters.hosted import MAX_LANES, RENDER_MODES, Hosted, reset_options, scenario_rows
from jaxsafe.adapters.lanes import Outcome
from jaxsafe.adapters.one_lane import OneLane
from jaxsafe.adapters.packing import only_lane
from jaxsafe.adapters.seeded_lanes import SeededLanes
from jaxsafe.core.env import Env
from jaxsafe.core.errors import InputError, suggestion, whole_number
from jaxsafe.core.runtime.forks import is_forked, refuse_fork
from jaxsafe.core.structs import PyTree

__all__ = ["GymnasiumEnv", "GymnasiumVectorEnv", "SafetyStep", "VectorSafetyStep"]

Info = dict[str, Any]
_DEFAULT_FPS = 30


def _metadata(env: Hosted) -> dict[str, Any]:
    fps = env._camera.frames_per_second(env.params) if env._camera else _DEFAULT_FPS
    return {"render_modes": RENDER_MODES, "render_fps": fps}


class GymnasiumEnv(Hosted, gymnasium.Env[Any, Any]):
    """What `gymnasium.make("jaxsafe/<id>")` returns. `info` holds "cost" and "costs".

    Args:
        env: An id, or an environment.
        params: Its parameters; by default its own.
        **settings: `render_mode`, `anomaly` (one to inject), `when_anomaly_starts`, and with an
            id whatever `jaxsafe.make` takes.
    """

    metadata = {"render_modes": RENDER_MODES, "render_fps": _DEFAULT_FPS}  # noqa: RUF012
    _lanes: OneLane
    _last_spaces: ClassVar[tuple[Any, ...]] = ()

    def __init__(self, env: str | Env, params: Any = None, **settings: Any) -> None:
        if is_forked() and is_gymnasium_worker() and self._last_spaces:
            # An error here would reach the user as a broken pipe. So the worker shows the spaces
            # that its parent saw, and leaves the refusal to `reset`, whose errors are passed on.
            (self.observation_space, self.action_space), self._camera = self._last_spaces, None
            return
        with device_scope(1):
            self._host(env, params, 1, **settings)
            self.observation_space, self.action_space = GymnasiumEnv._last_spaces = self._spaces()
            self.metadata = _metadata(self)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """`options={"scenario": ...}` replays a scenario of an operations problem."""
        super().reset(seed=seed)
        (scenario,) = reset_options(options, "scenario")
        return only_lane(self._begin(seed, scenario_rows(scenario, add_axis=True))), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        if self._camera:
            return tuple(only_lane(self._advance(np.asarray(action)[None])))
        self._require_reset("step")
        return self._lanes.step_unbatched(action)[:]

    def render(self) -> Any:
        frames = self._frames()
        return frames and frames[0]

    def __repr__(self) -> str:
        return f"<GymnasiumEnv of {repr(self.jax_env).removeprefix('<')}"


class GymnasiumVectorEnv(Hosted, VectorEnv[Any, Any, Any]):
    """What `gymnasium.make_vec("jaxsafe/<id>")` returns: all copies step in one compiled call.

    Args:
        env: An id, or an environment.
        params: Its parameters; by default its own.
        num_envs: The number of environment copies.
        autoreset_mode: "NextStep", which Gymnasium's vector wrappers expect, "SameStep" or
            "Disabled".
        max_episode_steps: A further time limit.
        **settings: As for `GymnasiumEnv`.
    """

    def __init__(
        self,
        env: str | Env,
        params: Any = None,
        *,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        **settings: Any,
    ) -> None:
        modes = {mode.value: mode for mode in AutoresetMode}
        name = str(getattr(autoreset_mode, "value", autoreset_mode))
        if name not in modes:
            raise InputError(f"No autoreset_mode is named {name!r}. {suggestion(name, modes)}")
        self.autoreset_mode = modes[name]
        self._limit = np.inf
        if max_episode_steps not in (None, -1):
            self._limit = whole_number("max_episode_steps", max_episode_steps)
        self.num_envs = whole_number("num_envs", num_envs, most=MAX_LANES)
        with device_scope(self.num_envs):
            self._host(env, params, self.num_envs, **settings)
            self.single_observation_space, self.single_action_space = self._spaces()
            self.metadata = _metadata(self) | {"autoreset_mode": self.autoreset_mode}
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._ended, self._lengths = np.zeros(self.num_envs, bool), np.zeros(self.num_envs, int)
        self._obs: PyTree = None

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Info | None = None
    ) -> tuple[Any, Info]:
        """Start episodes. The options are "reset_mask", and "scenarios" with a row per copy.

        With a list of seeds, each copy behaves like a single environment with its seed. A copy
        with the seed None continues to its next episode.
        """
        refuse_fork()
        listed, seed = (self._checked_seeds(seed), None) if _is_list(seed) else ({}, seed)
        shared: Any = seed
        super().reset(seed=shared)
        mask, scenarios = reset_options(options, "reset_mask", "scenarios")
        scenarios = scenario_rows(scenarios, add_axis=False)
        if any(x.shape[:1] != (self.num_envs,) for x in (scenarios or {}).values()):
            raise InputError(f"scenarios must have a row for each of the {self.num_envs} copies.")
        chosen = np.ones(self.num_envs, bool) if mask is None else np.array(mask, bool)
        if chosen.shape != (self.num_envs,):
            raise InputError(f"reset_mask has shape {chosen.shape}, not ({self.num_envs},).")
        if not chosen.all() and (seed is not None or self._obs is None):
            raise InputError("The first reset, and one with a seed, must include every copy.")
        if own := {lane: number for lane, number in listed.items() if chosen[lane]}:
            if not isinstance(self._lanes, SeededLanes):
                self._lanes = SeededLanes.of(self._lanes)
            if not self._lanes.has_started:
                self._begin(None, scenarios)
            self._lanes.reseed(own)
        return self._remember(self._restarted(self._obs, chosen, shared, scenarios)), {}

    def _checked_seeds(self, seeds: Any) -> dict[int, int]:
        if len(seeds) != self.num_envs:
            raise InputError(
                f"A list of seeds needs one for each of the {self.num_envs} copies, "
                f"but has {len(seeds)}."
            )
        for seed in seeds:
            if seed is not None and not (isinstance(seed, int | np.integer) and seed >= 0):
                raise InputError(f"Each seed must be None or a whole number from 0, not {seed!r}.")
        return {lane: int(seed) for lane, seed in enumerate(seeds) if seed is not None}

    def _remember(self, obs: PyTree) -> PyTree:
        """A partial reset returns these again, and the caller may write into what it is given."""
        self._obs = obs.copy() if isinstance(obs, np.ndarray) else jax.tree.map(np.copy, obs)
        return obs

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        if self.autoreset_mode is AutoresetMode.DISABLED and self._ended.any():
            raise gymnasium.error.ResetNeeded("Reset the copies that have ended, with reset_mask.")
        outcome, waiting = self._advance(actions), self._ended.copy()
        self._lengths += 1
        outcome.truncated[self._lengths >= self._limit] = True
        if waiting.any():
            outcome = self._without_step(outcome, waiting)
        obs, reward, terminated, truncated, entries = outcome
        self._ended = terminated | truncated
        info = _masked(entries, ~waiting)
        if self.autoreset_mode is AutoresetMode.SAME_STEP and self._ended.any():
            ended = self._ended.copy()
            final = {"final_obs": _rows(obs, ended), "final_info": _masked(entries, ended)}
            info |= final | {"_final_obs": ended, "_final_info": ended}
            obs = self._restarted(obs, ended)
        return self._remember(obs), reward, terminated, truncated, info

    def _without_step(self, outcome: Outcome, waiting: np.ndarray) -> Outcome:
        """Lanes that ended in the last step spend this one on their reset."""
        for entry in jax.tree.leaves(outcome[1:]):
            entry[waiting] = 0
        self._lanes.uncount_step(waiting)
        return outcome._replace(obs=self._restarted(outcome.obs, waiting))

    def _restarted(
        self, obs: PyTree, chosen: np.ndarray, seed: int | None = None, scenarios: Any = None
    ) -> PyTree:
        """`obs`, with new episodes in the chosen lanes."""
        starts = self._begin(seed, scenarios, chosen)
        self._ended[chosen], self._lengths[chosen] = False, 0
        if not chosen.all():
            for new, old in zip(jax.tree.leaves(starts), jax.tree.leaves(obs), strict=True):
                new[~chosen] = old[~chosen]
        return starts

    def render(self) -> Any:
        return self._frames()


def _is_list(seed: Any) -> bool:
    return isinstance(seed, list | tuple | range) or getattr(seed, "ndim", 0) > 0


def _masked(entries: Info, mask: np.ndarray) -> Info:
    """Gymnasium's layout: beside each entry, the lanes that it holds for."""
    values = {k: _masked(v, mask) if isinstance(v, dict) else v for k, v in entries.items()}
    return values | {f"_{name}": mask for name in entries}


def _rows(obs: PyTree, chosen: np.ndarray) -> np.ndarray:
    """Gymnasium's layout: an object for each chosen lane, and None for the others."""
    rows, (leaves, structure) = np.full(len(chosen), None), jax.tree.flatten(obs)
    lanes = zip(*(leaf[chosen] for leaf in leaves), strict=True)
    rows[chosen] = np.fromiter(map(partial(jax.tree.unflatten, structure), lanes), np.object_)
    return rows


class _SixValues:
    env: Any

    def step(self, action: Any) -> Any:
        """`obs, reward, cost, terminated, truncated, info`."""
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, reward, info["cost"], terminated, truncated, info

    @property
    def when_anomaly_starts(self) -> Any:
        return self.env.unwrapped.when_anomaly_starts

    @when_anomaly_starts.setter
    def when_anomaly_starts(self, step: int) -> None:
        self.env.unwrapped.when_anomaly_starts = step


class SafetyStep(_SixValues, gymnasium.Wrapper[Any, Any, Any, Any]):
    """Safety-Gymnasium's step, which returns the cost after the reward. Apply it last."""


class VectorSafetyStep(_SixValues, VectorWrapper):
    """`SafetyStep` for a vector environment."""
