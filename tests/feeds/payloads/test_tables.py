import numpy as np
import pytest

from monitor.errors import InputError
from monitor.feeds.payloads.tables import PostedTables
from monitor.feeds.reading import ReadSettings
from monitor.feeds.table import convert

HEADER = "time;pump;flow;head\n"
ROWS = [
    f"2027-01-05 08:{i // 60:02}:{i % 60:02};p{i % 2};{i % 7}.25;{i % 5}.5\n" for i in range(150)
]
PLAIN = HEADER + "".join(ROWS)
LATER = {
    "the same": PLAIN,
    "one row": HEADER + ROWS[3],
    "bad and empty cells": PLAIN.replace("3.25", "Bad").replace(";1.5", ";"),
    "a short row": PLAIN.replace(";3.25;3.5", ";3.25"),
    "decimal commas": PLAIN.replace(".", ","),
    "units": HEADER + "UTC;;l/s;m\n" + "".join(ROWS),
    "another clock": HEADER + "".join(f"{1_799_136_000 + i}{r[19:]}" for i, r in enumerate(ROWS)),
    "empty cells": PLAIN.replace(";1.5", ";").replace(";2.25", ";"),
    "odd numbers": PLAIN.replace("3.25", "inf").replace("4.25", "NaN").replace("5.25", "-1e3"),
    "a long row": PLAIN.replace(";3.25;3.5", ";3.25;3.5;1"),
    "an empty line": PLAIN.replace(ROWS[5], "\n"),
    "a comment": PLAIN.replace(ROWS[5], "#" + ROWS[5]),
    "a header again": PLAIN + PLAIN,
    "no last line end": PLAIN[:-1],
    "other line ends": HEADER + "".join(ROWS).replace("\n", "\r\n"),
    "doubled line ends": HEADER + "".join(ROWS).replace("\n", "\r\r\n"),
    "a stray return": PLAIN.replace("p0;3.25", "p0\r;3.25"),
    "odd keys": PLAIN.replace("p0", " p0 ").replace("p1;1.", ";1."),
    "quotes": PLAIN.replace("p0", '"p0"'),
    "zones": PLAIN.replace(";p", "+02:00;p"),
    "no time": PLAIN.replace("2027-01-05 08:00:07", ""),
    "another order": PLAIN.replace("flow;head", "head;flow"),
}


def contents(decoded):
    batches = [
        (b.key, b.data.channels, b.data.values.view(np.int64).tolist(), b.data.times.tolist())
        for b in decoded.batches
    ]
    return batches, [r.tolist() for r in decoded.records], decoded.rejected, decoded.left_out


SETTINGS = [{}, {"missing": (6.25, "2.5"), "rename": {"head": "lift"}}, {"timezone": "Asia/Tokyo"}]


def after_a_plain_table(first=PLAIN, **settings):
    tables = PostedTables(ReadSettings(**settings), "pump")
    tables.decode(first.encode())
    return tables


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("kind", LATER)
def test_a_later_table_is_read_as_a_first_one_would_be(kind, settings):
    body = LATER[kind].encode()
    fresh = PostedTables(ReadSettings(**settings), "pump").decode(body)
    assert fresh.batches
    assert contents(after_a_plain_table(**settings).decode(body)) == contents(fresh)


@pytest.mark.parametrize("kind", ["the same", "another clock"])
def test_a_table_with_nothing_amiss_takes_the_fast_path(monkeypatch, kind):
    body = LATER[kind].encode()
    fresh, tables = (
        PostedTables(ReadSettings(), "pump").decode(body),
        after_a_plain_table(LATER[kind]),
    )
    monkeypatch.delattr(PostedTables, "_open")
    assert contents(tables.decode(body)) == contents(fresh)


def test_the_columns_of_a_plain_table_are_found_once(monkeypatch):
    tables = after_a_plain_table()
    monkeypatch.delattr(convert, "find_layout")
    assert [len(batch.data) for batch in tables.decode(LATER["quotes"].encode()).batches] == [
        75,
        75,
    ]


@pytest.mark.parametrize("second", ["", "# shift B", "3.25", ";;;"])
def test_a_first_table_may_have_any_second_line(second):
    rows = (row.strip().split(";") for row in PLAIN.splitlines())
    names, *lines = (";".join(cells[::-1]) + "\n" for cells in rows)
    tables = PostedTables(ReadSettings(), "pump")
    for body in (f"{names}{second}\n", names):
        decoded = tables.decode((body + "".join(lines)).encode())
        assert [len(batch.data) for batch in decoded.batches] == [75, 75]


CLOCKS = {
    "text": lambda i: ROWS[i][:19],
    "seconds": lambda i: 1_799_136_000 + i,
    "spreadsheet days": lambda i: 46_392 + (8 * 3600 + i) / 86_400,
    "digits only": lambda i: "".join(filter(str.isdigit, ROWS[i][:19])),
}


@pytest.mark.parametrize("first", CLOCKS)
@pytest.mark.parametrize("later", CLOCKS)
def test_senders_may_spell_their_times_differently_under_one_header(first, later):
    def spelled(clock):
        return HEADER + "".join(f"{CLOCKS[clock](i)}{row[19:]}" for i, row in enumerate(ROWS))

    batch, _ = after_a_plain_table(spelled(first)).decode(spelled(later).encode()).batches
    assert batch.data.times.tolist() == [(1_799_136_000 + i) * 10**9 for i in range(0, 150, 2)]


def test_whole_numbers_between_commas_settle_the_layout(monkeypatch):
    commas, tables = PLAIN.replace(";", ","), PostedTables(ReadSettings(), "pump")
    tables.decode(commas.replace(".25", "").replace(".5", "").encode())
    monkeypatch.setattr(tables, "_open", None)  # The general rules.
    batch, _ = tables.decode(commas.encode()).batches
    assert batch.data.values[:2].tolist() == [[0.25, 0.5], [2.25, 2.5]]


def test_whole_numbers_between_semicolons_leave_the_decimal_mark_in_doubt():
    whole, tables = (
        PLAIN.replace(".25", "00").replace(".5", ""),
        PostedTables(ReadSettings(), "pump"),
    )
    tables.decode(whole.encode())
    with pytest.raises(InputError, match="a fraction or thousands"):
        tables.decode(whole.replace(";300;", ";1.300;").encode())
