"""One block of the configuration at work: a source, and the streams that it feeds."""

import asyncio
import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec

from monitor.errors import InputError
from monitor.feeds.names import MAX_NAME
from monitor.feeds.source import Batch
from monitor.service.config import Block
from monitor.service.fleet import Fleet
from monitor.service.health import Health
from monitor.service.ingest import Receipt
from monitor.service.references import References
from monitor.service.stream import Stream
from monitor.stream.durations import MINUTE, SECOND, parse_duration
from monitor.stream.log import Data, End, Reference, Tick
from monitor.stream.outputs import StreamStatus
from monitor.stream.repeats import TOO_OLD
from monitor.stream.settings import ReferenceSettings

log = logging.getLogger(__name__)

# How many values may wait to be scored, in one stream and in all the streams of one source.
STREAM_BACKLOG = 1_000_000
SOURCE_BACKLOG = 32_000_000
# How long a source may be down, or without any stream, unless `stale_after` is set.
PATIENCE = 5 * MINUTE
LONGEST_PAUSE_SECONDS = 30


class Feed(Health):
    """The intake of one source."""

    def __init__(self, block: Block, references: References, fleet: Fleet) -> None:
        super().__init__(block.name, fleet.alerts)
        self.block, self.options, self.split = block, block.read, block.split
        self.position: Any = None
        self.streams: dict[str, Stream] = {}
        self.ended = False
        self._references, self._fleet = references, fleet
        stated = block.settings.stale_after
        self._patience = parse_duration(stated) if stated else PATIENCE
        # When it last had data, and since when it has had data without a break.
        self._heard = self._alive_since = time.time_ns()
        # Whether the daemon itself has held the source back since the last tick.
        self._held_back = False
        if not self.split:
            self._open("")

    async def run(self) -> None:
        """Keep the source running until its data ends."""
        pause, backfilled = 1, False
        while True:
            started = time.monotonic()
            try:
                backfilled = backfilled or await self._backfill()
                await self.block.source.run(self)
                break
            except (InputError, OSError) as error:
                self.down(str(error))
            except Exception as error:
                log.exception("%s: the source failed", self.name)
                self.down(f"internal error: {type(error).__name__}")
            steady = time.monotonic() - started > LONGEST_PAUSE_SECONDS
            pause = 1 if steady else min(2 * pause, LONGEST_PAUSE_SECONDS)
            await asyncio.sleep(pause)
        log.info("%s: the source has no more data", self.name)
        self.ended = True
        for stream in self.streams.values():
            stream.append(End())

    async def put(self, batches: Sequence[Batch], position: Any = None) -> None:
        await self._deliver(batches, self.block.source.recorded)
        if position is not None:
            self.position = position

    def has_room(self, batches: Sequence[Batch]) -> bool:
        limit = min(STREAM_BACKLOG, SOURCE_BACKLOG // max(1, len(self.streams)))
        targets = filter(None, map(self._stream_for, batches))
        full = any(stream.backlog >= limit and not stream.broken for stream in targets)
        self._held_back |= full
        return not full

    def channels_for(self, batch: Batch) -> tuple[str, ...]:
        """Return the channels of the reference that a batch will meet, if that is settled."""
        if stream := self._stream_for(batch):
            return stream.channels
        reference = self._references.find(batch.key or "")
        return () if reference is None else reference.channels

    def _stream_for(self, batch: Batch) -> Stream | None:
        return self.streams.get((batch.key or "") if self.split else "")

    async def accept(self, batches: Sequence[Batch], recorded: bool = False) -> Receipt:
        """Put batches in their streams' logs. Every acknowledgement waits for this."""
        receipt, now = Receipt(), time.time_ns()
        for number, batch in enumerate(batches):
            try:
                stream = self._target(batch)
            except InputError as error:
                receipt.rejected += [(number, row, str(error)) for row in range(len(batch.data))]
                continue
            data = batch.data
            if not recorded:
                admitted = stream.repeats.admit(data, now)
                data = admitted.batch
                stream.duplicates += admitted.duplicate
                receipt.duplicate += admitted.duplicate
                receipt.rejected += [(number, int(row), TOO_OLD) for row in admitted.too_old]
            if len(data):
                stream.append(Data(data, now, recorded))
                receipt.accepted += len(data)
                stream.heard = self._heard = now
        return receipt

    def status(self, stream: Stream) -> StreamStatus:
        """Return a stream's status. While its source is dead, its last score says nothing."""
        if self.alert is None or stream.status.state == "failed":
            return stream.status
        return replace(stream.status, state="stale", reason=self.alert.summary, engine=None)

    def tick(self, now: int) -> None:
        """Pass on the time, and judge silence: first the source's, then each stream's."""
        self.complain(now)
        if self._held_back:
            self._heard, self._held_back, listening = now, False, False
            self.resolve_alert(now)
        else:
            listening = self._judge(now)
        if not listening:
            self._alive_since = now
        retire_after = self.block.splitting.retire_after.total_seconds() * SECOND
        for key, stream in list(self.streams.items()):
            if self.split and now - max(stream.heard, self._alive_since) > retire_after:
                self._fleet.retire(self.streams.pop(key), now)
            else:
                stream.append(Tick(now, listening))

    def _judge(self, now: int) -> bool:
        """Raise or resolve the source's alert. Return whether a stream's silence is its own."""
        if self.problem is not None:
            if now - self.since > self._patience:
                self.raise_alert(now, self.since)
            return False
        if len(self.streams) == 1:
            self.resolve_alert(now)
            return True
        # When all fall silent together, the sender has died, though the connection may not say so.
        limits = (stream.status.stale_after for stream in self.streams.values())
        limit = max(limits, default=self._patience)
        if now - self._heard > limit:
            self.raise_alert(now, self._heard)
        else:
            self.resolve_alert(now)
        return now - self._heard < limit // 2

    async def _backfill(self) -> bool:
        if duration := self.block.settings.reference.duration:
            past = await self.block.source.history(self, parse_duration(duration) / SECOND)
            await self._deliver(past, recorded=True)
        return True

    async def _deliver(self, batches: Sequence[Batch], recorded: bool) -> None:
        while not self.has_room(batches):
            await asyncio.sleep(0.01)
        if rejected := (await self.accept(batches, recorded)).rejected:
            self.malformed(rejected[-1][2], len(rejected))
        # A source that always has data must not keep the loop to itself.
        await asyncio.sleep(0)

    def _target(self, batch: Batch) -> Stream:
        stream = self._stream_for(batch) or self._open(self._new_key(batch))
        if stream.broken:
            raise InputError(f"stream {stream.name!r} has failed: {stream.status.reason}")
        return stream

    def _new_key(self, batch: Batch) -> str:
        if not batch.key:
            raise InputError(f"nothing says which {self.split} this is from")
        if len(batch.key) > MAX_NAME or not batch.key.isprintable():
            raise InputError(f"a {self.split} is named by 1 to {MAX_NAME} printable characters")
        if len(self.streams) >= (cap := self.block.splitting.max_streams):
            raise InputError(f"no room for {self.split} {batch.key!r}: max_streams is {cap}")
        return batch.key

    def _open(self, key: str) -> Stream:
        settings, reference = self.block.settings, self._references.find(key)
        if settings.reference.file and reference is None:
            rows = self._references.rows
            log.warning("%s: no reference for %r; learning its first %d rows", self.name, key, rows)
            settings = msgspec.structs.replace(settings, reference=ReferenceSettings(rows=rows))
        self.streams[key] = stream = self._fleet.open(replace(self.block, settings=settings), key)
        if reference is not None:
            stream.channels = reference.channels
            stream.append(Reference((reference,)))
        stream.append(Tick(time.time_ns(), listening=False))
        return stream
