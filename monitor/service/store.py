"""The daemon's state on disk: one SQLite file, written in groups by one thread.

Whatever is queued without an `await` in between is committed together, and in order.
docs/state.md describes the format, which every later version must be able to open.
"""

import asyncio
import fcntl
import logging
import os
import sqlite3
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from monitor.errors import InputError

log = logging.getLogger(__name__)
APPLICATION, FORMAT = 0x4F4D4F4E, 1
RETRY_SECONDS = 1
_SCHEMA = f"""
BEGIN;
CREATE TABLE source (name TEXT PRIMARY KEY, identity TEXT, position BLOB);
CREATE TABLE stream (
    source TEXT, key TEXT, retired_at INTEGER, progress BLOB, PRIMARY KEY (source, key));
CREATE TABLE cache (source TEXT, key TEXT, tag TEXT, body BLOB, PRIMARY KEY (source, key));
CREATE TABLE reference (
    source TEXT, key TEXT, version INTEGER, made_at INTEGER, why TEXT, body BLOB,
    PRIMARY KEY (source, key, version));
CREATE TABLE log (
    number INTEGER PRIMARY KEY AUTOINCREMENT, source TEXT, key TEXT, kind TEXT, body BLOB);
CREATE TABLE alert (id TEXT PRIMARY KEY, notice BLOB, evidence BLOB);
CREATE TABLE outbox (
    destination TEXT, number INTEGER, notice BLOB, PRIMARY KEY (destination, number));
PRAGMA application_id = {APPLICATION};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
# Tables that came after the format was fixed. A file without them is still of that format.
_ADDED = """
CREATE TABLE IF NOT EXISTS history (
    source TEXT, key TEXT, row INTEGER, alarm INTEGER, size INTEGER, body BLOB,
    PRIMARY KEY (source, key, row))
"""
Statement = tuple[str, tuple[Any, ...]]


class Unwritable(OSError):
    """The state cannot be saved just now, so nothing may be acknowledged."""


class Store:
    """Lives on the event loop. Reads see only what is committed, and never wait for a commit."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "state.sqlite"
        # Why the latest commit failed, or None.
        self.problem: str | None = None
        with ExitStack() as stack, self.reading():
            _lock(folder, stack)
            self._writer = stack.enter_context(closing(_open(self.path)))
            self._reader = stack.enter_context(closing(sqlite3.connect(self.path)))
            self._thread = stack.enter_context(ThreadPoolExecutor(1, "store"))
            self._opened = stack.pop_all()
        self._queued: list[Statement] = []
        self._wanted = asyncio.Event()
        # Set once the commit that is under way, and the one after it, have been tried.
        self._current, self._next = asyncio.Event(), asyncio.Event()
        self._current.set()
        self._task = asyncio.create_task(self._work())
        self.write(_ADDED)

    def write(self, sql: str, *values: Any) -> None:
        self._queued.append((sql, values))
        self._wanted.set()

    def read(self, sql: str, *values: Any) -> list[Any]:
        return list(self.scan(sql, *values))

    def scan(self, sql: str, *values: Any) -> Iterator[Any]:
        return self._reader.execute(sql, values)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turn the signs of damage into one message."""
        try:
            yield
        except InputError:
            raise
        except (OSError, sqlite3.OperationalError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"cannot use {self.path}: {cause}") from None
        except (ValueError, sqlite3.DatabaseError) as error:
            raise InputError(
                f"{self.path} is damaged ({error}), and was left as it is: "
                "restore a backup, or move the folder away to start afresh"
            ) from None

    async def commit(self) -> None:
        """Return once all that is queued is on disk, or raise Unwritable. It stays queued."""
        if not self.problem:
            await (self._next if self._queued else self._current).wait()
        if self.problem:
            raise Unwritable(self.problem)

    async def settle(self) -> None:
        """Return once all that is queued is on disk, however long that takes."""
        while True:
            with suppress(Unwritable):
                return await self.commit()
            await asyncio.sleep(0.1)

    def size(self) -> int:
        return sum(path.stat().st_size for path in self.path.parent.glob(f"{self.path.name}*"))

    async def save(self) -> None:
        """Try to commit. A failure is logged, and tried again."""
        with suppress(Unwritable):
            await self.commit()

    def close(self) -> None:
        self._task.cancel()
        self._opened.close()

    async def _work(self) -> None:
        while await self._wanted.wait():
            self._wanted.clear()
            group, self._queued = self._queued, []
            self._current, self._next = self._next, asyncio.Event()
            try:
                await asyncio.wrap_future(self._thread.submit(self._commit, group))
                if self.problem:
                    log.warning("%s can be written again", self.path)
                self.problem = None
            except Exception as error:
                problem = f"cannot save the state: {error}; no data is taken until that is mended"
                if not self.problem:
                    log.error("%s: %s", self.path, problem)
                self.problem, self._queued = problem, group + self._queued
                self._next.set()
                self._next = asyncio.Event()
                self._wanted.set()
            self._current.set()
            if self.problem:
                await asyncio.sleep(RETRY_SECONDS)

    def _commit(self, group: list[Statement]) -> None:
        with self._writer:
            for statement in group:
                self._writer.execute(*statement)


def _lock(folder: Path, stack: ExitStack) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    stack.callback(os.close, handle)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(
            f"another omega-monitor is using {folder}: stop it, or give this one its own state_dir"
        ) from None


def _open(path: Path) -> sqlite3.Connection:
    new = not path.exists() or _inspect(path)
    database = sqlite3.connect(path, check_same_thread=False)
    # Each page is two system calls, and large batches fill many. This applies to a new file only.
    database.execute("PRAGMA page_size = 16384")
    for setting in ("journal_mode = WAL", "synchronous = FULL", f"journal_size_limit = {2**24}"):
        database.execute(f"PRAGMA {setting}")
    # Old log entries are deleted all the time, and overwriting them would double the writes.
    database.execute("PRAGMA secure_delete = OFF")
    if new:
        database.executescript(_SCHEMA)
    return database


def _inspect(path: Path) -> bool:
    """Check a file without changing it. Return whether it is still empty."""
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
        application, version, tables, health = (
            database.execute(question).fetchone()[0]
            for question in (
                "PRAGMA application_id",
                "PRAGMA user_version",
                "SELECT count(*) FROM sqlite_master",
                "PRAGMA quick_check(1)",
            )
        )
    if tables and application != APPLICATION:
        raise InputError(f"{path} belongs to another program: choose another state_dir")
    if version > FORMAT:
        raise InputError(
            f"{path} has format {version}, from a newer omega-monitor; this one reads up to "
            f"{FORMAT}. It was left as it is: upgrade, or choose another state_dir"
        )
    if health != "ok":
        raise ValueError(health.splitlines()[-1])
    return not tables
