"""What each column is taken for: channels, flags, names, counters and text."""

import pytest

from monitor.errors import InputError
from monitor.feeds.reading import ReadSettings
from monitor.feeds.table import open_table
from tests.feeds.table.tables import T, table, understand


def timed(header, *rows):
    return "\n".join([f"time,{header}", *(f"{T + i},{row}" for i, row in enumerate(rows))])


def test_missing_values_are_counted(tmp_path):
    cells = [
        "1",
        "null",
        "NaN",
        "#N/A",
        "Bad",
        "I/O Timeout",
        "",
        "inf",
        "-9999.0",
        "Shutdown",
        "2",
    ]
    streams, summary = understand(tmp_path, timed("a", *cells), missing=(-9999,))
    assert streams[""]["a"] == [1, *[None] * 9, 2]
    assert "9 missing values: a 9" in summary.lines()


def test_states_are_numbers_and_other_text_is_left_out(tmp_path):
    text = timed("RECORD,run,valve,mode", "7,TRUE,on,auto", "8,false,Off,hand")
    streams, summary = understand(tmp_path, text)
    assert streams[""] == {"time": [0, 1], "run": [1, 0], "valve": [1, 0]}
    assert summary.lines()[0].endswith(
        "2 rows, 2027-01-05 08:00:00 to 2027-01-05 08:00:01 UTC, every 1 s"
    )
    assert summary.lines()[1:] == [
        "2 channels: run, valve",
        "Left out: RECORD (counter); mode (text)",
    ]


def test_a_counter_of_any_name_is_left_out_unless_it_is_asked_for(tmp_path):
    text = timed("minutes,a", *(f"{60 * i},{i % 7}" for i in range(300)))
    assert list(table(tmp_path, text)) == ["time", "a"]
    assert list(table(tmp_path, text, channels=("minutes", "a"))) == ["time", "minutes", "a"]


def test_units_in_cells(tmp_path):
    streams, summary = understand(tmp_path, timed("Heat,Load", "40.5 °C,1.25 kW", "41 °C,870 W"))
    assert streams[""] == {"time": [0, 1], "Heat": [40.5, 41], "Load": [1250, 870]}
    assert "Units: Heat in °C, Load in W" in summary.lines()


@pytest.mark.parametrize(
    ("good", "bad", "settings"),
    [
        ("Good", "Bad (0x80000000)", {}),
        ("true", "false", {}),
        ("192", "24", {}),
        ("0", "1", {"good": (0,)}),
        ("A", "E", {"good": ("a", "b")}),
    ],
)
def test_a_bad_flag_makes_its_reading_missing(tmp_path, good, bad, settings):
    rows = f"1,{good},3", f"2,{bad},4"
    wanted = {"time": [0, 1], "a": [1, None], "b": [3, 4]}
    assert table(tmp_path, timed("a,a_quality,b", *rows), **settings) == wanted
    assert table(tmp_path, timed("a,Quality,b", *rows), **settings) == wanted | {"b": [3, None]}
    long = timed("tag,value,q", f"a,1,{good}", f"a,2,{bad}")
    assert table(tmp_path, long, **settings) == {"a": [(0, 1), (1, None)]}


def test_unknown_quality_codes_name_the_setting(tmp_path):
    with pytest.raises(InputError, match="'a_quality' holds 0, 1; set good"):
        table(tmp_path, timed("a,a_quality", "1,0", "2,1"))


def test_measurements_that_sound_like_flags_stay(tmp_path):
    found = table(tmp_path, timed("air_quality,pump,pump status", "41,3,on", "57,4,off"))
    assert found == {"time": [0, 1], "air_quality": [41, 57], "pump": [3, 4], "pump status": [1, 0]}


def test_long_form_on_change(tmp_path):
    text = """entity_id,state,last_changed
sensor.level,7.5,2027-01-05T08:00:00Z
sensor.level,unavailable,2027-01-05T08:01:00Z
sensor.firmware,v3.0.1,2027-01-05T08:00:00Z
switch.fan,on,2027-01-05T08:00:00Z"""
    streams, summary = understand(tmp_path, text)
    assert streams[""] == {"sensor.level": [(0, 7.5), (60, None)], "switch.fan": [(0, 1)]}
    assert summary.left_out == {"sensor.firmware": "text"}


def test_long_form_is_known_by_shared_times_in_any_language(tmp_path):
    text = f"Zeit;Messstelle;Wert\n{T};a;1,5\n{T};b;2\n{T + 1};a;3\n{T + 1};b;4\n"
    assert table(tmp_path, text) == {"a": [(0, 1.5), (1, 3)], "b": [(0, 2), (1, 4)]}


def test_a_text_column_does_not_make_a_table_long(tmp_path):
    text = timed("mode,value", "auto,1", "hand,2", "auto,3", "hand,4")
    assert table(tmp_path, text) == {"time": [0, 1, 2, 3], "value": [1, 2, 3, 4]}


def test_machines_in_rows_are_never_mixed(tmp_path):
    rows = [f"{T + i},p{p},{p}{i},{p}.5" for i in (0, 1) for p in (1, 2)]
    text = "\n".join(["time,pump,flow,amps", *rows])
    streams, _ = understand(tmp_path, text, pattern="{pump}.{channel}")
    assert streams["p2"] == {"flow": [(0, 20), (1, 21)], "amps": [(0, 2.5), (1, 2.5)]}
    assert sorted(table(tmp_path, text)) == ["p1.amps", "p1.flow", "p2.amps", "p2.flow"]


def test_a_pattern_splits_a_wide_table(tmp_path):
    text = timed("P07_FT.PV,P07_FT.SP,P08_FT.PV,P08_IT.PV", "1,2,3,4")
    streams, summary = understand(
        tmp_path, text, pattern="{stream}_{channel}.PV", rename={"FT": "flow"}
    )
    assert streams == {
        "P07": {"time": [0], "flow": [1]},
        "P08": {"time": [0], "flow": [3], "IT": [4]},
    }
    assert summary.left_out == {"P07_FT.SP": "not matching the pattern"}


def test_two_columns_cannot_share_a_name(tmp_path):
    with pytest.raises(InputError, match="'a' and 'b' would both be 'b'"):
        table(tmp_path, timed("a,b", "1,2"), rename={"a": "b"})


def test_a_mistyped_ignore_is_pointed_out(tmp_path):
    _, summary = understand(tmp_path, timed("a,label", "1,0"), ignore=("lable",))
    assert "Nothing is called 'lable'; did you mean 'label'?" in summary.lines()


def test_text_and_ignored_columns_come_on_request_in_row_order(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text(f"time,a,label,mode\n{T + 1},2,1,STOP\nnever,9,9,x\n{T},1,0,RUN\n")
    with open_table(path, ReadSettings(ignore=("label",)), extra=["label", "mode"]) as opened:
        (batch,) = opened
    assert batch.data.channels == ("a",)
    assert {k: list(v) for k, v in batch.extra.items()} == {
        "label": ["0", "1"],
        "mode": ["RUN", "STOP"],
    }


def test_a_column_named_in_the_pattern_says_which_machine(tmp_path):
    for text in (timed("flow,pump", "1,7"), timed("tag,pump,value", "flow,7,1")):
        streams, _ = understand(tmp_path, text, pattern="{pump}.{channel}")
        assert streams == {"7": {"flow": [(0, 1)]}}


def test_parts_of_the_time_are_no_channels(tmp_path):
    text = f"t_stamp,ms,flow\n{T}000,0,1.5\n{T + 1}000,250,2.5\n"
    assert table(tmp_path, text) == {"time": [0, 1], "flow": [1.5, 2.5]}


def test_a_panel_archive_is_long_form_with_validity_as_its_flag(tmp_path):
    text = f"VarName;Time;VarValue;Validity\na;{T};1,5;1\nb;{T};7,5;1\na;{T + 1};0;0\n"
    assert table(tmp_path, text, good=(1,)) == {"a": [(0, 1.5), (1, None)], "b": [(0, 7.5)]}
