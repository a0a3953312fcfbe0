"""Each kind of message that devices send, with its right result."""

import json

import pytest

from monitor.errors import InputError
from monitor.feeds.payloads.decoder import MAX_FIELDS, MAX_MESSAGE, Decoder
from monitor.feeds.payloads.point import Origin
from monitor.feeds.reading import ReadSettings
from monitor.stream.rows import Readings
from tests.feeds.intakes import cells

S = 1_780_000_000  # 2026-05-28T20:26:40Z
T = S * 10**9


def decode(body, format="json", split=None, precision=None, **settings):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return Decoder(ReadSettings(**settings), split).decode(body, format, precision)


def read(*args, **options):
    decoded = decode(*args, **options)
    assert decoded.rejected == []
    return cells(decoded.batches)


def on_topics(*messages, **settings):
    messages = [(body, Origin(None, name), None) for name, body in messages]
    return Decoder(ReadSettings(**settings)).decode_all(messages, "auto")


def test_a_gateway_batch_has_own_times_and_bad_quality_is_missing():
    items = [
        {"id": "Fan.Speed", "v": 880.5, "q": True, "t": S * 1000},
        {"id": "Fan.Load", "v": 0, "q": False, "t": S * 1000},
        {"id": "Fan.Temp", "v": 31},
    ]
    decoded = decode({"timestamp": S * 1000 + 700, "values": items})
    assert isinstance(decoded.batches[0].data, Readings)
    assert cells(decoded.batches) == [
        (None, T, "Fan.Speed", 880.5),
        (None, T, "Fan.Load", None),
        (None, T + 700 * 10**6, "Fan.Temp", 31),
    ]


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"ts": S, "level": {"value": 2, "unit": "m"}}, {"level": 2}),
        ({"ts": S, "a": {"value": 2, "quality": "BAD"}, "b": {"v": 3}}, {"a": None, "b": 3}),
        ({"ts": S, "a": 1, "a_quality": "Bad", "b": 2}, {"a": None, "b": 2}),
        ({"meta": {"time": S}, "data": {"a": 1}}, {"data.a": 1}),
        ({"time": S, "T": 21.5, "Q": 3.5, "V": 230}, {"T": 21.5, "Q": 3.5, "V": 230}),
        ({"time": S, "axes": [1, 2]}, {"axes.0": 1, "axes.1": 2}),
        (
            {"time": S, "fans": [{"id": "x", "rpm": 1}, {"id": "y", "rpm": 2}]},
            {"fans.x.rpm": 1, "fans.y.rpm": 2},
        ),
        ({"time": S, "fans": [{"hz": 1}, {"hz": 2}]}, {"fans.0.hz": 1, "fans.1.hz": 2}),
        ({"time": S, "v": 230, "q": 0.5, "t": 21}, {"v": 230, "q": 0.5, "t": 21}),
        ({"date": "2026-05-28", "time": "20:26:40", "a": "1.5"}, {"a": 1.5}),
        ({"entity_id": "valve", "state": "off", "last_changed": S}, {"valve": 0}),
        ({"time": S, "a": float("nan"), "b": None, "c": "Bad"}, dict.fromkeys("abc")),
    ],
)
def test_shapes(record, expected):
    assert read(record) == [(None, T, *cell) for cell in expected.items()]


def test_nested_json_has_one_time_and_other_dates_are_no_channels():
    record = {"Time": "2026-05-28T22:26:40", "METER": {"Since": "2025-02-03T04:05:06", "W": 64}}
    assert read(record, timezone="Europe/Oslo") == [(None, T, "METER.W", 64)]


def test_a_clock_that_was_never_set_is_passed_on_for_the_stream_to_mend():
    assert read({"Time": "1970-01-01T00:00:09", "W": 64}) == [(None, 9 * 10**9, "W", 64)]


def test_states_are_numbers_and_a_third_state_costs_no_other_value():
    found = read([{"w": 12, "relay": "ON"}, {"w": 13, "relay": "STARTING"}])
    assert [cell[1:] for cell in found] == [
        (None, "w", 12),
        (None, "relay", 1),
        (None, "w", 13),
        (None, "relay", None),
    ]


def test_units_are_converted_to_the_first_one_seen():
    assert [cell[3] for cell in read([{"p": "800 W"}, {"p": "1.25 kW"}])] == [800, 1250]


def test_telegraf_json_is_split_by_a_tag():
    metrics = [
        {"name": "drive", "tags": {"fan": fan}, "fields": {"hz": hz}, "timestamp": S}
        for fan, hz in [("f1", 49.5), ("f2", 30)]
    ]
    assert read({"metrics": metrics}, split="fan") == [("f1", T, "hz", 49.5), ("f2", T, "hz", 30)]


def test_line_protocol():
    line = rb'plc,node=ns\=3;s\=L1 level=7.5,Quality="Bad (0x80310000)" %d' % S
    assert read(line, "line", precision="s") == [(None, T, "level", None)]
    line = b'# note\r\nfan air\\ flow=12i,run=T,note="a, b=\\"c\\"" %d\r\n' % T
    assert read(line, "line") == [(None, T, "air flow", 12), (None, T, "run", 1)]
    assert cells(on_topics(("x", b"fan rpm=9i %d" % T)).batches) == [(None, T, "rpm", 9)]


def test_series_that_share_a_field_stay_apart_but_a_changed_tag_renames_nothing():
    both = b"cpu,core=0 idle=1 %d\ncpu,core=1 idle=2 %d\nheat value=3 %d" % (T, T, T)
    assert [cell[2:] for cell in read(both, "line")] == [
        ("cpu.0.idle", 1),
        ("cpu.1.idle", 2),
        ("heat", 3),
    ]
    moved = b"cpu,host=old idle=1 %d\ncpu,host=new idle=2 %d" % (T, T + 10**9)
    assert [cell[2] for cell in read(moved, "line")] == ["idle", "idle"]


def test_bare_values_with_text_among_them():
    decoded = on_topics(
        ("level", b"7.5"), ("build", b"v3.0.1"), ("level", b"unavailable"), ("level", b"8\n")
    )
    assert [cell[2:] for cell in cells(decoded.batches)] == [
        ("level", 7.5),
        ("level", None),
        ("level", 8),
    ]
    assert (decoded.rejected, decoded.left_out) == ([], {"build": "text"})


def test_a_bad_message_costs_no_other():
    decoded = on_topics(("a", b"1"), ("a", b"junk"), ("b", b'{"v": '), ("b", b'{"v": 2}'))
    assert [cell[2:] for cell in cells(decoded.batches)] == [("a", 1), ("b", 2)]
    assert len(decoded.rejected) == 2


def test_bad_records_are_rejected_by_index():
    decoded = decode(b'{"a": 1}\n\n{"a": "abc"}\n{"a"\n{"a": 5}\n', "jsonl")
    assert sorted(index for index, _ in decoded.rejected) == [2, 3]
    assert [records.tolist() for records in decoded.records] == [[0, 4]]


def test_a_pattern_splits_one_record_among_machines():
    found = read({"time": S, "F1_hz.PV": 1, "F2_hz.PV": 2}, pattern="{fan}_{channel}.PV")
    assert found == [("F1", T, "hz", 1), ("F2", T, "hz", 2)]


def test_csv_in_a_message():
    assert read(b"time,a\n%d,1.5\n" % S, "csv") == [(None, T, "a", 1.5)]


def test_rows_that_omit_fields_share_a_batch():
    (batch,) = decode([{"a": 1, "b": 2}, {"b": 3}, {"b": 4, "a": 5}]).batches
    assert [cell[2:] for cell in cells([batch])] == list(
        zip("ababab", [1, 2, None, 3, 5, 4], strict=True)
    )


def test_limits():
    with pytest.raises(InputError, match="as text"):
        decode(b"PAR1\x15", "csv")
    for body in (b"[" + b"1," * 500_000 + b"1]", b'{"a":[' + b"{}," * 500_001 + b"{}]}"):
        with pytest.raises(InputError, match="500,000"):
            decode(body)
    assert "16 deep" in decode(b'{"a":' * 17 + b"1" + b"}" * 17).rejected[0][1]
    assert "10,000 fields" in decode({"a": [0] * (MAX_FIELDS + 1)}).rejected[0][1]
    for body, message in [(b"[" * 400_000, "16 deep"), (b" " * (MAX_MESSAGE + 1), "16 MiB")]:
        with pytest.raises(InputError, match=message):
            decode(body)


@pytest.mark.parametrize(
    ("key", "good", "bad"),
    [
        ("Quality", "The operation succeeded. StatusGood (0x0)", "No link. StatusBad (0x80310000)"),
        ("flowQuality", "Good", "Bad"),
        ("flow_quality", 216, 0),
    ],
)
@pytest.mark.parametrize("format", ["json", "csv"])
def test_a_flag_counts_live_as_in_a_file_even_if_it_begins_bad(key, good, bad, format):
    rows = [{"time": S + i, "flow": 1.5 + i, key: code} for i, code in enumerate([bad, good])]
    if format == "csv":
        lines = (",".join(map(str, line)) for line in [rows[0], *map(dict.values, rows)])
        rows = "\n".join(lines).encode()
    assert read(rows, format) == [(None, T, "flow", None), (None, T + 10**9, "flow", 2.5)]


def test_a_status_code_of_zero_is_good():
    nodes = {"a": {"Value": 1.5, "StatusCode": 0}, "b": {"Value": 0, "StatusCode": 2**31}}
    assert read({"time": S} | nodes) == [(None, T, "a", 1.5), (None, T, "b", None)]


@pytest.mark.parametrize("gap", [0, 1])
def test_a_gap_among_words_is_read_as_it_would_be_row_by_row(gap):
    records = [{"time": S + i, "a": 1.5, "b": 2.5, "note": f"lot x{i}"} for i in range(200)]
    records[gap]["note"] = "NaN"
    decoder = Decoder(ReadSettings())
    singly = [batch for r in records for batch in decoder.decode(json.dumps(r).encode()).batches]
    together = decode(records).batches
    assert {batch.data.channels for batch in together} <= {batch.data.channels for batch in singly}
    assert any("note" in batch.data.channels for batch in together) == (gap == 0)
