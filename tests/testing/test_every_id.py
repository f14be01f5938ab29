"""Every registered id passes the conformance suite."""

import pytest
from gymnax.wrappers import LogWrapper
from helpers import OPERATIONS, cases

import jaxsafe
from jaxsafe import anomalies
from jaxsafe.testing import check_env

# A robot takes a minute to compile, and the benchmark's variants share most of their code.
# Published rules are also checked by the recordings.
QUICK = {(env_id, "corrected") for env_id in {*OPERATIONS} - {"GASU-v0", "UC-v0", "rtn-v0"}} | {
    (env_id, "published") for env_id in ("Acrobot-v1", "CartPoleMod-v0", "LunarLander-v3")
}
CASES = [
    pytest.param(env_id, rules, marks=[] if (env_id, rules) in QUICK else pytest.mark.slow)
    for env_id in jaxsafe.list_envs()
    for rules in (["published", "corrected"] if env_id in OPERATIONS else ["published"])
]


@pytest.mark.parametrize(("env_id", "rules"), CASES)
@pytest.mark.heavy
def test_bundled_instances(env_id, rules):
    check_env(*jaxsafe.make(env_id, rules=rules))


@pytest.mark.slow
def test_physical_actions_with_random_demand():
    check_env(*jaxsafe.make("UC-v1", scale_action=False, model_type="normal"))


@pytest.mark.parametrize("env_id", cases(["CartPole-v1", "SupplyChain-v0"], {"CartPole-v1"}))
def test_with_a_fault_and_an_added_cost(env_id):
    env, params = jaxsafe.make(env_id)
    env, params = anomalies.inject(env, params, anomalies.noise(9.0, sensors=0.5, onset=(1, 6)))
    check_env(jaxsafe.with_cost(env, "late", lambda state, *_: state.time > 4), params)


def test_inside_a_gymnax_wrapper():
    env, params = jaxsafe.make("CartPole-v1")
    check_env(LogWrapper(env), params)
