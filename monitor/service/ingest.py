"""The routes that take data: our own, and InfluxDB's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from aiohttp import web

from monitor.errors import InputError, suggest
from monitor.feeds.http import HttpSource
from monitor.feeds.payloads.decoded import Decoded
from monitor.feeds.source import Batch, Intake
from monitor.service.bodies import FORMATS, Bodies, Overloaded, Threads
from monitor.service.config import Block
from monitor.service.references import mismatch
from monitor.service.server import reply
from monitor.service.store import Unwritable
from monitor.stream.rows import Rows

# A reply lists no more rejections than this.
MAX_LISTED = 1000
# InfluxDB 1 and 2 spell the first two differently.
PRECISIONS = {"n": "ns", "ns": "ns", "u": "us", "us": "us", "ms": "ms", "s": "s"}


@dataclass(slots=True)
class Receipt:
    """What became of some batches. Each rejection is (batch, row within it, reason)."""

    accepted: int = 0
    duplicate: int = 0
    rejected: list[tuple[int, int, str]] = field(default_factory=list)


class Inlet(Intake, Protocol):
    """An intake that can answer a sender at once, instead of making it wait."""

    block: Block

    def has_room(self, batches: Sequence[Batch]) -> bool: ...

    def channels_for(self, batch: Batch) -> tuple[str, ...]: ...

    def accept(self, batches: Sequence[Batch]) -> Receipt: ...

    async def commit(self) -> None: ...


class Ingest:
    def __init__(self, feeds: Mapping[str, Inlet]) -> None:
        self._feeds = feeds
        # `feeds` changes at a reload.
        self._bodies: WeakKeyDictionary[Inlet, Bodies] = WeakKeyDictionary()
        # Threads of its own, so that a scrape never queues behind a body.
        self._threads = Threads()

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/api/v1/streams/{name:.+}/rows", self.rows),
            web.post("/write", self.influx_write),
            web.post("/api/v2/write", self.influx_write),
            web.post("/query", self.influx_query),
            web.get("/ping", self.influx_ping),
        ]

    async def rows(self, request: web.Request) -> web.Response:
        feed = self._feed(request.match_info["name"])
        outcome = await self._take(request, feed, FORMATS.get(request.content_type, "json"))
        return reply(outcome, 400 if "error" in outcome else 200)

    async def influx_write(self, request: web.Request) -> web.Response:
        name = request.query.get("bucket") or request.query.get("db") or ""
        # With one place for the data to go, a sender need not be told its name.
        names = self._names()
        feed = self._feed(names[0] if len(names) == 1 else name)
        precision = request.query.get("precision") or None
        if precision and precision not in PRECISIONS:
            raise InputError(f"unknown precision {precision!r}; choose from ns, us, ms, s")
        outcome = await self._take(request, feed, "line", precision and PRECISIONS[precision])
        if "error" in outcome:
            return reply(outcome | {"code": "invalid", "message": outcome["error"]}, 400)
        return web.Response(status=204)

    async def influx_query(self, request: web.Request) -> web.Response:
        """Agree to the CREATE DATABASE with which a client of InfluxDB 1 begins."""
        query = request.query.get("q") or str((await request.post()).get("q"))
        if not query.upper().startswith("CREATE DATABASE"):
            raise InputError("this server takes writes only, and answers no query")
        return reply({"results": [{"statement_id": 0}]})

    async def influx_ping(self, request: web.Request) -> web.Response:
        return web.Response(status=204)

    def _names(self) -> list[str]:
        return [name for name, f in self._feeds.items() if isinstance(f.block.source, HttpSource)]

    def _feed(self, name: str) -> Inlet:
        if name not in self._feeds:
            names = self._names()
            hint = suggest(name, names) if names else "no stream has an http source"
            raise web.HTTPNotFound(text=f"unknown stream {name!r}; {hint}")
        if not isinstance(self._feeds[name].block.source, HttpSource):
            raise web.HTTPConflict(text=f"stream {name!r} takes no posts: its source is not http")
        return self._feeds[name]

    async def _take(
        self, request: web.Request, feed: Inlet, format: str, precision: str | None = None
    ) -> dict[str, Any]:
        if feed not in self._bodies:
            self._bodies[feed] = Bodies(feed, feed.block.source.split_label, self._threads)
        try:
            async with self._bodies[feed].decoded(request, format, precision) as decoded:
                outcome = _accept(feed, decoded)
            # Outside its turn, so that many requests share one commit.
            await feed.commit()
        except Unwritable as error:
            raise web.HTTPServiceUnavailable(
                text=str(error), headers={"Retry-After": "5"}
            ) from None
        except (InputError, web.HTTPBadRequest, web.HTTPRequestEntityTooLarge) as error:
            feed.malformed(getattr(error, "text", str(error)))
            raise
        if outcome is None:
            raise Overloaded
        return outcome


def _accept(feed: Inlet, decoded: Decoded) -> dict[str, Any] | None:
    for name, reason in decoded.left_out.items():
        feed.left_out(name, reason)
    if not feed.has_room(decoded.batches):
        return None
    rejected, batches, records = dict(decoded.rejected), [], []
    for batch, indices in zip(decoded.batches, decoded.records, strict=True):
        known, data = feed.channels_for(batch), batch.data
        if isinstance(data, Rows) and known and set(known).isdisjoint(data.channels):
            rejected |= dict.fromkeys(indices.tolist(), mismatch(data.channels, known))
        else:
            batches.append(batch)
            records.append(indices)
    receipt = feed.accept(batches)
    rejected |= {int(records[batch][row]): reason for batch, row, reason in receipt.rejected}
    listed = [{"index": i, "reason": rejected[i]} for i in sorted(rejected)[:MAX_LISTED]]
    outcome = {"accepted": receipt.accepted, "duplicate": receipt.duplicate, "rejected": listed}
    if rejected:
        reason = rejected[min(rejected)]
        feed.malformed(reason, len(rejected))
        if not receipt.accepted + receipt.duplicate:
            return {"error": f"every row was rejected; the first: {reason}"} | outcome
    return outcome
