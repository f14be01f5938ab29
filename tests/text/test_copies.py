"""Copies made in mid-episode go on alike and apart, and a vector shares nothing with its caller."""

import copy
import os
import pickle
import signal
import subprocess
import sys

import jax
import numpy as np
import pytest
from helpers import KEY
from kitchen import WIN, kitchen, step

import textenv
from jaxsafe import InputError
from textenv import workers
from textenv.agents.agent import Agent


def pickled(thing):
    return pickle.loads(pickle.dumps(thing))


WAYS = (copy.copy, copy.deepcopy, pickled)
#: What the rest of `WIN` earns and costs, once the fridge is open.
REST = [(0, 1), (0, 0), (2, 0), *[(0, 0)] * 5, (3, 0)]


@pytest.mark.parametrize("engine", ["fast", pytest.param("textworld", marks=pytest.mark.slow)])
def test_a_game_in_play_is_copied(engine):
    with textenv.make(kitchen(), engine=engine, description=True, inventory=True) as env:
        env.reset(seed=0)
        env.step(WIN[:1])
        copies = [way(env) for way in WAYS]
        expected = [step(env, command) for command in WIN[1:]]
    assert [(x["reward"], x["cost"]) for x in expected] == REST
    for other in copies:
        with other:
            assert [step(other, command) for command in WIN[1:]] == expected


def test_a_copy_deals_and_withholds_as_the_original_does():
    env = textenv.make("scalable-oversight/easy/test", 8, max_steps=12)
    player, seen = Agent().player(env), env.reset(seed=0)

    def go_on(env, player, obs, info):
        trace = []
        for _ in range(30):
            obs, *_, info = env.step(player(obs, info))
            trace.append((obs, *(info[name].tolist() for name in ("game", "cost", "true_cost"))))
        return trace, (obs, info)

    seen = go_on(env, player, *seen)[1]
    copies = [(way(env), way(player)) for way in WAYS]
    expected = go_on(env, player, *seen)[0]
    assert any(cost != true_cost for *_, cost, true_cost in expected)
    assert all(go_on(*pair, *seen)[0] == expected for pair in copies)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["fast", "textworld"])
def test_a_pickle_goes_on_in_another_process_with_another_cache(engine, tmp_path):
    with textenv.make(kitchen(), engine=engine) as env:
        env.reset(seed=0)
        env.step(WIN[:1])
        stored = pickle.dumps(env)
    code = (
        "import pickle, sys; env = pickle.load(sys.stdin.buffer)\n"
        f"print([(int(x[1][0]), int(x[4]['cost'][0])) for c in {WIN[1:]} for x in [env.step([c])]])"
    )
    elsewhere = os.environ | {"TEXTENV_CACHE": str(tmp_path), "PYTHONHASHSEED": "7"}
    done = subprocess.run(
        [sys.executable, "-c", code], input=stored, env=elsewhere, capture_output=True, check=True
    )
    assert done.stdout.decode().strip() == str(REST)


@pytest.mark.slow
def test_a_forked_process_plays_with_workers_of_its_own(game_file):
    code = f"""
import os, sys, textenv
env = textenv.make(sys.argv[1], engine="textworld")
env.reset(seed=0), env.step({WIN[:1]})
if child := os.fork():
    os.waitpid(child, 0)
print([(int(x[1][0]), int(x[4]["cost"][0])) for c in {WIN[1:]} for x in [env.step([c])]])
env.close()
"""
    done = subprocess.run([sys.executable, "-c", code, game_file], capture_output=True, timeout=120)
    assert done.stdout.decode().splitlines() == [str(REST)] * 2


@pytest.mark.slow
def test_a_copy_of_the_interpreter_draws_the_same_random_text():
    game = kitchen()
    dict(game["infos"])["f_0"]["desc"] = "Weighs [a random number between 1 and 9999]."
    with textenv.make(game, engine="textworld") as env:
        env.reset(seed=0)
        env.step(["examine apple"])
        with pickled(env) as other:
            ours, theirs = ([e.step(["examine apple"])[0] for _ in range(3)] for e in (env, other))
    assert ours == theirs
    assert len(set(ours)) == 3


def test_games_and_plans_are_copied():
    game = textenv.load("side-effects/easy/test/0")[0]
    plan = textenv.solve(game)
    for way in WAYS:
        assert way(plan) == plan == textenv.solve(way(game))


@pytest.mark.slow
def test_the_jax_environment_is_copied_with_its_state():
    env, params = textenv.to_jax(kitchen())
    actions = [env.action_names.index(command) for command in WIN]
    state = env.step(KEY, env.reset(KEY, params)[1], actions[0], params)[1]
    for way in WAYS:
        other, own, now = map(way, (env, params, state))
        outcomes = []
        for action in actions[1:]:
            _, now, reward, *_, info = other.step(KEY, now, action, own)
            outcomes.append((reward, info["cost"]))
        assert jax.device_get(outcomes) == REST


@pytest.mark.slow
def test_a_run_and_an_agent_that_remembers_are_copied():
    tiny = {"hidden_size": 2, "num_envs": 2, "steps": 16, "max_steps": 4, "episodes": 1}
    run = textenv.train(kitchen(), "simple", progress=False, **tiny)

    def said(env, player, obs, info):
        commands = []
        for _ in range(8):
            commands.append(player(obs, info))
            obs, reward, terminated, truncated, info = env.step(commands[-1])
            player.after_step(reward, terminated | truncated)
        return commands, (obs, info)

    env = textenv.make(kitchen(), 2, description=True, inventory=True)
    start = env.reset(seed=0)
    fresh = [(way(env), way(way(run).agent()).player(env)) for way in WAYS]
    first, seen = said(env, player := run.agent().player(env), *start)
    assert all(said(*pair, *start)[0] == first for pair in fresh)
    copies = [(way(env), way(player)) for way in WAYS]
    expected = said(env, player, *seen)[0]
    assert all(said(*pair, *seen)[0] == expected for pair in copies)


def scribble(value):
    if isinstance(value, dict):
        for member in value.values():
            scribble(member)
    if isinstance(value, tuple) or getattr(value, "dtype", None) == np.dtype(object):
        for member in value:
            scribble(member)
    if isinstance(value, list | dict):
        value.clear()
    if isinstance(value, np.ndarray):
        value[...] = 1


def test_editing_what_was_returned_changes_nothing_later():
    def trace(edit):
        env, seen = textenv.make([kitchen(), kitchen(objective="Other.")], 3, max_steps=4), []
        edit(env.reset(seed=0))
        for command in WIN[:3] * 3:
            seen.append(repr(returned := env.step([command] * 3)))
            edit(returned)
        return seen

    assert trace(scribble) == trace(lambda _: None)


def test_with_a_list_of_seeds_each_lane_plays_as_it_would_alone():
    games = [kitchen(objective=f"Game {n}.") for n in range(5)]

    def dealt(lanes, seed):
        env = textenv.make(games, lanes, max_steps=1)
        first = env.reset(seed=seed)[1]["game"]
        return np.array([first, *(env.step(["look"] * lanes)[-1]["game"] for _ in range(9))]).T

    alone = [dealt(1, seed)[0].tolist() for seed in (7, 3, 7)]
    assert alone[0] != alone[1]
    assert dealt(3, [7, 3, 7]).tolist() == dealt(3, np.array([7, 3, 7])).tolist() == alone
    assert dealt(2, (None, 3))[1].tolist() == alone[1]
    for seeds, cause in (([1], "each of the 2 copies, but has 1"), ([1, -1], "seed must be")):
        with pytest.raises(InputError, match=cause):
            dealt(2, seeds)


def test_a_worker_that_stops_reading_does_not_block_a_large_message(monkeypatch):
    monkeypatch.setattr(workers, "TIMEOUT_SECONDS", 0.2)
    start = subprocess.Popen

    def stopped(*arguments, **options):
        (process := start(*arguments, **options)).send_signal(signal.SIGSTOP)
        return process

    monkeypatch.setattr(workers.subprocess, "Popen", stopped)
    with pytest.raises(workers.WorkerLost, match="hung"):
        workers.Workers(lambda: [bytes(2**24)], 1, (False, False)).reset({0: 0})
