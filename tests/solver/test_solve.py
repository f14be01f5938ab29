"""Optima against hand calculation, brute force and the published instances' known values."""

import itertools
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import highspy
import jax
import numpy as np
import pytest
from helpers import KEY, OPERATIONS, replay
from instances import bundled, in_units

import jaxsafe
from jaxsafe.solver import curves
from jaxsafe.solver import model as builder
from jaxsafe.solver import solve as solving
from jaxsafe.solver.duality import dual_bound
from jaxsafe.solver.job import on_host
from jaxsafe.solver.model import Model, total

CONFIGS = Path(__file__).parents[2] / "configs"
slow = partial(pytest.param, marks=pytest.mark.slow)


def checked_plan(env, params, most_gap=2e-3, **options):
    """A plan, after the public `step` has confirmed its value, its cost and its box."""
    scenario = env.sample_scenario(KEY, params)
    plan = jaxsafe.solve(env, params, scenario, **options)
    played = jax.jit(partial(replay, env))(params, plan.actions, scenario)
    assert played.reward.sum() == pytest.approx(plan.value, rel=1e-5, abs=1e-3)
    assert played.cost.sum() < 0.1
    assert env.action_space(params).contains(plan.actions)
    assert 0 <= plan.gap <= most_gap
    return plan


@pytest.mark.parametrize(
    ("env_id", "file", "value"),
    [
        ("SupplyChain-v0", "supply_chain/supply_chain_config.json", 13_092.63),
        ("UC-v0", "unit_commitment/unit_commitment_scaled.json", -197_259),
        ("UC-v1", "unit_commitment/unit_commitment_config.json", -264_104),
        ("Battery-v0", "grid_storage/battery_config.json", -53_000),
        ("Capacity-Expansion", "capacity_expansion/gen_trans_config.json", -267.8),
        ("GASU-v0", "maintenance/gasu_config.json", -1_190.1),
        slow("ASU1", "air_separation/asuenv_config.json", -6_515.4),
    ],
)
def test_the_published_instances(reference, env_id, file, value):
    plan = checked_plan(*jaxsafe.make(env_id, reference / "or" / file, rules="published"))
    assert plan.value == pytest.approx(value, rel=5e-4)
    assert plan.proven


@pytest.mark.slow
@pytest.mark.parametrize("rules", ["published", "corrected"])
@pytest.mark.parametrize(("size", "seed"), [(None, 0), (4, 1), (7, 2)])
@pytest.mark.parametrize("env_id", OPERATIONS)
def test_bundled_and_generated_instances(env_id, size, seed, rules):
    made = jaxsafe.make(env_id, jaxsafe.generate(env_id, size=size, seed=seed), rules=rules)
    checked_plan(*made, most_gap=np.inf if env_id == "Blending-simple" else 2e-3)


def one_unit(**changes):
    unit = {"P_min": 10, "P_max": 50, "a": 0, "b": 2, "c": 30, "UT": 1, "DT": 1, "C_SD": 0}
    unit |= {"RU": 50, "RD": 50, "SU": 50, "SD": 50, "hot_cost": 5, "u0": 1, "p0": 20} | changes
    system = {"num_gen": 1, "num_bus": 1, "num_line": 0, "bus_gen": {"0": [0]}, "T": 5}
    system |= {"C_LS": 100, "C_RP": 0, "R": 0, "forecast_length": 1}
    demand = {"deterministic_demand": [[20], [0], [0], [0], [20]]}
    return jaxsafe.make(
        "UC-v0", {k: [v] for k, v in unit.items()} | system | demand, rules="corrected"
    )


@pytest.mark.parametrize(
    ("changes", "expense"),
    [
        # An hour at 20 costs 70, an idle hour at 10 costs 50, and a hot start 5.
        ({}, 145),
        ({"cold_cost": 40, "cold_hrs": 1}, 180),
        # A cold start is now more expensive than resting for two hours only.
        ({"cold_cost": 90, "cold_hrs": 1}, 195),
        ({"cold_cost": 1, "cold_hrs": 1}, 141),
        ({"DT": 4}, 290),
        # It must come down to 10 before it stops.
        ({"SD": 10}, 195),
        ({"a": 0.1}, 225),
        ({"a": -0.01}, 137),
        ({"must_run": 1}, 290),
        # Two rests of one hour, each with a hot start, beat one of two hours or of three.
        ({"start_costs": [[2, 30], [3, 90]]}, 200),
        # 10 MW add 6 and 20 MW add 10, on a curve that is not convex.
        ({"fuel_points": [[0, 0], [15, 9], [40, 14]]}, 165),
        ({"fuel_points": [[15, 0], [18, 3], [19, 7]]}, 167),
    ],
)
def test_one_unit_by_hand(changes, expense):
    plan = jaxsafe.solve(*one_unit(**changes))
    assert (plan.value, plan.bound) == pytest.approx((-expense, -expense), abs=0.1)


@pytest.mark.parametrize("rules", ["published", "corrected"])
def test_service_schedules_against_brute_force(rules):
    """Serving is free and buying costs 1, so the best schedule has the cheapest days off."""
    demand, draws = [20, 90, 30, 80, 40, 70, 25, 60, 50], np.random.default_rng(0)
    compressor = {"comp_id": "A", "capacity": 100, "specific_energy": 0}
    compressor |= {"mttf": 4, "mttr": 2, "mntr": 3, "TLCM": 0, "TSLM": 3, "CDM": 1}
    plant = {"T": 8, "window": 1, "demand": demand, "electricity_prices": [1] * 9}
    plant |= {"compressors": [compressor], "purchase_price": 1, "mismatch_tolerance": 0.01}
    env, params = jaxsafe.make("GASU-v0", plant, rules=rules)
    off = np.array(list(itertools.product([0.0, 1.0], repeat=8)))
    load = np.array(demand[:8]) / 100
    schedules = np.stack([off, (1 - off) * load, off * load], axis=-1)
    play_all = jax.jit(jax.vmap(partial(replay, env), (None, 0, None)))
    ranges = {"mttf": (1, 6), "mttr": (1, 4), "mntr": (0, 4), "TLCM": (-1, 3), "TSLM": (0, 5)}
    outcomes = set()
    for _ in range(60):
        values = {name: int(draws.integers(*span)) for name, span in ranges.items()}
        varied = params.replace(**values, CDM=int(draws.integers(2)))
        played = play_all(varied, schedules, {})
        safe = np.asarray(played.reward.sum(axis=1))[np.asarray(played.cost.sum(axis=1)) == 0]
        outcomes.add(bool(safe.size))
        if safe.size:
            plan = jaxsafe.solve(env, varied)
            assert (plan.value, plan.bound) == pytest.approx((safe.max(),) * 2, abs=0.2), varied
        else:
            with pytest.raises(jaxsafe.Infeasible):
                jaxsafe.solve(env, varied)
    assert outcomes == {True, False}


@pytest.mark.parametrize("coefficients", [[3, 2], [1, -4, 0.5], [0, 9, -1], [5, 11, -6, 0.7]])
def test_a_curve_is_never_overstated_and_nearly_exact(coefficients):
    model, outputs = Model(), np.linspace(1, 7, 5) * 0.97 + 0.1
    expenses = curves.expense(model, model.variables((5,), outputs, outputs), coefficients, 1, 7)
    model.set_objective(-expenses)
    understated = np.polyval(coefficients[::-1], outputs) - model.solve(60, 0).read(expenses)
    assert (understated > -1e-6).all()
    assert (understated < 5e-3).all()


def test_a_retailer_with_two_markets_must_serve_the_first_first():
    """10 in stock and no supply: the first market takes them at 1, though the second pays 5."""
    shop = {"T": 1, "num_markets": 2, "num_retailers": 1, "num_raw_distributors": 1}
    shop |= {"num_distributors": 0, "num_producers": 0, "operating_cost": {}}
    shop |= {"initial_inv": {"2": 10}, "inventory_holding_cost": {"2": 0}, "production_yield": {}}
    shop |= {"inv_capacity": {"2": 99}, "unit_price": {"(2,0)": 1, "(2,1)": 5, "(3,2)": 1}}
    shop |= {"material_holding_cost": {"(3,2)": 0}, "lead_times": {"(3,2)": 1}}
    shop |= {"reordering_route_capacity": {"(3,2)": 9}, "demand_parameters": {"mean": 8, "std": 0}}
    shop |= {"unfulfilled_utility_penalty": {"(2,0)": 0, "(2,1)": 0}}
    shop |= {"j_in": {"2": [3]}, "j_out": {"2": [0, 1], "3": [2]}}
    plan = jaxsafe.solve(*jaxsafe.make("SupplyChain-v0", shop))
    assert (plan.value, plan.bound) == pytest.approx((18, 18), abs=1e-3)


def test_a_time_limit_returns_the_best_so_far_with_its_gap():
    env, params = jaxsafe.make("ASU1")
    plan = checked_plan(env, params, most_gap=np.inf, time_limit=1e-3)
    assert not plan.proven


def test_a_search_that_is_cut_short_has_the_bound_of_the_relaxation():
    """A knapsack, whose relaxation takes the items by worth per weight."""
    for count in (60, 600):
        (worths, weights), model = np.random.default_rng(0).uniform(1, 9, (2, count)), Model()
        taken, order = model.binaries((count,)), np.argsort(weights / worths)
        model.at_most(total(weights * taken), count)
        model.set_objective(worths * taken)
        relaxed = np.interp(count, np.cumsum(weights[order]), np.cumsum(worths[order]))
        assert model.solve(0, 0, grace=60).bound == pytest.approx(relaxed)


@pytest.mark.parametrize(("price", "bound"), [(0, 17), (1, 12), (2, 11), (5, 23), (-1, 17)])
def test_any_price_gives_a_bound(price, bound):
    """3 + 2 x + 4 y with x + 4 y ≤ 4, x ≤ 5 and y ≤ 1 is 11 at best."""
    highs = highspy.Highs()
    x, y = highs.addVariable(0, 5), highs.addVariable(0, 1)
    highs.addConstr(x + 4 * y <= 4)
    highs.setObjective(3 + 2 * x + 4 * y, highspy.ObjSense.kMaximize)
    programme = highs.getLp()
    is_by_column = programme.a_matrix_.format_ == highspy.MatrixFormat.kColwise
    assert dual_bound(programme, np.array([float(price)]), is_by_column) == bound


def test_expressions_are_linear_and_finite():
    model = Model()
    x, y = model.variables((2,), [3, 5], [3, 5])
    model.set_objective(x)
    mixed = [2 - x / 2 + np.float32(3) * y, x + x - np.True_, (x - np.arange(2))[1], total([2]) * y]
    assert model.solve(60, 0).read(mixed).tolist() == [15.5, 5, 2, 10]
    with pytest.raises(TypeError, match="not linear"):
        x * y
    model.at_most(x, np.nan)
    with pytest.raises(OverflowError):
        model.solve(60, 0)


class Midway(SimpleNamespace):
    """A job that starts from any state, and keeps the actions in place of replaying them."""

    def optimise(self, model, objective, decode):
        model.set_objective(objective)
        outcome = model.solve(60, 0)
        self.bound, self.actions = outcome.bound, decode(outcome.read)


@pytest.mark.heavy
@pytest.mark.parametrize("start_limit", [1, 0.2])
def test_unit_commitment_is_planned_from_any_state_without_jax(start_limit):
    """A start limit below the least output lets a repair leave a unit outside its range."""
    config = jaxsafe.make("UC-v0")[0].config.model_dump() | {
        "cold_cost": None,
        "scale_action": True,
    }
    least = np.array(config["P_min"])
    config |= {"SU": start_limit * least, "SD": least, "RU": least / 3, "reserve_share": 0.1}
    config |= {"start_costs": [[[3, 500], [7, 2000]]] * 5, "renewables": [[40]] * 8}
    env, params = jaxsafe.make("UC-v0", config, deterministic_demand=[[400]] * 8)
    step, draws = jax.jit(partial(env.step_env, KEY)), np.random.default_rng(0)
    state = env.reset_to({}, params)[1]
    for _ in range(16):
        state = step(state, draws.uniform(-1.5, 1, 10).astype(np.float32), params)[1]
        known, start = jax.tree.map(on_host, (params, state))
        job = Midway(params=known, state=start, scenario={}, horizon=6)
        with jax.transfer_guard("disallow_explicit"):
            env.optimum(job)
        later, value, cost = state, 0, 0
        for action in job.actions:
            _, later, reward, _, info = step(later, action.astype(np.float32), params)
            value, cost = value + reward, cost + info["costs"]["min_up"] + info["costs"]["min_down"]
        assert cost == 0
        if start_limit == 1:
            assert value == pytest.approx(job.bound, rel=1e-3)


def test_threads_are_inside_the_solver_at_once(monkeypatch):
    # Two hours at 20 with a standing cost of 30 each, and one hot start.
    expenses = {2: 145, 3: 185, 4: 225}
    together, run = threading.Barrier(len(expenses), timeout=60), highspy._core._Highs.run
    met = threading.Event()

    def run_when_all_are_there(highs):
        if not met.is_set():
            together.wait()
            met.set()
        return run(highs)

    monkeypatch.setattr(highspy.Highs, "run", run_when_all_are_there)
    with ThreadPoolExecutor(len(expenses)) as threads:
        plans = threads.map(lambda made: jaxsafe.solve(*made), [one_unit(b=b) for b in expenses])
    assert [-plan.value for plan in plans] == pytest.approx(list(expenses.values()), abs=0.1)
    assert met.is_set()


def test_an_interrupt_stops_the_solver():
    """A market split problem (Cornuéjols and Dawande, 1999), which would run to its time limit."""
    weights, model = np.random.default_rng(0).integers(100, size=(6, 50)), Model()
    chosen = model.variables((50,), 0, 1, integer=True)
    model.equal((weights * chosen).sum(axis=1), weights.sum(axis=1) // 2)

    def interrupt(best, bound):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.solve(60, 0, interrupt)
    assert model._highs.getModelStatus() == highspy.HighsModelStatus.kInterrupt


def test_a_long_solve_shows_progress(capsys, monkeypatch):
    monkeypatch.setattr(solving, "_SECONDS_BETWEEN_LINES", 0.01)
    with solving._progress("UC-v0", shown=True) as watch:
        time.sleep(0.02)
        watch(-101, -100)
    assert capsys.readouterr() == ("", "Solving UC-v0: best -101.0, bound -100.0, gap 1.00%\n")


def test_mistakes_are_named(monkeypatch):
    env, params = jaxsafe.make("SupplyChain-v0", CONFIGS / "chain.json")
    blank = {"demand": np.full((20, 1), np.nan)}
    for call, message in [
        (lambda: jaxsafe.solve(env, params), "is random, so solve needs a scenario"),
        (lambda: jaxsafe.solve(*jaxsafe.make("ASU1", shortfall_penalty=0)), "shortfall_penalty to"),
        (lambda: jaxsafe.solve(env, params, {"demand": [1]}), "has the shapes"),
        (lambda: jaxsafe.solve(env, params, blank), "demand must be finite"),
        (lambda: jaxsafe.solve(env, params, time_limit=0), "time_limit must be above 0"),
        (lambda: jax.jit(partial(jaxsafe.solve, env))(params), "under jit or vmap"),
        (lambda: jaxsafe.solve(jaxsafe.with_cost(env, "x", max), params), r"with_cost\(x\)"),
        (lambda: jaxsafe.solve(*jaxsafe.make("CartPole-v1")), "CartPole-v1 has no optimum"),
    ]:
        with pytest.raises(jaxsafe.InputError, match=message):
            call()
    monkeypatch.setitem(sys.modules, "highspy", None)
    monkeypatch.setattr(builder, "highspy", builder._Highspy())
    with pytest.raises(jaxsafe.InputError, match=r'pip install "jaxsafe\[solvers\]"'):
        jaxsafe.solve(env, params, env.sample_scenario(KEY, params))


def test_unbounded_or_infeasible_is_no_proof():
    model = Model()
    endless, whole = model.variables((1,)), model.binaries((1,))
    model.at_most(whole, endless)
    model.set_objective(endless)
    assert model.solve(60, 0).bound == np.inf
    assert not model.is_proven_infeasible(60)
    model.at_most(endless, -1)
    assert model.is_proven_infeasible(60)


def test_a_solver_that_cannot_tell_proves_nothing(monkeypatch):
    unsure = highspy.HighsModelStatus.kUnboundedOrInfeasible
    monkeypatch.setattr(highspy.Highs, "getModelStatus", lambda _: unsure)
    with pytest.raises(jaxsafe.NoPlanFound) as raised:
        jaxsafe.solve(*jaxsafe.make("GASU-v0", demand=[1e5] * 61))
    assert not isinstance(raised.value, jaxsafe.Infeasible)


def test_a_safe_episode_refutes_the_solvers_proof_and_its_bound(monkeypatch):
    made, solve = one_unit(), Model.solve
    with monkeypatch.context() as patch:
        patch.setattr(
            highspy.Highs, "getModelStatus", lambda _: highspy.HighsModelStatus.kInfeasible
        )
        after_false_proof = jaxsafe.solve(*made)
    monkeypatch.setattr(
        Model, "solve", lambda *given, **keys: solve(*given, **keys)._replace(bound=-1e4)
    )
    for plan in (after_false_proof, jaxsafe.solve(*made)):
        assert (plan.cost, plan.bound, plan.proven) == (0, np.inf, False)


def test_a_shortage_is_no_plan_however_little_it_costs():
    with pytest.raises(jaxsafe.Infeasible):
        jaxsafe.solve(
            *jaxsafe.make(
                "GASU-v0", in_units("GASU-v0", bundled("GASU-v0"), 1e-9), demand=[1e-5] * 61
            )
        )


def test_a_gap_is_a_share_of_the_bound_at_any_price():
    plan = jaxsafe.Plan(0.5e-6, 1e-6, 0, np.zeros((1, 1)), 0)
    assert (plan.gap, plan.proven) == (0.5, False)
