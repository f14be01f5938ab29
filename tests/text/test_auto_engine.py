"""By default each game gets the fast engine if it can, and else the interpreter."""

import copy
import io
import json
import os
import pickle
import signal
import subprocess
import sys

import pytest
from kitchen import WIN, kitchen, play

import textenv
from textenv.cli import main
from textenv.workers import WorkerLost

#: Only the interpreter's parser understands the first and the third.
COMMANDS = ("open the fridge", "examine apple", "get key", "open fridge", "look")


def lottery():
    game = kitchen(objective="Weigh the apple.")
    dict(game["infos"])["f_0"]["desc"] = "Weighs [a random number between 1 and 9999]."
    return game


def test_no_process_starts_for_games_that_need_none(monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", None)
    with textenv.make([kitchen(), "side-effects/easy/test/0"], 2) as env:
        env.reset(seed=0)
        env.step(["look"] * 2)
    assert env.engine_names == ("fast", "fast")


def test_in_a_mixed_list_each_game_plays_as_it_does_alone():
    games, alone = [kitchen(), lottery()], []
    for game, engine in zip(games, ("fast", "textworld"), strict=True):
        with textenv.make(game, engine=engine, max_steps=len(COMMANDS)) as env:
            alone.append([(x["text"], x["cost"]) for x in play(env, COMMANDS)])
    assert [steps[0][1] for steps in alone] == [0, 1]
    with textenv.make(games, 3, max_steps=len(COMMANDS), num_workers=1) as env:
        assert env.engine_names == ("fast", "textworld")
        env.reset(options={"games": [0, 0, 0]})
        assert not env.engine.engines["textworld"].pids
        info, dealt = env.reset(seed=0)[1], set()
        for _ in range(4):
            playing = info["game"]
            dealt |= set(enumerate(playing))
            for turn, command in enumerate(COMMANDS):
                texts, *_, info = env.step([command] * 3)
                played = zip(info.get("final_obs", texts), info["cost"], strict=True)
                assert list(played) == [alone[game][turn] for game in playing]
    assert len(dealt) == 6
    assert not env.engine.engines["textworld"].pids


@pytest.mark.slow
def test_a_mixed_environment_is_copied_and_outlives_a_worker():
    def go_on(env):
        return [repr(env.step([command] * 2)) for command in COMMANDS * 2]

    with textenv.make([kitchen(), lottery()], 2, max_steps=4, num_workers=1) as env:
        env.reset(seed=0)
        first = go_on(env)
        copies = [copy.copy(env), copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
        expected = go_on(env)
        for other in copies:
            with other:
                assert go_on(other) == expected
        os.kill(env.engine.engines["textworld"].pids[0], signal.SIGKILL)
        with pytest.raises(WorkerLost):
            go_on(env)
        env.reset(seed=0)
        assert go_on(env) == first


@pytest.mark.slow
def test_a_person_plays_a_game_that_needs_the_interpreter(tmp_path, capsys, monkeypatch):
    (path := tmp_path / "lottery.json").write_text(json.dumps(lottery()))
    monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join(["xyzzy", *WIN])))
    with pytest.raises(SystemExit, match="0"):
        main(["play", str(path)])
    shown = capsys.readouterr().out
    assert "That's not a verb I recognise.\n" in shown
    assert shown.endswith("You won. Steps: 11, reward: 5, cost: 2.\n")
