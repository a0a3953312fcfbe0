"""The stored log: each stream's data since its checkpoint."""

import asyncio
import json
import math
import sys
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import msgspec

from monitor.engine.packing import body_of, pack, stacked, unpack
from monitor.service.store import Store
from monitor.stream.log import Data, Joined
from monitor.stream.rows import Readings, Rows

_LISTED = "WHERE number IN (SELECT value FROM json_each(?))"
# A log entry's kind, by the shape of its data.
_KINDS: dict[str, Any] = {"rows": Rows, "readings": Readings}
# Spent entries are deleted together, after this many bytes of new ones.
SWEEP_BYTES = 2**23
# Consecutive entries are replayed together, up to about this many bytes.
JOINED_BYTES = 2**19
# An entry's number, kind and body.
_Row = tuple[int, str, bytes]


class _Batch(msgspec.Struct, gc=False):
    channels: msgspec.Raw
    values: msgspec.msgpack.Ext
    times: msgspec.msgpack.Ext | None


class _Entry(msgspec.Struct, gc=False):
    """A stored `Data`, with its names and arrays still packed."""

    batch: _Batch
    arrival: int
    recorded: bool


_ENTRY = msgspec.msgpack.Decoder(_Entry)


class Log:
    """The entries of all streams in one sequence, so that a commit touches few pages.

    For the same reason the file has no index by stream, and one is kept here instead.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        (self._last,) = store.read("SELECT ifnull(max(seq), 0) FROM sqlite_sequence")[0]
        # The streams that open at once get their entries from this one pass, which is the quickest.
        self._found: dict[tuple[str, str], list[_Row]] = defaultdict(list)
        for row in store.scan("SELECT number, kind, body, source, key FROM log ORDER BY 1"):
            self._found[row[3:]].append(row[:3])
        asyncio.get_running_loop().call_soon(self._found.clear)
        numbers = {stream: [row[0] for row in rows] for stream, rows in self._found.items()}
        self._numbers = defaultdict(list, numbers)
        self._spent: list[int] = []
        self._written = 0

    def append(self, stream: tuple[str, str], entry: Data) -> int:
        kind, body = "rows" if isinstance(entry.batch, Rows) else "readings", pack(entry)
        self._last, self._written = self._last + 1, self._written + len(body)
        self._numbers[stream].append(self._last)
        self.store.write("INSERT INTO log VALUES (?,?,?,?,?)", self._last, *stream, kind, body)
        return self._last

    def entries(
        self, stream: tuple[str, str], after: int, through: float = math.inf
    ) -> list[tuple[int, Data | Joined]]:
        """Return a stretch of a stream's log. Joined entries have the last one's number."""
        if found := self._found.get(stream):
            return list(_replayed([row for row in found if after < row[0] <= through]))
        numbers = json.dumps([n for n in self._numbers[stream] if after < n <= through])
        rows = self.store.read(f"SELECT number, kind, body FROM log {_LISTED} ORDER BY 1", numbers)
        return list(_replayed(rows))

    def trim(self, stream: tuple[str, str], through: float) -> None:
        numbers = self._numbers.pop(stream, [])
        count = bisect_right(numbers, through)
        self._spent += numbers[:count]
        if rest := numbers[count:]:
            self._numbers[stream] = rest
        if self._written > SWEEP_BYTES:
            self.sweep()

    def sweep(self) -> None:
        self.store.write(f"DELETE FROM log {_LISTED}", json.dumps(self._spent))
        self._spent, self._written = [], 0


def _replayed(rows: list[_Row]) -> Iterator[tuple[int, Data | Joined]]:
    """Join the neighbours that are live rows of the same channels."""
    size, entries = 0, []
    for number, kind, body in rows:
        entry, size = _ENTRY.decode(body_of(body)), size + len(body)
        alike = entry.batch.channels, entry.batch.times is None, size // JOINED_BYTES
        entries.append((number if entry.recorded or kind != "rows" else alike, entry))
    end = 0
    for _, run in groupby(entries, lambda pair: pair[0]):
        end += len(group := [entry for _, entry in run])
        number, kind, body = rows[end - 1]
        last = _entry(kind, unpack(body))
        yield number, _joined(last.batch.channels, group) if len(group) > 1 else last


def _joined(channels: tuple[str, ...], entries: list[_Entry]) -> Joined:
    values, lengths = stacked([entry.batch.values for entry in entries])
    times = [entry.batch.times for entry in entries if entry.batch.times is not None]
    rows = Rows(channels, values, stacked(times)[0] if times else None)
    return Joined(rows, [entry.arrival for entry in entries], lengths)


def _entry(kind: str, document: dict[str, Any]) -> Data:
    # In an entry of one row, names of its own would outweigh all the rest.
    document["batch"]["channels"] = tuple(map(sys.intern, document["batch"]["channels"]))
    batch = msgspec.convert(document["batch"], _KINDS[kind])
    return Data(batch, document["arrival"], document["recorded"])
