"""The routes that only read."""

import asyncio
from typing import Any

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from monitor.service.feed import Feed
from monitor.service.fleet import Fleet
from monitor.service.metrics import Scrape
from monitor.service.server import reply
from monitor.service.stream import Stream
from monitor.web.views import summary


class Views:
    def __init__(self, feeds: dict[str, Feed], fleet: Fleet) -> None:
        self._feeds, self._fleet = feeds, fleet

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/metrics", self.metrics),
            web.get("/-/healthy", self.ok),
            web.get("/-/ready", self.ok),
            web.get("/api/v1/streams", self.streams),
            web.get("/api/v1/sources", self.sources),
            web.get("/api/v1/workers", self.workers),
            web.get("/api/v1/alerts", self.alerts),
        ]

    async def ok(self, request: web.Request) -> web.Response:
        return web.Response(text="OK\n")

    async def metrics(self, request: web.Request) -> web.Response:
        page = await asyncio.to_thread(generate_latest, Scrape(self._feeds.values(), self._fleet))
        return web.Response(body=page, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def streams(self, request: web.Request) -> web.Response:
        return reply([describe(f, s) for f in self._feeds.values() for s in f.streams.values()])

    async def sources(self, request: web.Request) -> web.Response:
        return reply([_source(feed) for feed in self._feeds.values()])

    async def workers(self, request: web.Request) -> web.Response:
        return reply(self._fleet.workers.describe())

    async def alerts(self, request: web.Request) -> web.Response:
        alerts = self._fleet.alerts.all()
        return reply(await asyncio.to_thread(lambda: [alert.to_json() for alert in alerts]))


def describe(feed: Feed, stream: Stream) -> dict[str, Any]:
    status = feed.status(stream)
    return summary(stream.name, status) | {
        "source": feed.name,
        "labels": stream.labels,
        "worker": stream.seat.worker,
        "backlog": stream.queued_rows + status.waiting,
        "irregular": status.counters | {"duplicate": stream.duplicates},
    }


def _source(feed: Feed) -> dict[str, Any]:
    return {
        "name": feed.name,
        "state": "ended" if feed.ended else "up" if feed.problem is None else "down",
        "reason": feed.problem or "",
        "streams": [stream.name for stream in feed.streams.values()],
        "rejected": feed.malformed_count,
        "left_out": feed.unused,
    }
