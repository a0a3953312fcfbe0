"""One stream in the daemon: its ordered log, and the runner that works through it."""

import asyncio
import logging
from collections import deque
from dataclasses import replace
from functools import partial

from monitor.feeds.batches import select
from monitor.service.alerts import Alerts
from monitor.service.workers import Workers
from monitor.stream.log import Data, Entry, FitFailed
from monitor.stream.outputs import FitRequest, Outputs, StreamStatus
from monitor.stream.repeats import Repeats
from monitor.stream.runner import Runner
from monitor.stream.settings import StreamSettings

log = logging.getLogger(__name__)

# Work is weighed in values. An entry's own overhead, in memory and time, is worth about this many.
ENTRY_WEIGHT = 64
# The most that the scoring thread takes from one stream before it turns to the next.
SLICE_WEIGHT = 32_768
# A stream that has caught up rests this long, so that a trickle is scored in batches.
REST_SECONDS = 0.02


class Stream:
    """Lives on the event loop. Only `_step` runs elsewhere, and it alone touches the runner."""

    def __init__(
        self,
        name: str,
        labels: dict[str, str],
        settings: StreamSettings,
        workers: Workers,
        alerts: Alerts,
    ) -> None:
        self.name, self.labels = name, labels
        self.repeats = Repeats()
        self.duplicates = 0
        # The reference's channels, once they are known.
        self.channels: tuple[str, ...] = ()
        # When it last had data, by the wall clock.
        self.heard = 0
        self.queued_rows = 0
        self._workers, self._alerts = workers, alerts
        self._runner = Runner(name, settings)
        self.status: StreamStatus = self._runner.status()
        self._log: deque[Entry] = deque()
        self._weight = 0
        self._appended = asyncio.Event()
        self._fit: asyncio.Task[None] | None = None
        self._task = asyncio.create_task(self._work())

    @property
    def backlog(self) -> int:
        """The weight of all that is accepted but not yet scored."""
        return self._weight + self._waiting

    @property
    def busy(self) -> bool:
        return self.backlog > 0 and not self.broken

    @property
    def broken(self) -> bool:
        """Whether its runner has crashed, so that it can take nothing more."""
        return self._task.done()

    def append(self, entry: Entry) -> None:
        """Add to the log. All input to the stream comes through here, in order."""
        if self.broken:
            return
        for part in _parts(entry):
            self._log.append(part)
            self._weight += _weigh(part)
            self.queued_rows += _count(part)
        self._appended.set()

    def close(self) -> None:
        self._task.cancel()
        if self._fit:
            self._fit.cancel()

    @property
    def _waiting(self) -> int:
        return self.status.waiting * len(self.status.channels)

    @property
    def _saturated(self) -> bool:
        """The runner scores at one go all that waited for its fit, so it is given only a slice."""
        return self._fit is not None and self._waiting >= SLICE_WEIGHT

    async def _work(self) -> None:
        try:
            while await self._appended.wait():
                if self._log and not self._saturated:
                    await self._advance()
                if not self._log or self._saturated:
                    self._appended.clear()
                    await asyncio.sleep(REST_SECONDS)
        except Exception as error:
            log.exception("%s: scoring failed, with %d rows waiting", self.name, self.queued_rows)
            reason = f"internal error: {error!r}"
            self.status = replace(self.status, state="failed", reason=reason, engine=None)

    async def _advance(self) -> None:
        entries, weight = [], 0
        while self._log and weight < SLICE_WEIGHT:
            entries.append(self._log.popleft())
            weight += _weigh(entries[-1])
        outputs, status = await self._workers.score(partial(self._step, entries))
        self._weight -= weight
        self.queued_rows -= sum(map(_count, entries))
        self._publish(outputs, status)

    def _step(self, entries: list[Entry]) -> tuple[Outputs, StreamStatus]:
        return self._runner.step(entries), self._runner.status()

    def _publish(self, outputs: Outputs, status: StreamStatus) -> None:
        before, self.status = self.status, status
        for notice in outputs.notices:
            log.info("%s: %s", self.name, notice)
        if status.state != before.state or int(status.progress * 4) > int(before.progress * 4):
            log.info("%s: %s", self.name, ": ".join(filter(None, [status.state, status.reason])))
        for alert in outputs.alerts:
            self._alerts.record(alert)
        if outputs.fit:
            self.channels = outputs.fit.channels
            self._fit = asyncio.create_task(self._learn(outputs.fit))

    async def _learn(self, request: FitRequest) -> None:
        try:
            outcome = await self._workers.fit(request)
        except Exception as error:
            log.exception("%s: the fit failed", self.name)
            outcome = FitFailed(request.version, f"internal error: {error!r}")
        # Rows wait for the fit wherever its outcome falls among them, so it may go first.
        self._log.appendleft(outcome)
        self._weight += _weigh(outcome)
        self._fit = None
        self._appended.set()


def _weigh(entry: Entry) -> int:
    return ENTRY_WEIGHT + (entry.batch.values.size if isinstance(entry, Data) else 0)


def _count(entry: Entry) -> int:
    return len(entry.batch) if isinstance(entry, Data) else 0


def _parts(entry: Entry) -> list[Entry]:
    """Cut a large batch into entries of at most one slice."""
    if not isinstance(entry, Data) or _weigh(entry) <= SLICE_WEIGHT:
        return [entry]
    batch = entry.batch
    size = max(1, SLICE_WEIGHT // batch.values[0].size)
    cuts = (slice(start, start + size) for start in range(0, len(batch), size))
    return [replace(entry, batch=select(batch, cut)) for cut in cuts]
