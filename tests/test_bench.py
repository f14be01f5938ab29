"""The benchmark's arithmetic and workloads. Nothing here is timed."""

import json
import os
import subprocess
import sys

import faults
import jax
import measuring
import numpy as np
import pytest
import run
import suite
import targets
import workloads
from helpers import OPERATIONS
from programs import Program, Rollout
from timing import Workload, ratio

import jaxsafe


def rated(per_second, per_cpu_second):
    return Workload("any", "task", "variant", 1, 1, list, None, per_second, per_cpu_second)


def test_ratios_pair_the_rounds_and_use_cpu_time_only_on_a_cpu():
    ours, peer = rated([8, 80, 9], [4, 40, 100]), rated([1, 10, 3], [2, 10, 1])
    assert (ratio(ours, peer, on_cpu=True), ratio(ours, peer, on_cpu=False)) == (4, 8)


@pytest.mark.parametrize(("on_cpu", "met"), [(True, [False, True]), (False, [None, None])])
def test_targets_are_judged_on_a_cpu_alone(on_cpu, met):
    bench = suite.Suite(on_cpu, quick=True, training_config=None)
    assert [bench.row(rated([1], [1]), "peer", times, 4)["met"] for times in (3.9, 4)] == met


def test_every_operations_problem_is_covered_at_its_bundled_size():
    assert set(targets.OPERATIONS) == set(OPERATIONS)
    for env_id, problem in targets.OPERATIONS.items():
        assert jaxsafe.generate(env_id, size=problem.size) == jaxsafe.generate(env_id)


def test_both_sides_do_the_steps_that_they_are_credited_with():
    ours, peer = workloads.rollout("CartPole-v1", 64), workloads.gymnax_rollout("CartPole-v1", 64)
    traj, (_, (obs, action, _, terminated, _)) = ours.run(), peer.run()
    assert traj.reward.size == action.size == ours.steps == peer.steps
    np.testing.assert_array_equal(traj.action, traj.obs[..., 2] > 0)
    np.testing.assert_array_equal(action, obs[..., 2] > 0)
    assert traj.terminated.mean().item() == pytest.approx(terminated.mean().item(), rel=0.1)


def test_every_fault_of_the_sweep_changes_what_is_played():
    returns = faults.sweep()[0].run().returns
    assert len(np.unique(returns.mean(axis=1))) == len(returns) == 32


def test_a_timed_loop_that_drops_an_output_is_found_out():
    env, params = jaxsafe.make("GASU-v0")
    policy = jaxsafe.rule_based_policy(env, params)
    whole = Rollout(env, params, policy, lanes=8, steps=4)
    assert whole().reward.shape == (4, 8)
    assert whole.record_bytes == 4 * (69 + 7 + 2) + 2
    assert suite.check_work("whole", whole.jitted.flops, whole.bare_flops()) >= 0.9

    def clocks_alone(given, _):
        step = jax.vmap(lambda s, a: env.step_env(jax.random.key(0), s, a, params)[1])
        return jax.lax.scan(lambda s, a: (step(s, a), s.time), *given)[1]

    last = whole()
    hollow = Program(clocks_alone, (last.carry.state, last.action), None)
    hollow()
    with pytest.raises(suite.WorkDropped, match="hollow"):
        suite.check_work("hollow", hollow.flops, whole.bare_flops())


def test_a_rollout_that_loses_only_its_cost_is_found_out():
    whole = workloads.rollout("GASU-v0", 64, steps=16).run
    last = whole()
    suite.check_outputs("whole", whole.jitted.output_bytes, whole.expected_bytes())
    hollow = Program(lambda last, _: last.replace(cost=None), last, None)
    hollow()
    with pytest.raises(suite.WorkDropped, match="bytes are returned"):
        suite.check_outputs("hollow", hollow.output_bytes, whole.expected_bytes())


def test_a_part_that_fails_leaves_the_results_of_the_others(tmp_path, monkeypatch):
    def control(self):
        yield self.row(rated([5], [5]))
        raise MemoryError("no room")

    monkeypatch.setattr(suite.Suite, "control", control)
    monkeypatch.setattr(suite.Suite, "lander", lambda self: [self.row(rated([7], [7]))])
    monkeypatch.setattr(measuring, "bandwidth", lambda on_cpu: 1e9)
    monkeypatch.setattr(measuring, "stop_caching", lambda: None)
    monkeypatch.setattr("sys.argv", ["run", "--only", "control", "lander", "--out", str(tmp_path)])
    with pytest.raises(SystemExit, match="1"):
        run.main()
    stored = json.loads((tmp_path / "benchmark.json").read_text())
    assert [row["steps_per_second"] for row in stored["results"]] == [5, 7]
    assert stored["failed"] == {"control": "MemoryError: no room"}


def test_the_persistent_cache_is_left_out_even_after_a_first_compile(tmp_path):
    code = (
        "import jax, os, sys; from jaxsafe.core.runtime import devices;"
        "count = lambda: print(len(os.listdir(sys.argv[1])));"
        "jax.jit(abs)(1.0); count(); devices.stop_caching(); jax.jit(jax.numpy.sin)(1.0); count()"
    )
    variables = os.environ | {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_ENABLE_COMPILATION_CACHE": "1",
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    command = [sys.executable, "-c", code, tmp_path]
    before, after = subprocess.check_output(command, env=variables).split()
    assert int(after) == int(before) > 0
