"""Feeds the daemon from a table, on a thread of its own, since reading blocks."""

import asyncio
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from monitor.feeds.source import Batch, Intake
from monitor.feeds.table import tail
from monitor.feeds.table.block import Block
from monitor.feeds.table.reader import Table, open_table

_MOST_ROWS = 5000
_PUTS_A_SECOND = 20


class Relay:
    """The intake, as a reading thread sees it. Once the source is cancelled, every call raises."""

    def __init__(self, intake: Intake, rate: float | None) -> None:
        self.settings, self.position = intake.options, intake.position or {}
        self._intake, self._rate = intake, rate
        self._loop = asyncio.get_running_loop()
        self._stopped = threading.Event()
        self._pending: Future[None] = Future()
        self._due = 0.0
        self._listed: set[str] = set()

    async def run(self, read: Callable[["Relay"], None]) -> None:
        outcome: Future[None] = Future()
        outcome.set_running_or_notify_cancel()

        def work() -> None:
            try:
                read(self)
                outcome.set_result(None)
            except Exception as error:
                outcome.set_exception(error)

        # Not an executor's thread: one that waits on a pipe would keep the process from ending.
        threading.Thread(target=work, name="table source", daemon=True).start()
        try:
            await asyncio.wrap_future(outcome)
        finally:
            self._stopped.set()
            self._pending.cancel()

    def sleep(self, seconds: float) -> None:
        if self._stopped.wait(seconds):
            raise CancelledError

    def tell(self, method: str, *arguments: object) -> None:
        self.sleep(0)
        self._loop.call_soon_threadsafe(getattr(self._intake, method), *arguments)

    def send(self, block: Block, marks: np.ndarray, position: dict[str, Any]) -> None:
        """Put a block in paced slices. `marks` are the rows' numbers, for the stored position."""
        size = min(_MOST_ROWS, (self._rate or np.inf) / _PUTS_A_SECOND)
        start = 0
        while start < len(block):
            last = marks[min(start + max(1, int(size)), len(block)) - 1]
            end = int(np.searchsorted(marks, last, "right"))
            if self._rate:
                # After a wait for data or for the scorer, the pace resumes without a rush.
                self._due = (
                    max(self._due, time.monotonic() - 0.25) if self._due else time.monotonic()
                )
                self.sleep(max(0.0, self._due - time.monotonic()))
                self._due += (end - start) / self._rate
            batches = [Batch(each.data, each.stream or None) for each in block[start:end].batches()]
            self.put(batches, position | {"done": int(last)})
            start = end

    def put(self, batches: Sequence[Batch], position: dict[str, Any]) -> None:
        self.sleep(0)
        self._pending = asyncio.run_coroutine_threadsafe(
            self._intake.put(batches, position), self._loop
        )
        self._pending.result()
        self.position = position

    def report(self, table: Table, after: float) -> int:
        """Pass on new names left out, and rows rejected after a line. Return the last such line."""
        summary = table.summary
        for name in [name for name in summary.left_out if name not in self._listed]:
            self._listed.add(name)
            self.tell("left_out", name, summary.left_out[name])
        if lines := sorted(problem for problem in summary.problems if problem[0] > after):
            count = len(lines) + summary.rejected - len(summary.problems)
            self.tell("malformed", "{}, line {}: {}".format(summary.name, *lines[0]), count)
        summary.problems.clear()
        summary.rejected = 0
        return lines[-1][0] if lines else 0


def replay(path: Path, relay: Relay) -> None:
    """Read a finished file once. A restart goes on after the rows already handed over."""
    with open_table(path, relay.settings) as table:
        known = relay.position.get("file")
        done = relay.position["done"] if known and tail.has_fingerprint(path, known) else 0
        position, count = {"file": tail.fingerprint(tail.read_head(path))}, 0
        for block in table.blocks():
            relay.tell("up")
            relay.report(table, np.inf if count < done else 0)
            marks = np.arange(count, count + len(block)) + 1
            relay.send(block[marks > done], marks[marks > done], position)
            count += len(block)
        relay.report(table, np.inf if done else 0)


def follow(path: Path, relay: Relay) -> None:
    """Read a file as it grows, and then each file that takes its place."""
    while True:
        known = relay.position.get("file")
        resumed = tail.find_rotated(path, known) if known else None
        if not (resumed or path.exists()):
            relay.tell("down", f"waiting for {path} to appear")
            relay.sleep(tail.POLL_SECONDS)
            continue
        with (resumed or path).open("rb", buffering=0) as file:
            relay.tell("up")
            growing = tail.Tail(file, path, relay.sleep)
            table = Table(iter(growing), str(path), relay.settings, live=True)
            table.cells.names = relay.position.get("names")
            with suppress(tail.Replaced):
                done = relay.position["done"] if resumed else 0
                _send_lines(table, relay, done, growing)
        tail.wait_until_written(path, relay.sleep)
        known = relay.position.get("file")
        # A file that was saved anew with the same beginning keeps its position.
        if growing.superseded and not (known and tail.has_fingerprint(path, known)):
            if growing.mid_line:
                relay.tell("malformed", f"{path}: the rotated file ends in half a line")
            relay.put([], {"names": table.cells.names})


def pipe(relay: Relay) -> None:
    """Read standard input to its end."""

    def chunks() -> Iterator[bytes]:
        while chunk := os.read(0, 1 << 20):
            yield chunk

    relay.tell("up")
    _send_lines(Table(chunks(), "standard input", relay.settings, live=True), relay, 0, None)


def _send_lines(table: Table, relay: Relay, done: int, file: tail.Tail | None) -> None:
    for block in table.blocks():
        position = {"file": tail.fingerprint(file.head), "names": table.cells.names} if file else {}
        rejected = relay.report(table, done)
        block = block[block.lines > done]
        relay.send(block, block.lines, position)
        if rejected > block.lines.max(initial=0):
            relay.put([], position | {"done": rejected})
