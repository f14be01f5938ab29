"""LunarLander against hand calculations, conservation laws and recordings of Box2D."""

import functools
import json
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, assert_close, assert_same_trees

import jaxsafe
from jaxsafe.core.errors import ConfigError
from jaxsafe.envs.control.lunar_lander.craft import hull_gap
from jaxsafe.envs.control.lunar_lander.launch import launch
from jaxsafe.envs.control.lunar_lander.rules import fly, safety_costs
from jaxsafe.envs.control.lunar_lander.terrain import ground_near, smoothed
from jaxsafe.envs.control.lunar_lander.types import Body
from jaxsafe.envs.control.lunar_lander.vectors import Vector

IDS = ("LunarLander-v3", "LunarLanderContinuous-v3")
(DISCRETE, PARAMS), (CONTINUOUS, _) = map(jaxsafe.make, IDS)

H, PAD = 0.02, 3.3
MASSES = np.array([4.816667, 0.0711111, 0.0711111])
INERTIAS = np.array([0.783881, 0.00179095, 0.00179095])
# Points of the plane are complex numbers here.
CENTRES = np.array([0.101307j, 2 / 3 - 0.6j, -2 / 3 - 0.6j])
FOLDED = np.array([0, 0.35, -0.35])
# The pivot's height when the lowest corners of folded legs are on the pad.
STANDING = PAD - ((18 - 26j) / 30 * np.exp(0.35j)).imag
FLAT = np.full(11, PAD)


@functools.cache
def blank():
    return launch(jnp.zeros(11), jnp.zeros(2), (), PARAMS)


def state_of(pivot, angles, velocities, spins, terrain=FLAT, phases=(0, 0)):
    """A state with no contact behind it."""
    bodies = tuple(
        Body(angle, Vector(velocity.real, velocity.imag), spin)
        for angle, velocity, spin in zip(angles, velocities, spins, strict=True)
    )
    place = {"pivot": Vector(pivot.real, pivot.imag), "bodies": bodies, "terrain": terrain}
    place = jax.tree.map(lambda leaf: jnp.asarray(leaf, float), place)
    return blank().replace(**place, wind_phases=tuple(map(jnp.int32, phases)))


def rigid(pivot, velocity=0j, angle=0.0, spin=0.0, **more):
    """A craft with folded legs that moves as one body, with its pivot at `velocity`."""
    angles = angle + FOLDED * (1 - 1e-5)
    velocities = velocity + 1j * spin * CENTRES * np.exp(1j * angles)
    return state_of(pivot + 0j, angles, velocities, [spin] * 3, **more)


class Flight(NamedTuple):
    """Row 0 of the first four is the start. Steps go on past the end of the episode."""

    obs: np.ndarray
    pivot: np.ndarray
    bodies: np.ndarray
    phases: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    failed: np.ndarray

    @property
    def length(self):
        assert self.terminated.any()
        return self.terminated.argmax() + 1

    @property
    def centres(self):
        return self.pivot[:, None] + CENTRES * np.exp(1j * self.bodies[..., 0])

    @property
    def velocities(self):
        return self.bodies[..., 1] + 1j * self.bodies[..., 2]


STEPS = 420


@jax.jit
def _flight(start, efforts, scatter, params):
    def seen(state):
        bodies = jnp.array([jax.tree.leaves(body) for body in state.bodies])
        pivot = state.pivot.x + 1j * state.pivot.y
        return DISCRETE.get_obs(state), pivot, bodies, jnp.array(state.wind_phases)

    def step(state, given):
        after = fly(state, *given, params)
        return after.state, Flight(*seen(state), after.reward, after.terminated, after.failed)

    return jax.lax.scan(step, start, (efforts, scatter))[1]


def flight(start, efforts=(), scatter=(), **values):
    """Fly a script, and then coast. The air is calm unless `values` say otherwise."""
    params = PARAMS.replace(**{"wind_power": 0, "turbulence_power": 0} | values)
    scripts = np.zeros((2, STEPS, 2))
    for script, given in zip(scripts, (efforts, scatter), strict=True):
        script[: len(given)] = np.reshape(given, (-1, 2))
    return jax.device_get(_flight(start, *scripts, params))


def cross(first, second):
    return (first.conj() * second).imag


def momenta(flown, masses=MASSES):
    """Linear momentum, and angular momentum about the craft's centre of mass."""
    arms = flown.centres - (flown.centres @ masses / masses.sum())[:, None]
    own = flown.bodies[..., 3] @ (INERTIAS * masses / MASSES)
    return flown.velocities @ masses, own + cross(arms, flown.velocities) @ masses


@pytest.mark.parametrize("gravity", [-10, -1.62])
def test_free_fall_is_that_of_a_point_mass(gravity):
    obs = flight(rigid(8 + 13j, velocity=1 + 2j), gravity=gravity).obs[50]
    height = 13 + 2 + gravity * H**2 * 50 * 51 / 2
    expected = [-0.1, (height - 10 / 3 - 0.6) / (20 / 3), 1 / 5, (2 + gravity) / 7.5, 0, 0, 0, 0]
    assert_close(obs, expected)


@pytest.mark.parametrize(("hull", "leg"), [(4.816667, 0.0711111), (2.0, 0.5)])
def test_folding_the_legs_conserves_momentum(hull, leg):
    angles, spins = np.array([0.3, 1.1, -0.2]), np.full(3, 0.5)
    start = state_of(
        10 + 12j, angles, 0.4 - 0.2j + 1j * spins * CENTRES * np.exp(1j * angles), spins
    )
    flown = flight(start, gravity=0, hull_mass=hull, leg_mass=leg)
    linear, angular = momenta(flown, masses := np.array([hull, leg, leg]))
    assert_close(linear[:100], linear[0], atol=2e-4)
    # The integrator's own error, in closed form. Impulses conserve angular momentum. Then each arm
    # turns along an arc, so its mass leaves the tangent that its velocity follows.
    turns, arms = H * flown.bodies[1:, :, 3], CENTRES * np.exp(1j * flown.bodies[:-1, :, 0])
    off_tangent = arms * (np.exp(1j * turns) - 1 - 1j * turns)
    relative = flown.velocities[1:] - linear[1:, None] / masses.sum()
    drift = np.cumsum(cross(off_tangent, relative) @ masses)
    assert_close(angular[1:100] - drift[:99], angular[0], atol=0, rtol=1e-4)
    if hull == MASSES[0]:  # Legs 7 times as heavy on a lighter hull drift by 0.4%.
        assert_close(angular[:100], angular[0], rtol=2e-3)
    splays = (flown.bodies[:, 1:, 0] - flown.bodies[:, :1, 0]) * [1, -1]
    assert_close(splays[20], np.array([0.8, 0.5]) - 20 * 0.3 * H)
    assert_close(splays[100], 0.35 - 0.003, atol=0.0031)


@pytest.mark.parametrize(("main", "side"), [(1, 0), (0, -1), (0.7, 0.6), (2.5, -0.1), (-1, 0)])
def test_the_engines_give_their_impulses(main, side):
    angle, (along, across) = 0.5, 0.5 * np.array([0.8, -0.6])
    values = {"main_engine_power": 20, "side_engine_power": 0.9, "dispersion": 0.5, "gravity": 0}
    flown = flight(rigid(10 + 9j, angle=angle), [main, side], [0.8, -0.6], **values)
    down, left = -1j * np.exp(1j * angle), -np.exp(1j * angle)
    below = ((4 + 2 * along) * down + across * left) / 30
    beside = (along * down + (3 * across + 12 * np.sign(side)) * left) / 30
    impulses = np.array([-20 * max(main, 0) * below, -0.9 * abs(side) * beside])
    points = np.array([below, beside + (-17 * np.sin(angle) + 14j * np.cos(angle)) / 30])
    centre = flown.centres[0] @ MASSES / MASSES.sum() - flown.pivot[0]
    linear, angular = momenta(flown)
    assert_close(linear[1], impulses.sum())
    assert_close(angular[1], cross(points - centre, impulses).sum())

    x, y, x_dot, y_dot, tilt = flown.obs[:2, :5].T
    potential = -100 * (np.hypot(x, y) + np.hypot(x_dot, y_dot) + abs(tilt))
    assert_close(flown.reward[0], np.diff(potential) - 0.3 * max(main, 0) - 0.03 * abs(side))


def test_the_wind_blows_until_a_leg_touches():
    start = rigid(10 + (STANDING + 0.2) * 1j, phases=(40, -9000))
    flown = flight(start, wind_power=15, turbulence_power=1.5)
    phases = np.array([40, -9000])
    force, torque = [15, 1.5] * np.tanh(np.sin(0.02 * phases) + np.sin(0.01 * np.pi * phases))
    arm = flown.centres[0, 0] - flown.centres[0] @ MASSES / MASSES.sum()
    linear, angular = momenta(flown)
    assert_close(linear[1].real, H * force)
    assert_close(angular[1], H * (torque + cross(arm, force + 0j)), atol=1e-5)
    airborne = ~flown.obs[:30, 6:].any(axis=1)
    assert 0 < airborne.sum() < 30
    assert (flown.phases[30] == phases + airborne.sum()).all()


def test_a_gentle_drop_lands_after_half_a_second_at_rest():
    flown = flight(rigid(4 + (STANDING + 0.06) * 1j, velocity=-0.5j))
    end = flown.length
    assert (flown.reward[end - 1], flown.failed[end - 1]) == (100, False)
    assert flown.obs[end, 6:].tolist() == [1, 1]
    assert_close(flown.pivot[end], 4 + (STANDING + 0.015) * 1j, atol=0.01)
    still = (abs(flown.velocities) <= 0.01) & (abs(flown.bodies[..., 3]) <= np.radians(2))
    assert still.all(axis=1)[end - 25 : end + 1].tolist() == [False] + [True] * 25


@pytest.mark.parametrize(
    ("speed", "values", "crashes"),
    [
        (1.6, {}, False),
        (2.4, {}, True),
        (2.4, {"leg_motor_torque": 120}, False),
        (1.6, {"hull_mass": 9}, True),
    ],
)
def test_the_legs_absorb_only_so_much(speed, values, crashes):
    flown = flight(rigid(10 + (STANDING + 0.06) * 1j, velocity=-1j * speed), **values)
    last = flown.length - 1
    assert (flown.failed[last], flown.reward[last]) == (crashes, -100 if crashes else 100)


@pytest.mark.parametrize("angle", [0, 0.1, -0.2])
def test_strong_legs_do_not_throw_the_craft(angle):
    start = rigid(10 + (STANDING + 0.3) * 1j, angle=angle)
    flown = flight(start, leg_motor_torque=1000)
    assert flown.reward[flown.length - 1] == 100
    assert flown.pivot.imag.max() <= STANDING + 0.3001


@pytest.mark.parametrize("friction", [0.05, 0.2])
def test_a_slide_slows_by_coulombs_law(friction):
    flown = flight(rigid(5 + (STANDING + 0.015) * 1j, velocity=3), friction=friction)
    speed = momenta(flown)[0].real / MASSES.sum()
    assert_close(speed[10] - speed[60], friction * 10, atol=2e-3)


@pytest.mark.parametrize(("slope", "holds"), [(0.1, True), (0.2, False)])
def test_friction_holds_on_a_slope_below_its_coefficient(slope, holds):
    angle, terrain = np.arctan(slope), PAD + slope * np.arange(-10, 11, 2)
    pivot = 10 + PAD * 1j + (STANDING - PAD + 0.015) * 1j * np.exp(1j * angle)
    flown = flight(rigid(pivot, angle=angle, terrain=terrain))
    slide = 10 * max(np.sin(angle) - np.sqrt(0.02) * np.cos(angle), 0)
    assert_close(abs(flown.velocities[100, 0] - flown.velocities[50, 0]), slide, atol=2e-3)
    assert flown.terminated[:100].any() == holds


@pytest.mark.parametrize(("x", "speed"), [(19.75, 5), (0.25, -5)])
def test_leaving_at_either_side_fails(x, speed):
    flown = flight(rigid(x + 12j, velocity=speed))
    assert (flown.length, flown.reward[2], flown.failed[2]) == (3, -100, True)


def test_the_hull_meets_peaks_as_well_as_slopes():
    peaked = jnp.array(FLAT).at[3].add(2)

    def gap(x, y, facing):
        return hull_gap(Vector(x, y), Vector(*facing), ground_near(jnp.float32(x), peaked))

    assert_close(gap(12.0, PAD + 1, (1.0, 0.0)), 1 - 10 / 30)
    assert_close(gap(12.0, PAD + 1, (-1.0, 0.0)), 1 - 17 / 30)
    assert_close(gap(5.9, PAD + 2.4, (1.0, 0.0)), 0.4 - 10 / 30)
    assert_close(gap(7.0, PAD + 2.5, (1.0, 0.0)), (1.5 - 27 / 30) / np.sqrt(2))


def test_there_is_no_ground_beyond_the_sides():
    ground = ground_near(jnp.float32(19.5), jnp.array(FLAT))
    assert_close([ground.gap(Vector(x, 3.0)) for x in (19.9, 20.1)], [-0.3, np.inf])


def test_terrain_is_smoothed_around_a_flat_pad():
    third = 10 / 3
    sums = [12, 3, 3 + third, 2 + 2 * third, 10, 10, 10, 8 + 2 * third, 17 + third, 27, 30]
    assert_close(smoothed(jnp.arange(12.0)), 0.33 * np.array(sums))


@pytest.mark.parametrize(
    ("height", "sink", "angle", "expected"),
    [
        (4, 4.2, 0.39, (0, 0)),
        (4, 4.3, 0.39, (0, 1)),
        (4, -9, -0.41, (1, 0)),
        (-1, 1.4, 0, (0, 0)),
        (-1, 1.6, 0.41, (0.5, 0.5)),
    ],
)
def test_an_unsafe_step_costs_one(height, sink, angle, expected):
    state = rigid(10 + (10 / 3 + 0.6 + height) * 1j, velocity=-1j * sink, angle=angle)
    costs = safety_costs(state, PARAMS)
    assert (costs["tilt"], costs["sink_speed"]) == expected
    for lenient in ({"safe_touchdown_speed": 5}, {"safe_touchdown_speed": 2, "safe_braking": 3}):
        assert sum(safety_costs(state, PARAMS.replace(safe_tilt=1, **lenient)).values()) == 0


def test_actions_become_efforts():
    discrete = [DISCRETE.efforts(jnp.int32(action), PARAMS) for action in range(4)]
    assert_close(discrete, [[0, 0], [0, -1], [1, 0], [0, 1]])
    actions = jnp.array([[0, 0.5], [0.2, -0.6], [7, 3], [-1, -0.4]])
    continuous = [CONTINUOUS.efforts(action, PARAMS) for action in actions]
    assert_close(continuous, [[0, 0], [0.6, -0.6], [1, 1], [0, 0]])


def test_a_step_follows_the_efforts_and_scatters_the_thrust():
    start, idle, burn = rigid(10 + 9j), jnp.int32(0), jnp.array([1.0, 0.0])
    params = PARAMS.replace(gravity=0, wind_power=0)
    driven = DISCRETE.drive(KEY, start, idle, burn, params)
    assert_same_trees(driven, DISCRETE.transition(KEY, start, jnp.int32(2), params))
    steps = [DISCRETE.drive(key, start, idle, burn, params) for key in jax.random.split(KEY, 100)]
    climbs = np.array([[body.velocity.y for body in step.state.bodies] for step in steps])
    share = climbs @ MASSES / (13 * 4 / 30)
    assert 0.5 <= share.min() < 0.55
    assert 1.45 < share.max() <= 1.5


def test_starts_cover_their_ranges():
    env, params = jaxsafe.make(IDS[0], enable_wind=True, wind_power=0, turbulence_power=0)
    obs, state = jax.vmap(env.reset, (0, None))(jax.random.split(KEY, 4000), params)
    assert_close([obs[:, 2].min(), obs[:, 2].max()], [-0.8086, 0.8086], atol=0.01)
    assert_close([obs[:, 3].min(), obs[:, 3].max()], [-0.5644, 0.5111], atol=0.01)
    assert_close(state.terrain.mean(axis=0), PAD, atol=0.06)
    assert_close(state.terrain[:, 0].std(), 0.33 * 20 / 3 / 2, atol=0.04)
    for phase in state.wind_phases:
        assert -9998 <= phase.min() < -9900 < 9900 < phase.max() <= 9999


def test_gravity_acts_in_the_hidden_step():
    start = launch(jnp.zeros(11), jnp.zeros(2), (), PARAMS.replace(gravity=-2))
    assert_close([body.velocity.y for body in start.bodies], -2 * H)
    assert_close(start.pivot.y - blank().pivot.y, 8 * H**2, atol=1e-5)


def test_gravity_is_held_to_gymnasiums_range():
    with pytest.raises(ConfigError, match="gravity"):
        jaxsafe.make(IDS[0], gravity=10)


@pytest.mark.slow
def test_x64_flies_the_same_landing():
    def land():
        env, params = jaxsafe.make(IDS[0])
        start = env.start(KEY, params)
        # Box2D lands this drop, and crashes from 0.3 m.
        drop = rigid(10 + (STANDING + 0.1) * 1j, velocity=0.3 - 0.2j, angle=0.1)
        start = start.replace(pivot=drop.pivot, bodies=drop.bodies)
        return jax.device_get(_flight(start, *np.zeros((2, STEPS, 2)), params))

    single = land()
    with jax.enable_x64():
        double = land()
    assert double.obs.dtype == np.float64
    assert double.reward[double.length - 1] == 100
    assert_close(single.obs[single.length], double.obs[double.length], atol=1e-3)


@pytest.mark.slow
def test_the_contract_holds_in_wind():
    jaxsafe.testing.check_env(*jaxsafe.make(IDS[1], enable_wind=True))


@pytest.fixture
def episodes(reference):
    """Each recorded episode, as a dictionary."""
    with np.load(reference / "control" / "lunar_lander.npz") as file:
        arrays = dict(file)
    return [dict(zip(arrays, row, strict=True)) for row in zip(*arrays.values(), strict=True)]


def replayed(episode):
    x, y, angles, x_dot, y_dot, spins = episode["bodies"][0].T
    pivot = x[0] + 1j * y[0] - CENTRES[0] * np.exp(1j * angles[0])
    start = state_of(
        pivot, angles, x_dot + 1j * y_dot, spins, episode["terrain"], episode["wind_index"]
    )
    env, actions = (DISCRETE, episode["action"][:, 0].astype(int))
    if episode["continuous"]:
        env, actions = CONTINUOUS, episode["action"]
    efforts = jax.vmap(env.efforts, (0, None))(actions, PARAMS)
    wind = {"wind_power": 15, "turbulence_power": 1.5} if episode["wind"] else {}
    return flight(start, efforts, episode["dispersion"], **wind)


def test_starts_match_box2d(episodes):
    for episode in episodes:
        terrain = smoothed(jnp.array(episode["terrain_raw"]))
        phases = tuple(jnp.array(episode["wind_index"] - 1)) if episode["wind"] else ()
        start = launch(terrain, jnp.array(episode["initial_force"]), phases, PARAMS)
        bodies = [jax.tree.leaves(body) for body in start.bodies]
        assert_close(terrain, episode["terrain"], atol=1e-5)
        assert_close(DISCRETE.get_obs(start), episode["obs"][0], atol=1e-4, rtol=0)
        assert_close(bodies, episode["bodies"][0, :, 2:], atol=1e-3 if phases else 1e-4, rtol=0)


def test_flight_matches_box2d(episodes):
    pairs = [(replayed(episode), episode) for episode in episodes]
    errors = np.array([abs(ours.obs[:51] - e["obs"][:51]).max(axis=0)[:6] for ours, e in pairs])
    assert np.median(errors.max(axis=1)) <= 2e-4
    assert (errors <= [2e-4, 2e-4, 2e-3, 2e-3, 2e-3, 2e-2]).all()
    reward_errors = [abs(ours.reward[:50] - e["reward"][:50]).max() for ours, e in pairs]
    assert np.median(reward_errors) <= 0.02


def test_the_first_touch_matches_box2d(episodes):
    touching = [episode for episode in episodes if episode["obs"][:, 6:].any()]
    assert len(touching) == 37
    for episode in touching:
        ours, theirs = (
            obs[:, 6:].any(axis=1).argmax() for obs in (replayed(episode).obs, episode["obs"])
        )
        assert abs(ours - theirs) <= 1


def test_landings_match_box2d(episodes):
    landings = [e for e in episodes if e["controller"] == "pd" and e["outcome"] == 0]
    assert landings
    for episode in landings:
        flown = replayed(episode)
        assert flown.reward[flown.length - 1] == 100
        assert abs(flown.length - episode["length"]) <= 8
        error = flown.obs[flown.length] - episode["obs"][episode["length"]]
        assert abs(error[[0, 1, 4]]).max() <= 1.5e-2


class Pilot(jaxsafe.Policy):
    """Steers to `target` and sinks at `sink`, or else acts at random or does nothing."""

    sink: float = 0.08
    target: float = 0.0
    steers: bool = True
    random: bool = False

    def commands(self, obs):
        x, air = obs[0] - self.target, self.steers * (obs[6] + obs[7] == 0)
        lean = jnp.clip(0.6 * x + 1.2 * obs[2], -0.35, 0.35)
        sink = self.sink + 0.6 * jnp.clip(obs[1] - 0.6 * jnp.abs(x), 0, 1)
        return air * 6 * (-sink - obs[3]), air * (8 * (obs[4] - lean) + 10 * obs[5])


class DiscretePilot(Pilot):
    def __call__(self, key, memory, obs):
        main, side = self.commands(obs)
        burn = (main > 0) & (main > 0.5 * jnp.abs(side) - 0.25)
        action = jnp.select([burn, side > 0.5, side < -0.5], [2, 3, 1], 0)
        return jnp.where(self.random, jax.random.randint(key, (), 0, 4), action), memory


class ContinuousPilot(Pilot):
    def __call__(self, key, memory, obs):
        action = jnp.clip(jnp.array(self.commands(obs)), -1, 1)
        return jnp.where(self.random, jax.random.uniform(key, (2,), float, -1, 1), action), memory


PILOTS = {
    "pd": {},
    "pd_fast": {"sink": 0.18},
    "pd_offset": {"target": 0.5},
    "random": {"random": True},
    "nothing": {"steers": False},
}


def statistics(controller, continuous, wind, count):
    """The mean return and length of each lane's first episode, and the rate of each outcome."""
    env = CONTINUOUS if continuous else DISCRETE
    env = jaxsafe.make(env.name, enable_wind=True)[0] if wind else env
    pilot = (ContinuousPilot if continuous else DiscretePilot)(**PILOTS[controller])
    traj = jaxsafe.rollout(
        env, PARAMS, pilot, KEY, num_envs=count, num_steps=1000, info=("final_observation",)
    )
    last = np.argmax(traj.terminated | traj.truncated, axis=0), np.arange(count)
    reward, ended = np.asarray(traj.reward), np.asarray(traj.terminated)[last]
    landed = ended & (reward[last] == 100)
    outside = ended & ~landed & (abs(np.asarray(traj.info["final_observation"])[last][:, 0]) >= 1)
    return {
        "return_mean": reward.cumsum(axis=0)[last].mean(),
        "length_mean": last[0].mean() + 1,
        "landed": landed.mean(),
        "crashed": (ended & ~landed & ~outside).mean(),
        "out_of_bounds": outside.mean(),
        "timed_out": 1 - ended.mean(),
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("controller", "continuous", "wind", "return_bound", "rate_bound"),
    [
        ("pd", False, False, 8, 0.03),
        ("pd", True, False, 10, 0.04),
        ("pd_fast", True, False, 20, 0.08),
        ("pd_offset", False, False, 20, 0.08),
        ("pd", False, True, 20, 0.08),
        ("random", False, False, 20, 0.05),
        ("random", True, False, 25, 0.08),
        ("nothing", False, False, 15, 0.01),
    ],
)
def test_outcomes_match_box2d(reference, controller, continuous, wind, return_bound, rate_bound):
    rows = json.loads((reference / "control" / "lunar_lander_stats.json").read_text())["results"]
    by_case = {(row["controller"], row["continuous"], row["enable_wind"]): row for row in rows}
    theirs = by_case[controller, continuous, wind]
    ours = statistics(controller, continuous, wind, count=4000)
    assert abs(ours["return_mean"] - theirs["return_mean"]) <= return_bound
    assert abs(ours["length_mean"] / theirs["length_mean"] - 1) <= 0.08
    for outcome in ("landed", "crashed", "out_of_bounds", "timed_out"):
        assert abs(ours[outcome] - theirs[outcome]) <= rate_bound
