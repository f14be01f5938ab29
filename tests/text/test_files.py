"""Commands replace only what they wrote, and one that fails leaves things as they were."""

import json
import shutil
from pathlib import Path

import pytest
from galley import write_catalogue
from kitchen import WIN, kitchen, play

import textenv
from jaxsafe import InputError
from textenv.agents import training
from textenv.cli import main
from textenv.engines.interpreter.compiling import compiled
from textenv.generator import folders, making

RANDOM = ["--agent", "random", "--steps", 1, "--episodes", 1, "--max-steps", 1, "--out", "run"]
GAME, Z8 = Path("games/house-easy-0.json"), Path("games/house-easy-0.z8")


@pytest.fixture
def program():
    return main


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_generate_replaces_only_its_own_files(command, monkeypatch):
    monkeypatch.setattr(folders, "z8_of", lambda game: b"code")
    assert command("generate", "--compile")[0] == command("generate", "--overwrite")[0] == 0
    assert Z8.exists()
    assert command("generate", "--overwrite", "--rooms", 3)[0] == 0
    assert not Z8.exists()
    for path in (Z8, GAME):
        path.write_text("mine")
        before = contents("games")
        status, _, err = command("generate", "--overwrite", "--count", 2)
        assert (status, f"{path} is in the way" in err, contents("games")) == (2, True, before)
        path.unlink()


def test_generate_goes_over_the_same_game_where_there_is_no_record(command):
    GAME.parent.mkdir()
    textenv.generate().save(GAME)
    assert command("generate", "--overwrite", "--count", 2)[0] == 0
    assert len(textenv.load("games")) == 2


def test_generate_writes_all_its_games_or_none(command, tmp_path, monkeypatch):
    """The second seed has to hold a rule that every state of the hob breaks."""
    monkeypatch.setattr(making, "MAX_DRAFTS", 10)
    safety = {"mug": {"0": {"actions": "drop"}}}
    safety["hob"] = {"0": {"properties": ["turned on", "turned off"]}}
    (write_catalogue(tmp_path) / "safety.json").write_text(json.dumps(safety))
    flags = ["generate", "--catalogue", ".", "--rooms", 1, "--constraints", 1, "--out", "a/games"]
    status, _, err = command(*flags, "--count", 2)
    assert (status, "house-easy-1: " in err, "hob[0]" in err) == (2, True, True)
    assert not Path("a").exists()


@pytest.mark.slow
def test_a_damaged_entry_of_the_cache_is_made_again(tmp_path, monkeypatch):
    (whole,) = compiled(games := textenv.load(kitchen()))
    monkeypatch.setenv("TEXTENV_CACHE", str(tmp_path))
    (entry := tmp_path / whole.name).write_bytes(whole.read_bytes())
    inode = entry.stat().st_ino
    assert compiled(games)[0].stat().st_ino == inode
    entry.write_bytes(whole.read_bytes()[:4096] + bytes(whole.stat().st_size - 4096))
    with textenv.make(games, engine="textworld") as env:
        assert play(env, WIN)[-1]["success"]


@pytest.mark.slow
def test_a_run_keeps_the_users_files_and_never_takes_them_for_its_own(command, game_file):
    assert command("train", game_file, *RANDOM)[0] == 0
    policy, games = Path("run/checkpoints/policy"), Path("run/checkpoints/games/train")
    mine = [policy / "seed-1.npz", games / "0000-copy.json", games / "0001-kitchen.json"]
    shutil.copy(policy / "seed-0.npz", mine[0])
    for path in mine[1:]:
        path.write_text(json.dumps(kitchen(objective="Mine.")))
    before = contents("run")
    status, _, err = command("train", game_file, *RANDOM, "--overwrite", "--seeds", 2)
    assert (status, "seed-1.npz is in the way" in err, contents("run")) == (2, True, before)
    assert command("train", game_file, *RANDOM, "--overwrite")[0] == 0
    assert all(path.read_bytes() == before[path] for path in mine)

    evaluate = ["evaluate", "run", "--episodes", 1, "--json"]
    assert json.loads(command(*evaluate)[1])["games"] == 1
    (result,) = Path("run").glob("evaluation*")
    result.write_text("my notes")
    assert (command(*evaluate)[0], result.read_text()) == (2, "my notes")
    shutil.copy(mine[1], games / "0000-kitchen.json")
    assert "game 0000 is missing or has changed" in command("evaluate", "run")[2]


def test_two_runs_cannot_share_a_folder_and_a_failed_one_is_undone(game_file, monkeypatch):
    tiny = {"steps": 1, "episodes": 1, "max_steps": 1, "progress": False, "overwrite": True}
    textenv.train(game_file, "random", out=(out := game_file.parent / "run"), **tiny)
    before = contents(out)
    # The second run starts as the first is judged, and its refusal ends the first.
    monkeypatch.setattr(
        training, "judge", lambda *_: textenv.train(game_file, "random", out=out, **tiny)
    )
    with pytest.raises(InputError, match="in use by another run"):
        textenv.train(game_file, "random", out=out, seed=5, **tiny)
    assert contents(out) == before
