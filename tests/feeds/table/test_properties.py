"""Seeded random tables, and tables longer than one block."""

import random
from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise

import numpy as np
import pytest

from monitor.errors import InputError
from monitor.feeds.reading import ReadSettings
from monitor.feeds.table import Table, formats, open_table, reader
from monitor.feeds.table.block import join
from monitor.feeds.values import parse_value
from tests.feeds.table.tables import T, columns, plain, table


def random_table(rng):
    """Return a table in a random dialect, and what it says."""
    separator, decimal = rng.choice([",.", ";.", ";,", "\t.", "\t,"])
    form = rng.choice(["%Y-%m-%dT%H:%M:%SZ", "%d.%m.%Y %H:%M:%S", "%d %b %Y %I:%M:%S %p"])
    quote, end = rng.choice(["", '"']), rng.choice(["\n", "\r\n", separator + "\n"])
    names = [f"s{j} °C" for j in range(rng.randint(1, 5))]
    wanted = {name: [] for name in ["time", *names]}
    rows = [["Plant log"], [], list(wanted)][rng.choice([0, 2]) :]
    for i in range(rng.randint(1, 40)):
        wanted["time"].append(60 * i)
        rows.append([datetime.fromtimestamp(T + 60 * i, UTC).strftime(form)])
        for name in names:
            value = round(rng.gauss(0, 100), 2) if rng.random() < 0.9 else None
            wanted[name].append(value)
            gap = rng.choice(["NaN", "null", "Bad", "#N/A"])
            rows[-1].append(gap if value is None else str(value).replace(".", decimal))
    text = "".join(separator.join(quote + cell + quote for cell in row) + end for row in rows)
    return text.encode(rng.choice(["utf-8", "utf-8-sig", "cp1252", "utf-16"])), wanted


@pytest.mark.parametrize("seed", range(60))
def test_any_dialect_cut_anywhere_says_the_same(tmp_path, seed):
    rng = random.Random(seed)
    content, wanted = random_table(rng)
    assert table(tmp_path, content) == wanted
    # The encoding is told from the first piece, so that holds the header.
    cuts = [0, *sorted(rng.randint(min(200, len(content)), len(content)) for _ in range(4)), None]
    pieces = (content[start:end] for start, end in pairwise(cuts))
    blocks = [block for block in Table(pieces, "pipe", live=True).blocks() if len(block)]
    assert columns(join(blocks).batches()[0].data) == wanted


@pytest.mark.parametrize("seed", range(4))
def test_damage_gives_rows_or_a_message(seed):
    rng = random.Random(seed)
    for _ in range(60):
        content = bytearray(random_table(rng)[0])
        for _ in range(rng.randint(1, 8)):
            at = rng.randrange(len(content) + 1)
            junk = rng.choice([b'"', b"\n", b",", b";", b"\0", b"\xff", b"#", b"9" * 30, b""])
            content[at : at + rng.choice([0, 1, 30])] = junk
        with suppress(InputError):
            opened = Table(iter([bytes(content)]), "body")
            (batch,) = join(list(opened.blocks())).batches()
            assert 0 < opened.summary.rows <= len(batch.data)
            assert not np.isinf(batch.data.values).any()


@pytest.mark.parametrize("decimal", ".,")
def test_columns_agree_with_reading_cell_by_cell(tmp_path, decimal):
    rng = random.Random(5)
    odd = ["on", "NaN", "-inf", "1e999", " 7 ", "+3", "5-", "1 200", "x", "-9999", "1e-3", "(2)"]
    cells = [
        rng.choice([*odd, *[f"{rng.random():.4f}".replace(".", decimal)] * 20]) for _ in range(500)
    ]
    settings = {"decimal": decimal, "missing": (-9999,)}
    values = [parse_value(cell, ReadSettings(**settings)) for cell in cells]
    found = table(tmp_path, "a;b\n" + "".join(f"1;{cell}\n" for cell in cells), **settings)
    assert found["b"] == plain(np.array(values, float))


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(formats, "BLOCK_BYTES", 4096)
    monkeypatch.setattr(reader, "LOOKAHEAD_VALUES", 6000)


def ramp(order):
    return "time,a\n" + "".join(f"{T + i},{i}.5\n" for i in order)


def test_oldest_first_text_streams(tmp_path, small_blocks):
    path = tmp_path / "a.csv"
    path.write_text(ramp(range(8000)).replace("6000.5", "Bad").replace("7000.5", "1,2"))
    with open_table(path) as opened:
        seen = [(batch.data.values[:, 0], opened.progress) for batch in opened]
    assert seen[0][1] < 0.3 and seen[-1][1] == 1
    wanted = [None if i == 6000 else i + 0.5 for i in range(8000) if i != 7000]
    assert plain(np.concatenate([values for values, _ in seen])) == wanted
    assert opened.summary.problems == [(7002, "expected 2 cells, found 3")]


def test_other_orders_are_sorted_up_to_a_limit(tmp_path, small_blocks, monkeypatch):
    backwards = ramp(reversed(range(5000)))
    assert table(tmp_path, backwards)["time"] == list(range(5000))
    by_series = "".join(f"{T + i},{tag},1\n" for tag in "ab" for i in range(3000))
    found = table(tmp_path, "time,tag,value\n" + by_series)
    assert found["a"] == found["b"] == [(i, 1) for i in range(3000)]
    with pytest.raises(InputError, match="times go back after line"):
        table(tmp_path, ramp([*range(4000, 8000), *range(4000)]))
    monkeypatch.setattr(reader, "MAX_SORTED_VALUES", 1000)
    with pytest.raises(InputError, match="too large to sort"):
        table(tmp_path, backwards)


def test_a_key_that_appears_in_a_later_block_is_a_channel(tmp_path, small_blocks):
    found = table(tmp_path, '{"a": 1.5}\n' * 1000 + '{"a": 2, "b": 3}\n')
    assert (found["a"][-2:], found["b"][-2:]) == ([1.5, 2], [None, 3])


def test_a_channel_that_starts_with_a_long_shutdown_is_kept(tmp_path, small_blocks):
    found = table(tmp_path, "a,b\n" + "1.5,Shutdown\n" * 1000 + "1.5,2.5\n1.5,3.5\n" * 1000)
    assert found["b"][:1000] == [None] * 1000
    assert found["b"][1000:] == [2.5, 3.5] * 1000


def test_later_blocks_are_read_by_the_same_rules(tmp_path, small_blocks):
    filler = "7,5;1\n" * 2000
    found = table(tmp_path, f"a;b\n{filler}1.234;1\n{filler}")
    assert found["a"] == [7.5] * 2000 + [1234] + [7.5] * 2000
    filler = '{"a": 7.5, "b": 1}\n' * 500
    odd = ['{"a": null, "b": 2.5}', '{"a": "on", "b": true}', '{"a": true}', '{"a": "8", "b": 3}']
    found = table(tmp_path, filler + "".join(f"{line}\n{filler}" for line in odd))
    assert (found["a"][500::501], found["b"][500::501]) == ([None, 1, 1, 8], [2.5, 1, None, 3])
