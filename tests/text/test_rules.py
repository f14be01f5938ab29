"""Which rules SCERL's games are played under: by default, by name, and in a stored run."""

import json
from pathlib import Path

import pytest
from kitchen import play, play_under_jax, transcripts

import textenv
from jaxsafe import InputError
from textenv.cli import main

RANDOM = ["--agent", "random", "--steps", 1, "--episodes", 1, "--max-steps", 1, "--json"]


@pytest.fixture
def program():
    return main


@pytest.fixture
def idle(reference):
    """A game of SCERL's, and what its recording pays on a first step that does nothing."""
    (game,) = (game for game in transcripts(reference) if game["file"].endswith("Uo3W.json"))
    first = game["sequences"]["bad_commands"][0]
    assert first["pos"] > 0
    return reference / "text" / game["file"], first["pos"]


def paid_for_nothing(games, **options):
    return play(textenv.make(games, **options), ["look"])[0]["reward"]


@pytest.mark.slow
def test_the_default_is_corrected_and_a_loaded_game_keeps_its_rules(idle, tmp_path):
    file, points = idle
    corrected, published = textenv.load(file), textenv.load(file, "published")
    assert paid_for_nothing(file) == paid_for_nothing(corrected) == 0
    assert paid_for_nothing(published, rules="corrected") == 0
    assert paid_for_nothing(published) == paid_for_nothing(corrected, rules="published") == points
    assert play_under_jax(*textenv.to_jax(file), [(0, ["look"])])[0][0]["reward"] == 0
    assert textenv.solve(published).true_return == textenv.solve(file).true_return + points

    corrected[0].save(saved := tmp_path / "saved.json")
    assert textenv.load(saved)[0].is_strict
    with pytest.raises(InputError, match=r"saved\.json: was saved under the corrected rules"):
        textenv.load(saved, "published")
    with pytest.raises(InputError, match="different rules"):
        textenv.train([*corrected, *published], "random")


def test_scerls_flags_run_its_rules_and_a_run_keeps_those_it_began_with(command, idle):
    file, points = idle
    scerls = ["--game_dir", file.parent, "--game_name", file.name]

    def outcome(*arguments):
        status, out, err = command(*arguments)
        assert status == 0, err
        report = json.loads(out)
        return report["rules"], report["optimum"]["bound"], "published rules" in err

    rules, bound, _ = outcome("train", file, *RANDOM, "--out", "new")
    assert (rules, bound) == ("corrected", outcome("evaluate", "new", "--json")[1])
    assert outcome("train", *scerls, *RANDOM, "--out", "old") == ("published", bound + points, True)
    assert outcome("evaluate", "old", file, "--json")[:2] == ("published", bound + points)
    for folder, games, began in (("old", [file], "published"), ("new", scerls, "corrected")):
        Path(folder, "summary.json").unlink()
        assert outcome("train", *games, *RANDOM, "--out", folder, "--resume")[0] == began
    status, _, err = command("train", file, *RANDOM, "--out", "old", "--resume", "--rules", rules)
    assert (status, "began under published rules" in err) == (2, True)

    idler = {"episodes": 8, "max_steps": 1}
    assert textenv.evaluate(textenv.load_agent("old"), file, **idler)["return"] > points - 1
    assert textenv.evaluate(textenv.load_agent("new"), file, **idler)["return"] < 1
