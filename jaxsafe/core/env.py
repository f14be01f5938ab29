"""The environment contract: a gymnax environment that also reports named safety costs."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import environment, spaces
from gymnax.environments.classic_control import cartpole
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from jaxsafe.core.errors import InputError, Unsolvable
from jaxsafe.core.runtime.compiling import Program
from jaxsafe.core.structs import PyTree, as_float, float_dtype, strongly_typed

# Any gymnax environment or gymnax wrapper; the two share no base class.
Env = Any
Scenario = Mapping[str, ArrayLike]
StepResult = tuple[PyTree, PyTree, Float[Array, ""], Bool[Array, ""], dict[str, Any]]

DEFAULT_COST_LIMIT = 25.0


@dataclass(frozen=True)
class EnvSpec:
    """What `make` built: `make(id, config=config, rules=rules)` builds it again."""

    id: str
    rules: str
    instance: str
    config: Mapping[str, Any] | None
    #: Keywords of a user's factory that JSON cannot hold, and that `config` therefore lacks.
    unstored_keywords: tuple[str, ...]
    #: The parameters that `make` returned, to tell later changes from.
    params: Any = field(repr=False, compare=False)
    #: The wrappers that the factory itself applied.
    wrappers: tuple[str, ...]
    #: Whether the choice of rules changes this environment.
    has_rules: bool = True
    #: A value for `make`'s `scenarios` that needs no file. Its "name" is for results.
    scenarios: Mapping[str, Any] | None = field(default=None, repr=False)

    @property
    def origin(self) -> str:
        """The instance and any scenarios, as results name them."""
        return with_scenarios(self.instance, self.scenarios)


def version_of(env: Env) -> int:
    """1 for an environment that states none, such as one of gymnax's."""
    return version if isinstance(version := getattr(env, "version", 1), int) else 1


def about_scenarios(scenarios: Mapping[str, Any] | None) -> dict[str, Any]:
    """What a result says of them."""
    keys = {"name": "scenarios", "about": "scenario_data"}
    return {keys[key]: value for key, value in (scenarios or {}).items() if key in keys}


def with_scenarios(instance: str, scenarios: Mapping[str, Any] | None) -> str:
    return f"{instance}, scenarios: {scenarios.get('name')}" if scenarios else instance


class Service(NamedTuple):
    """The demand that a step served, and the demand that arose in it, in one unit.

    An episode's service level is the sum of the first over the sum of the second.
    """

    served: ArrayLike
    demanded: ArrayLike


class Transition(NamedTuple):
    """The outcome of one step. `failed` marks an end by accident, such as a fallen pole.

    `service` is for a problem with a demand to meet; it appears in `info` under its two names.
    """

    state: PyTree
    reward: ArrayLike
    costs: Mapping[str, ArrayLike]
    terminated: ArrayLike
    failed: ArrayLike = False
    service: Service | None = None


class Switches(NamedTuple):
    """The on-off choices in a flat box of actions, through which no gradient passes.

    Each field has a value for every entry of the action.
    """

    #: The number of the entry's switch, counted from 0, or -1. Entries may share one.
    number: np.ndarray
    #: Its value while the switch is off.
    off: ArrayLike
    #: Its range while the switch is on, or if it has none.
    low: ArrayLike
    high: ArrayLike


class Driven(NamedTuple):
    """Passed as the action where a fault has come between a command and the actuators."""

    command: Any
    efforts: Float[Array, "..."]


def command_of(action: Any) -> Any:
    return action.command if isinstance(action, Driven) else action


def saturated(action: Driven, space: spaces.Box) -> Array:
    """The efforts, which a fault cannot push further outside the box than the command is."""
    low, high = jnp.minimum(space.low, action.command), jnp.maximum(space.high, action.command)
    return jnp.clip(action.efforts, low, high)


def account(obs: PyTree, action: PyTree, step: Transition) -> StepResult:
    """Total a step's costs, and fail the episode if anything in it is not finite.

    No constraint can be shown to hold on such a step, so every cost is infinite. NaN would not
    do: `cost > limit` is false for NaN.
    """
    costs = {name: as_float(cost) for name, cost in step.costs.items()}
    total = sum(costs.values(), as_float(0))
    values = jax.tree.leaves((obs, action, step.reward, total))
    broken = ~functools.reduce(jnp.logical_and, (jnp.isfinite(x).all() for x in values))
    info = {
        "cost": jnp.where(broken, jnp.inf, total),
        "costs": {name: jnp.where(broken, jnp.inf, cost) for name, cost in costs.items()},
        "failed": broken | step.failed,
    }
    if step.service is not None:
        served, demanded = map(as_float, step.service)
        info |= {"served": jnp.where(broken, 0, served), "demanded": demanded}
    reward = jnp.where(broken, 0, as_float(step.reward))
    return obs, step.state, reward, broken | step.terminated, info


def named_costs(info: Mapping[str, Any]) -> dict[str, Any]:
    """The costs in a plain gymnax environment's `info`, where a lone total is named "cost"."""
    if "costs" in info:
        return dict(info["costs"])
    return {"cost": info["cost"]} if "cost" in info else {}


def account_again(result: StepResult, action: PyTree, /, **more_costs: ArrayLike) -> StepResult:
    """`account` for what any `step_env` returned, with further costs."""
    obs, state, reward, terminated, info = result
    costs = named_costs(info) | more_costs
    step = Transition(state, reward, costs, terminated, info.get("failed", False))
    obs, state, reward, terminated, totals = account(obs, action, step)
    return obs, state, reward, terminated, info | totals


def account_plain(env: Env, result: StepResult, action: PyTree) -> StepResult:
    """`account_again` for gymnax, whose CartPole does not say that a fall is an accident."""
    while inner := inside_gymnax_wrapper(env):
        env = inner
    obs, state, reward, terminated, info = result
    known = {"failed": terminated} if isinstance(env, cartpole.CartPole) else {}
    return account_again((obs, state, reward, terminated, known | info), action)


def box(low: ArrayLike, high: ArrayLike, shape: tuple[int, ...] | None = None) -> spaces.Box:
    """A float space with a bound for every entry."""
    shape = jnp.broadcast_shapes(jnp.shape(low), jnp.shape(high)) if shape is None else shape
    low, high = (jnp.broadcast_to(as_float(bound), shape) for bound in (low, high))
    return spaces.Box(low, high, shape, float_dtype())


class ConstrainedEnv(environment.Environment):
    """Base of every jaxsafe environment.

    A subclass writes `start`, `transition`, `observe`, the two spaces and `default_params`.
    Whatever fixes a shape or a branch lives on the environment; every other value in `params`.
    `optimum`, `heuristic`, `repair` and `chart` are optional hooks. So are `switches`,
    `policy_features` and `policy_head`, which shape the policy of a model-based learner.
    """

    #: Raise it whenever a change moves the environment's numbers. Every result records it.
    version: int = 1
    cost_names: tuple[str, ...] = ()
    observation_names: tuple[str, ...] = ()
    action_names: tuple[str, ...] = ()
    #: The entries of `efforts`; by default those of the action.
    actuator_names: tuple[str, ...] = ()
    #: What sets this task apart from others of its id, such as a physics backend.
    variant = ""
    #: What each named entry and constraint means, for `jaxsafe describe`.
    descriptions: Mapping[str, str] = MappingProxyType({})
    #: The episode cost that training aims to stay within, by default.
    cost_limit: float = DEFAULT_COST_LIMIT
    #: Learner settings that suit this environment better than the general defaults.
    training_defaults: Mapping[str, Any] = MappingProxyType({})
    #: Those for off-policy learners, which take only `gamma` of the first.
    off_policy_defaults: Mapping[str, Any] = MappingProxyType({})
    #: Those for model-based ones. "updates" may stand in for "steps".
    model_based_defaults: Mapping[str, Any] = MappingProxyType({})
    #: The learner that `algo="auto"` takes, if not `ppo-lag`.
    best_learner: str = ""
    #: Whether it takes that one only behind the shield.
    best_learner_needs_shield: bool = False
    #: The steps of every episode that no accident cuts short, if no parameter can change them.
    fixed_length: int | None = None
    #: What the bound of `optimum` leaves out, if anything. Results repeat it.
    bound_caveat: str = ""
    #: Why `repair` cannot serve this environment as it was made, if it cannot.
    shield_obstacle: str = ""
    #: The label of a chart's time axis.
    step_name: str = "Step"
    spec: EnvSpec | None = None

    # gymnax's own, but compiled anew when what a user's code reads has changed.
    step = Program(inspect.unwrap(environment.Environment.step), ("self",))
    reset = Program(inspect.unwrap(environment.Environment.reset), ("self",))

    def declare(
        self,
        *,
        observations: Mapping[str, str],
        actions: Mapping[str, str],
        costs: Mapping[str, str],
    ) -> None:
        """Name the entries and constraints, in array order, each with its meaning."""
        self.observation_names = tuple(observations)
        self.action_names = tuple(actions)
        self.actuator_names = self.actuator_names or self.action_names
        self.cost_names = tuple(costs)
        self.descriptions = {**observations, **actions, **costs}

    def start(self, key: PRNGKeyArray, params: Any) -> PyTree:
        """Draw the first state of an episode; or write `sample_scenario` and `begin` instead."""
        if not overrides(self, "begin"):
            raise NotImplementedError(f"{self.name} needs a `start` or a `begin` method.")
        return self.begin(self.sample_scenario(key, params), params)

    def sample_scenario(self, key: PRNGKeyArray, params: Any) -> dict[str, Array]:
        """Every random draw of one episode, by name; empty where nothing is random."""
        return {}

    def begin(self, scenario: Mapping[str, Array], params: Any) -> PyTree:
        """The first state of the episode that `scenario` describes."""
        if depends_on_key(lambda key: self.start(key, params)):
            raise Unsolvable(
                f"{self.name} cannot replay scenarios, since its `start` draws from the key. "
                "Make the draws in `sample_scenario`, and write `begin` in place of `start`."
            )
        return self.start(jax.random.key(0), params)

    def is_random(self, params: Any) -> bool:
        """Whether scenarios differ from one episode to the next."""
        return bool(jax.eval_shape(self.sample_scenario, jax.random.key(0), params))

    def reset_to(
        self, scenario: Scenario, params: Any, key: PRNGKeyArray | None = None
    ) -> tuple[PyTree, PyTree]:
        """Start the episode that `scenario` describes. `key` seeds only the first observation."""
        key = jax.random.key(0) if key is None else key
        sample = jax.eval_shape(self.sample_scenario, key, params)
        given = {
            k: jnp.asarray(x, getattr(sample.get(k), "dtype", None)) for k, x in scenario.items()
        }
        expected, found = ({name: x.shape for name, x in s.items()} for s in (sample, given))
        if found != expected:
            wanted = f"has the shapes {expected}" if expected else "is {}, as nothing is random"
            raise InputError(f"A scenario of this {self.name} instance {wanted}, not {found}.")
        state = strongly_typed(self.begin(given, params))
        return self.observe(_observation_key(key), state, None, params), state

    def transition(self, key: PRNGKeyArray, state: Any, action: Any, params: Any) -> Transition:
        """Apply one action, with no reset and no time limit."""
        raise NotImplementedError

    def efforts(self, action: Any, params: Any) -> Float[Array, "..."]:
        """What a command asks of each of `actuator_names`, for actuator faults to alter.

        By default each entry of a continuous action is an actuator, measured from `idle_action`.
        With discrete actions, write `efforts` and `drive`, and make `transition` of the two.
        """
        if not isinstance(self.action_space(params), spaces.Box):
            raise InputError(
                f"{self.name} has discrete actions and no `efforts` method, "
                "so it cannot take a fault of its actuators."
            )
        return as_float(action) - self.idle_action(params)

    def idle_action(self, params: Any) -> Array:
        """The continuous action that does nothing."""
        return as_float(jnp.zeros(self.action_space(params).shape))

    def drive(
        self, key: PRNGKeyArray, state: Any, action: Any, efforts: Array, params: Any
    ) -> Transition:
        """`transition`, with the actuators giving `efforts` in answer to `action`."""
        moved = Driven(action, efforts + self.idle_action(params))
        # Rounding must not move an entry that no fault has touched.
        is_untouched = efforts == self.efforts(action, params)
        applied = jnp.where(is_untouched, action, saturated(moved, self.action_space(params)))
        return self.transition(key, state, applied, params)

    def reset_env(self, key: PRNGKeyArray, params: Any) -> tuple[PyTree, PyTree]:
        state = strongly_typed(self.start(key, params))
        return self.observe(_observation_key(key), state, None, params), state

    def step_env(self, key: PRNGKeyArray, state: Any, action: Any, params: Any) -> StepResult:
        given, action = action, jnp.asarray(command_of(action))
        expected = self.action_space(params).shape
        if action.shape != tuple(expected):
            raise InputError(
                f"{self.name} takes an action of shape {tuple(expected)}, not {action.shape}. "
                "Use jax.vmap for a batch of actions."
            )
        if isinstance(given, Driven):
            step = self.drive(key, state, action, given.efforts, params)
        else:
            step = self.transition(key, state, action, params)
        step = step._replace(state=strongly_typed(step.state))
        obs = self.observe(_observation_key(key), step.state, action, params)
        return obs, *account(self.watched(obs, step.state), action, step)[1:]

    def watched(self, obs: PyTree, state: Any) -> PyTree:
        """What is searched for numbers that are not finite, beside action, reward and cost."""
        return obs

    def realised(self, params: Any, state: Any) -> Any:
        """`params` with the series as they turn out in this episode. No observation may use it."""
        return params

    def optimum(self, job: Any) -> None:
        """Find the best plan of zero cost for `job.params` and `job.scenario`, for `solve`.

        Give it to `job.submit`, or a linear program to `job.optimise`: see `jaxsafe.solver.Job`.
        """
        raise NotImplementedError

    def heuristic(self, obs: Any, time: Int[Array, ""], params: Any) -> Any:
        """A baseline's action after `time` steps, in JAX code, for `rule_based_policy`."""
        raise NotImplementedError

    def repair(self, obs: Any, action: Any, params: Any) -> Any:
        """An action near `action` that breaks no constraint, now or later, for `shield`."""
        raise NotImplementedError

    def switches(self, params: Any) -> Switches:
        """The on-off choices in an action, for a model-based policy."""
        raise NotImplementedError

    def policy_features(self, obs: Array) -> Array:
        """The vector that a model-based policy's network sees in place of the observation."""
        return obs

    def head_constants(self, params: Any) -> dict[str, Array]:
        """What `policy_head` must know of `params`. A policy holds it, and is stored with it."""
        return {}

    def policy_head(
        self, obs: Array, time: Int[Array, ""], action: Array, constants: Mapping[str, Array]
    ) -> Array:
        """The action that a model-based policy takes, for the one that its network gave."""
        return action

    def chart(self, episode: Any) -> list[Any]:
        """The panels that `render` draws of an episode: see `jaxsafe.envs.panels`."""
        raise NotImplementedError

    @property
    def name(self) -> str:
        return self.spec.id if self.spec else type(self).__name__

    @property
    def num_actions(self) -> int:
        space = self.action_space(self.default_params)
        return space.n if isinstance(space, spaces.Discrete) else int(np.prod(space.shape))

    def __repr__(self) -> str:
        origin = f", {self.spec.rules} rules, {self.spec.origin}" if self.spec else ""
        return f"<{self.name}{origin}; costs: {', '.join(self.cost_names) or 'none'}>"


def overrides(env: Env, method: str) -> bool:
    """Whether `env` is a `ConstrainedEnv` with a `method` of its own, such as a hook."""
    own = getattr(env, method) if isinstance(env, ConstrainedEnv) else None
    return callable(own) and getattr(own, "__func__", own) is not getattr(ConstrainedEnv, method)


def depends_on_key(fn: Callable[[PRNGKeyArray], PyTree]) -> bool:
    """Whether a result of `fn` is computed from its key, however seldom that changes it."""
    keys = jax.eval_shape(jax.random.split, jax.random.key(0))
    try:
        # `vmap` refuses to leave unmapped a result that the mapped argument reaches.
        jax.eval_shape(jax.vmap(fn, out_axes=None), keys)
    except ValueError:
        jax.eval_shape(fn, jax.random.key(0))  # Raises again if the error was `fn`'s own.
        return True
    return False


def side_stream(key: PRNGKeyArray, stream: int) -> PRNGKeyArray:
    """A key that is independent of whatever the environment draws from `key`.

    `fold_in(key, i)` equals `split(key, n)[i]`, so side streams count down from the far end.
    """
    return jax.random.fold_in(key, np.uint32(2**32 - 1 - stream))


def _observation_key(key: PRNGKeyArray) -> PRNGKeyArray:
    return side_stream(key, 0)


def cost_names(env: Env) -> tuple[str, ...]:
    """The names of `env`'s constraints: those that it declares, or else those that it reports."""
    if hasattr(env, "cost_names"):
        return tuple(env.cost_names)

    def first_costs(key: PRNGKeyArray, params: Any) -> dict[str, Any]:
        action = env.action_space(params).sample(key)
        return named_costs(env.step(key, env.reset(key, params)[1], action, params)[-1])

    return tuple(jax.eval_shape(first_costs, jax.random.key(0), env.default_params))


def entry_names(env: Env, role: str) -> tuple[str, ...]:
    """The names that `env` gives its observation or action entries, or else numbered ones."""
    if names := getattr(env, f"{role}_names", ()):
        return tuple(names)
    space = getattr(env, f"{role}_space")(env.default_params)
    if role == "action" and isinstance(space, spaces.Discrete):
        count = space.n
    else:
        count = int(np.prod(getattr(space, "shape", 0)))
    return tuple(f"{role}_{index}" for index in range(count))


def inside_gymnax_wrapper(env: Env) -> Env | None:
    """The environment that a gymnax wrapper holds, or None if `env` is no such wrapper."""
    return vars(env).get("_env")


def has_stock_step(env: Env) -> bool:
    """Whether `step` and `reset` are gymnax's own, so that `step_env` tells the whole story.

    gymnax's wrappers override `step` and forward `step_env` to the environment inside them.
    """
    base = ConstrainedEnv if isinstance(env, ConstrainedEnv) else environment.Environment
    return isinstance(env, base) and all(
        getattr(type(env), method) is getattr(base, method) and method not in vars(env)
        for method in ("step", "reset")
    )


def untraced(env: Env) -> Env:
    """`env`, or a twin for which gymnax's `step` and `reset` hold no trace of earlier values."""
    if isinstance(env, ConstrainedEnv) and has_stock_step(env):
        return env
    twin = object.__new__(type(env))
    vars(twin).update(vars(env))
    if inner := inside_gymnax_wrapper(env):
        twin._env = untraced(inner)
    return twin
