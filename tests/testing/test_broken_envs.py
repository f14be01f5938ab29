"""Each check of the conformance suite fails on an environment that is broken in its way."""

import itertools

import jax
import jax.numpy as jnp
import pytest
from flax import struct
from gymnax.environments import spaces
from toys import Walk, WalkParams, WalkState

from jaxsafe.core.masks import masked_space
from jaxsafe.testing import CHECKS, ConformanceError, check_env

BROKEN = []


def breaks(check, message):
    def add(kind):
        BROKEN.append(pytest.param(kind, check, message, id=kind.__name__))
        return kind

    return add


class Tampered(Walk):
    """Lets a subclass change what `step_env` returns."""

    def step_env(self, key, state, action, params):
        names = ("obs", "state", "reward", "terminated", "info")
        result = dict(zip(names, super().step_env(key, state, action, params), strict=True))
        return tuple((result | self.tamper(action=action, **result)).values())


def with_costs(info, **costs):
    costs = info["costs"] | costs
    return {"info": info | {"costs": costs, "cost": sum(costs.values())}}


@breaks("one_trace", "wall is a static field")
class StaticFigure(Walk):
    class Params(WalkParams):
        wall: float = struct.field(pytree_node=False)

    default_params = Params(wall=2.0, max_steps_in_episode=6)


@breaks("one_trace", "TracerBoolConversionError")
class BranchesOnAFigure(Walk):
    def transition(self, key, state, action, params):
        return super().transition(key, state, action if params.wall > 0 else -action, params)


@breaks("one_trace", "retraces")
class WeakFirstState(Walk):
    def reset(self, key, params):
        obs, state = super().reset(key, params)
        return obs, state.replace(time=jnp.asarray(0))


@breaks("no_callbacks", "pure_callback")
class CallsTheHost(Tampered):
    def tamper(self, reward, **_):
        return {"reward": jax.pure_callback(abs, reward, reward, vmap_method="sequential")}


@breaks("dtypes", r"x64 off, state.time is int32\[\] from reset, float32\[\] from step")
class FloatClock(Tampered):
    def tamper(self, state, **_):
        return {"state": state.replace(time=state.time * 1.0)}


@breaks("dtypes", "x64 on, .* is float32.* from reset, float64")
class Float32Start(Walk):
    def start(self, key, params):
        return WalkState(time=0, position=jax.random.uniform(key, dtype=jnp.float32))


@breaks("spaces", "entry 0 is 3.*outside")
class FinalObservationOutside(Walk):
    def observation_space(self, params=None):
        return spaces.Box(-6.0, jnp.array([3.0, 6.0]), (2,))


@breaks("spaces", "have shape")
class WrongShape(Walk):
    def observation_space(self, params=None):
        return spaces.Box(-6.0, 6.0, (3,))


@breaks("names", "observation_names has 1 names for 2")
class FewObservationNames(Walk):
    observation_names = ("position",)


@breaks("names", "action_names has 2 names for 1")
class ManyActionNames(Walk):
    action_names = ("left", "right")


@breaks("costs", "cost_names has")
class MisnamedCost(Walk):
    cost_names = ("past_wall", "speed")


@breaks("costs", "haste is negative")
class NegativeCost(Tampered):
    def tamper(self, info, action, **_):
        return with_costs(info, haste=action[0])


@breaks("costs", "do not sum")
class HiddenCost(Tampered):
    def tamper(self, info, **_):
        return {"info": info | {"cost": info["costs"]["haste"]}}


@jax.custom_batching.custom_vmap
def pooled(x):
    return x


@pooled.def_vmap
def _(size, batched, x):
    return jnp.broadcast_to(x.mean(axis=0), x.shape), True


@breaks("vmap", "step gives another")
@breaks("nan_action", "changes .* in the others")
class LanesMix(Walk):
    def transition(self, key, state, action, params):
        return super().transition(key, state, action + 0.1 * pooled(action), params)


@breaks("determinism", "drawn without the key")
class DrawsWhileTracing(Tampered):
    draws = itertools.count()

    def tamper(self, reward, **_):
        return {"reward": reward + next(self.draws)}


@breaks("determinism", "the same keys and actions")
class DrawsOnTheHost(Tampered):
    draws = itertools.count()

    def tamper(self, reward, **_):
        def draw(reward):
            return reward + next(self.draws)

        return {"reward": jax.pure_callback(draw, reward, reward, vmap_method="expand_dims")}


class OwnReset(Walk):
    """Lets a subclass choose the state that follows an episode's end."""

    def step(self, key, state, action, params):
        _, after, reward, terminated, truncated, info = super().step(key, state, action, params)
        restart = self.restart(state, after, params)
        after = jax.tree.map(lambda a, b: jnp.where(terminated | truncated, a, b), restart, after)
        return self.get_obs(after), after, reward, terminated, truncated, info


@breaks("fresh_reset", "is not what reset gives")
class KeepsItsClock(OwnReset):
    def restart(self, before, fresh, params):
        return fresh.replace(time=before.time)


@breaks("fresh_reset", "reuse earlier draws")
class CachedStart(OwnReset):
    def restart(self, before, fresh, params):
        return self.reset_env(jax.random.key(7), params)[1]


@breaks("fresh_reset", "depends on the last episode")
class LeaksPosition(OwnReset):
    def restart(self, before, fresh, params):
        return fresh.replace(position=(fresh.position + before.position) % 1)


@breaks("fresh_reset", "no episode ended")
class Endless(Tampered):
    def tamper(self, **_):
        return {"terminated": jnp.bool_(False)}

    def is_truncated(self, state, params):
        return jnp.bool_(False)


@breaks("final_observation", "not the observation that step_env gave")
class LosesTheFinalObservation(Walk):
    def step(self, *arguments):
        obs, *rest, info = super().step(*arguments)
        return obs, *rest, info | {"final_observation": obs}


@breaks("final_observation", "not the observation that step_env gave")
class LosesItBesideALargeEntry(LosesTheFinalObservation):
    def get_obs(self, state, params=None, key=None):
        return jnp.stack([state.position, 1e6])


@breaks("final_observation", "step_env resets")
class ResetsInsideTheStep(Tampered):
    def tamper(self, state, terminated, **_):
        state = jax.tree.map(lambda leaf: jnp.where(terminated, 0, leaf), state)
        return {"obs": self.get_obs(state), "state": state}


@breaks("nan_action", "counted as safe")
class NanIsSafe(Walk):
    def step_env(self, key, state, action, params):
        return super().step_env(key, state, jnp.nan_to_num(action, nan=-1.0), params)


@breaks("scenarios", "differ in")
class IgnoresItsScenario(Walk):
    def sample_scenario(self, key, params):
        return {"position": jax.random.uniform(key)}

    def reset_to(self, scenario, params):
        return self.reset_env(jax.random.key(0), params)


@breaks("mask", "allows no action")
class CorneredByItsMask(Walk):
    def transition(self, key, state, action, params):
        return super().transition(key, state, 1.0 * action[None], params)

    def get_obs(self, state, params=None, key=None):
        return {"obs": super().get_obs(state), "mask": jnp.full(2, state.time < 2)}

    def action_space(self, params=None):
        return spaces.Discrete(2)

    def observation_space(self, params=None):
        return masked_space(super().observation_space(), 2)


def test_the_unbroken_environment_passes():
    check_env(Walk())


@pytest.mark.parametrize(("kind", "check", "message"), BROKEN)
def test_the_check_fails(kind, check, message):
    with pytest.raises(ConformanceError, match=f"{check}: .*{message}"):
        check_env(kind(), checks=[check], max_steps=50)


def test_every_check_is_shown_to_fail():
    assert {case.values[1] for case in BROKEN} == set(CHECKS)


def test_only_what_is_broken_is_reported():
    class Twice(HiddenCost, FewObservationNames):
        pass

    with pytest.raises(ConformanceError) as raised:
        check_env(Twice())
    assert set(raised.value.failures) == {"names", "costs"}


def test_a_cause_that_stops_many_checks_is_given_once_and_last():
    error = ConformanceError(
        "Walk", {"names": "it crashed", "dtypes": "an int", "vmap": "it crashed"}
    )
    assert str(error).splitlines()[1:] == ["  dtypes: an int", "  names, vmap: it crashed"]
