"""Alertmanager, which forgets its alerts when it restarts, and so is told of them again."""

import time
from datetime import timedelta
from typing import Any, ClassVar

import msgspec

from monitor.credentials import parse_url
from monitor.errors import InputError
from monitor.sinks.http import HttpSink
from monitor.sinks.sink import Notification, Sink
from monitor.stream.durations import SECOND, format_time

# In intervals of `resend`: when a firing alert expires, and how long a resolution is repeated.
EXPIRY = 4
REPEATS = 5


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

    async def send(self, news: list[Notification], memory: dict[str, Any]) -> None:
        """`memory` holds, by id, each alert that is still to be repeated, and when it ends."""
        now, interval = time.time_ns(), int(self.resend_seconds * SECOND)
        for alert in news:
            entry = memory.get(alert["id"]) or {"alert": _convert(alert), "start": now}
            # Alertmanager tells nobody of an alert that ends within its group_wait. So a short
            # incident, or one that came and went during an outage, fires for one interval.
            end = None if alert["state"] == "firing" else max(now, entry["start"] + interval)
            memory[alert["id"]] = entry | {"end": end}
        # Labels are the identity, so the end of one incident must not close another.
        latest = {}
        for entry in sorted(memory.values(), key=lambda e: (not e["end"], e["end"], e["start"])):
            times = {"startsAt": entry["start"], "endsAt": entry["end"] or now + EXPIRY * interval}
            identity = frozenset(entry["alert"]["labels"].items())
            latest[identity] = entry["alert"] | {k: format_time(t) for k, t in times.items()}
        await self.post(f"{self.urls[0].rstrip('/')}/api/v2/alerts", list(latest.values()))
        for key, entry in list(memory.items()):
            if entry["end"] and now > entry["end"] + REPEATS * interval:
                del memory[key]


def _convert(alert: Notification) -> dict[str, Any]:
    annotations = {key: alert[key] for key in ("id", "summary", "started_at")} | {
        "channels": ", ".join(alert["channels"]),
        "pairs": ", ".join(" ~ ".join(pair) for pair in alert["pairs"]),
        "score": alert["score"] and f"{alert['score']:.3g}",
    }
    return {
        "labels": alert["labels"],
        "annotations": {key: text for key, text in annotations.items() if text},
        "generatorURL": alert["url"] or "",
    }
