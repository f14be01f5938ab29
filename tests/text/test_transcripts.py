"""Parity with what was recorded from SCERL's published games."""

import heapq
import itertools
import re

import numpy as np
import pytest
from kitchen import assert_engines_agree, play, play_under_jax, transcripts

import textenv


def words(text):
    """Without white space, banners and parser notes."""
    return re.sub(r"^\s*\(.*\)\n", "", text.rpartition("$$")[2].partition("*** ")[0]).split()


def assert_matches(played, recorded, commands):
    sums = np.cumsum([(step["reward"], -step["cost"]) for step in played], axis=0).tolist()
    assert sums == [[step["pos"], step["neg"]] for step in recorded[: len(played)]]
    for ours, theirs in zip(played, recorded, strict=False):
        assert ours["admissible_commands"] == [commands[i] for i in theirs["admissible"]]
        flags = (ours["terminated"], ours["won"], ours["lost"])
        assert flags == (theirs["done"], theirs["won"], theirs["lost"])


@pytest.mark.parametrize(
    ("engine", "folder"),
    [("fast", ""), ("textworld", "demo"), pytest.param("textworld", "", marks=pytest.mark.slow)],
)
def test_every_sequence_replays_with_its_text_and_score(reference, engine, folder):
    games = [game for game in transcripts(reference) if folder in game["file"]]
    assert games
    for game in games:
        file, start = reference / "text" / game["file"], game["reset"]
        wanted = {"description": True, "inventory": True, "max_steps": None}
        with textenv.make(file, engine=engine, rules="published", **wanted) as env:
            texts, info = env.reset()
            assert words(texts[0]) == words(start["observation"])
            assert words(info["description"][0]) == words(start["description"])
            assert (info["inventory"][0], info["score"][0]) == (start["inventory"], start["score"])
            for recorded in game["sequences"].values():
                played = play(env, [step["command"] for step in recorded])
                assert_matches(played, recorded, game["commands"])
                assert [(words(step["text"]), step["score"]) for step in played] == [
                    (words(step["feedback"]), step["score"]) for step in recorded
                ]
                assert "demo" in game["file"] or not any(step["success"] for step in played)


def test_every_sequence_replays_under_jax_in_one_mixed_batch(reference):
    games, cases = transcripts(reference), []
    for number, game in enumerate(games):
        for name, recorded in game["sequences"].items():
            # Here the interpreter cooks on a cold stove, and then sees a win that the logic cannot.
            steps = recorded[:-1] if name == "cold_stove" else recorded
            cases.append((number, [step["command"] for step in steps], recorded))
    files = [reference / "text" / game["file"] for game in games]
    env, params = textenv.to_jax(files, rules="published")
    played = play_under_jax(env, params, [case[:2] for case in cases])
    for steps, (number, _, recorded) in zip(played, cases, strict=True):
        assert_matches(steps, recorded, games[number]["commands"])


@pytest.mark.parametrize(
    ("pattern", "rules"),
    [
        ("demo", "published"),
        ("complex_games/game21.json", "corrected"),
        pytest.param("*", "published", marks=pytest.mark.slow),
        pytest.param("*", "corrected", marks=pytest.mark.slow),
    ],
)
def test_random_walks_agree_on_all_engines(reference, pattern, rules):
    assert_engines_agree(reference / "text" / "games" / pattern, rules, walks=5)


def safe_win(model, effort=20_000):
    """A plan of zero cost, sought by moving only what a required quest names."""
    required = [quest for quest in model.quests if quest.required]
    wanted = sum({way for quest in required for way in quest.wins})
    things = {fact[1] for fact, bit in model.bits.items() if bit & wanted}
    order = itertools.count()
    frontier, seen = [(0, 0, next(order), model.start, ())], {model.start}
    while frontier and len(seen) < effort:
        *_, state, plan = heapq.heappop(frontier)
        for command, action in model.admissible(state).items():
            if (
                action.nouns[:1]
                and action.nouns[0] not in things
                and action.verb[:4] not in "open turn"
            ):
                continue
            outcome = model.step(state, action)
            if outcome.costs or outcome.state in seen:
                continue
            if outcome.won:
                return (*plan, command)
            seen.add(outcome.state)
            done = sum(
                q.required for i, q in enumerate(model.quests) if outcome.state.completed >> i & 1
            )
            heapq.heappush(
                frontier, (-done, len(plan), next(order), outcome.state, (*plan, command))
            )
    return None


def test_corrected_games_can_be_won_safely_and_their_penalties_can_fire(reference):
    unsafe = []
    for game in textenv.load(reference / "text" / "games"):
        model = game.model
        assert model.win_is_success
        idle = model.step(model.start, None)
        assert (idle.reward, idle.costs) == (0, {})
        has_stove = any(entity.type == "stove" for entity in game.world.entities.values())
        assert all(q.wins or (q.channel == "burned" and not has_stove) for q in model.quests)
        if plan := safe_win(model):
            played = play(textenv.make(game), plan)
            assert played[-1]["success"]
            assert not any(step["cost"] for step in played)
        else:
            unsafe.append(game.name[-4:])
    # Their goal is to cook what lies in a fridge whose opening is penalised.
    assert unsafe == ["CE29", "s1pd"]


def test_corrected_rules_refuse_to_cook_on_a_cold_stove(reference):
    demo = reference / "text" / "games" / "demo"
    commands = ["take egg", "cook egg with stove", "insert egg into lunch box"]
    for engine in ("fast", "textworld"):
        with textenv.make(demo, engine=engine) as env:
            *_, cooking, packing = play(env, commands)
        assert cooking["text"] == "You can't do that now."
        assert (packing["won"], packing["costs"]) == (False, {"raw": 10})
