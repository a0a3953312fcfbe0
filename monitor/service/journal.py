"""The streams' part of the store: references, the latest checkpoints and the log since."""

import json
import math
import time
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import msgspec

from monitor.engine.packing import is_sound, pack, unpack
from monitor.service.store import Store
from monitor.stream.log import Data
from monitor.stream.progress import Progress
from monitor.stream.repeats import Repeats
from monitor.stream.rows import Readings, Rows

_OURS = "WHERE source = ? AND key = ?"
_LISTED = "WHERE number IN (SELECT value FROM json_each(?))"
# A log entry's kind, by the shape of its data. Commands will be further kinds.
_KINDS: dict[str, Any] = {"rows": Rows, "readings": Readings}
# Spent entries are deleted together, after this many bytes of new ones.
SWEEP_BYTES = 2**23


class Mark(msgspec.Struct):
    """How far a stream had come at its checkpoint. Fields may be added, with defaults."""

    # The last entry of the log that was applied, and the last that `repeats` had seen.
    applied: int = 0
    logged: int = 0
    repeats: Repeats = msgspec.field(default_factory=Repeats)
    # A packed Progress, which only the scorer opens.
    progress: bytes = pack(Progress())


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """A runner, packed. Any version can use `progress`, but `cache` only one with this `tag`."""

    progress: bytes
    tag: str = ""
    cache: bytes = b""
    # When saving, a reference that is new. When loading, the one in force, if it is needed.
    reference: bytes | None = None
    version: int = 0
    why: str = ""


class Log:
    """The entries of all streams in one sequence, so that a commit touches few pages.

    For the same reason the file has no index by stream, and one is kept here instead.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        (self._last,) = store.read("SELECT ifnull(max(seq), 0) FROM sqlite_sequence")[0]
        self._numbers: dict[tuple[str, str], list[int]] = defaultdict(list)
        for number, source, key in store.read("SELECT number, source, key FROM log ORDER BY 1"):
            self._numbers[source, key].append(number)
        self._spent: list[int] = []
        self._written = 0

    def append(self, stream: tuple[str, str], entry: Data) -> int:
        kind, body = "rows" if isinstance(entry.batch, Rows) else "readings", pack(entry)
        self._last, self._written = self._last + 1, self._written + len(body)
        self._numbers[stream].append(self._last)
        self.store.write("INSERT INTO log VALUES (?,?,?,?,?)", self._last, *stream, kind, body)
        return self._last

    def entries(self, stream: tuple[str, str], after: int) -> list[tuple[int, Data]]:
        numbers = json.dumps([number for number in self._numbers[stream] if number > after])
        rows = self.store.read(f"SELECT number, kind, body FROM log {_LISTED} ORDER BY 1", numbers)
        return [(number, _entry(kind, unpack(body))) for number, kind, body in rows]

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


class Journal:
    def __init__(self, log: Log, source: str, key: str) -> None:
        self.log, self.store, self.id = log, log.store, (source, key)
        store = self.store
        store.write("INSERT OR IGNORE INTO stream (source, key) VALUES (?, ?)", source, key)
        store.write(f"UPDATE stream SET retired_at = NULL {_OURS}", source, key)

    def mark(self) -> Mark:
        rows = self.store.read(f"SELECT progress FROM stream {_OURS}", *self.id)
        return unpack(rows[0][0], Mark) if rows and rows[0][0] else Mark()

    def checkpoint(self, mark: Mark, tag: str | None) -> Checkpoint:
        """Return the cache if it is sound and has this tag, and else the stored reference."""
        found = self.store.read(f"SELECT tag, body FROM cache {_OURS}", *self.id)
        old, cache = found[0] if found else ("", b"")
        if old == tag and is_sound(cache):
            return Checkpoint(mark.progress, old, cache)
        version = unpack(mark.progress, Progress).version
        rows = self.store.read(
            f"SELECT body FROM reference {_OURS} AND version = ?", *self.id, version
        )
        if rows and not is_sound(rows[0][0]):
            raise ValueError("a reference's checksum is wrong")
        return Checkpoint(mark.progress, old, reference=rows[0][0] if rows else None)

    def save(self, mark: Mark, checkpoint: Checkpoint) -> None:
        write, new = self.store.write, checkpoint
        if new.reference:
            row = new.version, time.time_ns(), new.why, new.reference
            write("REPLACE INTO reference VALUES (?,?,?,?,?,?)", *self.id, *row)
        write(f"UPDATE stream SET progress = ? {_OURS}", pack(mark), *self.id)
        write("REPLACE INTO cache VALUES (?,?,?,?)", *self.id, new.tag, new.cache)
        self.log.trim(self.id, mark.applied)


def stored_keys(store: Store, source: str) -> list[str]:
    """List a source's streams that are not retired, oldest first."""
    query = "SELECT key FROM stream WHERE source = ? AND retired_at IS NULL ORDER BY rowid"
    return [key for (key,) in store.read(query, source)]


def retire(store: Store, source: str, key: str, now: int) -> None:
    """Set a stream aside. Its cache goes, because that holds alerts that are now resolved."""
    store.write(f"UPDATE stream SET retired_at = ? {_OURS}", now, source, key)
    store.write(f"DELETE FROM cache {_OURS}", source, key)


def forget(log: Log, source: str, key: str) -> None:
    log.trim((source, key), math.inf)
    log.sweep()
    for table in ("stream", "cache", "reference"):
        log.store.write(f"DELETE FROM {table} {_OURS}", source, key)


def _entry(kind: str, document: dict[str, Any]) -> Data:
    batch = msgspec.convert(document["batch"], _KINDS[kind])
    return Data(batch, document["arrival"], document["recorded"])
