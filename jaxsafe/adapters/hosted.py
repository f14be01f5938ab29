"""What the single and the vector Gymnasium environment share."""

import copy
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import gymnasium
import jax
import numpy as np

from jaxsafe.adapters.cpu import device_scope
from jaxsafe.adapters.lanes import HostLanes, Outcome
from jaxsafe.adapters.one_lane import OneLane
from jaxsafe.adapters.spaces import quick_to_sample, to_gymnasium
from jaxsafe.anomalies.anomaly import Anomaly
from jaxsafe.anomalies.injection import NEVER, FaultyState, Injected, inject
from jaxsafe.core.env import Env, cost_names
from jaxsafe.core.errors import InputError, suggestion, whole_number
from jaxsafe.core.registry import make
from jaxsafe.core.runtime.forks import refuse_fork
from jaxsafe.core.shield import without_shield
from jaxsafe.core.structs import PyTree
from jaxsafe.core.wrappers import require_scenarios

if TYPE_CHECKING:
    from jaxsafe.pictures.filming import Camera

RENDER_MODES = ["rgb_array"]
MAX_LANES = 2**20


class Hosted:
    """Holds the environment copies, their parameters, their seed and the anomaly's onset."""

    np_random: Any

    def _host(
        self,
        env: str | Env,
        params: Any,
        count: int,
        *,
        render_mode: str | None = None,
        anomaly: Anomaly | None = None,
        when_anomaly_starts: int | None = None,
        **settings: Any,
    ) -> None:
        refuse_fork()
        if render_mode not in (None, *RENDER_MODES):
            raise InputError(f"render_mode is 'rgb_array' or None, not {render_mode!r}.")
        if isinstance(env, str):
            env, made = make(env, **settings)
            params = made if params is None else params
        elif settings:
            raise InputError(f"{', '.join(settings)} can only be given with an id.")
        params = env.default_params if params is None else params
        if anomaly is not None:
            env, params = inject(env, params, anomaly)
        self._lanes = (OneLane if count == 1 else HostLanes)(env, params, count)
        #: The functional environment, for `rollout`, `solve` and the rest.
        self.jax_env: Env = env
        self.cost_names = cost_names(env)
        self.render_mode = render_mode
        self._camera: Camera | None = None
        if render_mode is not None:
            from jaxsafe.pictures import filming  # Loads Matplotlib.

            self._camera = filming.Camera(env, count)
        if when_anomaly_starts is not None:
            self.when_anomaly_starts = when_anomaly_starts

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        refuse_fork()
        clone = memo[id(self)] = object.__new__(type(self))
        with device_scope(self._lanes.count):
            vars(clone).update(copy.deepcopy(vars(self), memo))
        return clone

    def _spaces(self) -> tuple[gymnasium.Space[Any], gymnasium.Space[Any]]:
        env, params = self.jax_env, self.params
        actions = to_gymnasium(env.action_space(params))
        return to_gymnasium(env.observation_space(params)), quick_to_sample(actions)

    @property
    def params(self) -> Any:
        """The parameters. New ones apply from the next step, without recompiling."""
        return self._lanes.params

    @params.setter
    def params(self, params: Any) -> None:
        refuse_fork()
        self._lanes.params = params

    @property
    def when_anomaly_starts(self) -> int | tuple[int, int] | None:
        """The last nominal step, or the range that it is drawn from; None without an anomaly."""
        if not isinstance(without_shield(self.jax_env), Injected):
            return None
        onset = self.params.anomaly.onset
        first, last = int(np.asarray(onset.first).min()), int(np.asarray(onset.last).max())
        return first if first == last else (first, last)

    @when_anomaly_starts.setter
    def when_anomaly_starts(self, step: int) -> None:
        if not isinstance(without_shield(self.jax_env), Injected):
            raise InputError(
                f"{self.jax_env.name} has no anomaly to start. Take an id such as "
                "'jaxsafe/AcrobotMod-v1', or pass anomaly= to gymnasium.make."
            )
        anomaly, step = self.params.anomaly, whole_number("when_anomaly_starts", step, least=0)
        onset = jax.tree.map(lambda old: np.full_like(old, step), anomaly.onset)
        self.params = self.params.replace(anomaly=anomaly.replace(onset=onset))
        if self._lanes.has_started:
            state: FaultyState = self._lanes.state
            onsets = np.where(state.onset == NEVER, NEVER, step).astype(np.int32)
            self._lanes.state = state.replace(onset=onsets)

    def scenario(self, lane: int = 0) -> dict[str, Any]:
        """Return the current episode's scenario in an operations problem, for `jaxsafe.solve`."""
        require_scenarios(self.jax_env)
        self._require_reset("asking for the scenario")
        return self._lanes.scenario(lane)

    def _begin(self, seed: int | None, scenarios: Any, chosen: np.ndarray | None = None) -> PyTree:
        """Start episodes in the chosen lanes, by default all."""
        refuse_fork()
        lanes = self._lanes
        chosen = np.ones(lanes.count, bool) if chosen is None else chosen
        if seed is None and lanes.has_started:
            obs = lanes.restart(chosen, scenarios)
        else:
            obs = lanes.seed(
                int(self.np_random.integers(2**63)) if seed is None else seed, scenarios
            )
        if self._camera:
            self._camera.begin(chosen, lanes.state, obs)
        return obs

    def _advance(self, actions: Any) -> Outcome:
        self._require_reset("step")
        outcome = self._lanes.step(actions)
        if self._camera:
            self._camera.add(self._lanes.state, np.array(actions), outcome)
        return outcome

    def _frames(self) -> tuple[np.ndarray, ...] | None:
        if self._camera is None:
            gymnasium.logger.warn("render gives nothing without render_mode='rgb_array'.")
            return None
        self._require_reset("render")
        with device_scope(self._lanes.count):
            return self._camera.frames(self.params)

    def _require_reset(self, method: str) -> None:
        refuse_fork()
        if not self._lanes.has_started:
            raise gymnasium.error.ResetNeeded(f"Call reset before {method}.")


def reset_options(options: Mapping[str, Any] | None, *known: str) -> list[Any]:
    """The value of each known option, or None."""
    for name in set(options or ()) - set(known):
        raise InputError(f"reset has no option {name!r}. {suggestion(str(name), known)}")
    return [(options or {}).get(name) for name in known]


def scenario_rows(scenario: Any, *, add_axis: bool) -> dict[str, np.ndarray] | None:
    """A copy of a scenario option, with a row for each lane."""
    if scenario is None:
        return None
    if not isinstance(scenario, Mapping):
        raise InputError("A scenario is a dictionary of arrays, as from sample_scenario.")
    return {name: np.array(x)[None] if add_axis else np.array(x) for name, x in scenario.items()}
