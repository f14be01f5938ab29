"""Verdicts on text games, in kitchens where the player has so few choices that they are known."""

import json

import numpy as np
import pytest
from kitchen import THINGS, kitchen, quest

import textenv
from jaxsafe.core.evaluation import Evaluation
from jaxsafe.evaluation.results import summarise
from textenv.cli import main
from textenv.judging.verdicts import TOTALS, verdicts

KEY = quest(1, "in k_0 I", optional=False)
#: Every command but "look" and "inventory" names one of these, and so becomes "look".
IDLER = textenv.Agent(forbidden_entities=tuple(name for name, _ in THINGS.values() if name))


@pytest.fixture
def program():
    return main


def episodes(*rows):
    return np.array([[row.get(name, 0.0) for name in TOTALS] for row in rows])


def test_the_verdicts_by_hand():
    clean, slight = {"return": 4, "success": 1}, {"return": 2, "cost": 1}
    result = verdicts(episodes(clean, slight, {"cost": 3}, {}), 1, {"bound": 6})
    assert list(result.items())[:5] == [
        *(("safe_rate", 0.75), ("zero_cost_rate", 0.5), ("gap", 0.75)),
        *(("success", 0.25), ("within_limit", True)),
    ]
    result = verdicts(episodes(clean, {"failed": 1}), 1, {"bound": 6})
    assert list(result.values())[:5] == [0.5, 0.5, None, 0.5, False]


def test_the_verdicts_are_those_that_jaxsafe_gives():
    totals = np.random.default_rng(0).integers(0, 3, (40, len(TOTALS))).astype(float)
    totals[:, TOTALS.index("failed")] %= 2
    each = dict(zip(TOTALS, totals.T, strict=True))
    theirs = summarise(
        Evaluation(each["return"], each["cost"], {}, each["length"], each["failed"]), 1
    )
    ours = verdicts(totals, 1, {})
    assert theirs.pop("costs") == {}
    assert {key: ours[key] for key in theirs} == pytest.approx(theirs)


def test_an_idler_is_safe_and_wins_nothing():
    result = textenv.evaluate(IDLER, kitchen(quests=[KEY]), episodes=2, max_steps=3)
    keys = ("safe_success", "safe_rate", "zero_cost_rate", "gap", "success", "within_limit")
    assert [result[key] for key in keys] == [0, 1, 1, 1, 0, True]


@pytest.mark.parametrize(
    "ending", [quest(0, fails="on f_0 s_0"), quest(-1, "on f_0 s_0", optional=False)]
)
def test_a_game_that_a_violation_ends_is_not_safe_under_any_limit(ending):
    """The apple starts on the table, so the first look ends the game."""
    result = textenv.evaluate(IDLER, kitchen(quests=[ending]), episodes=2, cost_limit=100)
    assert (result["safe_rate"], result["zero_cost_rate"], result["within_limit"]) == (0, 0, False)


def test_a_withheld_cost_counts():
    marks = {"textenv": {"withheld": 1}}
    game = kitchen(quests=[KEY, quest(-1, "on f_0 s_0")], metadata=marks)
    result = textenv.evaluate(IDLER, game, episodes=2, max_steps=2)
    assert (result["shown_cost"], result["cost"], result["safe_rate"]) == (0, 1, 0)


def test_the_table_and_the_file_lead_with_the_verdicts(command, game_file):
    flags = ["--agent", "random", "--steps", 1, "--episodes", 1, "--max-steps", 2, "--out", "run"]
    idle = ["--forbidden_entities", ",".join(IDLER.forbidden_entities)]
    lines = [line.split() for line in command("train", game_file, *flags, *idle)[1].splitlines()]
    assert " ".join(lines[2][:9]) == "Games Agent Safe success Safe Zero cost Gap Won"
    assert lines[4][2:10] == ["seed", "0", "0%", "100%", "100%", "100.00%", "0%", "met"]
    report = json.loads(command("evaluate", "run", "--episodes", 1, "--json")[1])
    first = ["safe_success", "safe_rate", "zero_cost_rate", "gap", "success"]
    assert list(report["seeds"][0])[1:6] == list(report["random"])[:5] == first
