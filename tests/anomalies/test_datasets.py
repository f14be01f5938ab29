"""Labelled datasets and their files."""

from pathlib import Path

import numpy as np
import pytest
from helpers import KEY, assert_close, assert_same_trees
from toys import Walk, made, stride

import jaxsafe
from jaxsafe import anomalies

FAULTS = {"late": anomalies.bias(10, sensors="clock", onset=2), "lame": anomalies.actuator_gain(1)}


@pytest.fixture(scope="module")
def dataset():
    """At a stride of 0.6, a start in [0, 1) reaches the end in 4 or 5 steps."""
    return jaxsafe.record(*made(Walk), stride(0.6), KEY, FAULTS, episodes=8)


def test_episodes_labels_and_padding(dataset):
    assert dataset.names == ["nominal", "late", "lame"]
    assert dataset.obs.shape == (24, 6, 2)
    assert len(np.unique(dataset.obs[:, 0, 0])) == 24
    assert dataset.length.tolist() == np.ceil((3 - dataset.obs[:, 0, 0]) / 0.6).tolist()
    assert_close(dataset.reward, 0.6 * dataset.valid)
    assert dataset.terminated.all()
    assert dataset.onset.tolist() == [-1] * 8 + [2] * 8 + [0] * 8
    assert dataset.mask.tolist() == [[False, name == "late"] for name in dataset.anomaly]

    late, lame = dataset.select("late"), dataset.select("lame")
    assert_close(late.clean_obs[:, 1:, 1], late.valid * [1, 2, 3, 4, 5])
    assert_close(late.obs[:, 1:, 1], late.valid * [1, 2, 13, 14, 15])
    assert_close(late.anomalous, late.valid * [0, 0, 1, 1, 1])
    assert (late.differs == late.anomalous).all()
    assert (lame.anomalous == lame.valid).all()
    assert not lame.differs.any()


def test_labels_that_would_be_wrong_are_refused():
    env, params = anomalies.inject(*made(Walk), FAULTS["late"])
    with pytest.raises(jaxsafe.InputError, match="no episode would be nominal"):
        jaxsafe.record(jaxsafe.with_cost(env, "more", max), params, stride(1), KEY)
    with pytest.raises(jaxsafe.InputError, match="injected would never begin"):
        jaxsafe.record(env, params, stride(1), KEY, max_steps=2)


def test_a_file_gives_back_the_dataset(dataset, tmp_path):
    jaxsafe.save_dataset(tmp_path / "walks", dataset)
    again = jaxsafe.load_dataset(tmp_path / "walks")
    assert_same_trees(again.arrays, dataset.arrays)
    assert again.about["observation_names"] == ["position", "clock"]


def test_a_file_of_format_1_opens():
    stored = jaxsafe.load_dataset(Path(__file__).with_name("format_1.npz"))
    assert stored.select("late").obs[0, 1:5, 1].tolist() == [1, 2, 13, 14]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 2}, "format_version is 2"),
        ({"mask": None}, "lacks mask"),
        ({"length": np.ones(3)}, r"length: has the shape \(3,\), not \(24,\)"),
        ({"anomaly": np.array([print] * 24)}, "cannot be read as a dataset: Object arrays"),
    ],
)
def test_a_faulty_file_is_refused(dataset, tmp_path, changes, message):
    arrays = {"format_version": 1} | dataset.arrays | changes
    np.savez(tmp_path / "bad.npz", **{k: v for k, v in arrays.items() if v is not None})
    with pytest.raises(jaxsafe.InputError, match=f"bad.npz: {message}"):
        jaxsafe.load_dataset(tmp_path / "bad.npz")


def test_a_file_that_is_cut_short_or_absent_is_refused(dataset, tmp_path):
    path = tmp_path / "cut.npz"
    with pytest.raises(jaxsafe.InputError, match="No such file"):
        jaxsafe.load_dataset(path)
    jaxsafe.save_dataset(path, dataset)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(jaxsafe.InputError, match="not a zip file"):
        jaxsafe.load_dataset(path)
