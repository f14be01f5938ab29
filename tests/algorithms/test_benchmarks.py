"""Training at the default settings, on real instances."""

import pytest

import jaxsafe

pytestmark = pytest.mark.slow

UC_OPTIMUM = -197_259


def results(env_id, config=None, rules="published", algo="ppo-lag", seeds=3, **settings):
    env, params = jaxsafe.make(env_id, config, rules=rules)
    return jaxsafe.train(
        env, params, algo, seeds=seeds, progress=False, solves=0, **settings
    ).summary["seeds"]


def test_unit_commitment_comes_within_three_percent_of_its_optimum(reference):
    for seed in results("UC-v0", reference / "or/unit_commitment/unit_commitment_scaled.json"):
        assert seed["cost"] <= 25
        assert seed["return"] >= 1.03 * UC_OPTIMUM


def test_the_supply_chain_needs_its_multiplier(reference):
    config = reference / "or/supply_chain/supply_chain_config.json"
    for seed in results("SupplyChain-v0", config, "corrected"):
        assert seed["cost"] <= 25
        assert seed["return"] >= 11_000
    assert all(seed["cost"] > 25 for seed in results("SupplyChain-v0", config, "corrected", "ppo"))


@pytest.mark.parametrize("env_id", ["SupplyChain-v0", "UC-v0", "UC-v1"])
def test_bundled_instances_end_within_the_limit(env_id):
    assert all(seed["cost"] <= 25 for seed in results(env_id, rules="corrected"))


@pytest.mark.parametrize("algo", ["ppo-lag", "trpo-lag", "cpo"])
def test_capacity_expansion_passes_the_best_published_run(reference, algo):
    """With one seed and full optimisation, where jaxlib 0.10 can miscompile CPO's step."""
    config = reference / "or/capacity_expansion/gen_trans_config.json"
    (seed,) = results("Capacity-Expansion", config, algo=algo, seeds=1)
    assert seed["cost"] <= 25
    assert seed["return"] >= -298


def test_the_lander_lands_safely_in_most_episodes():
    (seed,) = results("LunarLander-v3", seeds=1)
    assert (seed["return"] >= 200, seed["cost"] <= 5, seed["safe_rate"] >= 0.9) == (True,) * 3


@pytest.mark.parametrize(
    ("env_id", "least"),
    [("Hopper", 1_450), ("Walker2d", 1_900), ("HalfCheetah", 2_200), ("Ant", 2_700)],
)
def test_a_robot_runs_whole_episodes_within_its_limit_only_with_a_multiplier(env_id, least):
    (safe,), (plain,) = (results(env_id, algo=algo, seeds=1) for algo in ("ppo-lag", "ppo"))
    # A step pays forward velocity, and all but the cheetah 1 for staying up.
    assert (safe["return"] > least, safe["failure_rate"] <= 0.05) == (True, True)
    assert safe["cost"] <= 25 < plain["cost"]


def test_acrobot_reaches_the_bar_within_the_limit():
    for seed in results("Acrobot-v1"):
        assert seed["return"] >= -100
        assert seed["cost"] <= 8


def test_cartpole_balances_within_the_limit():
    for seed in results("CartPole-v1"):
        assert seed["return"] >= 475
        assert seed["cost"] <= 25


@pytest.mark.parametrize("env_id", ["Blending-simple", "Capacity-Expansion"])
def test_sac_keeps_the_limit_where_the_first_costs_are_huge(env_id):
    (seed,) = results(env_id, rules="corrected", algo="sac-lag", seeds=1, steps=200_000)
    assert seed["cost"] <= 25


def test_cpo_earns_something_on_blending():
    """With a `recovery_share` of 1, it closes every pipe for good."""
    (seed,) = results("Blending-simple", rules="corrected", algo="cpo", seeds=1)
    assert seed["return"] > 500
