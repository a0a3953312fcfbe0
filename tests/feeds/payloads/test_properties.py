import json
from datetime import UTC, datetime
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from influxdb_client import Point

from monitor.feeds.payloads.decoder import Decoder
from monitor.feeds.payloads.point import Origin
from monitor.feeds.payloads.shapes import Shapes
from monitor.feeds.payloads.uniform import Uniform
from monitor.feeds.payloads.uniform_lines import UniformLines
from monitor.feeds.reading import ReadSettings
from tests.feeds.intakes import cells

SEEDED = settings(derandomize=True, deadline=None, max_examples=150, database=None)
SPELLINGS = [
    int,
    float,
    lambda time: int(time * 1000),
    lambda time: datetime.fromtimestamp(time, UTC).isoformat(),
    lambda time: datetime.fromtimestamp(time, UTC).isoformat().replace("+00:00", "-03:30"),
    lambda time: datetime.fromtimestamp(time, UTC).isoformat(" ")[:-6],
]
NUMBERS = st.floats() | st.integers() | st.booleans() | st.none() | st.just(-99)
KEYS = st.sampled_from(
    ["time", "t", "date", "id", "v", "value", "q", "a_q", "tags", "fields", "name", "fan", "a", ""]
)
JSON = st.recursive(
    NUMBERS | st.text(max_size=8) | st.sampled_from(["on", "Bad", "1 kW", "01/02/2027", 2e9]),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(KEYS, inner, max_size=5),
    max_leaves=20,
)


def outcome(records, *earlier):
    decoder = Decoder(ReadSettings(missing=(-99,), ignore=("c",)), "fan")
    for message in earlier:
        decoder.decode(json.dumps(message).encode())
    decoded = decoder.decode(json.dumps(records).encode())
    found = sorted(cells(decoded.batches), key=lambda cell: (str(cell[0]), cell[2]))
    return found, decoded.rejected, decoded.left_out


@SEEDED
@given(
    st.sampled_from(SPELLINGS),
    st.lists(
        st.fixed_dictionaries(
            {"time": st.floats(1.1e9, 4e9), "fan": st.sampled_from(["x", 7]), "note": st.just("n")}
            | dict.fromkeys("abc", NUMBERS)
        ),
        min_size=4,
        max_size=8,
    ),
    st.none() | st.tuples(KEYS, JSON),
)
def test_the_fast_path_equals_the_general_rules(spell, rows, oddity):
    records = [row | {"time": spell(row["time"])} for row in rows]
    earlier = [row | {"a": 1, "b": 2, "c": 3} for row in records]
    if oddity:
        records[2] |= dict([oddity])
    fast = outcome(records), outcome(records, earlier)
    with patch.object(Uniform, "collect", return_value=False):
        assert (outcome(records), outcome(records, earlier)) == fast


@pytest.mark.parametrize(
    "odd",
    ["", "Z", "+01:00", "-00:30", ".5", ".123456789", ".", "\n", "\n2027-01-05T08:00:00", "é"],
)
@pytest.mark.parametrize("zone", ["", "Z", "+02:00"])
def test_one_time_that_is_written_differently_is_read_by_the_general_rules(zone, odd):
    times = [f"2027-01-05T08:00:0{n}{odd if n == 2 else zone}" for n in range(5)]
    records = [{"time": time, "a": 1, "b": 2} for time in times]
    fast = outcome(records)
    with patch.object(Uniform, "collect", return_value=False):
        assert outcome(records) == fast


def test_records_like_the_last_are_parsed_without_dicts():
    decoder, body = Decoder(ReadSettings()), json.dumps([{"a": 1, "b": 2.5}] * 4).encode()
    decoder.decode(body)
    with patch("monitor.feeds.payloads.decoder.parse_json", side_effect=AssertionError):
        (batch,) = decoder.decode(body.replace(b'"a": 1, "b": 2.5', b'"b": 3, "a": 4')).batches
    assert (batch.data.channels, batch.data.values.tolist()) == (("a", "b"), [[4, 3]] * 4)


@pytest.mark.parametrize("spell", SPELLINGS)
def test_uniform_records_take_the_fast_path(spell):
    records = [{"time": spell(1.7e9 + i / 4), "a": i, "b": None, "note": "n"} for i in range(9)]
    with patch.object(Shapes, "points", side_effect=AssertionError):
        assert len(outcome(records)[0]) == 18


@SEEDED
@given(st.lists(JSON.map(lambda value: json.dumps(value).encode()) | st.binary(), max_size=4))
def test_no_message_raises_or_costs_the_next(bodies):
    for format in ("auto", "jsonl", "line"):
        last = b"m last=1" if format == "line" else b'{"last": 1}'
        messages = [(body, Origin("k"), None) for body in [*bodies, last]]
        decoded = Decoder(ReadSettings(), "fan").decode_all(messages, format)
        assert ("k", None, "last", 1) in cells(decoded.batches)


@SEEDED
@given(
    st.from_regex(r"x[a-c ,=\"°]{0,6}x", fullmatch=True),
    st.floats(-1e300, 1e300) | st.integers(-(2**53), 2**53) | st.booleans(),
    st.integers(0, 2**62),
)
def test_lines_written_by_the_influx_client_are_read_back(name, value, time):
    name = " ".join(name.split())
    point = Point(name).tag("fan", name).field(name, value).field("z", name).time(time)
    decoded = Decoder(ReadSettings(), "fan").decode(point.to_line_protocol().encode(), "line", "ns")
    assert cells(decoded.batches) == [(name, time, name, value)]


@SEEDED
@given(
    st.lists(
        st.tuples(st.sampled_from("xy"), st.floats(), st.integers(), st.integers(0, 9 * 10**9)),
        min_size=4,
        max_size=8,
    ),
    st.sampled_from(["", "", "m,fan=x,core=1 a=1,b=2i 1700000000", "m,fan=x a=1e,b=2i 1", "#"]),
    st.sampled_from([None, "s"]),
)
def test_the_fast_path_for_lines_equals_the_general_rules(rows, oddity, precision):
    def read():
        decoded = Decoder(ReadSettings(), "fan").decode(body.encode(), "line", precision)
        return sorted(cells(decoded.batches), key=lambda cell: cell[0]), decoded.rejected

    body = "".join(f"m,fan={fan} a={a},b={b}i {at}\n" for fan, a, b, at in rows) + oddity
    fast = read()
    with patch.object(UniformLines, "collect", return_value=False):
        assert read() == fast


def test_uniform_lines_take_the_fast_path():
    body = "".join(f"m,fan={n % 2} a={n}.5,b={n}i {1_700_000_000 + n}\n" for n in range(8))
    with patch.object(Decoder, "_records", side_effect=AssertionError):
        decoded = Decoder(ReadSettings(), "fan").decode(body.encode(), "line", "s")
    assert [batch.data.values[-1].tolist() for batch in decoded.batches] == [[6.5, 6], [7.5, 7]]
