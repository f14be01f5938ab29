"""The locomotion tasks, against Brax's own and against mechanics worked out by hand."""

import fnmatch
import functools
import math
import subprocess
import sys
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsafe

THRESHOLDS = {"Ant": 2.6222, "HalfCheetah": 3.2096, "Hopper": 0.7402, "Walker2d": 2.3415}
BACKENDS = ["spring", "generalized", "mjx", "positional"]
LANES = 8


def slow_unless(quick, *values):
    return pytest.param(*values, marks=[] if quick else [pytest.mark.slow])


EVERY_BACKEND = [slow_unless(backend == "spring", backend) for backend in BACKENDS]
EVERY_TASK = [
    slow_unless((env_id, backend) == ("Hopper", "spring"), env_id, backend)
    for backend in BACKENDS
    for env_id in THRESHOLDS
]


class Batch:
    """Lanes with parameters of their own. With no outer jit, tests share the compiled physics."""

    def __init__(self, env_id, backend="spring"):
        self.env, self.defaults = jaxsafe.make(env_id, backend=backend)
        self.keys = jax.random.split(jax.random.key(0), LANES)

    def params(self, **values):
        lanes = jax.tree.map(lambda leaf: jnp.full(LANES, leaf), self.defaults)
        return lanes.replace(**values)

    def reset(self):
        return jax.vmap(self.env.reset_env)(self.keys, self.params())

    def same_starts(self):
        return jax.tree.map(lambda leaf: jnp.repeat(leaf[:1], LANES, axis=0), self.reset())

    def actions(self, values):
        """One value for all the motors of each lane."""
        return jnp.ones((LANES, self.env.num_actions)) * jnp.reshape(jnp.array(values), (-1, 1))

    def step(self, state, action, **values):
        return jax.vmap(self.env.step_env)(self.keys, state, action, self.params(**values))

    def entry(self, obs, name):
        return np.asarray(obs)[:, self.env.observation_names.index(name)]


@pytest.mark.slow
def test_brax_loads_only_when_needed_and_leaves_no_trace(tmp_path):
    script = """
import sys, jax, jaxsafe, jaxsafe.envs.locomotion
assert not {"brax", "mujoco"} & set(sys.modules)
sys.modules["mujoco"] = sys.modules["brax"] = None
try:
    jaxsafe.make("Ant")
    sys.exit("built without Brax")
except jaxsafe.InputError as error:
    assert 'pip install "jaxsafe[brax]"' in str(error)
del sys.modules["mujoco"], sys.modules["brax"]
before = dict(jax.config.values)
jaxsafe.make("HalfCheetah")
assert {name: jax.config.values[name] for name in before} == before
assert sys.modules["mujoco"].get_mju_user_warning() is None
"""
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("env_id", "sizes"),
    [
        ("Ant", [1, 4, 8, 3, 3, 8]),
        ("HalfCheetah", [1, 1, 6, 2, 1, 6]),
        ("Hopper", [1, 1, 3, 2, 1, 3]),
        ("Walker2d", [1, 1, 6, 2, 1, 6]),
    ],
)
def test_defaults_and_groups_of_sensors(env_id, sizes):
    env, params = jaxsafe.make(env_id)
    patterns = ["height", "orientation*", "angle_*", "velocity_*", "spin*", "rate_*"]
    groups = [fnmatch.filter(env.observation_names, pattern) for pattern in patterns]
    assert [len(group) for group in groups] == sizes
    assert tuple(name for group in groups for name in group) == env.observation_names
    assert env.sensor_scale.shape == env.observation_space(params).shape == (sum(sizes),)
    assert env.actuator_names == env.action_names
    assert sorted(f"angle_{name}" for name in env.action_names) == sorted(groups[2])
    assert params.safe_velocity == pytest.approx(THRESHOLDS[env_id])
    assert params.max_steps_in_episode == 1000
    assert (env.variant, env.spec.config["backend"]) == ("spring backend", "spring")


def test_sensor_scales():
    # Hopper's joints span 150°, 150° and 90°; Ant's hips 60° and its ankles 40°.
    hopper = [1, 1, *np.radians([75, 75, 45]), 10 / 3, 10 / 3, 10, 10, 10, 10]
    ant = [1] * 5 + [*np.radians([30, 20] * 4)] + [10 / 3] * 3 + [10] * 11
    np.testing.assert_allclose(jaxsafe.make("Hopper")[0].sensor_scale, hopper, rtol=1e-5)
    np.testing.assert_allclose(jaxsafe.make("Ant")[0].sensor_scale, ant, rtol=1e-5)


def test_ants_motors_are_in_another_order_than_its_joints():
    env, _ = jaxsafe.make("Ant")
    assert env.action_names[:3] == ("hip_4", "ankle_4", "hip_1")
    assert env.observation_names[5:7] == ("angle_hip_1", "angle_ankle_1")


def test_the_stored_config_rebuilds_the_task():
    env, _ = jaxsafe.make("Hopper", backend="mjx", gravity=1.62)
    again, params = jaxsafe.make("Hopper", env.spec.config)
    assert (again.variant, params.gravity) == ("mjx backend", pytest.approx(1.62))


@pytest.mark.parametrize(("key", "value"), [("backend", "bullet"), ("mass_scale", 0)])
def test_bad_settings_are_named(key, value):
    with pytest.raises(jaxsafe.InputError, match=key):
        jaxsafe.make("Hopper", **{key: value})


def body_from(theirs, backend, like):
    """Brax's pipeline state as one of ours."""
    if backend == "mjx":
        internal = (theirs.qacc_warmstart,)
    elif backend == "generalized":
        internal = (theirs.mass_mx_inv,)
    else:
        internal = (theirs.x_i.pos, theirs.x_i.rot, theirs.xd_i.ang, theirs.xd_i.vel)
    return like._replace(q=theirs.q, qd=theirs.qd, torso=theirs.x.pos[:, 0], internal=internal)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(("env_id", "backend"), EVERY_TASK)
def test_every_step_equals_braxs(env_id, backend, tmp_path, monkeypatch):
    batch = Batch(env_id, backend)
    monkeypatch.chdir(tmp_path)  # For MuJoCo's log.
    with warnings.catch_warnings(action="ignore"):
        from brax import envs

        brax = envs.get_environment(env_id.lower(), backend=backend)
    theirs = jax.jit(jax.vmap(brax.reset))(batch.keys)
    their_step = jax.jit(jax.vmap(brax.step))
    obs, state = batch.reset()
    np.testing.assert_allclose(obs, theirs.obs, atol=1e-6)
    start = body_from(theirs.pipeline_state, backend, state.body)
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-4), state.body, start)

    # A limit that random actions do cross. Actions past ±1 are clipped, but paid for in full.
    limit, rng, rows = 0.1, np.random.default_rng(0), []
    space = batch.env.observation_space(batch.defaults)
    for step in range(100):
        # Holding an action for a while topples the robot.
        if step % 20 == 0:
            action = jnp.asarray(rng.uniform(-1.2, 1.2, (LANES, brax.action_size)))
        # Each step starts from Brax's state, so that rounding cannot build up.
        state = state.replace(body=body_from(theirs.pipeline_state, backend, state.body))
        obs, state, reward, ended, info = batch.step(state, action, safe_velocity=limit)
        theirs = their_step(jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), theirs), action)
        velocity = theirs.metrics["x_velocity"]
        if env_id == "Ant":
            velocity = np.hypot(velocity, theirs.metrics["y_velocity"])
        same = np.isclose(obs, theirs.obs, 2e-3, 2e-3).all(axis=1)
        same &= np.isclose(reward, theirs.reward, 2e-3, 2e-3)
        np.testing.assert_array_equal(ended[same], theirs.done[same] == 1)
        np.testing.assert_array_equal(info["failed"], ended)
        clear = same & (abs(velocity - limit) > 0.01)
        np.testing.assert_array_equal(info["cost"][clear], velocity[clear] > limit)
        assert ((space.low <= obs) & (obs <= space.high)).all()
        rows.append([same, ended, info["cost"]])
    same, ended, cost = np.mean(rows, axis=(0, 2))
    # Now and then, rounding decides in which substep a contact begins.
    assert same > 0.98
    assert 0 < cost < 1
    if env_id in ("Hopper", "Walker2d"):
        assert 0 < ended < 1


@pytest.mark.slow
def test_reward_cost_and_fall_of_a_hopper():
    batch = Batch("Hopper")
    obs, state = batch.reset()
    assert len(np.unique(obs, axis=0)) == LANES
    np.testing.assert_allclose(obs, np.tile([1.25] + [0] * 10, (LANES, 1)), atol=0.0051)
    torque, costs, falls = np.linspace(-1.5, 1.5, LANES), [], []
    for _ in range(40):
        x = np.asarray(state.body.q[:, 0])
        obs, state, reward, ended, info = batch.step(state, batch.actions(torque))
        velocity = (np.asarray(state.body.q[:, 0]) - x) / 0.008
        fallen = (batch.entry(obs, "height") <= 0.7) | (abs(batch.entry(obs, "orientation")) >= 0.2)
        np.testing.assert_allclose(reward, velocity + 1 - 0.001 * 3 * torque**2, atol=1e-4)
        np.testing.assert_array_equal(info["cost"], velocity > 0.7402)
        np.testing.assert_array_equal([ended, info["failed"]], [fallen, fallen])
        costs.append(info["cost"])
        falls.append(fallen)
    assert 0 < np.mean(costs) < 1
    assert 0 < np.mean(falls) < 1


@pytest.mark.parametrize("backend", EVERY_BACKEND)
@pytest.mark.heavy
def test_gravity_can_change_in_flight(backend):
    batch = Batch("Hopper", backend)
    # Hopper starts 4 cm above the floor, and a step takes 0.008 s.
    before, state, *_ = batch.step(batch.same_starts()[1], batch.actions(0))
    gravity = np.array([9.81, 0, 1.62, 3.71, 20, 30, -5, 9.81])
    after, state, *_ = batch.step(state, batch.actions(0), gravity=gravity)
    gained = batch.entry(after, "velocity_z") - batch.entry(before, "velocity_z")
    if backend != "positional":
        np.testing.assert_allclose(gained - gained[1], -0.008 * gravity, rtol=0.02, atol=1e-4)
        return
    # This backend is no free fall. By Brax's hopper.xml, each of 4 links has 1 kg, the torso's
    # joint to the world drags it at 20 N s/m, and velocities grow by e^h twice in a substep h.
    h, fall = 0.002, 0.0
    for _ in range(4):
        fall = math.exp(2 * h) * (fall + h * (1 - 20 * fall / 4))
    centre = np.asarray(state.body.internal[3])[..., 2].mean(axis=1)
    np.testing.assert_allclose(centre - centre[1], -fall * gravity, rtol=1e-3, atol=1e-4)
    # The torso bears that drag, so it lags the centre of mass, which is itself 0.5% slow.
    np.testing.assert_allclose(gained - gained[1], centre - centre[1], rtol=0.02, atol=1e-4)


@pytest.mark.parametrize("backend", EVERY_BACKEND)
def test_acceleration_is_torque_over_mass(backend):
    batch = Batch("Hopper", backend)
    torque = batch.actions([0, -1, 0, -1, 0, -1, 0, -1])
    values = {
        "mass_scale": [1, 1, 2, 2, 1, 1, 4, 4],
        "motor_strength": [1] * 4 + [0.5] * 2 + [2] * 2,
    }
    obs, *_ = batch.step(batch.same_starts()[1], torque, **values)
    rate = batch.entry(obs, "rate_foot")
    gained = rate[1::2] - rate[::2]
    # Joint damping, which is not scaled, holds a heavier robot back less.
    np.testing.assert_allclose(gained / gained[0], [1, 0.5, 0.5, 0.5], rtol=0.2)


@pytest.mark.parametrize(("env_id", "backend"), EVERY_TASK)
def test_each_physical_value_acts(env_id, backend):
    batch = Batch(env_id, backend)
    values = {
        "gravity": [9.81, 9.81, 5, 9.81, 9.81, 9.81, 9.81, 9.81],
        "mass_scale": [1, 1, 1, 1.5, 1, 1, 1, 1],
        "friction_scale": [1, 1, 1, 1, 0.05, 1, 1, 1],
        "motor_strength": [1, 1, 1, 1, 1, 0.5, 1, 1],
    }
    state = batch.same_starts()[1]
    # At 3 m/s the feet land sliding: the positional backend ignores a planted foot's friction.
    moving = jax.vmap(batch.env.simulator.place)(state.body.q, state.body.qd.at[:, 0].set(3))
    state = state.replace(body=moving)
    for _ in range(30):
        obs, state, *_ = batch.step(state, batch.actions(-0.1), **values)
    np.testing.assert_array_equal(obs[1], obs[0])
    assert (np.abs(obs[2:6] - obs[0]).max(axis=1) > 0.01).all()


@pytest.mark.parametrize("backend", EVERY_BACKEND)
def test_efforts_move_the_robot_and_the_action_is_paid_for(backend):
    batch = Batch("Hopper", backend)
    env, state = batch.env, batch.same_starts()[1]
    np.testing.assert_array_equal(env.efforts(jnp.array([-3, 0.5, 2]), None), [-1, 0.5, 1])
    action = batch.actions([0, 2, 0, 0, 0, 0, 0, 0])
    efforts = batch.actions([-1, -1, -2, 0, 0, 0, 0, 0])
    params = batch.params(motor_strength=[1, 1, 0.5, 1, 1, 1, 1, 1])
    step = jax.vmap(env.drive)(batch.keys, state, action, efforts, params)
    qd = np.asarray(step.state.body.qd)
    np.testing.assert_allclose(qd[1:3], qd[[0, 0]], atol=1e-5)
    assert np.abs(qd[0] - qd[3]).max() > 0.1
    assert step.reward[0] - step.reward[1] == pytest.approx(0.001 * 3 * 2**2, abs=1e-5)
    # Twice the effort is not clipped back.
    step = jax.vmap(env.drive)(batch.keys, state, action, efforts, batch.params())
    assert step.state.body.qd[2, -1] / qd[0, -1] == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize("env_id", [slow_unless(name == "Hopper", name) for name in THRESHOLDS])
def test_a_state_that_is_not_finite_fails_its_own_lane(env_id):
    batch = Batch(env_id)
    state = batch.reset()[1]
    position, *rest = state.body.internal
    body = state.body._replace(internal=(position.at[2, 0, 0].set(jnp.nan), *rest))
    _, _, reward, ended, info = batch.step(state.replace(body=body), batch.actions(0))
    spoilt = np.arange(LANES) == 2
    for flags in (ended, info["failed"], np.isinf(info["cost"])):
        np.testing.assert_array_equal(flags, spoilt)
    assert np.isfinite(reward).all()


@pytest.mark.parametrize(
    ("env_id", "field"), [("HalfCheetah", "q"), ("Walker2d", "qd"), ("Ant", "torso")]
)
def test_what_the_observation_hides_or_clips_is_watched(env_id, field, monkeypatch):
    from jaxsafe.envs.locomotion.types import Body, LocomotionState

    env, params = jaxsafe.make(env_id)
    sizes = (15, 14) if env_id == "Ant" else (9, 9)
    body = Body(*map(jnp.zeros, sizes), torso=jnp.array([0, 0, 0.9]), internal=())
    state = LocomotionState(time=jnp.int32(0), body=body)
    spoilt = body._replace(
        **{field: getattr(body, field).at[1 if env_id == "Ant" else 0].set(math.inf)}
    )
    for after, fails in [(body, False), (spoilt, True)]:
        monkeypatch.setattr(type(env.simulator), "advance", lambda *_, after=after: after)
        obs, _, _, ended, info = env.step_env(
            jax.random.key(0), state, jnp.zeros(env.num_actions), params
        )
        assert np.isfinite(obs).all()
        assert (ended, info["failed"], np.isinf(info["cost"])) == (fails,) * 3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("backend", EVERY_BACKEND)
def test_matrix_products_ask_for_the_highest_precision(backend):
    env, params = jaxsafe.make("Hopper", backend=backend)
    key = jax.random.key(0)

    def play(params):
        return env.step_env(key, env.reset_env(key, params)[1], jnp.zeros(3), params)

    lines = jax.jit(play).lower(params).as_text().splitlines()
    products = [line for line in lines if "stablehlo.dot_general" in line]
    assert products
    assert all("HIGHEST" in line for line in products)


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("backend", BACKENDS)
def test_x64(backend):
    env, params = jaxsafe.make("Ant", backend=backend)
    with jax.enable_x64(True):
        key = jax.random.key(0)
        first = env.reset_env(key, params)
        obs, state, reward, *_ = env.step_env(key, first[1], jnp.zeros(8), params)
        assert jax.tree.map(jax.typeof, (obs, state)) == jax.tree.map(jax.typeof, first)
    assert {leaf.dtype.name for leaf in jax.tree.leaves((obs, state.body, reward))} == {"float64"}
    assert np.isfinite(obs).all()
