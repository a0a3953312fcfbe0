import json

import pytest

from monitor.feeds.payloads.decoder import Decoder
from monitor.feeds.reading import ReadSettings

START = 1_767_225_600


def channels(rows, size, **settings):
    """Return the channels of the last two messages."""
    decoder = Decoder(ReadSettings(**settings))
    bodies = (json.dumps(rows[at : at + size]).encode() for at in range(0, len(rows), size))
    batches = [batch for d in list(map(decoder.decode, bodies))[-2:] for batch in d.batches]
    return sorted({name for batch in batches for name in batch.data.channels})


def rows(key, values, per_second):
    return [
        {"time": START + n // per_second, key: value, "flow": 1.5, "speed": 2.5}
        for n, value in enumerate(values)
    ]


@pytest.mark.parametrize("size", [1, 40])
@pytest.mark.parametrize(("key", "per_second"), [("pump", 1), ("pump", 2), ("Anlage", 2)])
def test_machines_in_unsplit_json_are_kept_apart_as_in_a_table(key, per_second, size):
    found = channels(rows(key, ["A", "B"] * 20, per_second), size)
    assert found == ["A.flow", "A.speed", "B.flow", "B.speed"]


@pytest.mark.parametrize("size", [1, 40])
@pytest.mark.parametrize(
    ("key", "values", "per_second", "settings"),
    [
        ("mode", ["auto", "hand"] * 20, 1, {}),
        ("mode", (["auto"] * 5 + ["hand"] * 5) * 4, 10, {}),
        ("host", ["old"] * 20 + ["new"] * 20, 1, {}),
        ("id", [f"message-{n}" for n in range(40)], 10, {}),
        ("pump", ["A", "B"] * 20, 2, {"ignore": ("pump",)}),
    ],
)
def test_text_that_merely_changes_separates_nothing(key, values, per_second, settings, size):
    assert channels(rows(key, values, per_second), size, **settings) == ["flow", "speed"]
