"""Users' logs, from arrays and from files."""

import numpy as np
import pandas as pd
import pytest

import jaxsafe
from jaxsafe import Dataset

OBS = np.array([[1, 10], [2, 20], [3, 30], [4.5, 40], [5, 50]])
ACTIONS = np.array([0.5, 1.5, 9, 2.5, 9])
CLEAN = """episode,x,y,action,onset
7,1,10,0.5,1
7,2,20,1.5,1
7,3,30,9,1
2,4.5,40,2.5,
2,5,50,9,
"""


def assert_is_the_sample(log):
    assert log.obs.tolist() == [[[1, 10], [2, 20], [3, 30]], [[4.5, 40], [5, 50], [0, 0]]]
    assert log.action.tolist() == [[[0.5], [1.5]], [[2.5], [0]]]
    assert (log.length.tolist(), log.onset.tolist()) == ([2, 1], [1, -1])
    assert log.anomalous.tolist() == [[False, True], [False, False]]
    assert log.names == ["anomaly", "nominal"]


def test_rows_lists_and_interleaved_episodes_give_one_dataset(tmp_path):
    names, mixed = np.array([*"bbbaa"]), [0, 3, 1, 4, 2]
    for log in (
        Dataset.from_arrays(OBS, ACTIONS, episodes=names, onsets=[1, 1, 1, -1, -1]),
        Dataset.from_arrays(OBS[mixed], ACTIONS[mixed], episodes=names[mixed], onsets=[1, None]),
        Dataset.from_arrays([OBS[:3], OBS[3:]], [ACTIONS[:2], ACTIONS[3:]], onsets=[1, np.nan]),
    ):
        assert_is_the_sample(log)
    jaxsafe.save_dataset(tmp_path / "log.npz", log)
    assert_is_the_sample(jaxsafe.load_log(tmp_path / "log.npz"))
    ends = np.array([0, 0, 1, 0, 1])
    np.savez(tmp_path / "own.npz", obs=OBS, actions=ACTIONS, terminals=ends, onsets=[1, -1])
    assert_is_the_sample(jaxsafe.load_log(tmp_path / "own.npz"))


def test_one_series_may_lack_actions_or_have_discrete_ones():
    assert Dataset.from_arrays([1.0, 2, 3]).action.shape == (1, 2, 0)
    assert Dataset.from_arrays(OBS, [0, 2, 1, 1]).action.tolist() == [[0, 2, 1, 1]]
    assert Dataset.from_arrays(OBS, [0, -2, 1, 1]).action.shape == (1, 4, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"observations": []}, "there are none"),
        ({"observations": OBS[:1]}, "two rows or more"),
        ({"observations": [["a", "b"]]}, "array of numbers"),
        ({"observations": np.zeros((2, 513))}, "513 sensors"),
        ({"observations": [OBS, OBS[:, :1]]}, "different shapes"),
        ({"actions": [1, 2]}, "actions: episode 0 has 2 rows for 5"),
        ({"episodes": [1, 2]}, "has 5 rows, but there are 2"),
        ({"onsets": [0, 0, 1, 0, 0]}, "changes within an episode"),
        ({"onsets": 1.5}, "1.5 is no number of a step"),
        ({"sensor_names": "x"}, "1 names for 2"),
        ({"observations": np.array(1.0)}, "there are none"),
        ({"observations": {"x": [1, 2]}}, "there are none"),
        ({"episodes": [1, 1, None, 2, 2]}, "one number or name for each row"),
        ({"onsets": [True]}, "not flags"),
        ({"anomalies": ["drift"]}, "needs onsets"),
    ],
)
def test_bad_arrays_are_named(arguments, message):
    with pytest.raises(jaxsafe.InputError, match=message):
        Dataset.from_arrays(**{"observations": OBS} | arguments)


def load(tmp_path, text, **options):
    (path := tmp_path / "log.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return jaxsafe.load_log(path, **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        "Test rig 4\n\n" + CLEAN.replace(",", "\t") + "\nExported by the logger\n",
        CLEAN.replace("\n2,4", "\nepisode,x,y,action,onset\n,,,,\n2,4") + "Total,15.5,150,,\n",
        ",Episode ID,x,y,Action 1,Anomalous\n0,a,1,10,.5,no\n1,b,4.5,40,2.5,no\n2,a,2,20,1.5,no\n"
        "3,b,5,50,,no\n4,a,3,30,,yes\n",
        "step,x,y,action,onset\n1,1,10,.5,2\n2,2,20,1.5,2\n3,3,30,,2\n1,4.5,40,2.5,-1\n2,5,50,,-1",
        "x,y,action,done,label\n1,10,.5,0,0\n2,20,1.5,0,0\n3,30,9,1,1\n4.5,40,2.5,0,0\n5,50,9,1,0",
        "Unnamed: 0,episodeId,Time [min],x,y,action,fault\n0,min,0,1,10,.5,none\n"
        "1,min,1,2,20,1.5,none\n2,min,2,3,30,9,anomaly\n3,max,0,4.5,40,2.5,none\n4,max,1,5,50,9,none",
        # Where a fault ends, a new episode begins.
        "x,y,action,anomalous\n1,10,.5,0\n2,20,1.5,0\n3,30,9,1\n4.5,40,2.5,0\n5,50,9,0",
    ],
)
def test_a_table_as_people_save_it(text, tmp_path):
    assert_is_the_sample(log := load(tmp_path, text))
    assert log.about["observation_names"] == ["x", "y"]


def test_columns_can_be_named_as_actions_or_left_out(tmp_path):
    text = CLEAN.replace("action,onset", "valve,onset,note").replace(",1\n", ",1,fine\n")
    assert_is_the_sample(load(tmp_path, text, actions=["valve"], ignore=["no*"]))
    named = load(tmp_path, "x,anomaly\n1,\n2,leak\n3,nominal\n4,nominal\n")
    assert (named.names, named.onset.tolist()) == (["leak", "nominal"], [0, -1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows of numbers"),
        ("1,2\n3,4\n", "line 1: the data has no header"),
        ("x,x\n1,2\n3,4\n", "two columns 'x'"),
        ("x,y\n1,2\n\n3,4 V\n", "line 4: y: '4 V' is no plain number"),
        ("x,y\n1,2\n3,4\n5,6,7\n", "more cells than the header"),
        ("x,action\n1,\n2,1\n", "line 2: action: needs a finite number"),
        ("time,x\n2026-01-02,1\n2026-01-01,2\n", "line 3: time: goes back"),
        ("step,x\n3,1\n2,2\n1,3\n", "line 3: step: goes back"),
        ("x,label\n1,fine\n2,leak\n", "which of fine, leak is healthy"),
        ("x\ty\n987\t1\n1,234\t2\n", "line 3: x: the comma in 1,234"),
        ("x,odometer\n" + "".join(f"1,{n}\n" for n in range(300)), "odometer: only ever rises"),
        ("x,label\n1,1\n2,-1\n", "line 3: label: must be 0 if healthy"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_table_is_named(text, message, tmp_path):
    with pytest.raises(jaxsafe.InputError, match=rf"log\.csv: .*{message}"):
        load(tmp_path, text)


def test_an_archive_runs_no_code_and_hides_no_array(tmp_path):
    for arrays, message in [
        ({"obs": np.array([{}], object)}, "cannot be read as a log"),
        ({"obs": OBS, "onsett": 2}, "Did you mean 'onsets'"),
        ({"obs": np.ones((2, 3, 1)), "dones": np.eye(2, 3)}, "dones: ends episodes early"),
        ({"actions": OBS}, "no array named observations"),
    ]:
        np.savez(tmp_path / "log.npz", **arrays)
        with pytest.raises(jaxsafe.InputError, match=message):
            jaxsafe.load_log(tmp_path / "log.npz")


def test_no_row_of_data_is_taken_for_a_header_a_total_or_an_empty_row(tmp_path):
    log = load(tmp_path, "run_id,x,fault\nmax,1,ok\nmax,nan,fault\nmax,3,leak\nmax,4,leak\n")
    assert (log.names, log.length.tolist()) == (["fault", "leak"], [1, 1])
    assert np.isnan(load(tmp_path, "x,y\n1,2\nnan,nan\n3,4\n").obs[0, 1]).all()


def test_data_frames_are_aligned_by_name():
    frame = pd.DataFrame({"x": [0.5, 2], "on": [True, False]})
    log = Dataset.from_arrays([frame, frame[["on", "x"]]])
    assert log.obs.tolist() == [[[0.5, 1], [2, 0]]] * 2
    assert log.about["observation_names"] == ["x", "on"]


def test_a_long_sound_run_does_not_pad_every_fault_to_its_length(tmp_path):
    flags = np.concatenate([np.zeros(20_000, int), np.tile([0, 0, 0, 1, 1], 100)])
    log = load(tmp_path, pd.DataFrame({"x": 1.0, "fault": flags}).to_csv())
    assert log.obs.shape[1] <= 1_002
    assert ((log.length + 1).sum(), log.anomalous.sum()) == (20_500, 200)
