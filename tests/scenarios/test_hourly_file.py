"""Hourly CSV files in the forms that people export, against values that are written by hand."""

from datetime import datetime, timedelta

import numpy as np
import pytest

from jaxsafe.core.errors import ConfigError
from jaxsafe.envs.scenarios.hourly_file import read_hourly

START = datetime(2024, 1, 31, 23)
PLAIN = "time,load\n2024-01-31 23:00,1200.5\n2024-02-01 00:00,-3\n2024-02-01 01:00,0.25\n"


@pytest.fixture
def read(tmp_path):
    def read(text, **keywords):
        path = tmp_path / "load.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_hourly(path, **keywords)

    return read


def counting(stamps, header="time"):
    """A file whose load counts its rows from 0."""
    return f"{header},load\n" + "".join(f"{stamp},{n}\n" for n, stamp in enumerate(stamps))


def on(day, hours):
    return [f"{day} {hour:02}:00" for hour in hours]


def with_loads(*cells, separator=";"):
    rows = [f"2024-01-01 {hour:02}:00{separator}{cell}" for hour, cell in enumerate(cells)]
    return "\n".join([f"time{separator}load", *rows])


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", " | "),
        "sep=;\n" + PLAIN.replace(",", ";").replace(".", ","),
        PLAIN.replace(",", ";").replace("1200.5", "1.200,5").replace("0.25", "0,25"),
        PLAIN.replace("1200.5", '"1,200.5"').replace(",-3", ",\u22123"),
        PLAIN.replace("1200.5", "1\u202f200.5").replace("0.25", "2.5E-1"),
        PLAIN.replace(",-3", ",($3.00)"),
        PLAIN.replace(",-3", ",3-"),
        PLAIN.replace("\n", ",,\n,,,\n\n"),
        "Load report\nSource,Operator\nFrom,2024-01-31\nTo,2024-02-01\n\n" + PLAIN,
        PLAIN.replace("load\n", "load\n,MW\n"),
        PLAIN.replace("load\n", "load\nlocal time,[MW]\n"),
        PLAIN + "Total,1197.75\n\nExported on 2024-03-01\n",
        PLAIN.replace("time", ""),
        PLAIN.replace("-3\n", "-3\ntime,load\n"),
        " load ,time\n0.25,2024-02-01 01:00\n-3,2024-02-01 00:00\n1200.5,2024-01-31 23:00\n",
    ],
)
def test_layouts(read, text):
    file = read(text)
    assert (file.start, file.columns) == (START, ("load",))
    assert file.values("load").tolist() == [1200.5, -3, 0.25]


@pytest.mark.parametrize(
    ("header", "stamps"),
    [
        ("time", ["2024-01-31T23:00:00.000Z", "2024-02-01T00:00:00.000Z"]),
        ("time", ["2024-01-31T23:00-05:00", "2024-02-01T00:00-05:00"]),
        ("time", ["2024-01-31 23:00 +0530", "2024-01-31 18:30Z"]),
        ("time", ["31.01.2024 23:00", "01.02.2024 00:00"]),
        ("time", ["31/01/24 23:00", "01/02/24 00:00"]),
        ("time", ["1/31/2024 11:00:00 PM", "2/1/2024 12:00:00 AM"]),
        ("time", ["1/31/2024 22:59:59.999", "2/1/2024"]),
        ("time", ['"Wed, January 31st, 2024 11 pm"', '"Thu, February 1st, 2024 12 am"']),
        ("time", ["31-Jan-24 23:00 CET", "01-Feb-24 00:00 CET"]),
        ("time", ["2024013123", "2024020100"]),
        ("time", ["20240131T2300", "20240201T0000"]),
        ("time", ["1706742000", "1706745600"]),
        ("time", ["1706742000000", "1706745600000"]),
        ("MTU", ["31.01.2024 23:00 - 01.02.2024 00:00", "01.02.2024 00:00 - 01.02.2024 01:00"]),
        ("Time set to CET", ["2024-01-31 23:00", "2024-02-01 00:00"]),
        ("Interval End", ["2024-02-01 00:00", "2024-02-01 01:00"]),
        ("From,To", ["2024-01-31 23:00,2024-02-01 00:00", "2024-02-01 00:00,2024-02-01 01:00"]),
        ("Date,Time", ["31/01/2024,23:00", "01/02/2024,00:00"]),
        ("Date,Time", ["31/01/2024,23:00-24:00", "01/02/2024,00:00-01:00"]),
        ("Date,Hour", ["2024-01-31 00:00:00,23", "2024-02-01 00:00:00,0"]),
        ("Date,Hour", ["2024-01-31,24", "2024-02-01,1"]),
        ("Date,HourEnding", ["01/31/2024,24:00", "02/01/2024,01:00"]),
        ("Year,Month,Day,Period", ["2024,1,31,24", "2024,2,1,1"]),
        ("Year,Month,Day,Hour,Minute", ["2024,1,31,23,0", "2024,2,1,0,0"]),
    ],
)
def test_times(read, header, stamps):
    file = read(counting(stamps, header))
    assert (file.start, file.values("load").tolist()) == (START, [0, 1])


def test_a_day_that_runs_to_24_counts_hours_by_their_end(read):
    file = read(counting(on("2024-05-01", range(1, 25))))
    assert (file.start, len(file.values("load"))) == (datetime(2024, 5, 1), 24)


def test_headers_may_be_numbers(read):
    file = read("Year,Month,Day,Period,1,2\n2020,1,1,1,5,6\n2020,1,1,2,7,8\n")
    assert (file.columns, file.values("2").tolist()) == (("1", "2"), [6, 8])


def test_the_whole_column_settles_day_and_month(read):
    assert read(counting(["01/02/2024 23:00", "02/02/2024 00:00"])).start.month == 2
    assert read(counting(["01/02/2024 23:00", "01/03/2024 00:00"])).start.month == 1
    one_day = counting(on("01/02/2024", [0, 1]))
    with pytest.raises(ConfigError, match=r"line 2.*2 January 2024.*day_first"):
        read(one_day)
    assert read(one_day, day_first=True).start == datetime(2024, 2, 1)
    assert read(one_day, day_first=False).start == datetime(2024, 1, 2)


@pytest.mark.parametrize(
    "stamps",
    [
        on("2024-03-31", [0, 1, 3, 4]),
        on("2024-03-10", [0, 1, 3, 4]),
        on("2024-10-27", [1, 2, 2, 3]),
        on("2024-11-03", [0, 1, 1, 2]),
        [f"2024-10-27T0{hour}:00+0{ahead}:00" for hour, ahead in [(1, 2), (2, 2), (2, 1), (3, 1)]],
    ],
)
def test_clock_changes(read, stamps):
    header, *rows = counting(stamps).splitlines()
    for order in (rows, rows[::-1]):
        assert read("\n".join([header, *order])).values("load").tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("hours", [[1, 2, 4, 5], [1, 3, 4, 5]])
def test_hours_ending_where_clocks_go_forward(read, hours):
    file = read(counting(on("2024-03-10", hours), "Hour Ending"), timezone="America/Chicago")
    assert (file.start, file.values("load").tolist()) == (datetime(2024, 3, 10), [0, 1, 2, 3])


def test_an_empty_row_for_the_skipped_hour_is_passed_over(read):
    text = "time,load\n2024-03-31 01:00,5\n2024-03-31 02:00,\n2024-03-31 03:00,6\n"
    assert read(text, timezone="Europe/Paris").values("load").tolist() == [5, 6]


def test_a_local_year(read):
    hours = [datetime(2023, 1, 1) + timedelta(hours=n) for n in range(8760)]
    hours.remove(datetime(2023, 3, 26, 2))
    with pytest.raises(ConfigError, match=r"2023-10-29 0.:00:00.*gap of 1 hour"):
        read(counting(hours))
    hours = sorted([*hours, datetime(2023, 10, 29, 2)])
    np.testing.assert_array_equal(read(counting(hours)).values("load"), np.arange(8760))
    hours.remove(datetime(2023, 12, 5, 7))
    with pytest.raises(ConfigError, match=r"2023-12-05 08:00:00.*gap of 1 hour"):
        read(counting(hours))


def test_parts_of_hours_are_averaged(read):
    stamps = [f"2024-10-27 0{hour}:{minute:02}" for hour in (1, 2, 2) for minute in (0, 15, 30, 45)]
    file = read("Title\n" + counting(stamps))
    assert file.values("load").tolist() == [1.5, 5.5, 9.5]
    assert [file.line(hour) for hour in range(3)] == [3, 7, 11]
    halves = read(counting([f"2024-05-01,{n}" for n in range(1, 49)], "Date,Settlement Period"))
    assert halves.start == datetime(2024, 5, 1)
    assert halves.values("load").tolist() == [2 * hour + 0.5 for hour in range(24)]


def test_a_decimal_mark_is_never_guessed(read):
    text = with_loads("1.234", "987")
    with pytest.raises(ConfigError, match=r"line 2: load: '1.234' may be 1.234 or 1234.*decimal"):
        read(text).values("load")
    assert read(text, decimal=",").values("load").tolist() == [1234, 987]
    assert read(text, decimal=".").values("load").tolist() == [1.234, 987]
    beside = "time;load;price\n2024-01-01 00:00;1.234;7,5\n2024-01-01 01:00;987;8\n"
    assert read(beside).values("load").tolist() == [1234, 987]
    fixed = with_loads("1.234", "2.500", separator=",")
    assert read(fixed).values("load").tolist() == [1.234, 2.5]


def test_unused_columns_do_no_harm(read):
    file = read('time,note,load\n2024-01-01 00:00,"a;\nb",1\n2024-01-01 01:00,,2\n')
    assert (file.values("load").tolist(), file.line(1)) == ([1, 2], 4)


def test_one_of_several_time_columns_is_chosen(read):
    stamps = ["2024-01-01 05:00,2024-01-01 00:00", "2024-01-01 06:00,2024-01-01 01:00"]
    text = counting(stamps, "UTC time,Local time")
    with pytest.raises(ConfigError, match="time_column to 'UTC time' or 'Local time'"):
        read(text)
    assert read(text, time_column="Local time").start == datetime(2024, 1, 1)


@pytest.mark.parametrize(
    ("text", "keywords", "message"),
    [
        ("", {}, "no rows with a date"),
        ("time,load\n", {}, "no rows with a date"),
        (PLAIN.encode("utf-16"), {}, "not UTF-8"),
        (PLAIN.partition("\n")[2], {}, "line 1: the data has no header"),
        (PLAIN.replace("load", "loads"), {}, "no column 'load'. Did you mean 'loads'"),
        ("time,load,load\n2024-01-01 01:00,1,2\n", {}, "2 columns 'load'"),
        (PLAIN.replace("0.25", "0,25"), {}, "line 4: has 3 cells"),
        (PLAIN.replace(",-3", ',"-3'), {}, "line 3: a cell does not end"),
        (PLAIN.replace("2024-01-31 23:00", "n/a"), {}, "line 2: the time 'n/a'"),
        (PLAIN.replace("2024-02-01 01:00", ""), {}, "line 4: the time ''"),
        (PLAIN + "2024-02-0", {}, "line 5"),
        (PLAIN.replace("02-01 00", "02-30 00"), {}, "line 3: the time '2024-02-30 00:00' is no"),
        (PLAIN.replace("01:00", "01:00Z"), {}, "line 2.*no UTC offset"),
        (with_loads("1", ""), {}, "line 3: load: the cell is empty"),
        (with_loads("", "1", "2"), {}, "line 2: load: the cell is empty"),
        (with_loads("1", "NaN"), {}, "line 3: load: 'NaN' is not a finite number"),
        (with_loads("1", "1e999"), {}, "line 3: load: '1e999' is past the limit"),
        (with_loads("1,5", "2,5", "3.5"), {}, "line 4: load: '3.5' is no number with a decimal c"),
        (counting(on("2024-06-05", [0, 1, 3, 4])), {}, "line 4.*on line 3 with a gap of 1 hour"),
        (counting(on("2024-06-05", [0, 1, 1, 2])), {}, "line 4.*repeats.*line 3"),
        (counting(on("2024-03-31", [0, 1, 3, 4]), "Time (UTC)"), {}, "line 4.*gap"),
        (counting(on("2024-03-31", [0, 1, 3, 4])), {"timezone": "Asia/Tokyo"}, "line 4.*gap"),
        (counting(on("2024-03-31", [1, 2, 3])), {"timezone": "Europe/Rome"}, "line 3.*not exist"),
        (counting(on("2024-10-27", [1, 2, 3])), {"timezone": "Europe/Rome"}, "line 4.*gap"),
        (counting(on("2024-06-05", [0, 2, 4])), {}, "line 3.*2 hours after"),
        (counting(["2024-06-05", "2024-06-06"]), {}, "line 2.*no time of day"),
        (counting(["2024-06-05 00:30", "2024-06-05 01:00"]), {}, "line 2.*lacks some of its 2"),
        (counting(["2024-06-05,3", "2024-06-05,4"], "Date,Hour"), {}, "line 2.*Hour ending"),
        (counting(["2024-11-03,24", "2024-11-03,25"], "Date,Hour"), {}, "line 3.*not from 1 to 24"),
        (PLAIN, {"time_column": "load"}, "line 2: load: '1200.5' is no date"),
        pytest.param("\n" * 500_001, {}, "limit of 500,000 lines", id="lines"),
        pytest.param("a," * 2_001, {}, "limit of 2,000 columns", id="columns"),
    ],
)
def test_refusals_name_the_file_and_the_place(read, text, keywords, message):
    with pytest.raises(ConfigError, match=rf"load\.csv: .*{message}"):
        read(text, **keywords).values("load")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"timezone": "Europe/Berln"}, "Did you mean 'Europe/Berlin'"),
        ({"decimal": ";"}, "decimal: must be"),
        ({"day_first": "yes"}, "day_first: must be"),
    ],
)
def test_bad_keywords(read, keywords, message):
    with pytest.raises(ConfigError, match=message):
        read(PLAIN, **keywords)
