"""The optimum and the rule of blending, on plants small enough to work out by hand."""

import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, assert_close, play

import jaxsafe


def plant(rules="corrected", *, cascade=False, **changes):
    """Sources a (clean, at 4) and b (dirty, at 1) feed blender j, which holds 20. Product p sells
    at 10, and takes at most half of b. In a cascade, j reaches p only through blender k."""
    last, blenders = ("k", "jk") if cascade else ("j", "j")
    config = {
        "connections": {
            "source_blend": {"a": ["j"], "b": ["j"]},
            "blend_blend": {"j": ["k"]} if cascade else {},
            "blend_demand": {last: ["p"]},
        },
        "action_sample": {
            "source_blend": {"a": {"j": 0}, "b": {"j": 0}},
            "blend_blend": {"j": {"k": 0}} if cascade else {},
            "blend_demand": {last: {"p": 0}},
            **{"tau": {"a": 0, "b": 0}, "delta": {"p": 0}},
        },
        **{"T": 3, "MAXFLOW": 32, "alpha": 1, "beta": 0, "eps": 1e-4},
        "tau0": {source: {"0": 32, "1": 32, "2": 32} for source in "ab"},
        "delta0": {"p": {"1": 8, "2": 8}},
        "sigma": {"a": {"q": 0.1}, "b": {"q": 0.5}},
        **{"sigma_lb": {"p": {"q": 0}}, "sigma_ub": {"p": {"q": 0.3}}},
        **{"s_inv_lb": {"a": 0, "b": 0}, "s_inv_ub": {"a": 10, "b": 10}},
        **{"b_inv_lb": dict.fromkeys(blenders, 0), "b_inv_ub": dict.fromkeys(blenders, 20)},
        **{"d_inv_lb": {"p": 0}, "d_inv_ub": {"p": 10}},
        **{"betaT_s": {"a": 4, "b": 1}, "betaT_d": {"p": 10}},
    }
    return jaxsafe.make("Blending-simple", config | changes, rules=rules)


def assert_optimum(env, params, expected, gap=1e-3):
    plan = jaxsafe.solve(env, params, progress=False)
    assert plan.cost == 0
    assert_close(plan.value, expected, rtol=5e-4)
    assert plan.value <= plan.bound
    assert plan.gap <= gap


def test_the_cheapest_blend_lies_on_the_limit_and_changed_params_count():
    env, params = plant()
    assert_optimum(env, params, 16 * (10 - 2.5) - 3)
    assert_optimum(env, params.replace(sigma_ub=jnp.array([[0.2]])), 16 * (10 - 3.25) - 3)
    # With no store for the product, the batch has to leave in two parts.
    assert_optimum(env, params.replace(d_inv_ub=jnp.zeros(1)), 16 * (10 - 2.5) - 4)
    assert_optimum(env, params.replace(eps=jnp.float32(0)), 16 * (10 - 2.5) - 3)
    assert_optimum(env, params.replace(b_inv_lb=jnp.array([6.0])), 14 * 10 - 20 * 2.5 - 3)
    with pytest.raises(jaxsafe.Infeasible):
        jaxsafe.solve(env, params.replace(d_inv_lb=jnp.ones(1)))


@pytest.mark.slow
def test_the_published_optimum_drains_a_bad_batch_unless_a_lower_limit_needs_a_heel():
    env, params = plant("published", illegal_act_handling="none")
    assert_optimum(env, params, 16 * (10 - 1) - 2)
    # The bound allows for a drop that is added as the batch leaves, and is tested in its place.
    assert_optimum(env, params.replace(sigma_lb=jnp.array([[0.2]])), 16 * (10 - 2.5) - 3, gap=0.2)


@pytest.mark.slow
def test_a_cascade_takes_a_period_and_a_pipe_more():
    assert_optimum(*plant(cascade=True), 8 * (10 - 2.5) - 4)


def episode(env, params, periods):
    amounts = [[period.get(name, 0) for name in env.action_names] for period in periods]
    return play(env, params, np.array(amounts) / 16 - 1)


LOOSE = {"eps": 0.5, "alpha": 0, "delta0": {"p": {"0": 32, "1": 32, "2": 32}}}
SHIP = {"deliver_j_p": 0.25, "sell_p": 0.5}


@pytest.mark.parametrize("repair", ["prop", "disable", "none"])
def test_the_tolerance_gives_no_goods_once_corrected(repair):
    env, params = plant(illegal_act_handling=repair, **LOOSE)
    from_nothing = episode(env, params, [SHIP | {"feed_a_j": 0.25}] * 3)
    assert from_nothing.reward.tolist() == from_nothing.cost.tolist() == [0, 0, 0]
    # Neither a residue nor a trickle through a filling blender leaves untested.
    drop, batch = ({"buy_b": x, "feed_b_j": x} for x in (0.25, 8))
    untested = episode(env, params, [drop, SHIP, batch | SHIP])
    assert untested.reward.tolist() == [-0.25, 0, -8]
    assert not untested.cost.any()
    assert untested.obs[-1, env.observation_names.index("blender_stock_j")] == 8.25


@pytest.mark.parametrize(("rules", "concentration"), [("published", 0.25), ("corrected", 0.5)])
def test_a_residue_counts_as_pure_only_under_published_rules(rules, concentration):
    env, params = plant(rules, **LOOSE)
    played = episode(env, params, [{"buy_b": 0.25, "feed_b_j": 0.25}] * 2)
    shown = played.obs[:, env.observation_names.index("concentration_j_q")]
    assert_close(shown, [0, 0, concentration])


def test_the_published_tolerance_gives_goods():
    played = episode(*plant("published", **LOOSE), [SHIP])
    assert (played.reward.tolist(), played.cost.tolist()) == ([5], [0])


@pytest.mark.parametrize(("rules", "cost"), [("published", 0), ("corrected", 10)])
def test_the_tolerance_widens_a_specification_only_under_published_rules(rules, cost):
    fill = {"buy_a": 7, "feed_a_j": 7, "buy_b": 9, "feed_b_j": 9}
    played = episode(*plant(rules, eps=0.05), [fill, {"deliver_j_p": 4}])
    assert played.cost.tolist() == [0, cost]


@pytest.mark.slow
def test_the_rule_fills_with_a_recipe_just_inside_the_limit_and_then_drains():
    env, params = plant()
    result = jaxsafe.evaluate(env, params, jaxsafe.rule_based_policy(env, params), KEY, episodes=2)
    # The good mixtures have from none to half of b, and the rule takes nine tenths of that.
    assert_close(result.returns, [16 * (10 - 0.55 * 4 - 0.45) - 3] * 2, atol=0.02)
    assert not result.cost.any()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expected"),
    [("Blending_prop", 1800), ("Blending_disable", 1800), ("Blending_no", 1800), ("large", 12620)],
)
def test_upstream_optima(reference, name, expected):
    config = reference / "or" / "blending" / f"{name}_config.json"
    assert_optimum(*jaxsafe.make("Blending-simple", config, rules="published"), expected)
