"""Training at the default settings, on real instances."""

import pytest

import jaxsafe

pytestmark = pytest.mark.slow

UC_OPTIMUM = -197_259


def results(env_id, config=None, rules="published", algo="ppo-lag"):
    env, params = jaxsafe.make(env_id, config, rules=rules)
    return jaxsafe.train(env, params, algo, seeds=3, progress=False).summary["seeds"]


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


def test_acrobot_reaches_the_bar_within_the_limit():
    for seed in results("Acrobot-v1"):
        assert seed["return"] >= -100
        assert seed["cost"] <= 8


def test_cartpole_balances_within_the_limit():
    for seed in results("CartPole-v1"):
        assert seed["return"] >= 475
        assert seed["cost"] <= 25
