"""On a grid, an empty cell of a wide row holds its channel's value, and a bad one does not."""

import json

import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from monitor.feeds.payloads.decoder import Decoder
from monitor.feeds.reading import ReadSettings
from monitor.stream.reference import align

START = 1_767_225_600


def records(bad, **flag):
    cells = [1.5, None, bad, None, 4.5]
    rows = [{"time": START + i, "flow": c, "amps": i * i + 0.5} for i, c in enumerate(cells)]
    for i, row in enumerate(rows):
        row |= {name: code if i == 2 else "Good" for name, code in flag.items()}
    return rows


def as_csv(rows):
    lines = [rows[0], *(row.values() for row in rows)]
    return "".join(",".join("" if c is None else str(c) for c in line) + "\n" for line in lines)


def as_lines(rows):
    return "\n".join(json.dumps({k: v for k, v in row.items() if v is not None}) for row in rows)


@pytest.mark.parametrize(
    ("format", "write"), [("csv", as_csv), ("json", json.dumps), ("jsonl", as_lines)]
)
@pytest.mark.parametrize(
    "rows", [records("Bad"), records(nan), records(-9999), records(0.0, flow_quality="Bad")]
)
def test_every_format_tells_empty_from_bad(format, write, rows):
    decoded = Decoder(ReadSettings(missing=(-9999,))).decode(write(rows).encode(), format)
    grid = align([batch.data for batch in decoded.batches], "1s")
    assert_array_equal(grid.values[:, grid.channels.index("flow")], [1.5, 1.5, nan, nan, 4.5])
