"""The streams' part of the store: references, history and the latest checkpoints."""

import math
import time
from dataclasses import dataclass

import msgspec

from monitor.engine.archive import Normal
from monitor.engine.packing import is_sound, pack, unpack
from monitor.service.history import KEPT_VALUES, KEPT_VALUES_IF_SPLIT
from monitor.service.log import Log
from monitor.service.store import Store
from monitor.stream.progress import Progress
from monitor.stream.repeats import Repeats

_OURS = "WHERE source = ? AND key = ?"
# The first version of a reference is kept, and this many of the latest.
KEPT_VERSIONS = 20
_TRIM_HISTORY = f"""
DELETE FROM history WHERE rowid IN (SELECT id FROM (
    SELECT rowid AS id, sum(size) OVER (PARTITION BY alarm ORDER BY row DESC) - size AS newer
    FROM history {_OURS}) WHERE newer >= ?)
"""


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
    # The rows scored since the last one: the first's number, if any was in alarm, size and body.
    stretch: tuple[int, bool, int, bytes] | None = None


class Journal:
    def __init__(self, log: Log, source: str, key: str) -> None:
        self.log, self.store, self.id = log, log.store, (source, key)
        store = self.store
        self._lengths: dict[int, int] = {}
        store.write("INSERT OR IGNORE INTO stream (source, key) VALUES (?, ?)", source, key)
        store.write(f"UPDATE stream SET retired_at = NULL {_OURS}", source, key)

    def mark(self) -> Mark:
        rows = self.store.read(f"SELECT progress FROM stream {_OURS}", *self.id)
        return unpack(rows[0][0], Mark) if rows and rows[0][0] else Mark()

    def has_cache(self, tag: str) -> bool:
        return bool(self.store.read(f"SELECT 1 FROM cache {_OURS} AND tag = ?", *self.id, tag))

    def checkpoint(self, mark: Mark, tag: str | None) -> Checkpoint:
        """Return the cache if it is sound and has this tag, and else the stored reference."""
        found = self.store.read(f"SELECT tag, body FROM cache {_OURS}", *self.id)
        old, cache = found[0] if found else ("", b"")
        if old == tag and is_sound(cache):
            return Checkpoint(mark.progress, old, cache)
        reference = self.reference(unpack(mark.progress, Progress).version)
        return Checkpoint(mark.progress, old, reference=reference)

    def reference(self, version: int) -> bytes | None:
        rows = self.store.read(
            f"SELECT body FROM reference {_OURS} AND version = ?", *self.id, version
        )
        if rows and not is_sound(rows[0][0]):
            raise ValueError("a reference's checksum is wrong")
        return rows[0][0] if rows else None

    def versions(self, latest: int) -> list[tuple[int, int, str, int]]:
        """List each version's number, time, cause and rows, oldest first."""
        query = f"SELECT version, made_at, why FROM reference {_OURS} AND version <= ? ORDER BY 1"
        found = self.store.read(query, *self.id, latest)
        for version, at, _ in found:
            if at not in self._lengths and (body := self.reference(version)):
                self._lengths[at] = len(unpack(body, Normal).values)
        return [(version, at, why, self._lengths.get(at, 0)) for version, at, why in found]

    def stretches(self) -> list[bytes]:
        rows = self.store.read(f"SELECT body FROM history {_OURS} ORDER BY row", *self.id)
        return [body for (body,) in rows if is_sound(body)]

    def save(self, mark: Mark, checkpoint: Checkpoint) -> None:
        write, new = self.store.write, checkpoint
        if new.reference:
            row = new.version, time.time_ns(), new.why, new.reference
            write("REPLACE INTO reference VALUES (?,?,?,?,?,?)", *self.id, *row)
            old = new.version - KEPT_VERSIONS
            write(f"DELETE FROM reference {_OURS} AND version BETWEEN 2 AND ?", *self.id, old)
        if new.stretch:
            write("REPLACE INTO history VALUES (?,?,?,?,?,?)", *self.id, *new.stretch)
            write(_TRIM_HISTORY, *self.id, KEPT_VALUES_IF_SPLIT if self.id[1] else KEPT_VALUES)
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
    for table in ("stream", "cache", "reference", "history"):
        log.store.write(f"DELETE FROM {table} {_OURS}", source, key)
