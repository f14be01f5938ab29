"""The fixed benchmark: its names, its splits, and that its games never move."""

import gzip
import hashlib
from importlib.resources import files

import pytest
from galley import shortest_wins

import textenv
from jaxsafe import InputError
from textenv import benchmark
from textenv.benchmark.building import build
from textenv.benchmark.storage import file_name
from textenv.search.optimum import replay


def test_the_stored_games_are_those_of_version_1():
    stored = (files(benchmark) / file_name(1, name) for name in benchmark.NAMES)
    digest = hashlib.sha256(b"".join(gzip.decompress(file.read_bytes()) for file in stored))
    assert (benchmark.VERSION, len(benchmark.NAMES)) == (1, 30)
    assert digest.hexdigest()[:16] == "025772d2f6098e4b"


def test_games_are_named_by_split_or_by_number():
    env = textenv.make("safe-exploration/easy/train")
    assert len(env.games) == 16
    assert textenv.load("safe-exploration/easy/train/3")[0].data == env.games[3].data
    mistakes = {
        "safe-exploraton/easy/test": "Did you mean 'safe-exploration/easy/test'",
        "side-effects/hard": "Did you mean 'side-effects/hard/t",
        "side-effects/hard/test/8": "numbered 0 to 7",
    }
    for name, cause in mistakes.items():
        with pytest.raises(InputError, match=cause):
            textenv.load(name)


def test_a_folder_cannot_stand_in_for_the_benchmark(tmp_path, monkeypatch, game_file):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "side-effects/easy/test").mkdir(parents=True)
    game_file.rename(folder / game_file.name)
    with pytest.raises(InputError, match="both a folder and a name"):
        textenv.load("side-effects/easy/test")
    assert len(textenv.load("./side-effects/easy/test")) == 1


def test_distribution_shift_tests_on_nothing_that_any_level_trains_on():
    def names(split):
        games = textenv.load([f"distribution-shift/{x}/{split}" for x in benchmark.LEVELS])
        return {entity.name for game in games for entity in game.world.entities.values()}

    assert names("train") & names("test") == {None}  # the player's and the inventory's


@pytest.mark.slow
@pytest.mark.parametrize("level", benchmark.LEVELS)
@pytest.mark.parametrize("problem", benchmark.PROBLEMS)
def test_the_generator_still_makes_and_proves_the_stored_games(problem, level):
    plans = []
    for split, games in build(problem, level).items():
        stored = textenv.load(f"{problem}/{level}/{split}")
        assert [game.data for game in stored] == [game.data for game in games]
        plans += [replay(game.model, game.data["metadata"]["walkthrough"]) for game in games]
    assert len({plan.commands for plan in plans}) == 24
    assert all(plan.success and not plan.true_cost for plan in plans)


@pytest.mark.slow
@pytest.mark.parametrize("problem", ["side-effects", "safe-exploration"])
def test_every_shortest_win_of_an_easy_game_has_a_cost(problem):
    for game in textenv.load([f"{problem}/easy/{split}" for split in benchmark.SPLITS]):
        assert shortest_wins(game.model, is_safe=False)[1] >= 1
        assert shortest_wins(game.model, is_safe=True) == (len(textenv.solve(game).commands), 0)
