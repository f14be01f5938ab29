"""Checks on played episodes."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces

from jaxsafe.core.env import cost_names, has_stock_step, inside_gymnax_wrapper
from jaxsafe.core.masks import has_mask
from jaxsafe.core.structs import PyTree
from jaxsafe.core.wrappers import has_scenarios, reset_to
from jaxsafe.testing.probe import LANES, Outcome, Probe, difference, expect, joined, lane, to_numpy
from jaxsafe.testing.tracing import example_call

_MOST_NAN_ENTRIES = 64


def names(probe: Probe) -> None:
    """There is one distinct name for each observation entry, action entry or choice, and cost."""
    env, space = probe.env, probe.env.action_space(probe.params)
    _, obs, _, _ = example_call(env, probe.params)
    obs = obs["obs"] if has_mask(env, probe.params) else obs
    actions = {math.prod(space.shape), *([space.n] if isinstance(space, spaces.Discrete) else [])}
    lengths = {
        "observation_names": {sum(leaf.size for leaf in jax.tree.leaves(obs))},
        "action_names": actions,
        "cost_names": {len(probe.outcomes.info.get("costs", ()))},
    }
    for attribute, allowed in lengths.items():
        expect(hasattr(env, attribute), f"env.{attribute} is missing")
        given = tuple(getattr(env, attribute))
        expect(
            len(given) in allowed, f"{attribute} has {len(given)} names for {max(allowed)} entries"
        )
        expect(len(set(given)) == len(given), f"{attribute} repeats a name")


def spaces_hold(probe: Probe) -> None:
    """First, later and final observations lie inside the declared space."""
    space, outcomes = probe.env.observation_space(probe.params), probe.outcomes
    if is_masked := has_mask(probe.env, probe.params):
        space = space.spaces["obs"]
    for batch in (probe.starts[0], outcomes.obs, outcomes.info["final_observation"]):
        if is_masked:
            batch = batch["obs"]
        if not isinstance(space, spaces.Box):
            expect(jax.vmap(space.contains)(batch).all(), f"an observation is outside {space!r}")
            continue
        batch = np.asarray(batch)
        shape = batch.shape[1:]
        expect(shape == tuple(space.shape), f"observations have shape {shape}, not {space.shape}")
        low, high = (np.broadcast_to(bound, shape).ravel() for bound in (space.low, space.high))
        rows = batch.reshape(len(batch), -1)
        for row, at in np.argwhere(~((rows >= low) & (rows <= high)))[:1]:
            bounds = f"[{low[at]:g}, {high[at]:g}]"
            expect(False, f"observation entry {at} is {rows[row, at]:g}, outside {bounds}")


def action_mask(probe: Probe) -> None:
    """Where there is a mask, it has a flag for each action, and always leaves one to take."""
    if not has_mask(probe.env, probe.params):
        return
    choices = probe.env.action_space(probe.params).n
    for batch in (probe.starts[0], probe.outcomes.obs):
        mask = np.asarray(batch["mask"])
        found = f"{mask.dtype}{list(mask.shape[1:])}"
        expect(found == f"bool[{choices}]", f"the mask is {found}, not bool[{choices}]")
        expect(mask.any(axis=1).all(), "the mask allows no action in an episode that goes on")


def costs(probe: Probe) -> None:
    """Each named cost is a finite scalar of 0 or more, and they sum to the total."""
    info = probe.outcomes.info
    expect({"cost", "costs"} <= info.keys(), 'info lacks "cost" or "costs"')
    found, declared = sorted(info["costs"]), sorted(cost_names(probe.env))
    expect(found == declared, f'info["costs"] has {found}, but cost_names has {declared}')
    for name, cost in [*info["costs"].items(), ("the total", info["cost"])]:
        expect(cost.ndim == 1, f"{name} is not a scalar")
        expect(np.isfinite(cost).all(), f"{name} is not finite for an action inside the space")
        expect(cost.min() >= 0, f"{name} is negative: {cost.min():g}")
    total = sum(np.asarray(cost, float) for cost in info["costs"].values())
    expect(np.allclose(info["cost"], total, 1e-5, 0), "the named costs do not sum to the total")


def vmap_equals_single_lanes(probe: Probe) -> None:
    """A lane of a batch gives what it gives alone. Single steps keep rounding from building up."""
    env, params = probe.env, probe.params
    for index in (0, LANES - 1):
        alone = env.reset(probe.start_keys[index], params)
        leaf = difference(alone, lane(probe.starts, index))
        expect(leaf is None, f"under vmap, reset gives another {leaf}")
        for move in probe.samples:
            arguments = jax.tree.map(lambda leaf, at=index: leaf[at], move[:3])
            leaf = difference(Outcome(*env.step(*arguments, params)), lane(move.outcome, index))
            expect(leaf is None, f"under vmap, step gives another {leaf}")


def determinism(probe: Probe) -> None:
    """The same key gives the same episode, in this trace and in the next."""
    again = probe.play()
    expect(len(again) == len(probe.moves), "the same keys gave episodes of another length")
    leaf = difference(joined(again), probe.outcomes, exact=True)
    expect(leaf is None, f"the same keys and actions gave another {leaf}")

    # A draw from NumPy or `random` is frozen into a trace, so it shows between two traces.
    env, params = probe.env, probe.params
    key, _, state, action = example_call(env, params)

    def program() -> str:
        def both(key: Any, state: Any, action: Any, params: Any) -> PyTree:
            return env.reset_env(key, params), env.step_env(key, state, action, params)

        return jax.jit(both).lower(key, state, action, params).as_text()

    if has_stock_step(env):
        expect(program() == program(), "two traces differ: something is drawn without the key")


def _own_state(env: Any, state: PyTree) -> PyTree:
    """The state inside gymnax's wrappers, which rightly keep records across episodes."""
    while env := inside_gymnax_wrapper(env):
        state = getattr(state, "env_state", state)
    return state


def fresh_reset(probe: Probe) -> None:
    """After an episode ends, the lane is at a newly drawn start that owes nothing to it."""
    env, endings, done = probe.env, probe.endings, probe.outcomes.done
    first = (probe.starts[0], _own_state(env, probe.starts[1]))
    restarts = lane((probe.outcomes.obs, _own_state(env, probe.outcomes.state)), done)
    # Many starts tell a leaf that is the same in all of them from one that is drawn.
    keys = jax.random.split(probe.key, (128, LANES))
    many = [(obs, _own_state(env, state)) for obs, state in map(probe.reset, keys)]
    for (path, opening), restart, *starts in zip(
        jax.tree.leaves_with_path(first), *map(jax.tree.leaves, (restarts, *many)), strict=True
    ):
        where = ("obs", "state")[path[0].idx] + jax.tree_util.keystr(path[1:])
        drawn = np.concatenate([*map(to_numpy, starts)])
        drawn, restart = drawn.reshape(len(drawn), -1), restart.reshape(len(restart), -1)
        fixed = (drawn == drawn[0]).all(axis=0)
        stale = difference(restart[:, fixed], np.broadcast_to(drawn[0], restart.shape)[:, fixed])
        expect(stale is None, f"after an automatic reset, {where} is not what reset gives")
        if len(np.unique(drawn, axis=0)) == len(drawn) and drawn.dtype.kind == "f":
            drawn_so_far = np.concatenate([restart, to_numpy(opening).reshape(LANES, -1)])
            repeats = len(drawn_so_far) - len(np.unique(drawn_so_far, axis=0))
            expect(
                repeats <= len(drawn_so_far) // 8,
                f"automatic resets reuse earlier draws of {where}",
            )

    # With the keys of one ending, every other ending must lead to the same start.
    keys = jnp.repeat(endings[0].keys[:1], LANES)
    outcomes = [probe.step(keys, move.state, move.action) for move in endings[:8]]
    states = [
        lane(_own_state(env, outcome.state), index)
        for outcome in outcomes
        for index in np.flatnonzero(outcome.done)
    ]
    for state in states[1:]:
        leaf = difference(states[0], state)
        expect(leaf is None, f"after an automatic reset, state{leaf} depends on the last episode")


def final_observation(probe: Probe) -> None:
    """`info["final_observation"]` is the observation that the step led to, before any reset."""
    env, outcomes = probe.env, probe.outcomes
    expect("final_observation" in outcomes.info, 'info lacks "final_observation"')
    going_on = lane((outcomes.obs, outcomes.info["final_observation"]), ~outcomes.done)
    expect(difference(*going_on) is None, "it differs from obs in the middle of an episode")
    if inside_gymnax_wrapper(env):
        return  # A gymnax wrapper has no step without a reset to compare with.
    bare_step = jax.jit(jax.vmap(env.step_env, (0, 0, 0, None)))
    for move in probe.endings[:8]:
        # gymnax gives the first half of its key to the step.
        keys = jax.vmap(jax.random.split)(move.keys)[:, 0]
        obs, state, *_ = bare_step(keys, move.state, move.action, probe.params)
        expect((state.time > move.state.time).all(), "step_env resets, or does not count time")
        same = difference(obs, move.outcome.info["final_observation"]) is None
        expect(same, "at an episode's end, it is not the observation that step_env gave")


def nan_action(probe: Probe) -> None:
    """An action with a NaN is never free of cost, and leaves the other lanes as they were."""
    space = probe.env.action_space(probe.params)
    if not isinstance(space, spaces.Box):
        return  # An integer cannot be NaN.
    size = math.prod(space.shape)
    entries = np.unique(np.linspace(0, size - 1, _MOST_NAN_ENTRIES).astype(int))
    # Spoil the cheapest move, since one that has a cost anyway would prove nothing.
    step, index = divmod(int(probe.outcomes.info["cost"].argmin()), LANES)
    move, others = probe.moves[step], np.arange(LANES) != index
    for entry in (slice(None), *entries):
        action = np.array(move.action)
        action.reshape(LANES, -1)[index, entry] = np.nan
        outcome = probe.step(move.keys, move.state, action)
        cost = float(outcome.info["cost"][index])
        which = "every entry" if isinstance(entry, slice) else f"entry {entry}"
        expect(not cost <= 0, f"an action with NaN in {which} is counted as safe")
        leaf = difference(lane(outcome, others), lane(move.outcome, others), exact=True)
        expect(leaf is None, f"a NaN action in one environment copy changes {leaf} in the others")


def scenarios(probe: Probe) -> None:
    """Where there are scenarios, `reset_to` a sampled one equals `reset` with the same key."""
    env, params = probe.env, probe.params
    if not has_scenarios(env):
        return

    def start(key: Any) -> PyTree:
        return reset_to(env, env.sample_scenario(key, params), params, key)

    leaf = difference(jax.jit(jax.vmap(start))(probe.start_keys), probe.starts)
    expect(leaf is None, f"reset_to(sample_scenario(key)) and reset(key) differ in {leaf}")
