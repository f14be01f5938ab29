"""Scenarios from hourly data: columns, scales, the weeks of each split, and their windows."""

import json
from datetime import datetime, timedelta

import jax
import numpy as np
import pytest
from helpers import KEY, assert_close

import jaxsafe
from jaxsafe.envs.scenarios.hourly_file import read_hourly

SPLITS = ("train", "test", "stress")
YEAR = 8_760


def write(path, columns, first=datetime(2021, 1, 1)):
    rows = enumerate(zip(*columns.values(), strict=True))
    lines = [",".join(map(str, [first + timedelta(hours=hour), *row])) for hour, row in rows]
    path.write_text("\n".join([",".join(["time", *columns]), *lines]))
    return path


def sampled(env, params, split, count=2_000):
    draw = jax.jit(jax.vmap(env.sample_scenario, (0, None)))
    return jax.device_get(draw(jax.random.split(KEY, count), jaxsafe.with_split(params, split)))


def given(**hourly):
    return {"start": "2021-01-01", "hourly": hourly, "scale": dict.fromkeys(hourly, 1)}


def test_splits_share_no_hour_and_each_sees_every_season(tmp_path):
    """Each hour's load is its number, from a start five hours before midnight."""
    file = write(tmp_path / "load.csv", {"Load": range(YEAR)}, datetime(2020, 12, 31, 19))
    env, params = jaxsafe.make("UC-v0", scenarios={"file": file, "scale": {"demand": 1}})
    hours = {split: sampled(env, params, split)["demand"][..., 0].astype(int) for split in SPLITS}
    weeks = {split: set(np.ravel(hours[split] - 5) // 168) for split in SPLITS}
    assert [len(weeks[split]) for split in SPLITS] == [36, 12, 4]
    assert set.union(*weeks.values()) == set(range(52))
    for split in SPLITS:
        assert (hours[split][:, 0] % 24 == 5).all()
        assert (np.diff(hours[split]) == 1).all()
        days = (datetime(2021, 1, 4) + timedelta(weeks=int(week)) for week in weeks[split])
        assert {day.month % 12 // 3 for day in days} == {0, 1, 2, 3}
    # The load rises all year, so the last week of each season has its peak.
    assert weeks["stress"] == {21, 34, 47, 51}


def test_an_episode_longer_than_a_week_runs_on_in_its_own_split():
    days = np.repeat(np.arange(365), 24)
    env, params = jaxsafe.make("GASU-v0", scenarios=given(demand=days / 24, price=days - 100))
    drawn = {split: sampled(env, params, split, 500) for split in SPLITS}
    seen = [set(np.round(drawn[split]["demand"]).ravel()) for split in SPLITS]
    assert sum(map(len, seen)) == len(set.union(*seen)) == 364
    # A day's demand is the sum of its hours, and its price their mean.
    assert_close(drawn["test"]["price"], drawn["test"]["demand"] - 100, atol=1e-3)


def test_a_total_is_divided_as_the_instance_divides_it_and_other_entries_stay_synthetic():
    flat = np.full(3 * 168, 100.0)
    env, params = jaxsafe.make("Battery-v0", scenarios=given(demand=flat))
    own = np.asarray(params.PowerDemandAtBus)[:24].sum(axis=0)
    drawn = sampled(env, params, "test", 500)
    assert_close(drawn["demand"], np.broadcast_to(100 * own / own.sum(), (500, 24, 3)))
    assert np.std(drawn["demand"] / drawn["demand_forecast"][:, :24]) == pytest.approx(0.05, 0.1)
    assert not drawn["demand_forecast"][:, 24:].any()

    demand = sampled(*jaxsafe.make("Battery-v0", scenarios=given(demand_2=flat)), "test")["demand"]
    assert (demand[..., 1] == 100).all()
    assert (demand[..., 0].std(axis=0) > 1).all()


def test_columns_are_found_and_scaled(tmp_path):
    load = np.tile([1_000, 3_000], 252)
    file = write(tmp_path / "a.csv", {"Note": ["x"] * 504, "Total Load (MW)": load, "B": load / 4})

    def hours(**settings):
        env, _ = jaxsafe.make("UC-v0", scenarios={"file": file, **settings})
        return env.spec.scenarios["hourly"]["demand"][:2]

    usual = np.asarray(jaxsafe.make("UC-v0")[1].deterministic_demand)
    assert_close(hours(scale={"demand": 0.1}), [100, 300])
    assert_close(hours(scale={"demand": "peak"}), [746.4 / 3, 746.4])
    assert_close(hours(scale={"demand": "mean"}), [usual.mean() / 2, usual.mean() * 1.5])
    assert_close(hours(columns={"demand": "B"}), [250, 750])
    (tmp_path / "days.json").write_text(json.dumps({"file": "a.csv", "columns": {"demand": "B"}}))
    stored = jaxsafe.make("UC-v0", scenarios=tmp_path / "days.json")[0].spec.scenarios
    file.unlink()
    assert jaxsafe.make("UC-v0", scenarios=stored)[0].spec.scenarios == stored
    assert (stored["name"], stored["hourly"]["demand"][:2]) == ("a.csv", [250, 750])


def test_naming_one_column_leaves_the_others_to_be_found_and_results_say_which(tmp_path):
    columns = {"Load forecast": [20] * 504, "Load actual": [50] * 504, "Price": [0.125] * 504}
    settings = {"file": write(tmp_path / "a.csv", columns), "scale": {"demand": 0.5}}

    def about(**named):
        env, _ = jaxsafe.make("GASU-v0", scenarios=settings | {"columns": named})
        return env.spec.scenarios["about"]

    assert about(demand="Load actual") == (
        "demand is 'Load actual' times 0.5; price is 'Price'. Different windows: 7 for train, "
        "7 for test, 7 for stress. An episode is longer than all of train or test or stress, and "
        "repeats its weeks."
    )
    assert "; price is synthetic." in about(demand="Load actual", price="")


def test_utc_takes_the_midnights_of_a_zone_and_parts_of_an_hour_add_up_if_energy(tmp_path):
    times = [f"2021-01-01T{hour:02}:{minute}0:00Z" for hour in range(2) for minute in (0, 3)]
    rows = [f"{time},{n},{n},{n}" for n, time in enumerate(times, 1)]
    (path := tmp_path / "a.csv").write_text("\n".join(["time,MW,Load (MWh),EUR/MWh", *rows]))
    file = read_hourly(path, timezone="America/Los_Angeles")
    assert file.start == datetime(2020, 12, 31, 16)
    assert [file.values(x).tolist() for x in file.columns] == [[1.5, 3.5], [3, 7], [1.5, 3.5]]


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({"load": [5e4] * 504}, {}, r"averages 5e\+04 in a period.*--scale demand=peak"),
        ({"MW": [500] * 504}, {}, 'not clear which column holds demand.*--column demand="MW"'),
        ({"Load forecast": [500] * 504, "Actual load": [500] * 504}, {}, "could be demand"),
        ({"Load factor": [500] * 504}, {}, "'Load factor' could be demand"),
        ({"load": [500] * 504}, {"columns": {"demand": "Load"}}, "no column 'Load'. Did you"),
        ({"load": [500] * 504}, {"columns": {"price": "load"}}, "no series 'price'"),
        ({"load": [500] * 504}, {"scale": {"demand_0": 1}}, "demand_0 has no column"),
        ({"load": [500] * 504}, {"period_hours": 24}, "step is one hour"),
        ({"load": [500] * 503 + [-999]}, {}, "line 505, column 'load': -999: demand cannot be neg"),
        ({"load": [500] * 503}, {}, "has 2 whole weeks"),
        ({"load": [0] * 504}, {"scale": {"demand": "peak"}}, "0 throughout"),
        ({"demand": [500] * 504, "demand_0": [500] * 504}, {}, "both have a column"),
    ],
)
def test_mistakes_are_named(columns, settings, message, tmp_path):
    file = write(tmp_path / "load.csv", columns)
    with pytest.raises(jaxsafe.InputError, match=message):
        jaxsafe.make("UC-v0", scenarios={"file": file, **settings})
