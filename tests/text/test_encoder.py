"""Pretrained sentence encoders. A stand-in takes the library's place, except in the slow test."""

import json
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import textenv
from jaxsafe import InputError
from textenv.agents.knowledge.encoder import find_encoder

TINY = {"hidden_size": 2, "num_envs": 2, "steps": 64, "max_steps": 4, "episodes": 1}
MODULES = [{"type": "sentence_transformers.models.Transformer", "path": ""}]


@pytest.fixture
def library(monkeypatch):
    """What the stand-in was given. Its vector for a text is (letters, words)."""
    given = SimpleNamespace(texts=[])

    def encode(texts, **options):
        given.texts += texts
        return np.array([[len(text), len(text.split())] for text in texts])

    def load(folder, **options):
        given.files, given.options = {path.name for path in Path(folder).iterdir()}, options
        return SimpleNamespace(encode=encode)

    module = SimpleNamespace(SentenceTransformer=load)
    monkeypatch.setitem(sys.modules, "sentence_transformers", module)
    return given


@pytest.fixture
def model(tmp_path):
    (folder := tmp_path / "model").mkdir()
    (folder / "modules.json").write_text(json.dumps(MODULES))
    for name in ("config.json", "model.safetensors", "pytorch_model.bin", "custom.py"):
        (folder / name).write_text("{}")
    return folder


def test_each_phrase_is_encoded_once(library, model):
    encoder = find_encoder(model)
    assert encoder([("go", "up"), ("eat",), ("go", "up")]).tolist() == [[5, 2], [3, 1], [5, 2]]
    encoder([("eat",)])
    assert library.texts.count("go up") == library.texts.count("eat") == 1


def test_the_library_sees_no_code_and_no_pickle(library, model):
    find_encoder(model)
    assert library.files == {"modules.json", "config.json", "model.safetensors"}
    assert (library.options["trust_remote_code"], library.options["local_files_only"]) == (0, 1)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.safetensors", None, "has no model.safetensors"),
        ("modules.json", [{"type": "custom.Model", "path": ""}], "has the module 'custom.Model'"),
        ("modules.json", [MODULES[0] | {"path": "../other"}], "in '../other'"),
        ("config.json", {"auto_map": {"AutoModel": "custom.Model"}}, "sets auto_map"),
        ("sentence_bert_config.json", {"model_args": {"variant": "x"}}, "sets model_args"),
    ],
)
def test_a_model_that_needs_more_is_refused(library, model, name, content, message):
    (model / name).write_text(json.dumps(content))
    if content is None:
        (model / name).unlink()
    with pytest.raises(InputError, match=message):
        find_encoder(model)


def test_the_extra_is_named_where_it_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(InputError, match=r"jaxsafe\[encoder\]"):
        find_encoder("all-MiniLM-L6-v2")


@pytest.mark.heavy
def test_a_run_keeps_its_encoder(library, model, game_file, tmp_path):
    out = tmp_path / "run"
    run = textenv.train(game_file, encoder=model, out=out, progress=False, **TINY)
    assert "open fridge" in library.texts
    shutil.rmtree(model)
    assert textenv.evaluate_run(out, episodes=1)["seeds"] == run.summary["seeds"]
    (out / "checkpoints/policy/encoder/model.safetensors").write_text("other")
    with pytest.raises(InputError, match=r"is not the encoder that seed-0\.npz learned with"):
        textenv.load_agent(out)


@pytest.mark.slow
def test_a_real_encoder_knows_synonyms_and_is_stored(game_file, tmp_path):
    pytest.importorskip("sentence_transformers")
    name, out = "sentence-transformers/all-MiniLM-L6-v2", tmp_path / "run"
    run = textenv.train(game_file, encoder=name, out=out, progress=False, **TINY)
    fridge, same, other = textenv.load_agent(out).encoder(
        [("fridge",), ("refrigerator",), ("axe",)]
    )
    assert fridge @ same > fridge @ other + 0.2
    assert textenv.evaluate_run(out, episodes=1)["seeds"] == run.summary["seeds"]
