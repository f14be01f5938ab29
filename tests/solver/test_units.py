"""An instance in other units, or with a limit written as "unlimited", is the same problem."""

from functools import cache, partial

import jax
import numpy as np
import pytest
from helpers import KEY, OPERATIONS, replay
from instances import bundled, in_units, with_limits

import jaxsafe
from jaxsafe.solver.heuristics import heuristic_actions

slow = partial(pytest.param, marks=pytest.mark.slow)
SHORTER = {"ASU1": {"T": 48}, "UC-v0": {"T": 12}, "UC-v1": {"T": 12}, "Blending-simple": {"T": 4}}


def instance(env_id):
    return bundled(env_id) | SHORTER.get(env_id, {})


class Solved:
    def __init__(self, env_id, keys, rules="corrected"):
        self.env, self.params = jaxsafe.make(env_id, keys, rules=rules)
        self.scenario = self.env.sample_scenario(KEY, self.params)
        self._play = jax.jit(partial(replay, self.env))
        self.plan = jaxsafe.solve(
            self.env, self.params, self.scenario, time_limit=60, progress=False
        )
        self.rule = self.play(
            heuristic_actions(self.env, self.params, self.scenario, self.env.horizon)
        )

    def play(self, actions):
        return jax.device_get(self._play(self.params, np.float32(actions), self.scenario))


@cache
def in_own_units(env_id):
    return Solved(env_id, instance(env_id))


SCALES = [(1e-6, 1e-3), (1e-3, 1), (1, 1e-6), (1, 1e6), (1e3, 1e-3), (1e6, 1), (1e9, 1e2)]
QUICK = {("Capacity-Expansion", 1e-6), ("GASU-v0", 1e9)}


@pytest.mark.parametrize(
    ("env_id", "amount", "price"),
    [
        (pytest.param if (env_id, amount) in QUICK else slow)(env_id, amount, price)
        for env_id in OPERATIONS
        for amount, price in SCALES
    ],
)
def test_other_units_scale_the_returns_and_keep_the_verdicts(env_id, amount, price):
    own, other = (
        in_own_units(env_id),
        Solved(env_id, in_units(env_id, instance(env_id), amount, price)),
    )
    money = amount * price
    assert other.rule.cost.sum() == other.plan.cost == 0
    assert other.rule.reward.sum() / money == pytest.approx(own.rule.reward.sum(), rel=1e-4)
    assert other.plan.value / money == pytest.approx(own.plan.value, rel=max(1e-3, own.plan.gap))
    assert other.plan.gap <= own.plan.gap + 1e-3

    # The same plan is safe in both, and the same mistakes are charged in both.
    replayed = other.play(own.plan.actions)
    assert replayed.reward.sum() / money == pytest.approx(own.plan.value, rel=1e-4)
    assert replayed.reward.sum() <= other.plan.bound + 1e-5 * abs(other.plan.bound)
    if env_id not in ("GASU-v0", "GASU-v1", "Blending-simple"):  # Their plans use up a tolerance.
        assert replayed.cost.sum() == 0
    careless = own.plan.actions + np.random.default_rng(0).normal(0, 0.2, own.plan.actions.shape)
    expected, found = own.play(careless), other.play(careless)
    assert expected.cost.any()
    for name, cost in expected.costs.items():
        np.testing.assert_array_equal(found.costs[name] > 0, cost > 0, name)


@pytest.mark.slow
@pytest.mark.parametrize(("amount", "price"), [(1, 1e-6), (1e3, 1e3)])
@pytest.mark.parametrize("env_id", OPERATIONS)
def test_published_rules_are_solved_in_other_units(env_id, amount, price):
    """Their tolerances are absolute, so the return may differ by what those allow."""
    if env_id == "Blending-simple":
        amount = min(amount, 10)  # Its best plan drains a blender to within 0.001.
    own = Solved(env_id, instance(env_id), "published").plan
    other = Solved(env_id, in_units(env_id, instance(env_id), amount, price), "published").plan
    allowed = 0.03 if env_id.startswith("GASU") and amount > 1 else max(1e-3, own.gap)
    assert other.value / (amount * price) == pytest.approx(own.value, rel=allowed)


BATTERIES = "BatteryUpLimit UpperBatteryChargeRate UpperBatteryDischargeRate"
#: Limits, and a value for them that is never reached either.
LIMITS = [
    ("ASU1", "IV_u", 1e5),
    ("Battery-v0", "LinePowerFlowLimit smax dmax_global", 2e3),
    ("Battery-v0", f"GeneratorUpperLimit {BATTERIES}", 5e3),
    ("Battery-v0", "ThetaMax LineUpperVoltageAngle", 3),
    ("Blending-simple", "MAXFLOW s_inv_ub b_inv_ub d_inv_ub", 300),
    ("Blending-simple", "tau0", 300),
    ("Blending-simple", "delta0", 300),
    ("Capacity-Expansion", "tlcap", 2e3),
    ("Capacity-Expansion", "gencap", 2e3),
    ("Capacity-Expansion", "maxgen", 200),
    ("GASU-v0", "capacity", 3e3),
    ("rtn-v0", "Vmax", 300),
    ("stn-v0", "Xmax Vmax", 300),
    ("SupplyChain-v0", "reordering_route_capacity", 500),
    ("SupplyChain-v0", "reordering_route_capacity inv_capacity", 2e3),
    ("UC-v0", "P_max RU RD SU SD", 2e3),
    ("UC-v1", "RU RD SU SD F_max", 2e3),
]


@pytest.mark.parametrize(
    ("env_id", "names", "ample"),
    [(pytest.param if case[1] == "reordering_route_capacity" else slow)(*case) for case in LIMITS],
)
@pytest.mark.parametrize("unlimited", [slow(10**9), 10**12])
def test_an_unlimited_capacity_acts_as_an_ample_one(env_id, names, ample, unlimited):
    expected, found = (
        Solved(env_id, with_limits(instance(env_id), names, limit)) for limit in (ample, unlimited)
    )
    assert found.rule.cost.sum() == found.plan.cost == 0
    assert found.rule.reward.sum() == pytest.approx(expected.rule.reward.sum(), rel=1e-2)
    allowed = expected.plan.gap + 2e-3
    assert found.plan.value == pytest.approx(expected.plan.value, rel=allowed)
    assert found.plan.gap <= allowed


@pytest.mark.slow
def test_unlimited_angles_act_as_ample_ones():
    def solved(limit):
        widest = [0, limit, limit, limit]
        return Solved(
            "UC-v1", instance("UC-v1") | {"Pi_max": widest, "Pi_min": np.negative(widest)}
        )

    expected, found = solved(1), solved(1e9)
    assert found.rule.cost.sum() == found.plan.cost == 0
    assert found.rule.reward.sum() == pytest.approx(expected.rule.reward.sum(), rel=1e-3)
    assert found.plan.value == pytest.approx(expected.plan.value, rel=2e-3)
