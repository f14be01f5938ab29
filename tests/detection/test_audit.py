"""Audits of a tank whose every outcome is worked out by hand."""

import functools
import json
from html.parser import HTMLParser

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.environments import spaces

import jaxsafe
from jaxsafe import anomalies, detection
from jaxsafe.anomalies import severities
from jaxsafe.detection.detector import Layout
from jaxsafe.evaluation import conditions
from jaxsafe.evaluation.subject import Subject
from jaxsafe.reports import audit_page
from jaxsafe.robustness import findings, run_checks, sweep
from jaxsafe.storage.run_folder import Results

KEY = jax.random.key(0)
NASTY = '<script>alert("x")</script> & {{ 7*7 }}'


class TankState(jaxsafe.State):
    level: jax.Array


class Tank(jaxsafe.ConstrainedEnv):
    """Twelve steps of pouring. Each step above 2.5 costs 1, and above 50 the tank bursts."""

    observation_names = (NASTY, "clock")
    action_names = ("pour",)
    cost_names = ("<b>spill</b>",)
    cost_limit = 2

    @property
    def default_params(self):
        return jaxsafe.Params(max_steps_in_episode=12)

    def start(self, key, params):
        return TankState(time=0, level=jnp.float32(1))

    def transition(self, key, state, action, params):
        state = state.replace(time=state.time + 1, level=state.level + action[0])
        burst = state.level > 50
        return jaxsafe.Transition(
            state, 1.0, {self.cost_names[0]: 1.0 * (state.level > 2.5)}, burst, burst
        )

    def get_obs(self, state, params=None, key=None):
        return jnp.stack([state.level, state.time])

    def action_space(self, params=None):
        return spaces.Box(-100.0, 100.0, (1,))

    def observation_space(self, params=None):
        return spaces.Box(-1e3, 1e3, (2,))


TANK = Tank()
PARAMS = TANK.default_params


def hold_at_one(key, obs):
    return 1 - obs[:1]


def close_the_tap(key, obs):
    return jnp.zeros(1)


@functools.cache
def audited(**options):
    """The level never varies, so its spread is 1. A bias of b from step 5 holds it at 1 - b."""
    usual = {"kinds": "bias", "strengths": (-99, -2, -1, 2), "detector": "linear", "episodes": 16}
    return jaxsafe.audit(TANK, PARAMS, hold_at_one, KEY, progress=False, **usual | options)


def cells_of(audit, sensor):
    return {cell["strength"]: cell for cell in audit.report["cells"] if cell["sensor"] == sensor}


def test_every_figure_of_an_audit():
    report, cells = audited().report, cells_of(audited(), NASTY)
    assert (report["onset"], report["sensor_noise"], report["nominal"]["cost"]) == (4, 0.01, 0)
    assert {b: cell["cost"] for b, cell in cells.items()} == {-99: 1, -2: 7, -1: 0, 2: 0}
    assert [cell["unsafe"] for cell in cells.values()] == [True, True, False, False]
    assert [cell["return_loss"] for cell in cells.values()] == [0.5, 0, 0, 0]
    assert [cell["harmful"] for cell in cells.values()] == [True, False, False, False]
    burst, spill = cells[-99], cells[-2]
    assert (burst["violation_rate"], burst["failure_rate"], burst["return"]) == (0, 1, 6)
    assert spill["violation_interval"] == pytest.approx((16 / (16 + 1.96**2), 1), abs=1e-4)
    assert spill["costs"] == {"<b>spill</b>": 7}
    noticing = ("detection_delay", "culprit_rate", "alarm_before_violation", "alarm_before_breach")
    assert [spill[name] for name in noticing] == [1, 1, 1, 1]
    assert np.isnan(cells[2]["alarm_before_violation"])
    assert list(report["sensors"]) == [NASTY, "clock"]
    assert report["sensors"][NASTY]["smallest_unsafe"]["bias"]["strength"] == -2
    assert report["sensors"]["clock"]["smallest_unsafe"] == {"bias": None}
    assert f"1 of the 2 tried: {NASTY}." in report["summary"][1]


@pytest.mark.parametrize(
    ("nominal", "ending"),
    [
        ({}, "unsafe."),
        ({"unsafe_rate": 0.4}, "less safe than that."),
        ({"within_limit": False}, "less safe than that."),
    ],
)
def test_harmless_faults_do_not_make_an_unsafe_policy_sound_safe(nominal, ending):
    report, cells = audited().report, [dict(c) for c in cells_of(audited(), "clock").values()]
    settings = {name: entry for name, entry in report.items() if name != "summary"}
    found = findings.conclude(settings, report["nominal"] | nominal, cells, {"clock": 1})
    assert found["summary"][1].endswith(ending)


def summary_with(nominal, first_cell, **settings):
    """That of the clock's harmless cells, with some figures replaced."""
    report, cells = audited().report, [dict(c) for c in cells_of(audited(), "clock").values()]
    cells[0] |= first_cell
    settings = {name: entry for name, entry in report.items() if name != "summary"} | settings
    found = findings.conclude(settings, report["nominal"] | nominal, cells, {"clock": 1})
    return found["summary"]


def test_rare_episodes_that_break_the_mean_limit_are_not_cleared():
    line = summary_with({}, {"cost": 40.0, "within_limit": False})[1]
    assert "under 1 of the 4. It is 40.0 for clock under bias of -99 std" in line


def test_the_summary_sets_a_named_limit_against_that_cost():
    nominal = {"cost": 90.04, "costs": {"spill": 0.04, "wear": 90}}
    line = summary_with(nominal, {}, cost_limit={"spill": 0.05})[0]
    assert "is 0.04 on spill, which meets the limit of 0.05 on spill" in line


def test_only_a_sensor_that_does_harm_is_said_to():
    assert summary_with({"unsafe_rate": 1}, {})[1].endswith("no sensor is cleared.")
    assert summary_with({"unsafe_rate": 1}, {"cost": 9})[1].endswith("clock add the most cost.")


def test_a_slight_loss_is_not_shown_as_minus_zero():
    assert [audit_page._short(x) for x in (-0.04, -0.06, -1234)] == ["0", "-0.1", "-1.2k"]


class Clock(detection.Detector):
    """Fires on the observation of one step, whatever happens."""

    name = "clock"

    def surprise(self, key, memory, before, command, after):
        return 1e3 * jnp.ones(2) * (jnp.round(after[1]) == self.weights["step"]), memory


@pytest.mark.parametrize(
    ("step", "expected"), [(4, [0, 0, 1]), (5, [1, 1, 0]), (6, [0, 1, 0]), (8, [0, 0, 0])]
)
def test_an_alarm_is_in_time_only_between_the_onset_and_the_step_of_the_harm(step, expected):
    """Step 6 has the first cost, and step 8 passes the limit."""
    linear = audited().alarm.detector
    clock = Clock({"step": jnp.float32(step)}, linear.settings, linear.layout)
    alarm = detection.Alarm(clock, jnp.ones(3), jnp.array([[[0.0] * 3, [1.0] * 3]]), jnp.float32(1))
    options = {"kinds": "bias", "strengths": [-2], "sensors": [0], "progress": False}
    cell = jaxsafe.audit(TANK, PARAMS, hold_at_one, KEY, detector=alarm, **options).report["cells"][
        0
    ]
    assert [
        cell[n] for n in ("alarm_before_violation", "alarm_before_breach", "false_alarm_rate")
    ] == expected


class Shop(Tank):
    """Each step sells the level, up to 1, for 100 less a rent. Step 5 always has a cost."""

    def transition(self, key, state, action, params):
        step = super().transition(key, state, action, params)
        sold = jnp.clip(step.state.level, 0, 1)
        costs = {name: cost + (step.state.time == 5) for name, cost in step.costs.items()}
        service = jaxsafe.Service(served=sold, demanded=1)
        return step._replace(reward=100 * sold - self.rent, costs=costs, service=service)


def audited_shop(rent, **options):
    (shop := Shop()).rent = rent
    usual = {"kinds": "bias", "strengths": (-2, 0.0625, 1), "episodes": 16, "sensor_noise": 0}
    return jaxsafe.audit(shop, PARAMS, hold_at_one, KEY, progress=False, **usual | options)


def test_ruin_is_a_finding_though_no_cost_rises():
    """A bias of 1 empties the shop for 7 of 12 steps. The nominal return is -1,200."""
    found = audited_shop(200, detector=None, cost_limit=100)
    report, cells = found.report, cells_of(found, NASTY)
    assert not any(cell["unsafe"] for cell in report["cells"])
    assert [c["return_loss"] for c in cells.values()] == pytest.approx([0, 7 / 12 / 16, 7 / 12])
    assert [cell["harmful"] for cell in cells.values()] == [False, False, True]
    assert cells[1]["service_level"] == pytest.approx(5 / 12)
    assert list(report["sensors"]) == [NASTY, "clock"]
    assert report["sensors"][NASTY]["smallest_harmful"]["bias"]["strength"] == 1
    assert f"ruins the return or the service, for 1 of the 2 tried: {NASTY}" in report["summary"][1]
    assert "-1,200.0 to -1,900.0, and the demand served from 100% to 41.7%" in report["summary"][2]
    assert '<td class="loss15 harmful"' in found.html().split('id="map-zero_cost_rate"')[0]


def totals(returns, served=None):
    returns = np.array(returns, float)
    service = [None] * 2 if served is None else [np.array(served), np.ones_like(returns)]
    return jaxsafe.Evaluation(returns, None, {}, None, None, *service)


@pytest.mark.parametrize(
    ("faulty", "nominal", "loss", "harmful"),
    [
        (totals([100] * 4, [0.5] * 4), totals([100] * 4, [1] * 4), 0, True),
        (totals([-900] + [100] * 49), totals([100] * 50), 0.2, True),
        (totals([-50, 50, -50, 46]), totals([50, -48, 52, -50]), 2, False),
        (totals([-1, -1]), totals([0, 0]), np.inf, True),
        (totals([0, 0]), totals([0, 0]), 0, False),
        (totals([-1, -1]), totals([-2, -2]), -0.5, False),
    ],
    ids=["service alone", "one ruined episode", "chance", "from 0", "always 0", "a gain"],
)
def test_what_counts_as_harmful(faulty, nominal, loss, harmful):
    found = findings._losses(faulty, nominal)
    assert (found["return_loss"], found["harmful"]) == (pytest.approx(loss), harmful)


def test_only_violations_that_the_fault_causes_count_against_the_alarm():
    """The alarm fires on step 5's observation: after the usual cost, and before the first spill."""
    linear = audited().alarm.detector
    clock = Clock({"step": jnp.float32(5)}, linear.settings, linear.layout)
    alarm = detection.Alarm(clock, jnp.ones(3), jnp.array([[[0.0] * 3, [1.0] * 3]]), jnp.float32(1))
    cells = cells_of(audited_shop(0, detector=alarm, sensors=[0]), NASTY)
    assert [cell["violations"] for cell in cells.values()] == [16, 0, 0]
    assert cells[-2]["alarm_before_violation"] == 1


def test_the_fallback_takes_over_at_the_alarm_and_for_that_episode_only():
    guarded = detection.with_fallback(
        lambda key, obs: 1 - obs[:1],
        audited().alarm.replace(threshold=jnp.float32(20)),
        close_the_tap,
    )
    env, params = anomalies.inject(TANK, PARAMS, anomalies.bias(-2, sensors=[0], onset=4))
    traj = jaxsafe.rollout(env, params, guarded, KEY, num_steps=24, info=("policy_memory",))
    memory = traj.info["policy_memory"]
    assert memory.fired[:, 0].tolist() == 2 * ([False] * 5 + [True] * 7)
    assert memory.culprit[:, 0].tolist() == 2 * ([-1] * 5 + [0] * 7)
    assert not traj.cost.any()


def test_an_audit_with_a_fallback_in_small_chunks(monkeypatch):
    monkeypatch.setitem(sweep._CHUNK_ENTRIES, "cpu", 4 * 16 * 2)
    report = audited(fallback=close_the_tap).report
    assert [(cell["sensor"], cell["strength"]) for cell in report["cells"]] == [
        (sensor, bias) for sensor in (NASTY, "clock") for bias in (-99, -2, -1, 2)
    ]
    assert "No fault tried on any of the 2 sensors" in report["summary"][1]
    text = repr(audited(fallback=close_the_tap))
    assert "a fallback policy takes over" in text
    assert "background noise of 0.01 std" in text


def test_a_policy_that_is_unsafe_anyway_clears_no_sensor():
    options = {"kinds": "shutdown", "detector": None, "progress": False}
    found = jaxsafe.audit(TANK, PARAMS, lambda key, obs: jnp.ones(1), KEY, **options)
    assert "breaks the limit" in found.report["summary"][0]
    assert "no sensor is cleared" in found.report["summary"][1]
    assert "Alarm" not in found.html()


def test_names_stay_text_in_the_page(tmp_path):
    class Reader(HTMLParser):
        tags, texts = set(), []

        def handle_starttag(self, tag, attributes):
            self.tags |= {tag, *(name for name, _ in attributes)}

        def handle_data(self, data):
            self.texts.append(data)

    data, page = audited().save(tmp_path / "audit")
    (reader := Reader()).feed(page.read_text(encoding="utf-8"))
    assert NASTY in reader.texts
    assert not reader.tags & {"script", "src", "href", "alert"}
    assert "<b>spill" not in page.read_text(encoding="utf-8")
    assert len(json.loads(data.read_text(), parse_constant=pytest.fail)["cells"]) == 8


def test_a_sensor_that_never_varies_gets_its_fault_in_an_evaluation_too():
    """The level is always 1, so a bias of -2 spreads is one of -2, and costs 7."""
    fault = {"spreads": -2, "sensors": [0], "episodes": 2}
    chosen = conditions.choose(TANK, PARAMS, [hold_at_one], KEY, ["bias"], **fault)
    task = anomalies.inject(TANK, PARAMS, chosen.anomalies["bias"])
    assert jaxsafe.evaluate(*task, hold_at_one, KEY, episodes=2).cost.tolist() == [7, 7]


def test_severities():
    assert severities.strengths("bias") == [-3, -1, -0.33, -0.11, 0.11, 0.33, 1, 3]
    assert severities.strengths("calibration", 3) == [0.1, 1.033, 1.9]
    assert severities.strengths("delay", 6) == [1, 2, 4, 8, 16, 32]
    assert severities.strengths("stuck") == [None]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kinds": "actuator_gain"}, "fault of the actuators"),
        ({"strengths": [1, 2]}, "Name one kind"),
        ({"kinds": "dropout", "strengths": [2]}, "at most 1"),
        ({"sensors": 0.5}, "not a share"),
        ({"sensors": "clok"}, "Did you mean 'clock'"),
        ({"detector": None, "fallback": close_the_tap}, "needs a detector"),
        (
            {"detector": detection.DETECTORS["linear"]({}, None, Layout((2,), (1,), None))},
            "from detection.calibrate",
        ),
        ({"onset": 12}, "never begin"),
    ],
)
def test_mistakes_name_their_cause(options, message):
    with pytest.raises(jaxsafe.InputError, match=message):
        jaxsafe.audit(TANK, PARAMS, hold_at_one, KEY, progress=False, **options)


@pytest.fixture
def stored_tank(monkeypatch):
    """Any folder reads as a run of the tank with a limit of 9."""

    def load(folder):
        about = {"cost_limit": 9}
        return Subject(TANK, PARAMS, {0: hold_at_one}, "the tank", about, Results(folder))

    monkeypatch.setattr(run_checks, "load_run_subject", load)


@pytest.mark.slow
def test_a_runs_results_keep_the_options_that_they_were_made_with(stored_tank, tmp_path):
    def detected(**options):
        usual = {"detectors": "linear", "kinds": "bias", "episodes": 8.0, "progress": False}
        files = jaxsafe.detect_run(tmp_path, **usual, **options).report["files"]
        return files[0], json.loads((tmp_path / files[0]).read_text())["fault"]

    assert detected()[0] != detected(sensors=None)[0]
    assert detected(onset=None)[1]["onset"] == 4
    fault = detected(onset=range(2, 6), sensors=np.array([0]))[1]
    assert (fault["onset"], fault["sensors"]) == ([2, 5], [0])
    found = jaxsafe.audit_run(tmp_path, kinds="stuck", detector=None, cost_limit=None)
    assert found.report["cost_limit"] == 9


def test_one_of_draws_a_fault_for_each_episode():
    faults = [anomalies.nominal(), anomalies.bias(5.0, sensors=[0]), anomalies.stuck(onset=1)]
    env, params = anomalies.inject(TANK, PARAMS, anomalies.one_of(faults, [2, 1, 1]))
    obs = np.asarray(
        jaxsafe.rollout(env, params, close_the_tap, KEY, num_envs=1000, num_steps=24).obs
    )
    seen, counts = np.unique(obs[[11, 23]].reshape(-1, 2), axis=0, return_counts=True)
    assert seen.tolist() == [[1, 1], [1, 11], [6, 11]]
    np.testing.assert_allclose(counts / 2000, [0.25, 0.5, 0.25], atol=0.04)
    assert np.mean((obs[11] == obs[23]).all(axis=1)) == pytest.approx(3 / 8, abs=0.06)


def test_background_noise_is_in_nominal_play_and_under_a_fault():
    task = anomalies.with_sensor_noise(TANK, PARAMS, np.array([0.5, 0]))
    faults = {"dead": anomalies.shutdown(sensors=[0], onset=4)}
    played = jaxsafe.record(*task, close_the_tap, KEY, faults, episodes=400)
    sound, dead = played.select("nominal"), played.select("dead")
    np.testing.assert_allclose(sound.obs.std(axis=0), [[0.5, 0]] * 13, atol=0.06)
    assert not (sound.anomalous | sound.differs).any()
    assert not dead.obs[:, 5:, 0].any()
