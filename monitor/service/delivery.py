"""Empties each destination's outbox, so that a dead destination holds up only its own."""

import asyncio
import logging
import math
import time
from collections.abc import Iterator
from contextlib import suppress

from monitor.service.alerts import Alerts, Outbox
from monitor.service.config import Config
from monitor.sinks.sink import Memory, Sink, all_peers, attempt

log = logging.getLogger(__name__)
LONGEST_PAUSE_SECONDS = 60
# How long working destinations get to finish at shutdown. The rest waits for the next start.
DRAIN_SECONDS = 3

HELP = {
    "destination_up": "0 if the latest attempt to send to a destination failed.",
    "notifications_queued": "Notifications that wait for a destination.",
    "notifications_sent_total": "Notifications that a destination has accepted.",
    "notifications_failed_total": "Attempts to send that failed, and will be repeated.",
    "notifications_dropped_total": "Notifications lost because a destination's queue was full.",
}


class Courier:
    """Serves one destination. A notification leaves the outbox only once it has been accepted."""

    def __init__(self, name: str, sink: Sink, box: Outbox, link: str | None) -> None:
        self.name, self.sink, self.box, self.link = name, sink, box, link
        self.problem: str | None = None
        self.sent = self.failed = 0
        self._memory: Memory = {}
        self.task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        pause = 1.0
        while True:
            if await self._send():
                pause = 1.0
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.box.take(1), self.sink.resend_seconds)
            else:
                await asyncio.sleep(pause)
                pause = min(2 * pause, LONGEST_PAUSE_SECONDS, self.sink.resend_seconds or math.inf)

    async def _send(self) -> bool:
        wait = len(self.box) or not self.sink.resend_seconds
        news = await self.box.take(self.sink.batch) if wait else []
        sink, memory = self.sink, dict(self._memory)
        problem = await attempt(sink, sink.compose(news, self.box.firing(), memory, self.link))
        if problem and problem != self.problem:
            log.warning("destination %s: %s; will keep trying", self.name, problem)
        elif self.problem and not problem:
            log.info("destination %s: working again", self.name)
        self.problem = problem
        if problem:
            self.failed += 1
            return False
        self._memory = memory
        self.sent += len(news)
        self.box.done(news)
        return True


class Delivery:
    def __init__(self, alerts: Alerts) -> None:
        self._alerts = alerts
        self._couriers: dict[str, Courier] = {}

    def configure(self, config: Config) -> None:
        """Follow a configuration. A send under way is not interrupted, so none is repeated."""
        sinks = all_peers(config.destinations)
        for name, courier in list(self._couriers.items()):
            if type(sinks.get(name)) is type(courier.sink):
                courier.sink, courier.link = sinks[name], config.access.external_url
            else:
                self._couriers.pop(name).task.cancel()
        for name, box in self._alerts.outboxes(list(sinks)).items():
            if name not in self._couriers:
                self._couriers[name] = Courier(name, sinks[name], box, config.access.external_url)

    def samples(self) -> Iterator[tuple[str, dict[str, str], float]]:
        for name, c in self._couriers.items():
            values = (c.problem is None, len(c.box), c.sent, c.failed, c.box.dropped)
            for metric, value in zip(HELP, values, strict=True):
                yield metric, {"destination": name}, value

    async def close(self) -> None:
        deadline, couriers = time.monotonic() + DRAIN_SECONDS, self._couriers.values()
        while time.monotonic() < deadline and any(len(c.box) and not c.problem for c in couriers):
            await asyncio.sleep(0.02)
        for courier in couriers:
            courier.task.cancel()
        await asyncio.gather(*(courier.task for courier in couriers), return_exceptions=True)
