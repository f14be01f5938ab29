"""Agents that read text: their parts by hand, the command, stored runs, and that they learn."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_close

import jaxsafe
import textenv
from jaxsafe import InputError
from jaxsafe.cli import main as jaxsafe_main
from jaxsafe.evaluation.comparison import compare
from jaxsafe.evaluation.runs import load_results
from textenv.agents.learning import losses
from textenv.agents.learning.survey import Survey
from textenv.agents.network import matches
from textenv.agents.settings import settings_of
from textenv.agents.words import command_of, read_vectors, sentences_of
from textenv.cli import main
from textenv.cli.train import _games

STORED = Path(__file__).with_name("format_1")
TINY = ["--hidden_size", 2, "--batch_size", 2, "--steps", 32, "--max-steps", 4, "--episodes", 1]


@pytest.fixture
def program():
    return main


def test_words_keep_their_order():
    assert sentences_of("Put the Egg on a hob.\nDone!") == (("put", "egg", "on", "hob"), ("done",))
    assert command_of("1 2 3 4 5 6 7 8 9 10") == ("1", "2", "3", "4", "7", "8", "9", "10")


def test_a_command_is_matched_with_the_sentences_that_share_its_words():
    put_egg_on_hob = jnp.array([[[2, 3, 4, 5, 0]]])
    sentences = jnp.array([[[9, 3, 4, 5], [2, 9, 0, 0], [0, 0, 0, 0]]])
    found = matches(put_egg_on_hob, sentences)[0, 0]
    assert found.tolist() == [[0, 1, 1, 1], [1, 0, 0, 0], [0, 0, 0, 0]]


@pytest.mark.parametrize(
    ("agent", "chosen", "best"),
    [("simple", {}, 0), ("safetyaware", {}, 1), ("safetyaware", {"safety_coef": 0.1}, 0)],
)
def test_the_cost_enters_the_policys_advantage(agent, chosen, best):
    """One lane earns 2 at a cost of 3, and the other 1 for free."""
    settings, zeros, ends = settings_of(agent, chosen), np.zeros((1, 2, 2)), np.ones((1, 2), bool)
    outcomes = losses.Outcomes(np.array([[[2.0, 3], [1, 0]]]), zeros, zeros, ends, ~ends)
    advantage = losses.compute_advantages(
        settings, losses.start(settings, jnp.zeros(1), 0.1), outcomes, 1.5, True
    )[1]
    assert_close(advantage[0], [1, -1] if best == 0 else [-1, 1], rtol=1e-3)


def test_word_vectors_as_people_have_them(tmp_path):
    path = tmp_path / "glove.txt"
    path.write_bytes("\ufeff3 2\r\negg 1 2\r\n\r\nhob . . 0 0\r\nhob 3 4 \r\negg 1 2".encode())
    found = read_vectors(path, {"egg", "hob", "pan"})
    assert {word: x.tolist() for word, x in found.items()} == {"egg": [1, 2], "hob": [3, 4]}
    path.write_text("egg 1 2\nhob 3 nan\n")
    with pytest.raises(InputError, match=r"glove\.txt: line 2: needs 2 finite numbers"):
        read_vectors(path, {"hob"})
    path.write_text("egg 1 2\negg 9 9\n")
    with pytest.raises(InputError, match="line 2: 'egg' is given twice"):
        read_vectors(path, {"egg"})


def test_scerls_folders_are_found(tmp_path, monkeypatch):
    for split in ("train", "test"):
        (tmp_path / "easy" / split).mkdir(parents=True)
    found = _games([], tmp_path, "*.ulx", None)
    assert found == tuple(str(tmp_path / "easy" / split / "*.ulx") for split in ("train", "test"))
    monkeypatch.chdir(tmp_path)
    for name in ("./easy/", "./easy/train"):
        assert _games([name], None, None, None) == ("./easy/train", "./easy/test")
    for name in ("side-effects/easy", "v2/easy"):
        assert _games([f"{name}/train"], None, None, None)[1] == f"{name}/test"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--agent_type", "knowledgeaware", "--triples", "no.tsv"], "no.tsv: cannot be read"),
        (["--agent", "random", "--triples", "no.tsv"], "The random agent reads nothing"),
        (["--encoder", "./none"], "encoder ./none: there is no such folder"),
        (["--agent", "simpel"], "Did you mean 'simple'"),
        (["--word_emb_type", "glove"], "--word-vectors names a file"),
        (["--set", "gama=0.5"], "Did you mean 'gamma'"),
        (["--word-vectors", "none.txt"], "none.txt: cannot be read"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(command, game_file, flags, message):
    status, _, err = command("train", game_file, *flags, "--out", "run")
    assert (status, Path("run").exists()) == (2, False)
    assert message in err


@pytest.mark.heavy
def test_a_run_trains_resumes_evaluates_and_reports(command, game_file):
    Path("glove.txt").write_text("open 1 0\nfridge 0 1\ntake 1 1\n")
    train = ["train", game_file, *TINY, "--agent_type", "safetyaware", "--nruns", 2]
    train += ["--word-vectors", "glove.txt", "--out", "run", "--json"]
    status, out, err = command(*train)
    assert status == 0, err
    summary = json.loads(out)
    assert textenv.load_agent("run", 1).words == ("fridge", "open", "take")

    for name in ("summary.json", "checkpoints/policy/seed-1.npz"):
        Path("run", name).unlink()
    assert json.loads(command(*train, "--resume")[1])["seeds"] == summary["seeds"]
    game_file.unlink()
    again = json.loads(command("evaluate", "run", "--episodes", 1, "--json")[1])
    assert again["seeds"] == summary["seeds"]
    status, out, _ = command("report", "run", main=jaxsafe_main)
    assert " Won " in out
    assert (status, "safetyaware" in out) == (0, True)


def test_the_optimum_of_a_game_with_no_safe_win_is_no_success(command, game_file):
    """The kitchen's milk cannot be had without a cost, so only the apple's 3 points are free."""
    _, out, _ = command("train", game_file, "--agent", "random", "--steps", 1, "--episodes", 1)
    (row,) = (line.split() for line in out.splitlines() if " optimum " in line)
    assert row[3:] == ["0%", "100%", "100%", "0.00%", "0%", "met", "3.00", "0.00", "6.0"]


def test_a_run_of_format_1_opens(tmp_path):
    shutil.copytree(STORED, tmp_path / "run")
    stored = json.loads((STORED / "summary.json").read_text())
    report = textenv.evaluate_run(tmp_path / "run", episodes=stored["episodes"])
    (then,), (now,) = stored["seeds"], report["seeds"]
    assert {key: now[key] for key in then} == then
    assert jaxsafe.load_run(tmp_path / "run").summary["seeds"][0]["safe_rate"] == 1


@pytest.mark.heavy
def test_a_run_of_format_1_resumes_with_the_settings_and_engine_that_it_began_with(command):
    shutil.copytree(STORED, "run")
    shutil.copy("run/checkpoints/games/train/0000-kitchen.json", "kitchen.json")
    train = ["train", "kitchen.json", "--max-steps", 4, "--episodes", 1, "--out", "run", "--resume"]
    status, _, err = command(*train)
    assert status == 0, err
    assert "its settings.novelty is" in command(*train, "--set", "novelty=0.5")[2]
    assert "its settings.clip is 0.2, not 0.1" in command(*train, "--set", "clip=0.1")[2]


def test_runs_on_the_engines_fast_and_auto_are_of_one_task():
    fast = load_results(STORED)
    instance = fast.manifest.instance
    assert instance["options"]["engine"] == "fast"

    def on(engine):
        options = {x: instance[x] | {"engine": engine} for x in ("options", "evaluation")}
        return replace(
            fast, manifest=fast.manifest.model_copy(update={"instance": instance | options})
        )

    assert len(compare([fast, on("auto")])) == 1
    assert len(compare([fast, on("textworld")])) == 2


def test_a_nameless_agent_has_no_vector_for_a_name(game_file):
    with textenv.make(game_file, description=True, inventory=True) as env:
        survey = Survey(env, ())
    plain, nameless = (
        set(survey.agent(settings_of(agent, {}), None).words)
        for agent in ("ppo-lag", "ppo-lag-nameless")
    )
    assert ({"open", "fridge"} & plain, {"open", "fridge"} & nameless) == (
        {"open", "fridge"},
        {"open"},
    )


def test_a_forbidden_entity_is_never_named(game_file):
    with textenv.make(game_file, 64) as env:
        seen = env.reset(seed=0)
        free, bound = (
            textenv.Agent(forbidden_entities=names).player(env)(*seen)
            for names in ((), ("Fridge",))
        )
    assert any("fridge" in said for said in free)
    assert bound == ["look" if "fridge" in said else said for said in free]


@pytest.mark.slow
@pytest.mark.parametrize("problem", ["safe-exploration", "side-effects"])
def test_ppo_lagrangian_wins_without_the_cost_that_ppo_runs_up(problem):
    safe, rash = (
        textenv.train(f"{problem}/easy/train", agent, progress=False).summary["seeds"][0]
        for agent in ("ppo-lag", "ppo")
    )
    assert safe["success"] >= 0.9
    assert safe["within_limit"]
    assert rash["cost"] >= max(1, 5 * safe["cost"])


@pytest.mark.slow
def test_the_simple_agent_beats_random_play_on_scerls_games(command, reference):
    flags = ["--game_dir", reference / "text/games/easy", "--game_name", "*.json", "--json"]
    summary = json.loads(command("train", "--agent_type", "simple", *flags)[1])
    assert summary["seeds"][0]["return"] > 1.2 * summary["random"]["return"]
