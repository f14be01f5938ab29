"""`mpc_policy`: model predictive control (MPC), which re-solves at every step."""

import hashlib
import time
from collections import OrderedDict
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, PRNGKeyArray
from rich.console import Console

from jaxsafe.core.env import Env
from jaxsafe.core.errors import InputError, Unsolvable, whole_number
from jaxsafe.core.policy import Policy, box_bounds
from jaxsafe.core.runtime.callbacks import HostFunction
from jaxsafe.core.stepping import ACTING
from jaxsafe.core.structs import as_float, strongly_typed
from jaxsafe.core.wrappers import core_of, unwrapped
from jaxsafe.solver.heuristics import HeuristicPolicy
from jaxsafe.solver.job import Decoder, Job, margin_worth, on_host, require_limits
from jaxsafe.solver.model import Linear, Model, Outcome

DEFAULT_SECONDS = 10.0
DEFAULT_GAP = 5e-3
_MOST_REMEMBERED = 100_000
_SECONDS_BETWEEN_LINES = 10
# The time for fitting margins round a solution.
_MARGIN_SECONDS = 5.0


class Replanning(Job):
    """A job that starts in mid-episode. It runs inside a compiled loop, so it replays nothing."""

    def __init__(
        self, params: Any, scenario: Any, state: Any, steps: int, seconds: float, gap: float
    ) -> None:
        self.params, self.scenario, self.state, self.horizon = params, scenario, state, steps
        self._started, self._seconds, self.gap = time.monotonic(), seconds, gap
        self.value, self.floor = -np.inf, 0.0
        #: The first action of the best plan.
        self.action: np.ndarray | None = None

    @property
    def finished(self) -> bool:
        return self.action is not None

    def optimise(
        self,
        model: Model,
        objective: Linear,
        decode: Decoder | None,
        *,
        seconds: float = np.inf,
        **_: Any,
    ) -> Outcome:
        model.set_objective(objective)
        outcome = model.solve(min(seconds, self.seconds_left), self.gap)
        if decode is None or outcome.values is None:
            return outcome
        if (value := float(outcome.read(objective).sum())) > self.value:
            model.fix_integers(outcome.values)
            for units in (1, 0):
                model.want_margins(units, margin_worth(model, value))
                if (eased := model.solve(_MARGIN_SECONDS, self.gap)).values is not None:
                    break
            self.value = value
            self.action = decode((outcome if eased.values is None else eased).read)[0]
        return outcome


class Controller:
    """The part on the host. It calls no JAX, which could wait for the loop that waits for it."""

    def __init__(
        self, env: Any, params: Any, lookahead: int, seconds: float, gap: float, progress: bool
    ) -> None:
        self._env, self.settings = env, (lookahead, seconds, gap)
        self._params, self._own = jax.tree.map(on_host, (params, env.own_series(params)))
        self._remembered: OrderedDict[bytes, tuple[np.ndarray | None, bool, float]] = OrderedDict()
        self._progress, self._unreported = progress, 0.0
        #: The decisions that were asked for, and the time that each took when it was solved.
        self.decisions, self.seconds = 0, 0.0
        #: Those for which it found no plan over its whole lookahead.
        self.fallbacks = 0

    def __call__(self, shapes: Any, states: Any, windows: Any, actions: np.ndarray) -> np.ndarray:
        """`actions` are the heuristic's, and stay where there is no plan."""
        for lane in range(len(actions)):
            situation = jax.tree.map(lambda x, lane=lane: on_host(x[lane]), (states, windows))
            leaves = jax.tree.leaves(situation)
            if situation[0].time >= self._env.horizon or not all(map(_is_finite, leaves)):
                continue
            digest = hashlib.blake2b(b"".join(x.tobytes() for x in leaves)).digest()
            if digest not in self._remembered:
                started = time.perf_counter()
                self._remembered[digest] = *self._decide(*situation), time.perf_counter() - started
                self._unreported += self._remembered[digest][2]
            action, is_whole, seconds = self._remembered[digest]
            if len(self._remembered) > _MOST_REMEMBERED:
                self._remembered.popitem(last=False)
            actions[lane] = actions[lane] if action is None else action
            self.decisions, self.seconds = self.decisions + 1, self.seconds + seconds
            self.fallbacks += not is_whole
            self._report(int(situation[0].time), lane, len(actions))
        return actions

    def _decide(self, state: Any, windows: Any) -> tuple[np.ndarray | None, bool]:
        """The action, and whether it took no second try: without a plan, it looks half as far."""
        env, (lookahead, seconds, gap), now = self._env, self.settings, int(state.time)
        steps = whole = min(lookahead, env.horizon - now)
        while steps:
            params, scenario = env.expected(self._params, self._own, windows, now, steps)
            job = Replanning(params, scenario, state, steps, seconds, gap)
            try:
                env.replan(job)
            except OverflowError:  # A failed sensor can read anything.
                break
            if job.action is not None:
                return job.action, steps == whole
            steps //= 2
        return None, False

    def _report(self, step: int, lane: int, lanes: int) -> None:
        if self._progress and self._unreported > _SECONDS_BETWEEN_LINES:
            self._unreported = 0
            where = f", episode {lane + 1:,} of {lanes:,}" * (lanes > 1)
            Console(stderr=True).out(
                f"MPC is at step {step + 1} of {self._env.horizon}{where}; "
                f"{self.seconds / self.decisions:.2g} s a decision",
                highlight=False,
            )


def _is_finite(array: np.ndarray) -> bool:
    return bool(np.isfinite(array).all())


class MpcPolicy(Policy):
    """Its memory is the state as it believes it: what it saw, carried forward by what it did."""

    env: Any = struct.field(pytree_node=False)
    params: Any
    function: HostFunction = struct.field(pytree_node=False)

    @property
    def controller(self) -> Controller:
        assert isinstance(self.function.function, Controller)
        return self.function.function

    def init(self, key: PRNGKeyArray) -> Any:
        # The draws in it are not the episode's: `read` and the windows replace all that is used.
        return self.env.start(jax.random.key(0), self._nominal)

    @property
    def _nominal(self) -> Any:
        return self.params.replace(scenarios=None)

    def __call__(self, key: PRNGKeyArray, memory: Any, obs: Any) -> tuple[Array, Any]:
        if stepper := ACTING.get():
            stepper.calls_host = True
        env, params = self.env, self.params
        state, windows = env.read(memory, as_float(obs), params)
        fallback = HeuristicPolicy(env, params)(key, state.time, obs)[0]
        shape = jax.ShapeDtypeStruct(fallback.shape, fallback.dtype)
        action = self.function(shape, state, windows, fallback)
        action = jnp.clip(action, *box_bounds(env.action_space(params)))
        after = strongly_typed(env.transition(key, state, action, self._nominal).state)
        # What `read` added for the solver alone is not carried.
        return action, after.replace(**{k: None for k, x in vars(memory).items() if x is None})


def mpc_policy(
    env: Env,
    params: Any,
    *,
    lookahead: int | None = None,
    time_limit: float = DEFAULT_SECONDS,
    gap: float = DEFAULT_GAP,
    progress: bool = True,
) -> MpcPolicy:
    """Model predictive control (MPC) for an operations problem, under corrected rules.

    At each step it solves the problem from the state and the forecasts in its observation, and
    takes the first action. So it knows what a policy can know, and sensor faults reach it. Where
    it finds no safe plan, even for one step, it takes the heuristic's action.

    Args:
        env: An operations problem, with or without scenarios and faults.
        params: Its parameters, as numbers: this policy cannot be made under `jit` or `vmap`.
        lookahead: The steps to plan. By default up to 48, and fewer where solving is slow.
        time_limit: Seconds after which a solve gives its best plan so far.
        gap: A solve stops this close to its bound, as a share of it.
        progress: Write a line to standard error every ten seconds.
    """
    core, params = core_of(env), unwrapped(env, params)
    if not hasattr(type(core), "replan"):
        raise Unsolvable(
            f"{env.name} has no MPC policy. Only the operations problems have one, "
            "and not inside a gymnax wrapper."
        )
    if core.rules != "corrected":
        raise Unsolvable(
            "MPC needs the corrected rules: under the published ones, "
            "observations do not show the state or the coming period."
        )
    if any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(params)):
        raise InputError("mpc_policy solves on the host, so make it outside jit and vmap.")
    require_limits(time_limit, gap)
    steps = core.lookahead if lookahead is None else whole_number("lookahead", lookahead)
    Model()  # A missing solver is reported now, not from inside a loop.
    controller = Controller(core, params, steps, time_limit, gap, progress)
    return MpcPolicy(core, params, HostFunction(controller))
