"""Alertmanager, which forgets its alerts when it restarts, and so is told of them again."""

from __future__ import annotations

import time
from datetime import timedelta
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import msgspec

from monitor.credentials import parse_url
from monitor.errors import InputError
from monitor.sinks.http import HttpSink
from monitor.sinks.sink import Memory, Message, Sink, describe
from monitor.stream.durations import SECOND, format_time

if TYPE_CHECKING:
    from monitor.stream.outputs import Notice

# In intervals of `resend`: when a firing alert expires, and how long a resolution is repeated.
EXPIRY = 4
REPEATS = 5


class _Incident(NamedTuple):
    notice: Notice
    # The earliest that it may end.
    hold: int
    end: int | None = None


class AlertmanagerSink(HttpSink, frozen=True, kw_only=True):
    urls: tuple[str, ...]
    resend: timedelta = timedelta(minutes=1)

    batch: ClassVar[int] = 500

    def __post_init__(self) -> None:
        if not self.urls:
            raise InputError("urls needs the address of each Alertmanager")
        if self.resend < timedelta(seconds=1):
            raise InputError("resend must be at least 1s")
        for url in self.urls:
            parse_url(url, "http", "https", self.tls)

    @property
    def resend_seconds(self) -> float:
        return self.resend.total_seconds()

    def peers(self, name: str) -> dict[str, Sink]:
        return {f"{name} {url}": msgspec.structs.replace(self, urls=(url,)) for url in self.urls}

    def compose(
        self, news: list[Notice], firing: list[Notice], memory: Memory, link: str | None
    ) -> list[Message]:
        """`memory` holds, by id, each incident that is still to be repeated."""
        now, interval = time.time_ns(), int(self.resend_seconds * SECOND)
        for notice in news + firing:
            # Alertmanager tells nobody of an alert that ends within its group_wait. So a short
            # incident, or one that came and went during an outage, fires for one interval.
            hold = now + interval if notice.alert.state == "firing" else now
            memory.setdefault(notice.alert.id, _Incident(notice, hold))
        open_ids, shown = {notice.alert.id for notice in firing}, []
        for key, (notice, hold, end) in list(memory.items()):
            if key not in open_ids and end is None:
                memory[key] = _Incident(notice, hold, end := max(now, hold))
            if end and now > end + REPEATS * interval:
                del memory[key]
            shown.append((end or now + EXPIRY * interval, notice))
        # Labels are the identity: of incidents that share them, the last to end speaks for all.
        shown.sort(key=lambda pair: pair[0])
        alerts = (_convert(notice, end, link) for end, notice in shown)
        return list({frozenset(alert["labels"].items()): alert for alert in alerts}.values())

    async def send(self, messages: list[Message]) -> None:
        await self.post(f"{self.urls[0].rstrip('/')}/api/v2/alerts", messages)


def _convert(notice: Notice, end: int, link: str | None) -> Message:
    alert = describe(notice, link)
    annotations = {key: alert[key] for key in ("id", "summary", "started_at")} | {
        "channels": ", ".join(alert["channels"]),
        "pairs": ", ".join(" ~ ".join(pair) for pair in alert["pairs"]),
        "score": alert["score"] and f"{alert['score']:.3g}",
    }
    return {
        "labels": alert["labels"],
        "annotations": {key: text for key, text in annotations.items() if text},
        "generatorURL": alert["url"] or "",
        # A start after the end, as when the clock is set back, would be refused for ever.
        "startsAt": format_time(min(notice.fired_at, end)),
        "endsAt": format_time(end),
    }
