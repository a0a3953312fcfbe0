"""One block of the configuration at work: a source, and the streams that it feeds."""

import asyncio
import logging
import time
import zlib
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from monitor.engine.packing import pack, unpack
from monitor.errors import InputError
from monitor.feeds.names import MAX_NAME, matches
from monitor.feeds.reading import NAMES_MACHINES
from monitor.feeds.source import Batch
from monitor.service.config import Block
from monitor.service.fleet import Fleet
from monitor.service.health import Health
from monitor.service.ingest import Receipt
from monitor.service.journal import stored_keys
from monitor.service.references import References
from monitor.service.scorer import Recipe
from monitor.service.stream import Stream
from monitor.stream.durations import MINUTE, SECOND, format_duration, parse_duration, parse_ranges
from monitor.stream.log import Data, End, Tick
from monitor.stream.outputs import Alert, StreamStatus
from monitor.stream.repeats import TOO_OLD
from monitor.stream.settings import ReferenceSettings

log = logging.getLogger(__name__)

# How many values may wait to be scored, in one stream and in all the streams of one source.
STREAM_BACKLOG = 1_000_000
SOURCE_BACKLOG = 32_000_000
# How long a source may be down, or without any stream, unless `stale_after` is set.
PATIENCE = 5 * MINUTE
LONGEST_PAUSE_SECONDS = 30
CLOSE_SECONDS = 20


class Feed(Health):
    """The intake of one source."""

    def __init__(self, block: Block, references: References, fleet: Fleet) -> None:
        super().__init__(block.name)
        self.block, self.options, self.split = block, block.read, block.split
        # A position means nothing to another kind of source, or to another server.
        server = getattr(block.source, "brokers", None) or getattr(block.source, "url", "")
        self._identity = f"{type(block.source).__name__} {zlib.crc32(pack(server))}"
        query = "SELECT position FROM source WHERE name = ? AND identity = ?"
        stored = fleet.store.read(query, self.name, self._identity)
        self.position: Any = unpack(stored[0][0]) if stored else None
        # No block has a tab in its name.
        self._machines = f"{self.name}\tmachine_key", self._identity
        for (body,) in () if self.split else fleet.store.read(query, *self._machines):
            if not (self.options.machine_key or matches(unpack(body), self.options.ignore)):
                self.options = replace(self.options, machine_key=unpack(body))
        units: dict[str, str] = {}
        for (body,) in fleet.store.read(query, f"{self.name}\tunits", ""):
            rename = block.read.since(unpack(body)["rename"]).rename
            units = {rename.get(name, name): unit for name, unit in unpack(body)["units"].items()}
        self._units, self._units_stored = units | references.units, 0
        self.options = self.options.sharing(self._units)
        self.streams: dict[str, Stream] = {}
        self.ended = self.closed = False
        self.references, self._fleet = references, fleet
        stated = block.settings.stale_after
        self._patience = parse_duration(stated) if stated else PATIENCE
        # When it last had data, and since when it has had data without a break.
        self._heard = self._alive_since = time.time_ns()
        # Whether the daemon itself has held the source back since the last tick.
        self._held_back = False
        alerts = (notice.alert for notice in fleet.alerts.firing())
        self.alert = next((a for a in alerts if a.of_source and a.stream == self.name), None)
        if self.alert and self.alert.onset_at:
            self._heard = self.alert.onset_at
        keys = filter(None, stored_keys(fleet.store, self.name)) if self.split else [""]
        for key in list(keys)[: block.splitting.max_streams]:
            self._open(key)
        self._task = asyncio.create_task(self._run())

    def left_out(self, name: str, reason: str) -> None:
        """Remember a key that names machines, or the first rows after a restart would be mixed."""
        if reason == NAMES_MACHINES and not self.options.machine_key:
            self.options = replace(self.options, machine_key=name)
            self._remember(*self._machines, name)
            self.unused.pop(name, None)
        super().left_out(name, reason)

    async def hush(self) -> None:
        """Take no more data."""
        self.closed = True
        self._task.cancel()
        await asyncio.wait([self._task], timeout=CLOSE_SECONDS)

    async def close(self) -> None:
        await self.hush()
        await asyncio.gather(*(stream.close() for stream in self.streams.values()))
        for stream in self.streams.values():
            self._fleet.streams.pop(stream.name, None)

    async def _run(self) -> None:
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
        await self._deliver(batches, self.block.source.recorded, position)

    def has_room(self, batches: Sequence[Batch]) -> bool:
        targets = filter(None, map(self._stream_for, batches))
        # A failed stream must not hold up the others of its source.
        full = any(self._is_full(s) and not (s.crashed and self.split) for s in targets)
        full = full or self.closed or bool(self._fleet.store.problem)
        self._held_back |= full
        return not full

    def _is_full(self, stream: Stream) -> bool:
        return stream.backlog >= min(STREAM_BACKLOG, SOURCE_BACKLOG // len(self.streams))

    async def commit(self) -> None:
        """Wait until what was accepted is on disk. Every acknowledgement comes after this."""
        await self._fleet.store.commit()

    def channels_for(self, batch: Batch) -> tuple[str, ...]:
        """Return the channels of the reference that a batch will meet, if that is settled."""
        if stream := self._stream_for(batch):
            return stream.channels
        reference = self.references.find(batch.key or "")
        return () if reference is None else reference.channels

    def _stream_for(self, batch: Batch) -> Stream | None:
        return self.streams.get((batch.key or "") if self.split else "")

    def accept(self, batches: Sequence[Batch], recorded: bool = False) -> Receipt:
        """Put batches in their streams' logs."""
        receipt, now = Receipt(), time.time_ns()
        if len(self._units) != self._units_stored:
            units = self._units.copy()  # A thread that decodes may add to it.
            self._units_stored = len(units)
            document = {"units": units, "rename": self.options.rename}
            self._remember(f"{self.name}\tunits", "", document)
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
        if self.closed:
            return
        self.complain(now)
        resting = self.streams and all(s.status.state == "paused" for s in self.streams.values())
        if self._held_back or (resting and self.problem is None):
            self._heard, self._held_back, listening = now, False, False
            self._resolve_alert(now)
        else:
            listening = self._judge(now)
        if not listening:
            self._alive_since = now
        retire_after = self.block.splitting.retire_after.total_seconds() * SECOND
        for key, stream in list(self.streams.items()):
            if self.split and now - max(stream.heard, self._alive_since) > retire_after:
                self._fleet.retire(self.name, key, self.streams.pop(key), now)
            elif not 0 <= now - stream.heard < SECOND:  # Data tells the time as well.
                stream.append(Tick(now, listening))

    def _judge(self, now: int) -> bool:
        """Raise or resolve the source's alert. Return whether a stream's silence is its own."""
        if self.problem is not None:
            if now - self.since > self._patience:
                self._raise_alert(now, self.since)
            return False
        if len(self.streams) == 1:
            self._resolve_alert(now)
            return True
        # When all fall silent together, the sender has died, though the connection may not say so.
        limits = (stream.status.stale_after for stream in self.streams.values())
        limit = max(limits, default=self._patience)
        if now - self._heard > limit:
            self._raise_alert(now, self._heard)
        else:
            self._resolve_alert(now)
        return now - self._heard < limit // 2

    def _raise_alert(self, now: int, since: int) -> None:
        if self.alert is None:
            length = format_duration((now - since) // SECOND * SECOND)
            state = f"down for {length}: {self.problem}" if self.problem else f"silent for {length}"
            name, summary = f"{self.name}/source/{now}", f"The source has been {state}"
            self.alert = Alert(name, self.name, "stale", "firing", summary, 0, now, 0, since)
            self._fleet.alerts.record(self.alert, self.block.labels | {"stream": self.name})

    def _resolve_alert(self, now: int) -> None:
        if self.alert:
            self._fleet.alerts.resolve(self.alert, now)
            self.alert = None

    async def _backfill(self) -> bool:
        settings = self.block.settings
        wanted, length = settings.reference, 0
        if wanted.duration:
            length = parse_duration(wanted.duration)
        elif wanted.ranges and not wanted.file:
            length = time.time_ns() - min(parse_ranges(wanted.ranges, settings.timezone))[0]
        if length > 0:
            past = await self.block.source.history(self, length / SECOND)
            await self._deliver(past, recorded=True)
        return True

    async def _deliver(
        self, batches: Sequence[Batch], recorded: bool, position: Any = None
    ) -> None:
        while not self.has_room(batches):
            await asyncio.sleep(0.01)
        if rejected := self.accept(batches, recorded).rejected:
            self.malformed(rejected[-1][2], len(rejected))
        if position is not None and position != self.position:
            self.position = position
            self._remember(self.name, self._identity, position)
        await self._fleet.store.settle()
        # A source that always has data must not keep the loop to itself.
        await asyncio.sleep(0)

    def _remember(self, name: str, identity: str, document: Any) -> None:
        self._fleet.store.write(
            "REPLACE INTO source VALUES (?, ?, ?)", name, identity, pack(document)
        )

    def _target(self, batch: Batch) -> Stream:
        if (stream := self._stream_for(batch)) is None:
            with self._fleet.store.reading():
                stream = self._open(self._new_key(batch))
            log.info("%s: new stream %r", self.name, stream.name)
        if stream.crashed and self._is_full(stream):
            raise InputError(f"stream {stream.name!r} has failed, and can keep no more rows")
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
        settings, known = self.block.settings, self.references
        if settings.reference.path and known.find(key) is None:
            rows = known.rows
            log.warning("%s: no reference for %r; it learns from %d rows", self.name, key, rows)
            settings = replace(settings, reference=ReferenceSettings(rows=rows))
        times = settings.reference.ranges, settings.reference.exclude
        ranges = repr(times) if any(times) else ""
        origin, file = known.digest(key) + ranges, known.file and known.file + ranges
        recipe = Recipe("", settings, self.options, known.entry(key), origin, file)
        self.streams[key] = stream = self._fleet.open(self.block, key, recipe)
        if (reference := known.find(key)) is not None:
            stream.channels = reference.channels
        stream.append(Tick(time.time_ns(), listening=False, first=True))
        return stream
