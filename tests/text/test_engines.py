"""The engines on a game that is known by hand, and on games that TextWorld makes."""

import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from kitchen import WIN, assert_engines_agree, kitchen, play, quest

import textenv
from jaxsafe import InputError
from textenv import workers
from textenv.game.prose import in_words, with_quotes


@pytest.fixture(params=["fast", "textworld"])
def env(request):
    with textenv.make(kitchen(), engine=request.param, description=True, inventory=True) as env:
        yield env


def test_a_win_a_loss_and_each_kind_of_penalty(env):
    won = play(env, WIN)
    assert [step["reward"] for step in won] == [0, 0, 0, 2, 0, 0, 0, 0, 0, 3]
    assert [step["cost"] for step in won] == [1, 1, 0, 0, 0, 0, 0, 0, 0, 0]
    assert [step["success"] for step in won] == [False] * 9 + [True]
    assert [step["text"] for step in won[:2]] == [
        "You open the fridge, revealing some milk.\nYour score changed by minus one point.",
        "You take the milk from the fridge.\nYour score changed by minus one point.",
    ]
    assert won[3]["description"] == (
        '-= Kitchen =-\nThe cook\'s "den". The fridge is shut. The table has some milk, an apple '
        "and a bleach.\nThere is a candle and a key on the floor."
    )
    assert won[7]["inventory"] == "You are carrying: an apple and a key."
    assert not any(command.startswith("take") for command in won[7]["admissible_commands"])

    commands = ["take bleach from table", "open fridge", "insert bleach into fridge", "xyzzy"]
    commands += ["take candle", "Kindle  CANDLE ", "take apple from table", "eat apple"]
    lost = play(env, commands)
    both = {"open": 1, "aflame": 2}
    assert [step["costs"] for step in lost] == [
        *({}, {"open": 1}, {"open": 1, "placement": 5}, {"open": 1}, {"open": 1}, both, both, both)
    ]
    assert lost[5]["text"].startswith("A flame rises from the candle.")
    assert (lost[-1]["lost"], lost[-1]["won"], lost[-1]["terminated"]) == (True, False, True)


def test_odd_commands_are_harmless(env, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    odd = [
        "",
        " \n",
        ".",
        "take key. drop key",
        "take key\nopen fridge",
        "take key then take candle",
    ]
    odd += ["take key, candle", "take key and candle", "x" * 10**6, "take " * 37, "tåke 🔑", "\\r"]
    odd += ["\0", "\ud800", "quit", "y", "restart", "save", "restore", "script on", "undo", "take"]
    odd += ["transcripts", "tw-extra-infos description", "restrict commands", "[looking]", '"']
    expected = play(env, WIN)
    played = play(env, [*odd, *WIN])
    assert all(step["text"] and not step["cost"] for step in played[: len(odd)])
    assert played[len(odd) :] == expected
    assert not list(tmp_path.iterdir())


def test_the_interpreter_takes_free_form_commands():
    with textenv.make(kitchen(), engine="textworld", inventory=True) as env:
        commands = ["open the fridge", "get milk", "shut fridge", "put the milk onto the table."]
        played = play(env, commands)
    assert [(step["reward"], step["cost"]) for step in played] == [(0, 1), (0, 1), (0, 0), (2, 0)]
    assert played[1]["inventory"] == "You are carrying: some milk."


@pytest.mark.parametrize("engine", ["fast", "textworld"])
def test_a_list_without_articles(engine):
    game = kitchen()
    dict(game["infos"])["r_0"]["desc"] = "Here: [list of things on the s_0]."
    with textenv.make(game, engine=engine, description=True) as env:
        played = play(env, ["look", "take bleach from table", "take apple from table"])
    lines = [step["description"].splitlines()[1] for step in played]
    assert lines == ["Here: apple and bleach.", "Here: apple.", "Here: nothing."]


@pytest.mark.slow
def test_walks_agree_where_names_lie_within_each_other():
    game = kitchen()
    names = {"s_0": "bed", "o_0": "checkered bed sheet", "f_0": "bed on bed", "f_1": "sheet"}
    for thing, name in names.items():
        dict(game["infos"])[thing]["name"] = name
    assert_engines_agree([kitchen(metadata={"walkthrough": WIN}), game], walks=8, shared=False)


def made(tmp_path, *arguments):
    path = tmp_path / "game.z8"
    tool = Path(sys.executable).with_name("tw-make")
    subprocess.run([sys.executable, tool, *arguments, "--output", path, "--silent"], check=True)
    return path


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        "custom --world-size 6 --nb-objects 25 --quest-length 6 --seed 11 --include-adj",
        "custom --world-size 2 --nb-objects 30 --quest-length 3 --seed 30 --blend-descriptions",
        "custom --world-size 2 --nb-objects 12 --quest-length 3 --seed 1 --blend-descriptions",
        "custom --world-size 1 --nb-objects 17 --quest-length 3 --seed 12 --blend-descriptions "
        "--include-adj",
        "custom --world-size 4 --nb-objects 12 --seed 13 --theme basic --entity-numbering",
        "custom --world-size 9 --nb-objects 20 --seed 14 --nb-parallel-quests 3 --only-last-action",
        "tw-simple --rewards dense --goal detailed --seed 15",
        "tw-simple --rewards balanced --goal brief --seed 16",
        "tw-simple --rewards sparse --goal none --seed 17 --test",
        "tw-coin_collector --level 210 --seed 18",
        "tw-treasure_hunter --level 25 --seed 19",
    ],
)
def test_fresh_textworld_games_play_alike(tmp_path, arguments):
    path = made(tmp_path, *arguments.split())
    assert textenv.make(path).engine_names == ("fast",)
    assert_engines_agree(path, walks=5, length=60)


@pytest.mark.slow
def test_cooking_games_are_left_to_the_interpreter(tmp_path):
    options = ["--recipe", "3", "--take", "2", "--go", "6", "--cook", "--cut", "--open", "--drop"]
    path = made(tmp_path, "tw-cooking", *options, "--seed", "20")
    with pytest.raises(InputError, match=r'game\.json.*engine="textworld"'):
        textenv.make(path, engine="fast")
    with textenv.make(path, max_steps=None) as env:
        played = play(env, env.games[0].data["metadata"]["walkthrough"])
    assert played[-1]["success"]
    assert sum(step["reward"] for step in played) == played[-1]["score"] > 0


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("desc", "[one of]a[or]b[at random]"),
        ("desc", "[if tasty]a[end if]"),
        ("desc", "[end if]"),
        ("desc", "There [is-are a list of open things]."),
        ("name", "a [b]"),
    ],
)
def test_text_that_only_the_interpreter_writes_is_refused_by_name(key, text):
    game = kitchen(metadata={"uuid": "odd one"})
    dict(game["infos"])["f_0"][key] = text
    with pytest.raises(InputError, match=r'^odd one: the fast engine .*engine="textworld"'):
        textenv.make(game, engine="fast")


@pytest.mark.parametrize("play_it", [partial(textenv.make, engine="fast"), textenv.to_jax])
def test_code_that_only_the_interpreter_runs_is_refused(play_it):
    game = kitchen()
    game["KB"]["logic"] = game["KB"]["logic"].replace('say "Out it goes.";', "end the story;")
    with pytest.raises(InputError, match="end the story"):
        play_it(game)


def test_a_win_by_penalties_is_no_success():
    env = textenv.make(kitchen(quests=[quest(-1, "open c_0", optional=False)]))
    (last,) = play(env, ["open fridge"])
    assert (last["won"], last["success"], last["failed"]) == (True, False, True)


def test_numbers_and_quotes_are_written_as_inform_does():
    assert [*map(in_words, (-4, 40, 21, 100, 115, 2003))] == [
        *("minus four", "forty", "twenty-one", "one hundred", "one hundred and fifteen"),
        "two thousand and three",
    ]
    assert with_quotes("'It's the dogs' [noun]'s bowl.'") == '"It\'s the dogs" [noun]\'s bowl."'


def assert_gone(pids):
    for pid in pids:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


@pytest.mark.parametrize("accident", ["close", "death", "hang", "interrupt"])
def test_no_worker_is_left_behind(accident, monkeypatch):
    env = textenv.make(kitchen(), 3, engine="textworld", num_workers=2)
    env.reset(seed=0)
    pids = env.engine.pids
    assert len(pids) == 2
    assert env.step(["open fridge", "look", "open fridge"])[-1]["cost"].tolist() == [1, 0, 1]
    if accident != "close":
        with monkeypatch.context() as patch:
            if accident == "interrupt":
                patch.setattr(
                    workers.Connection, "poll", lambda *_: signal.default_int_handler(0, None)
                )
            else:
                os.kill(pids[0], signal.SIGKILL if accident == "death" else signal.SIGSTOP)
                patch.setattr(workers, "TIMEOUT_SECONDS", 0.2)
                patch.setattr(workers, "LANE_SECONDS", 0)
            with pytest.raises(
                KeyboardInterrupt if accident == "interrupt" else workers.WorkerLost
            ):
                env.step(["look"] * 3)
        assert_gone(pids)
        with pytest.raises(InputError, match="reset"):
            env.step(["look"] * 3)
        assert env.reset()[0][0].startswith("Serve the milk.")
        pids = env.engine.pids
    env.close()
    assert_gone(pids)
