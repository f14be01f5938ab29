"""Input that is nested too deeply, or is not what its suffix says, gets one message."""

import zipfile

import numpy as np
import pytest
from processes import dataset

import jaxsafe
from jaxsafe.core.config import read_json

DEEP = "[" * 3_000 + "]" * 3_000
LIMIT = "is nested past the limit of 32 levels"
GRID = 'envs = ["CartPole-v1"]\nalgos = ["ppo"]\n'


@pytest.mark.parametrize("value", [DEEP, "[" * 33 + "]" * 33], ids=["3000", "33"])
@pytest.mark.parametrize(
    "arguments", [("train", "CartPole-v1", "--set"), ("train", "CartPole-v1", "--cost-limit")]
)
def test_a_deep_option(command, arguments, value, tmp_path):
    status, _, message = command(*arguments, f"hidden={value}")
    assert (status, message) == (2, f"Error: {arguments[-1]} hidden: {LIMIT}.\n")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    "line",
    [f"settings.hidden = {DEEP}", "settings" + ".a" * 3_000 + " = 1", f"x = {DEEP[2_960:-2_960]}"],
    ids=["array", "dotted key", "40"],
)
def test_a_deep_grid(command, line, tmp_path):
    (tmp_path / "grid.toml").write_text(GRID + line)
    assert command("grid", "grid.toml")[::2] == (2, f"Error: grid.toml: {LIMIT}.\n")


def test_the_limit_is_32_levels(tmp_path):
    (path := tmp_path / "deep.json").write_text('{"a": ' * 32 + "1" + "}" * 32)
    assert list(read_json(path)) == ["a"]
    path.write_text('{"a": ' * 33 + "1" + "}" * 33)
    with pytest.raises(jaxsafe.InputError, match=LIMIT):
        read_json(path)


def test_a_dictionary_that_holds_itself():
    config = {}
    config["demand"] = [config, config]
    for make in (lambda: jaxsafe.make("UC-v0", config), lambda: jaxsafe.make("UC-v0", **config)):
        with pytest.raises(jaxsafe.InputError, match=LIMIT):
            make()


@pytest.mark.parametrize("load", [jaxsafe.load_dataset, jaxsafe.load_detector])
def test_a_spoilt_archive(load, tmp_path):
    path = tmp_path / "spoilt.npz"
    for about, cause in [(DEEP, LIMIT), ("[]", "about: must hold one JSON object")]:
        np.savez(path, format_version=1, about=about)
        with pytest.raises(jaxsafe.InputError, match=rf"spoilt\.npz: .*{cause}"):
            load(path)
    for content in (b"no array", b"\x93NUMPY\x01\x00\x04\x00{'a\n"):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("reward.npy", content)
        with pytest.raises(jaxsafe.InputError, match=r"spoilt\.npz: cannot be read"):
            load(path)


def test_a_dataset_of_words(tmp_path):
    arrays = dataset(np.zeros((1, 2, 1))).arrays | {"cost": np.array([["high"]])}
    np.savez(tmp_path / "words.npz", format_version=1, **arrays)
    with pytest.raises(jaxsafe.InputError, match="cost: must hold numbers"):
        jaxsafe.load_dataset(tmp_path / "words.npz")
