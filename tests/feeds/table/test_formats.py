"""JSON, Parquet, workbooks, standard input, real exports, and `monitor.read`."""

import gzip
import io
import subprocess
import sys
from datetime import UTC, date, datetime, time

import polars as pl
import pytest
import xlsxwriter

import monitor
from monitor.feeds.reading import ReadSettings
from monitor.feeds.table import load
from tests.feeds.table.tables import T, table, understand

FRAME = pl.DataFrame(
    {
        "time": [datetime(2027, 1, 5, 8, 0, s) for s in (0, 1)],
        "flow": [1.5, None],
        "run": [True, False],
        "note": ["fine", "odd"],
    }
)
WANTED = {"time": [0, 1], "flow": [1.5, None], "run": [1, 0]}


def saved(frame, kind):
    getattr(frame, f"write_{kind}")(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("kind", ["csv", "ndjson", "json", "parquet", "excel"])
def test_every_format_gives_the_same_table(tmp_path, kind, pack):
    assert table(tmp_path, pack(saved(FRAME, kind))) == WANTED


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_dash_is_standard_input(kind):
    code = "import monitor; print(monitor.read('-')['run'].to_list())"
    done = subprocess.run(
        [sys.executable, "-c", code], input=saved(FRAME, kind), capture_output=True
    )
    assert done.stdout == b"[1.0, 0.0]\n", done.stderr


def test_parquet_keeps_its_own_zone_and_takes_the_setting_otherwise(tmp_path):
    zoned = FRAME.with_columns(pl.col("time").dt.replace_time_zone("UTC"))
    assert table(tmp_path, saved(zoned, "parquet"), timezone="Asia/Tokyo")["time"] == [0, 1]
    assert table(tmp_path, saved(FRAME, "parquet"), timezone="Europe/Paris")["time"][0] == -3600


def test_json_lines_with_nesting_new_keys_and_bad_lines(tmp_path):
    lines = [
        f'{{"ts": {T}, "motor": {{"amps": 1}}, "list": [1]}}',
        '{"ts": ',
        "[" * 100_000,
        f'{{"ts": {T + 1}, "motor": {{"amps": NaN}}, "rpm": "7"}}',
    ]
    streams, summary = understand(tmp_path, "\n".join(lines))
    assert streams[""] == {"time": [0, 1], "motor.amps": [1, None], "rpm": [None, 7]}
    assert [line for line, _ in summary.problems] == [2, 3]


def test_a_workbook_as_people_lay_it_out(tmp_path):
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Cover").write("A1", "Report")
        sheet = book.add_worksheet("Log")
        sheet.write("B2", "Pump 7")
        sheet.write_row("B4", ["Date", "Time", None, "leak", "flow"])
        for row, (leak, flow) in enumerate([(1.25e-12, 3), (2.5e-12, "Bad")]):
            sheet.write(4 + row, 1, date(2027, 1, 5), book.add_format({"num_format": "d/m/yy"}))
            sheet.write(4 + row, 2, time(8, 0, row), book.add_format({"num_format": "h:mm:ss"}))
            sheet.write_row(4 + row, 4, [leak, flow])
    frame = monitor.read(path).fill_nan(None)
    assert frame.drop("time").to_dict(as_series=False) == {
        "leak": [1.25e-12, 2.5e-12],
        "flow": [3, None],
    }
    assert frame["time"].dt.epoch("s").to_list() == [T, T + 1]
    with pytest.raises(monitor.InputError, match="no sheet 'Logs'; did you mean 'Log'"):
        monitor.read(path, sheet="Logs")


def test_read_holds_a_reading_until_the_next(tmp_path):
    path = tmp_path / "long.csv"
    path.write_text(f"name,value,time\na,4.2,{T}\na,4.4,{T + 60}\nb,on,{T}\n")
    assert monitor.read(path).rows() == [
        (datetime(2027, 1, 5, 8, 0, tzinfo=UTC), 4.2, 1),
        (datetime(2027, 1, 5, 8, 1, tzinfo=UTC), 4.4, 1),
    ]


def test_read_checks_its_settings_and_warns_of_skipped_rows(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("p1_a,p2_a,label\n1,2,0\n3\n5,6,0\n")
    with pytest.warns(UserWarning, match="line 3"):
        assert monitor.read(path, ignore="label").rows() == [(1, 2), (5, 6)]
    with pytest.raises(monitor.InputError, match="set stream to one of p1, p2"):
        monitor.read(path, pattern="{stream}_{channel}")
    with pytest.raises(monitor.InputError, match="ignor"):
        monitor.read(path, ignor=["label"])
    with pytest.raises(monitor.InputError, match="No such file"):
        monitor.read(tmp_path / "absent.csv")


@pytest.mark.parametrize(
    ("name", "rows", "channels", "start", "channel", "last"),
    [
        ("campbell_toa5_cr1000.dat", 1151, 36, "2019-05-26T12:00Z", "SnowHeight", 0.864),
        ("chronograf.csv", 291, 1, "2026-02-13T09:00Z", "kWh.first_value", 29100.2),
        ("sma_inverter_daily.csv", 1935, 5, "2020-03-23T00:00Z", "Metering.TotWhOut", 35556951),
    ],
)
def test_real_wide_exports(recordings, name, rows, channels, start, channel, last):
    frame = monitor.read(recordings / "exports" / name)
    assert frame.shape == (rows, 1 + channels)
    assert (frame["time"][0], frame[channel][-1]) == (datetime.fromisoformat(start), last)


def test_a_real_long_export(recordings):
    streams, summary = load(recordings / "exports/grafana_series_as_rows.csv", ReadSettings())
    readings = streams[""]
    assert readings.channels == ("Probe-1", "Probe-2", "Probe-3", "Probe-4")
    assert (len(readings), summary.missing.total()) == (6004, 50)
    assert list(readings.values[readings.index == 0][2:4]) == [48.1875, 48.46875]
    assert sorted(readings.times) == list(readings.times)
