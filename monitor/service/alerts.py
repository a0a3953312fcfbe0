"""Every alert passes through here: to the log, the history and each destination's queue."""

import asyncio
import logging
import time
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from monitor.engine.packing import pack, unpack
from monitor.service.store import Store
from monitor.stream.outputs import Alert, Notice

log = logging.getLogger(__name__)
MAX_RESOLVED = 10_000
MAX_QUEUED = 10_000


class Alerts:
    """The alerts that are firing, and the latest that have resolved."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._outboxes: dict[str, Outbox] = {}
        self._named: list[str] = []
        stored = [unpack(body, Notice) for (body,) in store.read("SELECT notice FROM alert")]
        stored.sort(key=lambda notice: notice.at)
        self._firing = {n.alert.id: n for n in stored if n.alert.state == "firing"}
        self._resolved = {n.alert.id: n for n in stored if n.alert.state == "resolved"}

    def outboxes(self, names: Iterable[str]) -> dict[str, "Outbox"]:
        """Name the destinations from now on. The queue of one that is left out stays on disk."""
        self._named = list(names)
        for name in self._named:
            if name not in self._outboxes:
                self._outboxes[name] = Outbox(name, self._store, self)
        return {name: self._outboxes[name] for name in self._named}

    def record(self, alert: Alert, labels: dict[str, str]) -> None:
        """Announce an alert. It resolves under the labels that it fired with."""
        now = time.time_ns()
        if alert.state == "firing":
            notice = self._firing[alert.id] = Notice(alert, labels, now, now)
            log.warning("%s: %s alert FIRING: %s", alert.stream, alert.kind, alert.summary)
        elif fired := self._firing.pop(alert.id, None):
            notice = self._resolved[alert.id] = replace(fired, alert=alert, at=now)
            log.info("%s: %s alert resolved", alert.stream, alert.kind)
        else:
            return
        self._store.write(
            "INSERT INTO alert (id, notice) VALUES (?, ?)"
            " ON CONFLICT (id) DO UPDATE SET notice = excluded.notice",
            alert.id,
            pack(notice),
        )
        for name in self._named:
            self._outboxes[name].put(notice)

    def resolve(self, alert: Alert, now: int) -> None:
        self.record(replace(alert, state="resolved", ended_at=now), {})

    def forget(self, before: int) -> None:
        """Drop the alerts that resolved before this time, and the oldest of too many."""
        while oldest := next(iter(self._resolved.values()), None):
            if oldest.at >= before and len(self._resolved) <= MAX_RESOLVED:
                break
            del self._resolved[oldest.alert.id]
            self._store.write("DELETE FROM alert WHERE id = ?", oldest.alert.id)

    def save_scene(self, alert_id: str, scene: bytes) -> None:
        """Keep, for as long as the alert, what the page plots of it."""
        self._store.write("UPDATE alert SET evidence = ? WHERE id = ?", scene, alert_id)

    def scene(self, alert_id: str) -> bytes | None:
        found = self._store.read("SELECT evidence FROM alert WHERE id = ?", alert_id)
        return found[0][0] if found else None

    def firing(self) -> list[Notice]:
        return list(self._firing.values())

    def all(self) -> list[Alert]:
        """List the resolved ones, oldest first, and then those still firing."""
        return [notice.alert for notice in (*self._resolved.values(), *self._firing.values())]


class Outbox:
    """What one destination has yet to be told, oldest first."""

    def __init__(self, name: str, store: Store, alerts: Alerts) -> None:
        self.dropped = 0
        self.firing = alerts.firing
        self._name, self._store = name, store
        rows = store.read("SELECT number, notice FROM outbox WHERE destination=? ORDER BY 1", name)
        self._queue: dict[int, Notice] = {number: unpack(body, Notice) for number, body in rows}
        self._last = max(self._queue, default=0)
        self._added = asyncio.Event()

    def __len__(self) -> int:
        return len(self._queue)

    def put(self, notice: Notice) -> None:
        if len(self._queue) >= MAX_QUEUED:
            self._remove(next(iter(self._queue)))
            self.dropped += 1
            if self.dropped % MAX_QUEUED == 1:
                log.error("destination %s: its queue is full, so the oldest are lost", self._name)
        self._last += 1
        self._queue[self._last] = notice
        self._store.write("INSERT INTO outbox VALUES (?,?,?)", self._name, self._last, pack(notice))
        self._added.set()

    async def take(self, limit: int) -> list[Notice]:
        """Wait for notices. They stay in the queue until they are `done`."""
        while not self._queue:
            self._added.clear()
            await self._added.wait()
        notices = list(islice(self._queue.values(), limit))
        # A full disk must not keep an alert from people.
        await self._store.save()
        return notices

    def done(self, notices: list[Notice]) -> None:
        sent = set(map(id, notices))
        for number, notice in list(islice(self._queue.items(), len(notices))):
            if id(notice) in sent:
                self._remove(number)

    def _remove(self, number: int) -> None:
        del self._queue[number]
        self._store.write("DELETE FROM outbox WHERE destination=? AND number=?", self._name, number)
