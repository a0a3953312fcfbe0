"""One stream's part of the store: its references, its latest checkpoint and the log since."""

import time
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
# A log entry's kind, by the shape of its data. Commands will be further kinds.
_KINDS: dict[str, Any] = {"rows": Rows, "readings": Readings}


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


class Journal:
    def __init__(self, store: Store, source: str, key: str) -> None:
        self.store, self.id = store, (source, key)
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

    def entries(self) -> list[tuple[int, Data]]:
        rows = self.store.read(f"SELECT number, kind, body FROM log {_OURS} ORDER BY 1", *self.id)
        return [(number, _entry(kind, unpack(body))) for number, kind, body in rows]

    def append(self, number: int, entry: Data) -> None:
        kind = "rows" if isinstance(entry.batch, Rows) else "readings"
        self.store.write("INSERT INTO log VALUES (?,?,?,?,?)", *self.id, number, kind, pack(entry))

    def save(self, mark: Mark, checkpoint: Checkpoint) -> None:
        write, new = self.store.write, checkpoint
        if new.reference:
            row = new.version, time.time_ns(), new.why, new.reference
            write("REPLACE INTO reference VALUES (?,?,?,?,?,?)", *self.id, *row)
        write(f"UPDATE stream SET progress = ? {_OURS}", pack(mark), *self.id)
        write("REPLACE INTO cache VALUES (?,?,?,?)", *self.id, new.tag, new.cache)
        write(f"DELETE FROM log {_OURS} AND number <= ?", *self.id, mark.applied)


def stored_keys(store: Store, source: str) -> list[str]:
    """List a source's streams that are not retired, oldest first."""
    query = "SELECT key FROM stream WHERE source = ? AND retired_at IS NULL ORDER BY rowid"
    return [key for (key,) in store.read(query, source)]


def retire(store: Store, source: str, key: str, now: int) -> None:
    """Set a stream aside. Its cache goes, because that holds alerts that are now resolved."""
    store.write(f"UPDATE stream SET retired_at = ? {_OURS}", now, source, key)
    store.write(f"DELETE FROM cache {_OURS}", source, key)


def forget(store: Store, source: str, key: str) -> None:
    for table in ("stream", "cache", "reference", "log"):
        store.write(f"DELETE FROM {table} {_OURS}", source, key)


def _entry(kind: str, document: dict[str, Any]) -> Data:
    batch = msgspec.convert(document["batch"], _KINDS[kind])
    return Data(batch, document["arrival"], document["recorded"])
