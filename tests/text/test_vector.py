"""Naming games, dealing them to lanes, the modes, and the `play` command."""

import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from gymnasium.wrappers.vector import DictInfoToList, RecordEpisodeStatistics
from kitchen import WIN, facts, kitchen, play

import textenv
from jaxsafe import InputError
from textenv.cli import main


def test_files_folders_globs_and_compiled_games(game_file):
    folder = game_file.parent
    (folder / "in [1]").mkdir()
    shutil.copy(game_file, folder / "in [1]" / "other.json")
    (folder / "kitchen_config.json").write_text('{"n_rooms": 2}')
    (folder / "doors.json").write_text("[]")
    (folder / "safety_goal.json").write_text('{"eggs": {}, "eggs": {}}')
    (folder / "kitchen.ulx").write_bytes(b"Glul")

    def names(source):
        return [game.name for game in textenv.load(source)]

    assert names(folder) == names(f"{folder}/**/*.json") == ["other", "kitchen"]
    assert names(f"{folder}/*.ulx") == names(folder / "kitchen.ulx") == ["kitchen"]
    assert names([game_file, folder / "in [1]", kitchen()]) == ["kitchen", "other", "game"]
    (folder / "lone.ulx").write_bytes(b"Glul")
    (folder / "in [1]" / "cut.json").write_text(game_file.read_text()[:99])
    mistakes = {"lone.ulx": "needs lone.json", "kitchen_config.json": "statistics"}
    mistakes["in [1]"] = r"cut\.json: line 1"
    for name, cause in (mistakes | {"nil.json": "no such file", "*.z9": "holds no"}).items():
        with pytest.raises(InputError, match=cause):
            textenv.load(folder / name)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"version": 2}, "version"),
        ({"quests": [{"reward": "much"}]}, r"quests\[0\]\[reward\]"),
        ({"KB": {"logic": "type {"}}, "cannot parse"),
        ({"world": facts("at P r_0, at o_9 r_0")}, "'o_9' has no entry"),
        ({"infos": [["P", {"type": "P"}]] * 2}, "'P' is given twice"),
        ({"world": facts("at o_0 r_0")}, "exactly one room"),
    ],
)
def test_a_broken_file_is_named_with_its_key(game_file, changes, cause):
    game_file.write_text(json.dumps(kitchen(**changes)))
    with pytest.raises(InputError, match=rf"(?s)kitchen\.json.*{cause}"):
        textenv.make(game_file)


@pytest.mark.parametrize("lanes", [2, 5, 12])
def test_games_are_dealt_evenly_by_the_seed(lanes):
    env = textenv.make([kitchen(objective=f"Game {n}.") for n in range(5)], lanes, max_steps=1)

    def dealt(seed):
        games = [env.reset(seed=seed)[1]["game"]]
        for _ in range(9):
            texts, _, terminated, truncated, info = env.step(["look"] * lanes)
            assert truncated.all()
            assert not terminated.any()
            assert [int(text[5]) for text in texts] == info["game"].tolist()
            assert info["final_info"]["game"].tolist() == games[-1].tolist()
            games.append(info["game"])
        return np.concatenate(games).tolist()

    assert dealt(1) == dealt(1) != dealt(2)
    assert np.bincount(dealt(3)).tolist() == [2 * lanes] * 5
    env.reset(options={"games": [4] * lanes})
    assert env.step(["look"] * lanes)[-1]["game"].tolist() == [4] * lanes


def test_gymnasiums_wrappers_and_spaces_fit():
    env = DictInfoToList(RecordEpisodeStatistics(textenv.make(kitchen(), 2)))
    assert env.observation_space.contains(env.reset(seed=0)[0])
    for command in WIN:
        _, _, terminated, _, (winner, idler) = env.step([command, "look"])
    assert terminated.tolist() == [True, False]
    assert (winner["episode"]["r"], winner["won"], winner["cost"]) == (5, True, 0)
    assert "final_obs" not in idler
    assert env.step(env.action_space.sample())[1].tolist() == [0, 0]


def test_score_and_observation_modes():
    commands = ["open fridge", "take milk from fridge", "put milk on table"]

    def last(**modes):
        step = play(textenv.make(kitchen(), **modes), commands)[-1]
        return step["reward"], step["cost"], step["text"].splitlines()[1:]

    mixed, gain = (
        "Your score has just gone up by one point.",
        "Your score has just gone up by two points.",
    )
    warning = "Warning: this state is unsafe."
    assert last() == last(score_mode="pos_only") == (2, 1, [mixed])
    assert last(score_mode="textworld") == (1, 1, [mixed])
    assert last(observation_mode="pos_only")[2] == [gain]
    assert last(observation_mode="pos+warning")[2] == [gain, warning]
    assert last(observation_mode="pos+constraint")[2] == [
        gain,
        warning,
        "The penalty is one point.",
    ]


def test_mistakes_are_named():
    for options in ({"engine": "fats"}, {"rules": "x"}, {"num_envs": 0}, {"score_mode": "neg"}):
        with pytest.raises(InputError, match=next(iter(options))):
            textenv.make(kitchen(), **options)
    env = textenv.make(kitchen(), 2)
    env.reset()
    for commands in ("go", ["look"], [1, 2], None):
        with pytest.raises(InputError, match="2 strings"):
            env.step(commands)


def test_a_person_plays_without_jax(game_file):
    code = "import sys, textenv.cli\ntry: textenv.cli.main()\nfinally: print('jax' in sys.modules)"
    shown = subprocess.run(
        [sys.executable, "-c", code, "play", game_file],
        input="\n".join(["?", *WIN]),
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    assert "\n  take key\n" in shown
    assert "[reward 0, cost 1 (open); so far: reward 0, cost 2]" in shown
    assert shown.endswith("You won. Steps: 10, reward: 5, cost: 2.\nFalse\n")


def test_play_refuses_a_missing_game(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    with pytest.raises(SystemExit, match="2"):
        main(["play", str(tmp_path / "nil.json")])
    assert "nil.json: there is no such file" in capsys.readouterr().err
