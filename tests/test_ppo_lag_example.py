"""examples/ppo_lag.py reaches the constrained optimum, and meets limits that plain PPO breaks."""

import ast
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import ppo_lag
import pytest
from helpers import KEY
from ppo_lag import Config, PPOLagrangian, config_for, train_and_evaluate
from toys import Dial, Pension, made

import jaxsafe

SMALL = Config(steps=40_000, num_envs=32, rollout_steps=8, epochs=2, minibatches=2, hidden=(8,))


def test_it_imports_only_the_top_of_the_package():
    nodes = ast.walk(ast.parse(Path(ppo_lag.__file__).read_text()))
    imports = [ast.unparse(x) for x in nodes if isinstance(x, ast.Import | ast.ImportFrom)]
    assert [line for line in imports if "jaxsafe" in line] == ["import jaxsafe"]


def test_it_circles_the_optimum_under_a_binding_limit():
    """A total of 2 sets both dials to 1/4, for a return of 8 (2x - x²) = 3.5. Free, it is 8.

    Dual ascent converges in the mean over its updates, and not in the last one.
    """
    config = replace(SMALL, steps=160_000, cost_limit=2, cost_margin=0, multiplier_rate=0.05)
    _, metrics = jax.jit(PPOLagrangian(*made(Dial), replace(config, gamma=0.5)).train)(KEY)
    late = slice(config.updates // 2, None)
    np.testing.assert_allclose(metrics.episode_cost[late].mean(), 2, rtol=0.1)
    np.testing.assert_allclose(metrics.episode_return[late].mean(), 3.5, rtol=0.1)


@pytest.mark.slow
def test_it_bootstraps_a_truncation_and_not_a_termination():
    config = replace(SMALL, gamma=0.9, learning_rate=0.01)
    np.testing.assert_array_equal(train_and_evaluate(*made(Pension), config).returns, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "keywords", "least_return"),
    [
        # The heuristic, which has no cost, makes 10,803.
        ("SupplyChain-v0", {}, 10_803),
        ("CartPole-v1", {"safe_x": 0.1}, 475),
    ],
)
def test_it_meets_a_limit_that_plain_ppo_breaks(env_id, keywords, least_return):
    env, params = jaxsafe.make(env_id, **keywords)
    config = config_for(env)
    safe, plain = (
        train_and_evaluate(env, params, own) for own in (config, replace(config, multiplier_rate=0))
    )
    assert (plain.cost.mean(axis=1) > 2 * config.cost_limit).all()
    assert (safe.cost.mean(axis=1) <= config.cost_limit).all()
    assert (safe.returns.mean(axis=1) > least_return).all()
