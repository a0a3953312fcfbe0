"""The status page, and the two routes that give it a stream and an incident in full."""

import asyncio

from aiohttp import web
from msgspec import Raw

from monitor.service.api import describe
from monitor.service.feed import Feed
from monitor.service.fleet import Fleet
from monitor.service.guard import HEADERS
from monitor.service.server import reply
from monitor.web.document import document, policy
from monitor.web.report import MOST_INCIDENTS
from monitor.web.views import dependence

_POLICY = "Content-Security-Policy"


class Page:
    def __init__(self, feeds: dict[str, Feed], fleet: Fleet) -> None:
        self._feeds, self._alerts = feeds, fleet.alerts

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/", self.index),
            web.get("/api/v1/streams/{name:[^/]+}", self.stream),
            web.get("/api/v1/alerts/{id:.+}", self.incident),
        ]

    async def index(self, request: web.Request) -> web.Response:
        headers = {_POLICY: f"{policy(live=True)}; {HEADERS[_POLICY]}"}
        return web.Response(text=document(), content_type="text/html", headers=headers)

    async def stream(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        streams = ((feed, s) for feed in self._feeds.values() for s in feed.streams.values())
        feed, stream = next((pair for pair in streams if pair[1].name == name), (None, None))
        if feed is None or stream is None:
            raise web.HTTPNotFound(text=f"there is no stream {name!r}")
        status, record = feed.status(stream), describe(feed, stream)
        alerts = [alert for alert in self._alerts.all() if alert.stream == name]
        record["incidents"] = len(alerts)
        record["alerts"] = [alert.to_json() for alert in alerts[-MOST_INCIDENTS:]]
        record["history"] = await stream.seat.history()
        pairs = status.channels, status.watched_pairs, status.engine
        return reply(record | {"dependence": await asyncio.to_thread(dependence, *pairs)})

    async def incident(self, request: web.Request) -> web.Response:
        wanted = request.match_info["id"]
        for alert in self._alerts.all():
            if alert.id == wanted:
                return reply(alert.to_json() | {"scene": Raw(self._alerts.scene(wanted) or "null")})
        raise web.HTTPNotFound(text="there is no such incident; it may be older than keep_history")
