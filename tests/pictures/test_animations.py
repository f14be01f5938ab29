"""Animations, Brax's page, Gymnasium's frames and the `render` command."""

import base64
import json
import re
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image, ImageColor
from toys import Walk

import jaxsafe
from jaxsafe.adapters.gymnasium import GymnasiumVectorEnv
from jaxsafe.cli import main
from jaxsafe.pictures.canvas import ANOMALY, BODY, VIOLATION
from jaxsafe.pictures.playing import episode_of
from jaxsafe.storage import run_folder

STORED_RUN = Path(__file__).parents[1] / "runs" / "format_1"


def columns_of(colour, frame):
    """Where the scene, between caption and timeline, has that colour."""
    return np.flatnonzero((frame[50:400] == ImageColor.getrgb(colour)).all(axis=2).any(axis=0))


@pytest.fixture(scope="module")
def pushed_right():
    env, params = jaxsafe.make("CartPoleMod-v2", onset=3, safe_x=0.1, theta_threshold_radians=2.0)
    return jaxsafe.render(env, params, lambda key, obs: jnp.int32(1), title="<script>")


def test_a_frame_shows_the_true_state_the_violation_and_the_anomaly(pushed_right):
    last = pushed_right.episode.length
    first, third, fourth, final = map(pushed_right.frame, (0, 3, 4, last))
    assert len(columns_of(VIOLATION, first)) == len(columns_of(ANOMALY, third)) == 0
    assert len(columns_of(ANOMALY, fourth)) > 0
    # The view spans 5.8 m, and the cart 0.5 m.
    for x, right_edge in [
        (pushed_right.episode.state(0).x, columns_of(BODY, first).max()),
        (pushed_right.episode.state(last).x, columns_of(VIOLATION, final).max()),
    ]:
        assert right_edge == pytest.approx(304 + (x + 0.25) * 608 / 5.8, abs=2)


def test_a_gif_plays_in_real_time_and_its_title_stays_text(pushed_right, tmp_path):
    gif, steps = Image.open(pushed_right.save(tmp_path / "cart.gif")), pushed_right.episode.length
    assert (gif.n_frames, gif.info["duration"]) == (2 + steps // 2, 40)
    assert pushed_right._repr_html_().startswith('<img alt="&lt;script&gt;" src="data:image/gif')


def test_a_gif_keeps_the_colours_of_its_frames(pushed_right, tmp_path):
    gif = Image.open(pushed_right.save(tmp_path / "cart.gif"))
    gif.seek(gif.n_frames - 1)
    errors = np.array(gif.convert("RGB"), int) - pushed_right.frame(pushed_right.episode.length)
    # Only smoothed edges may differ.
    assert errors.any(axis=-1).mean() < 0.05
    assert np.abs(errors).max() < 64


def test_each_lane_has_frames_of_one_size_that_follow_its_episode():
    lanes = GymnasiumVectorEnv(Walk(), num_envs=2, render_mode="rgb_array")
    lanes.reset(seed=0)
    lanes.step(np.array([[1.0], [0.0]]))[0].fill(np.nan)
    frames = lanes.render()
    assert frames[0].shape == frames[1].shape
    assert frames[0].shape[0] % 16 == frames[0].shape[1] % 16 == 0
    assert [len(columns_of(VIOLATION, frame)) > 0 for frame in frames] == [True, False]


@pytest.mark.slow
def test_dynamics_and_adapters_import_neither_our_plotting_nor_the_solver():
    script = """
import sys, jaxsafe, jaxsafe.adapters.gymnasium
from jaxsafe.core.registry import lookup
for env_id in jaxsafe.list_envs():
    lookup(env_id)
assert not {"jaxsafe.pictures", "highspy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def run_command(capsys, *arguments):
    with pytest.raises(SystemExit) as ended:
        main(["render", *map(str, arguments)])
    return ended.value.code, *capsys.readouterr()


@pytest.mark.slow
def test_the_command_writes_into_the_run_folder_and_names_mistakes(tmp_path, capsys):
    run = shutil.copytree(STORED_RUN, tmp_path / "run")
    (mine := tmp_path / "mine.png").write_text("mine")
    for arguments, cause in [
        ([tmp_path], "is no run folder"),
        ([run, "--onset", 3], "Name its kind with --anomaly"),
        ([run, "--anomaly", "all"], "shows one anomaly"),
        ([run, "--out", tmp_path / "run.mp4"], "is saved as .png"),
        ([run, "--out", mine], "--overwrite"),
    ]:
        code, _, error = run_command(capsys, *arguments)
        assert (code, cause in error) == (2, True), error
    assert mine.read_text() == "mine"
    code, printed, _ = run_command(capsys, run, "--no-plan", "--max-steps", 2, "--json")
    assert (code, json.loads(printed)["steps"]) == (0, 2)
    assert Image.open(json.loads(printed)["file"]).format == "PNG"
    run_command(capsys, run, "--no-plan", "--max-steps", 2, "--episode", 1)
    assert len(list(run.glob("episode-*.png"))) == 2

    # The pictures go with an overwritten run, and the user's own files stay, whatever their names.
    mine = {"episode.gif", "episode-preset-0-0123abcd.html", "episode-best.png"}
    for name in mine:
        (run / name).touch()
    run_folder.begin(run, run_folder.read_manifest(run), overwrite=True, resume=False)
    assert {path.name for path in run.glob("episode*")} == mine


@pytest.mark.slow
def test_the_command_injects_a_fault(tmp_path, capsys):
    run = shutil.copytree(STORED_RUN, tmp_path / "run")
    _, printed, _ = run_command(capsys, run, "--anomaly", "drift", "--onset", 2, "--json")
    result = json.loads(printed)
    assert (result["onset"], Path(result["file"])) == (2, *run.glob("episode-drift-*.png"))
    assert "without the anomaly" in result["note"]


@pytest.mark.slow
def test_braxs_page_holds_the_poses_and_lights_its_lamps(tmp_path):
    env, params = jaxsafe.make("HopperMod-v2", onset=10, safe_velocity=0.1)
    policy = jaxsafe.random_policy(env, params)
    viewer = jaxsafe.render(env, params, policy, max_steps=40, title="</b><script>")
    page, episode = viewer.save(tmp_path / "hopper.html").read_text(), viewer.episode
    assert "</b><script>" not in page + viewer._repr_html_()
    packed = re.search(r'var system = "(.*?)"', page)[1]
    content = json.loads(zlib.decompress(base64.b64decode(packed)))
    places = np.array([state["pos"] for state in content["states"]["x"]])
    torso = [episode.state(step).body.torso for step in range(episode.length + 1)]
    np.testing.assert_allclose(places[:, 0], torso, atol=0.02)
    lit = {
        name: places[1:, content["geoms"][name][0]["link_idx"], 2] > 0
        for name in ("violation", "anomaly")
    }
    np.testing.assert_array_equal(lit["violation"], episode.cost > 0)
    assert 0 < lit["violation"].sum() < episode.length
    assert lit["anomaly"].argmax() == 10
    assert content["opt"]["timestep"] == pytest.approx(0.008)


@pytest.mark.slow
@pytest.mark.parametrize("robot", ["Ant", "HalfCheetah", "Hopper", "Walker2d"])
def test_each_robot_is_drawn_where_its_simulator_has_it(robot):
    from jaxsafe.pictures.robots import viewer_data

    env, params = jaxsafe.make(robot)
    obs, state = jax.device_get(env.reset(jax.random.key(0), params))
    (drawn,) = viewer_data(episode_of(env, params, (state, obs), []))["states"]["x"]
    np.testing.assert_allclose(drawn["pos"][0], state.body.torso, atol=1e-3)


@pytest.mark.slow
def test_gymnasium_collects_a_frame_for_each_step():
    env = gymnasium.make("jaxsafe/UC-v1", T=3, render_mode="rgb_array_list")
    env.reset(seed=0)
    for _ in range(3):
        env.step(env.action_space.sample())
    frames = env.render()
    assert len({frame.shape for frame in frames}) == 1
    assert len({frame.tobytes() for frame in frames}) == 4
