"""What XLA's GPU compiler makes of each program. It needs no card:

pip install ".[dev,launches]" && JAX_PLATFORMS=cpu pytest -m slow tests/test_launches.py
"""

from importlib.util import find_spec

import h100
import jax
import jax.numpy as jnp
import launches
import pytest
import targets
from helpers import KEY

import jaxsafe
from jaxsafe import detection
from jaxsafe.algorithms.registry import LEARNERS
from jaxsafe.core.runtime.loops import STEPS_BETWEEN_WAITS

BASE_IDS = [env_id for env_id in jaxsafe.list_envs() if "Mod-v" not in env_id]

HLO = """HloModule example

%fused (a: f32[4]) -> f32[4] {
  %a = f32[4]{0} parameter(0)
  ROOT %twice = f32[4]{0} add(%a, %a)
}

%side.1 (a: f32[4]) -> f32[4] {
  %a = f32[4]{0} parameter(0)
  ROOT %copied = f32[4]{0} copy(%a)
}

%round (a: (f32[4])) -> (f32[4]) {
  %a = (f32[4]{0}) parameter(0)
  %x = f32[4]{0} get-tuple-element(%a), index=0
  %y = f32[4]{0} fusion(%x), kind=kLoop, calls=%fused
  %z = f32[4]{0} conditional(%x, %y, %y), branch_computations={%side.1, %side.1}
  ROOT %t = (f32[4]{0}) tuple(%z)
}

ENTRY %main (a: (f32[4])) -> (f32[4]) {
  %a = (f32[4]{0}) parameter(0)
  %b = (f32[4]{0}) while(%a), condition=%side.1, body=%round, c={"known_trip_count":{"n":"10"}}
  ROOT %c = (f32[4]{0}) while(%b), condition=%side.1, body=%round
}
"""


def test_counting_by_hand():
    found = h100.count(HLO)
    assert (found.kernels, found.waits) == (10 * 3, 10 + 1)
    assert found.open_loops == [h100.Launches(kernels=3 + 1, branches=1)]


@pytest.fixture
def compiler():
    if find_spec("jax_plugins") is None:
        pytest.skip('needs XLA\'s GPU compiler: pip install ".[launches]"')


def on_h100(test):
    return pytest.mark.slow(pytest.mark.usefixtures("compiler")(test))


def assert_seldom_waits(program):
    """Never where the length is known, and otherwise once for a round of steps."""
    assert STEPS_BETWEEN_WAITS >= 2 * 32, "a first round is asked about before it and after it"
    assert launches.counts(program)["waits"] == (program.steps is None)


@on_h100
def test_a_guard_is_seen_as_a_wait():
    def guarded(x):
        def step(_, x):
            return jax.lax.while_loop(lambda x: x.sum() > 1, lambda x: x / 2, x + 1)

        return jax.lax.fori_loop(0, 5, step, x)

    assert h100.count(h100.compiled_text(guarded, jnp.ones(8))).waits == 5


@on_h100
@pytest.mark.parametrize("env_id", jaxsafe.list_envs())
def test_a_rollout_never_waits(env_id):
    found = launches.counts(launches.rollout(env_id))
    assert found["waits"] == 0
    assert found["kernels_per_step"] <= targets.KERNELS.get(env_id, float("inf"))


@on_h100
@pytest.mark.parametrize("env_id", targets.OPERATIONS)
def test_a_shield_never_waits(env_id):
    assert launches.counts(launches.shielded(env_id))["waits"] == 0


@on_h100
@pytest.mark.parametrize("env_id", BASE_IDS)
@pytest.mark.parametrize("program", [launches.evaluate, launches.record, launches.sweep])
def test_whole_episodes(program, env_id):
    assert_seldom_waits(program(env_id))


@on_h100
@pytest.mark.parametrize("name", detection.DETECTORS)
def test_a_sweep_with_an_alarm(name):
    env, params = jaxsafe.make("GASU-v0")
    data = jaxsafe.record(env, params, jaxsafe.random_policy(env, params), KEY, episodes=64)
    is_trained = "updates" in detection.DETECTORS[name].settings_model.model_fields
    detector = detection.fit(name, data, **({"updates": 1} if is_trained else {}))
    assert_seldom_waits(launches.sweep("GASU-v0", detection.calibrate(detector, data)))


@on_h100
@pytest.mark.parametrize(
    ("algo", "env_id"), [*((algo, "UC-v0") for algo in LEARNERS), ("ppo-lag", "CartPole-v1")]
)
def test_an_update_never_waits(algo, env_id):
    found = launches.counts(launches.update(algo, env_id))
    assert found["waits"] == 0
    assert algo != "ppo-lag" or found["kernels"] <= targets.UPDATE_KERNELS[env_id]
