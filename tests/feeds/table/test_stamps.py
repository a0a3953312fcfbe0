"""Time columns."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from monitor.errors import InputError
from tests.feeds.table.tables import T, table, understand

DAY = 86400


def times(folder, cells, header="time", **settings):
    return table(folder, f"{header};a\n" + "".join(f"{c};1\n" for c in cells), **settings)["time"]


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S.%f%z",
        "%Y-%m-%d %H:%M UTC",
        "%Y/%m/%d %H:%M:%S,%f",
        "%d.%m.%Y %H:%M",
        "%d/%m/%y %H",
        "%m/%d/%Y %I:%M:%S %p",
        "%d-%b-%y %H:%M:%S",
        "%a, %B %d, %Y %H:%M",
        "%Y%m%d%H%M%S",
        "%Y%m%dT%H%M%S",
        "%Y-%m-%d;%H:%M:%S",
        "%d/%m/%Y;%I:%M %p",
    ],
)
def test_spellings(tmp_path, form):
    offsets = [0, 4 * 3600, 16 * 3600, 10 * DAY]
    cells = [datetime.fromtimestamp(T + s, UTC).strftime(form) for s in offsets]
    assert times(tmp_path, cells, "Date;Time" if ";" in form else "time") == offsets


@pytest.mark.parametrize("scale", [1, 10**3, 10**6, 10**9])
def test_epochs_of_each_unit(tmp_path, scale):
    assert times(tmp_path, [T * scale, (T + 1) * scale + 1]) == [0, round(1 + 1 / scale, 9)]


def test_fractions_offsets_and_spreadsheet_days(tmp_path):
    assert times(tmp_path, [f"{T}.1", f"{T},25"]) == [0.1, 0.25]
    mixed = ["2027-01-05T13:30:00+05:30", "2027-01-05T03:00:01-0500", "2027-01-05 08:00:02"]
    assert times(tmp_path, mixed) == [0, 1, 2]
    assert times(tmp_path, ["46392.5", "46392.75"]) == [4 * 3600, 10 * 3600]


def test_day_and_month_in_doubt_name_the_setting(tmp_path):
    cells = ["01/01/2027 08:00", "05/01/2027 08:00"]
    with pytest.raises(InputError, match=r"'05/01/2027 08:00'.*set day_first"):
        times(tmp_path, cells)
    assert times(tmp_path, cells, day_first=True) == [-4 * DAY, 0]
    assert times(tmp_path, cells, day_first=False) == [-4 * DAY, 116 * DAY]


def test_rows_faster_than_their_clock_stay_in_order(tmp_path):
    wanted = {"time": [0, 0, 1], "a": [5, 4, 6]}
    rows = [f"{T},5", f"{T},4", f"{T + 1},6"]
    assert table(tmp_path, "\n".join(["time,a", *rows])) == wanted
    assert table(tmp_path, "\n".join(["time,a", *reversed(rows)])) == wanted


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize("minutes", [1, 15, 60])
@pytest.mark.parametrize("start", ["2026-10-24T22:00Z", "2026-03-28T22:00Z"])
def test_local_clocks_go_back_and_forward(tmp_path, start, minutes, newest_first):
    instants = [
        datetime.fromisoformat(start) + timedelta(minutes=m) for m in range(0, 400, minutes)
    ]
    cells = [f"{t.astimezone(ZoneInfo('Europe/Berlin')):%Y-%m-%d %H:%M}" for t in instants]
    found = times(tmp_path, cells[:: -1 if newest_first else 1], timezone="Europe/Berlin")
    assert found == [t.timestamp() - T for t in instants]


def test_a_file_within_the_repeated_hour(tmp_path):
    cells = [f"2026-10-25 02:{minute}" for minute in ("30", "45", "00", "15")]
    found = times(tmp_path, cells, timezone="Europe/Berlin")
    assert [t - found[0] for t in found] == [0, 900, 1800, 2700]


def test_each_series_passes_the_repeated_hour_by_itself(tmp_path):
    rows = [f"2026-10-25 0{hour}:00,{tag},1" for tag in "ab" for hour in (1, 2, 2, 3)]
    found = table(tmp_path, "\n".join(["time,tag,value", *rows]), timezone="Europe/Berlin")
    assert found["a"] == found["b"]
    assert [t - found["a"][0][0] for t, _ in found["a"]] == [0, 3600, 7200, 10800]


def test_time_column_chooses_among_several(tmp_path):
    text = f"stored,measured,a\n2027-01-05 09:00,{T},1\n"
    assert table(tmp_path, text, time_column="measured") == {"time": [0], "a": [1]}
    with pytest.raises(InputError, match="did you mean 'measured'"):
        table(tmp_path, text, time_column="mesured")


def test_elapsed_time_is_no_channel(tmp_path):
    streams, summary = understand(tmp_path, "Time (s),a\n0.0,1\n0.1,2\n")
    assert streams[""] == {"a": [1, 2]}
    assert summary.left_out == {"Time (s)": "elapsed time"}


def test_a_time_in_parts(tmp_path):
    assert times(tmp_path, ["2027;1;5;8", "2027;1;5;10"], "Year;Month;Day;Hour") == [0, 7200]


def test_a_zone_in_letters_needs_its_name(tmp_path):
    cells = ["2027-01-05 02:00:00 CST"]
    assert times(tmp_path, cells, timezone="America/Chicago") == [0]
    assert times(tmp_path, cells, timezone="Asia/Shanghai") == [-14 * 3600]
    with pytest.raises(InputError, match="set timezone"):
        times(tmp_path, cells)


def test_channels_with_their_own_times_are_not_forced_into_rows(tmp_path):
    text = "a time,a,b time,b\n{},1,{},2\n"
    assert table(tmp_path, text.format(T, T)) == {"time": [0], "a": [1], "b": [2]}
    with pytest.raises(InputError, match="each channel has its own times"):
        table(tmp_path, text.format(T, T + 600))


@pytest.mark.parametrize("first", ["", ".000", ".000000"])
def test_fractions_may_differ_in_length_from_the_first(tmp_path, first):
    ends = [f"00{first}", "01.250", "02", "03.5", "04.000125"]
    cells = [f"2027-01-05 08:00:{end}" for end in ends]
    assert times(tmp_path, cells) == [0, 1.25, 2, 3.5, 4.000125]


def test_a_damaged_short_year_is_not_guessed(tmp_path):
    text = "time;a\n05.01.27 08:00:00;1\n05.01.2+ 08:00:01;2\n05.01.27 08:00:02;3\n"
    streams, summary = understand(tmp_path, text)
    assert (streams[""]["time"], summary.rejected) == ([0, 2], 1)


@pytest.mark.parametrize(
    "form", ["05.01.{}", "05.01.{} 08:00", "05-Jan-{} 08:00", "5.1.{} 8:00:00"]
)
@pytest.mark.parametrize("year", ["6+", "2x", "-6"])
def test_a_damaged_short_year_is_no_time(tmp_path, form, year):
    text = "time;a\n" + "".join(f"{form.format(y)};1\n" for y in ("27", "27", year, "27"))
    streams, summary = understand(tmp_path, text)
    assert len(streams[""]["time"]) == 3
    assert summary.problems == [(4, f"{form.format(year)!r} is not a time")]
