import numpy as np
import pytest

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
    "another order": PLAIN.replace("flow;head", "head;flow"),
}


def contents(decoded):
    batches = [
        (b.key, b.data.channels, b.data.values.view(np.int64).tolist(), b.data.times.tolist())
        for b in decoded.batches
    ]
    return batches, [r.tolist() for r in decoded.records], decoded.rejected, decoded.left_out


def after_a_plain_table():
    tables = PostedTables(ReadSettings(), "pump")
    tables.decode(PLAIN.encode())
    return tables


@pytest.mark.parametrize("kind", LATER)
def test_a_later_table_is_read_as_a_first_one_would_be(kind):
    body = LATER[kind].encode()
    fresh = PostedTables(ReadSettings(), "pump").decode(body)
    assert fresh.batches
    assert contents(after_a_plain_table().decode(body)) == contents(fresh)


def test_the_columns_of_a_plain_table_are_found_once(monkeypatch):
    tables = after_a_plain_table()
    monkeypatch.delattr(convert, "find_layout")
    assert [len(batch.data) for batch in tables.decode(PLAIN.encode()).batches] == [75, 75]
