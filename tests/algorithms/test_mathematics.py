"""The learners' parts against numerical solvers, SciPy and hand calculation."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, assert_close
from scipy import optimize, stats
from toys import Dial, made

import jaxsafe
from jaxsafe.algorithms.components import multipliers
from jaxsafe.algorithms.components.distributions import STRETCH, Categorical, Gaussian, Squashed
from jaxsafe.algorithms.components.networks import orthogonal
from jaxsafe.algorithms.off_policy.replay import Replay, Transitions
from jaxsafe.algorithms.on_policy.cpo import constrained_step
from jaxsafe.algorithms.on_policy.trust_region import conjugate_gradients
from jaxsafe.algorithms.placement import device_grid


def numerical_step(g, b, fisher, violation, radius):
    """With whether any step in the region keeps the limit, and whether the limit binds."""
    region = {"type": "ineq", "fun": lambda step: radius - step @ fisher @ step / 2}
    limit = {"type": "ineq", "fun": lambda step: -violation - b @ step}

    def least(weights, *constraints):
        start = -1e-3 * weights
        return optimize.minimize(weights.dot, start, constraints=constraints, tol=1e-12).x

    safest = least(b, region)
    if limit["fun"](safest) < 0:
        return safest, "recovery"
    best = least(-g, region, limit)
    return best, "free" if limit["fun"](best) > 1e-6 else "binding"


def test_cpos_step_is_the_numerical_optimum():
    draws, cases, step_of = np.random.default_rng(0), set(), jax.jit(constrained_step)
    for _ in range(120):
        (g, b), root = draws.normal(size=(2, 4)), draws.normal(size=(4, 4))
        fisher, violation = root @ root.T + np.eye(4), draws.normal(scale=0.4)
        directions = np.linalg.solve(fisher, np.stack([g, b], axis=1)).T
        products = (directions @ fisher @ directions.T)[np.triu_indices(2)]
        found = np.asarray(step_of(*products, violation, 0.1)) @ directions
        expected, case = numerical_step(g, b, fisher, violation, 0.1)
        assert_close(found, expected, atol=1e-3)
        cases.add((case, violation > 0))
    assert cases >= {("recovery", True), ("binding", True), ("binding", False), ("free", False)}


def test_cpos_step_with_no_cost_gradient_or_a_parallel_one():
    assert_close(constrained_step(4.0, 0.0, 0.0, 1.0, 0.5), [0.5, 0])
    assert_close(constrained_step(1.0, 1.0, 1.0, -0.25, 0.5), [0, 0.25])
    assert_close(constrained_step(0.0, 0.0, 0.0, 0.0, 0.5), [0, 0])


def test_conjugate_gradients():
    matrix = np.array([[4.0, 1, 0], [1, 3, 1], [0, 1, 2]], np.float32)
    for target in np.array([[1.0, 2, 3], [0, 0, 0]], np.float32):
        found = conjugate_gradients(lambda x: matrix @ x, jnp.asarray(target), 8)
        assert_close(found, np.linalg.solve(matrix, target))


def test_divergences():
    first, second = np.array([0.2, 0.8]), np.array([0.6, 0.4])
    found = Categorical(jnp.log(first) + 3).divergence_from(Categorical(jnp.log(second)))
    assert_close(found, stats.entropy(first, second))
    own, other = stats.norm(1, 0.5), stats.norm(-1, 2)
    expected = 2 * own.expect(lambda x: own.logpdf(x) - other.logpdf(x))
    ones = jnp.ones(2)
    found = Gaussian(ones, jnp.log(0.5) * ones).divergence_from(Gaussian(-ones, jnp.log(2) * ones))
    assert_close(found, expected)


def test_the_density_of_a_squashed_normal_is_the_slope_of_its_distribution():
    sample, log_prob = Squashed(jnp.full((5, 1), 0.3), jnp.full((5, 1), -0.2)).draw(KEY)

    def below(x):
        return stats.norm(0.3, np.exp(-0.2)).cdf(np.arctanh(x / STRETCH))

    points = np.asarray(sample[:, 0], float)
    assert_close(np.exp(log_prob), (below(points + 1e-6) - below(points - 1e-6)) / 2e-6)


def test_pid_control_by_hand():
    settings = SimpleNamespace(
        multiplier_rate=0.1, multiplier_max=9, proportional_gain=2, derivative_gain=1
    )
    dual = multipliers.control(multipliers.Dual.start(jnp.ones(1), 1), jnp.ones(1), settings)
    # The integral is 1 + 0.1 x 2, and the smoothed violation and its rise are both 0.3.
    assert_close(dual[:3], [[1.2 + 2.2 * 0.9], [1.2], [0.3]])
    dual = multipliers.control(dual, jnp.zeros(1), settings)
    assert_close(dual[:3], [[1.2 + 2.2 * 0.42], [1.2], [0.21]])


def test_replay_keeps_the_latest_batches_and_draws_only_filled_rows():
    batches = [Transitions(*[jnp.array([first, first + 1.0])] * 5) for first in (1, 3, 5)]
    replay = Replay.empty(batches[0], 2)
    for batch, held in zip(batches, [{1, 2}, {1, 2, 3, 4}, {3, 4, 5, 6}], strict=True):
        replay = replay.add(batch)
        assert set(replay.take(replay.draw(KEY, (99,))).obs.tolist()) == held


@pytest.mark.parametrize("shape", [(64, 64), (3, 20), (20, 1)])
def test_first_weights_are_orthogonal(shape):
    assert_close(np.linalg.svd(orthogonal(2, KEY, shape, jnp.float32), compute_uv=False), 2)


def test_the_first_layer_can_undo_a_move_of_the_normaliser():
    learner = jaxsafe.make_learner(*made(Dial), "cpo", hidden=[4], num_envs=1)
    obs = jnp.array([[0.0], [1], [5]])
    actor = jax.jit(learner.init)(KEY).actor.update_normaliser(obs, 20)
    before, preserved, moved = (
        policy.output(policy.features(obs))
        for policy in (
            actor,
            actor.update_normaliser(obs + 3, 20, keep_policy=True),
            actor.update_normaliser(obs + 3, 20),
        )
    )
    assert_close(preserved, before, atol=1e-7)
    assert np.abs(moved - before).max() > 1e-3


def test_devices_go_to_seeds_first_and_then_to_lanes():
    grids = [device_grid(*case) for case in [(4, 8, 128), (4, 2, 128), (4, 5, 128), (3, 1, 128)]]
    assert grids == [(4, 1), (2, 2), (1, 4), (1, 2)]
