"""The routes that change a stream's reference, and that pause it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

import msgspec
import numpy as np
from aiohttp import web

from monitor.engine.archive import Normal
from monitor.engine.packing import unpack
from monitor.engine.settings import MIN_REFERENCE_ROWS
from monitor.errors import InputError, suggest
from monitor.service.fleet import Fleet
from monitor.service.history import Stretch, pick
from monitor.service.scorer import adapted, converted
from monitor.service.server import reply
from monitor.service.store import Unwritable
from monitor.service.stream import Stream
from monitor.stream.block import Block, Pile
from monitor.stream.durations import SECOND, format_time, parse_duration, parse_ranges
from monitor.stream.log import Adopt, Command, Pause, Relearn, Save
from monitor.stream.upkeep import extended

T = TypeVar("T")
# Rows before its onset show how a mode begins, or else each return to it would raise an alert.
LEAD_IN = 32


class _Body(msgspec.Struct, forbid_unknown_fields=True):
    pass


class _Accept(_Body, rename={"start": "from", "end": "to"}):
    incident: str | None = None
    start: str | None = None
    end: str | None = None


class _Relearn(_Body):
    length: int | str | None = None


class _Rollback(_Body):
    version: int | None = None


class _Pause(_Body):
    duration: str


class Upkeep:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/v1/streams/{name:.+}/versions", self.versions),
            self._route("accept", _Accept, self.accept),
            self._route("relearn", _Relearn, self.relearn),
            self._route("rollback", _Rollback, self.rollback),
            self._route("pause", _Pause, self.pause),
            self._route("resume", _Body, self.resume),
        ]

    async def versions(self, request: web.Request) -> web.Response:
        stream = self._stream(request)
        await self._fleet.store.save()
        latest = stream.status.version
        return reply(
            [
                {"version": n, "at": format_time(at), "why": why, "rows": rows}
                | {"current": n == latest}
                for n, at, why, rows in stream.journal.versions(latest)
            ]
        )

    async def accept(self, stream: Stream, body: _Accept) -> str:
        what, wanted = self._choice(stream, body)
        await _obey(stream, Save())
        version = stream.status.version
        normal = await _load(stream, version)
        current = partial(converted, recipe=stream.recipe)
        rows = await asyncio.to_thread(pick, stream.journal.stretches(), wanted, current)
        if rows is None:
            why = "only the latest scored ones are, and none from before `interval` was removed"
            raise InputError(f"no rows of {what} are kept: {why}")
        if not (rows := _unseen(rows, normal)):
            raise web.HTTPConflict(text=f"the rows of {what} are accepted already")
        normal = await asyncio.to_thread(extended, normal, rows)
        why = f"accepted {len(rows):,} rows of {what}"
        await _obey(stream, Adopt(normal, version, why, body.incident or ""))
        return f"Version {version + 1}: {why}."

    async def relearn(self, stream: Stream, body: _Relearn) -> str:
        if isinstance(body.length, str):
            parse_duration(body.length)
        elif body.length is not None and body.length < MIN_REFERENCE_ROWS:
            raise InputError(f"a reference needs at least {MIN_REFERENCE_ROWS} rows")
        await _obey(stream, Relearn(body.length))
        meanwhile = " The old reference stays in force until then." * bool(stream.status.report)
        return f"Learning anew from the next rows.{meanwhile}"

    async def rollback(self, stream: Stream, body: _Rollback) -> str:
        await _obey(stream, Save())
        version = stream.status.version
        if version == 1 and body.version is None:
            raise web.HTTPConflict(text=f"{stream.name!r} has no earlier version to go back to")
        target = version - 1 if body.version is None else body.version
        normal, why = await _load(stream, target), f"rolled back to version {target}"
        await _obey(stream, Adopt(normal, version, why, ends_relearning=True))
        return f"Version {version + 1}: {why}."

    async def pause(self, stream: Stream, body: _Pause) -> str:
        if not (length := parse_duration(body.duration)):
            raise InputError("a pause must be longer than zero")
        now = time.time_ns()
        await _obey(stream, Pause(now, now + length))
        return f"Paused until {format_time((now + length) // SECOND * SECOND)}."

    async def resume(self, stream: Stream, body: _Body) -> str:
        await _obey(stream, Pause(0, 0))
        return "No maintenance pause is in force now."

    def _route(
        self, action: str, kind: type[T], act: Callable[[Stream, T], Awaitable[str]]
    ) -> web.RouteDef:
        async def handle(request: web.Request) -> web.Response:
            try:
                body = msgspec.json.decode(await request.read() or b"{}", type=kind)
            except ValueError as error:
                raise InputError(f"cannot read the request: {error}") from None
            stream = self._stream(request)
            async with stream.upkeep:
                return reply({"message": await act(stream, body)})

        return web.post(f"/api/v1/streams/{{name:.+}}/{action}", handle)

    def _stream(self, request: web.Request) -> Stream:
        name, streams = request.match_info["name"], self._fleet.streams
        if name not in streams:
            hint = suggest(name, streams) if streams else "there are none yet"
            raise web.HTTPNotFound(text=f"unknown stream {name!r}; {hint}")
        return streams[name]

    def _choice(self, stream: Stream, body: _Accept) -> tuple[str, Callable[[Stretch], np.ndarray]]:
        """Return what is to be accepted, in words and as a test of stored rows."""
        if body.start and body.end and not body.incident:
            ((start, end),) = parse_ranges([(body.start, body.end)], stream.recipe.read.timezone)
            what = f"{format_time(start)} to {format_time(end)}"
            return what, lambda each: _between(each.rows.times, start, end)
        if body.start or body.end or not body.incident:
            raise InputError("give either an `incident`, or the times `from` and `to`")
        alert = next((a for a in self._fleet.alerts.all() if a.id == body.incident), None)
        if alert is None or alert.stream != stream.name:
            raise web.HTTPNotFound(text=f"{stream.name!r} has no incident {body.incident!r}")
        if alert.kind == "stale":
            raise InputError("a silence has no rows to accept; pause the stream instead")
        first, end = alert.onset_row - LEAD_IN, alert.end_row or 2**62
        return f"incident {alert.id}", lambda each: _between(each.numbers, first, end)


def _between(places: np.ndarray | None, start: int, end: int) -> np.ndarray:
    if places is None:
        raise InputError("these rows have no times: name an incident instead")
    return (start <= places) & (places < end)


def _unseen(rows: Block, normal: Normal) -> Block:
    """Leave out the rows that were accepted before."""
    if rows.times is None or normal.times is None or normal.vouched is None:
        return rows
    pile = Pile()
    pile.add_some(rows, ~np.isin(rows.times, normal.times[normal.vouched]))
    return pile.take()


async def _load(stream: Stream, version: int) -> Normal:
    known = [number for number, *_ in stream.journal.versions(stream.status.version)]
    if not known:
        raise web.HTTPConflict(text=f"{stream.name!r} has no reference yet")
    if version not in known or not (body := stream.journal.reference(version)):
        listed = ", ".join(map(str, known))
        raise InputError(f"{stream.name!r} has no version {version}; it has {listed}")
    normal = await asyncio.to_thread(unpack, body, Normal)
    if found := await asyncio.to_thread(adapted, normal, stream.recipe):
        return found
    text = f"version {version} is on a grid: first set `interval`, which was {normal.interval}"
    raise web.HTTPConflict(text=text)


async def _obey(stream: Stream, command: Command) -> None:
    """Return once the command's effect is on disk."""
    try:
        await stream.journal.store.commit()
        if refusal := await stream.obey(command):
            raise web.HTTPConflict(text=f"{stream.name!r}: {refusal}")
        await stream.journal.store.commit()
    except Unwritable as error:
        raise web.HTTPServiceUnavailable(text=str(error)) from None
