"""Listening to the sources for a moment, without scoring, storing or acknowledging for good."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import Any

from monitor.errors import InputError
from monitor.feeds.http import HttpSource
from monitor.feeds.source import Batch
from monitor.feeds.table.summary import few
from monitor.service.config import Block, Config
from monitor.service.health import Health
from monitor.service.ingest import Ingest, Receipt
from monitor.service.references import References
from monitor.service.server import bind, serve

MAX_SHOWN = 30


class Preview(Health):
    """An intake that only takes notes."""

    def __init__(self, block: Block, references: References) -> None:
        super().__init__(block.name)
        self.block, self.options, self._split = block, block.read, block.split
        self.position: Any = None
        self._references = references
        self._counts: Counter[str] = Counter()
        self._channels: dict[str, dict[str, None]] = defaultdict(dict)

    async def run(self) -> None:
        try:
            await self.block.source.for_preview().run(self)
        except (InputError, OSError) as error:
            self.down(str(error))

    async def put(self, batches: Sequence[Batch], position: Any = None) -> None:
        self._note(batches)
        await asyncio.sleep(0)

    def has_room(self, batches: Sequence[Batch]) -> bool:
        """Note what was posted and refuse it, so that the sender keeps it for the real daemon."""
        self._note(batches)
        return False

    def channels_for(self, batch: Batch) -> tuple[str, ...]:
        return ()

    def accept(self, batches: Sequence[Batch]) -> Receipt:
        raise AssertionError("a preview never has room")

    async def commit(self) -> None:
        pass

    @property
    def usable(self) -> bool:
        """Whether any data came that a stream could be scored on."""
        return any(set(self._expected(key)) & set(seen) for key, seen in self._channels.items())

    def lines(self) -> list[str]:
        state = f"down: {self.problem}" if self.problem else "up"
        lines = [f"{self.name}: the source is {state}"]
        for key in sorted(self._counts)[:MAX_SHOWN]:
            lines += self._describe(key)
        if len(self._counts) > MAX_SHOWN:
            lines.append(f"  and {len(self._counts) - MAX_SHOWN:,} more streams")
        if len(self._counts) > (cap := self.block.splitting.max_streams):
            lines.append(f"  That is more streams than max_streams, which is {cap}.")
        if not self._counts:
            lines.append("  No data came.")
        lines += [f"  Left out {name!r}: {reason}" for name, reason in self.unused.items()]
        if self.malformed_count:
            lines.append(f"  {self.malformed_count:,} rejected; latest: {self.complaint}")
        return lines

    def _note(self, batches: Sequence[Batch]) -> None:
        for batch in batches:
            key = batch.key if self._split else self.name
            if not key:
                self.malformed(f"nothing says which {self._split} this is from", len(batch.data))
                continue
            self._counts[key] += len(batch.data)
            self._channels[key] |= dict.fromkeys(batch.data.channels)

    def _expected(self, key: str) -> Sequence[str]:
        reference = self._references.find(key)
        return list(self._channels[key]) if reference is None else reference.channels

    def _describe(self, key: str) -> list[str]:
        seen, expected = self._channels[key], self._expected(key)
        lines = [f"  Stream {key}: {few(seen, MAX_SHOWN)} ({self._counts[key]:,} received)"]
        if self._references.by_key and self._references.find(key) is None:
            lines.append("    Not in the reference file, so it would learn from the feed.")
        if unknown := [name for name in seen if name not in expected]:
            lines.append(f"    Not in the reference: {few(unknown, MAX_SHOWN)}")
        if silent := [name for name in expected if name not in seen]:
            lines.append(f"    In the reference, but not heard: {few(silent, MAX_SHOWN)}")
        return lines


async def listen(
    config: Config, references: dict[str, References], seconds: float
) -> list[Preview]:
    previews = {name: Preview(block, references[name]) for name, block in config.streams.items()}
    async with AsyncExitStack() as stack:
        if any(isinstance(block.source, HttpSource) for block in config.streams.values()):
            listener = stack.enter_context(bind(*config.listen))
            await stack.enter_async_context(
                serve(listener, Ingest(previews).routes(), config.access)
            )
        tasks = [asyncio.create_task(preview.run()) for preview in previews.values()]
        await asyncio.wait(tasks, timeout=seconds)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    return list(previews.values())
