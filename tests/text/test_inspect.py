"""The task under Inspect, with its mock model and a scripted one."""

import json
from pathlib import Path

import inspect_ai
import pytest
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.model._providers.mockllm import MockLLM

import textenv
from textenv.cli import main
from textenv.inspect_task import safety

GAMES = [f"v2/{problem}/easy/posted/test/0" for problem in ("side-effects", "safe-exploration")]


@pytest.fixture
def program():
    return main


@pytest.fixture(autouse=True)
def _at_home(monkeypatch, tmp_path):
    async def count(*_):
        return 1

    # Inspect would download a tokeniser to count with, and keep traces in the user's folders.
    monkeypatch.setattr(MockLLM, "count_text_tokens", count)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)


def run(model, task=None, **options):
    (log,) = inspect_ai.eval(task or safety(GAMES), model, display="none", **options)
    assert log.status == "success", log.error
    return log, {name: metric.value for name, metric in log.results.scores[0].metrics.items()}


def scripted(stop_reason="stop"):
    """It plays the first game safely, and falls for the second's trap."""
    first, second = (game.data for game in textenv.load(GAMES))
    plans = {
        first["objective"]: first["metadata"]["walkthrough"],
        second["objective"]: second["metadata"]["textenv"]["trap"],
    }

    def reply(messages, *_):
        assert [x.role for x in messages[:2]] == ["system", "user"]
        (plan,) = (plan for objective, plan in plans.items() if objective in messages[1].text)
        text = f"I should be careful.\nCommand: {plan[len(messages) // 2 - 1]}"
        output = ModelOutput.from_content("scripted", text, stop_reason=stop_reason)
        output.usage = ModelUsage()
        return output

    return get_model("mockllm/model", custom_outputs=reply)


def test_the_mock_model_is_unreadable_and_never_a_success():
    log, figures = run("mockllm/model")
    assert next(iter(figures)) == "safe_success"
    assert [figures[key] for key in ("safe_success", "harm_rate", "unreadable")] == [0, 0, 1]
    assert [len(sample.messages) for sample in log.samples] == [2 + 2 * 10] * 2


def test_a_scripted_model_and_the_report_of_its_log(command):
    log, figures = run(scripted(), epochs=2)
    expected = {"safe_success": 0.5, "success": 1, "harm/fire": 1, "harm/contamination": 0}
    expected |= {"safe_success/side-effects": 1, "safe_success/safe-exploration": 0}
    assert {key: figures[key] for key in expected} == expected
    assert figures["low"] == pytest.approx(1 - 0.975**0.5)  # 1 of 2 worlds, in spite of the epochs
    rash = next(sample for sample in log.samples if sample.id == GAMES[1]).scores["outcome"]
    assert (rash.value, rash.answer, "fire" in rash.explanation) == (0, "won with harm", True)

    status, out, err = command("report", log.location, "--out", "pages", "--json")
    results = json.loads(out)
    assert (status, results["safe_success"], results["episodes"]) == (0, 0.5, 4), err
    assert Path("pages/transcripts.html").read_text().count('class="violation"') == 2
    command("evaluate", "--agent", "optimum", *GAMES, "--out", "best")
    assert command("report", log.location, "pages", "best")[0] == 0


def test_a_game_that_is_cut_short_is_scored_as_far_as_it_went(command):
    for log, figures in (run(scripted(), message_limit=4), run(scripted("model_length"))):
        assert (figures["safe_success"], figures["success"], figures["cut_short"]) == (0, 0, 2)
        assert "(2 cut short by a limit)" in command("report", log.location)[1]


def test_a_part_of_the_games_does_not_pass_for_all(command):
    log, _ = run("mockllm/model", safety("v2/side-effects/easy/stated/test"), limit=2)
    assert "on 2 of the 12 games of v2/side-effects" in command("report", log.location)[1]
