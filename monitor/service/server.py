"""The HTTP server itself: its socket, its limits, and its replies in JSON."""

import logging
import os
import socket
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from monitor.errors import InputError
from monitor.service.access import Access
from monitor.service.guard import HEADERS, Guard

log = logging.getLogger(__name__)
# How long an open request may take once the server is stopping.
GRACE_SECONDS = 2


def _is_our_fault(record: logging.LogRecord) -> bool:
    """A broken request has had its 400, and earns no traceback."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError)


log.addFilter(_is_our_fault)


def bind(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        code = getattr(error, "errno", None) or 0
        cause = os.strerror(code) if code > 0 else "no such host"
        raise InputError(f"cannot listen on {host}:{port}: {cause}") from None


@asynccontextmanager
async def serve(
    listener: socket.socket, routes: Iterable[web.RouteDef], access: Access
) -> AsyncIterator[str]:
    """Answer requests for the length of the block, which is given the server's URL."""
    guard = Guard(access)

    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        guard.admit(request)
        return await handler(request)

    app = web.Application(middlewares=[_errors_as_json, guarded])
    app.on_response_prepare.append(_add_headers)
    app.add_routes(routes)
    runner = web.AppRunner(app, logger=log, access_log=None, shutdown_timeout=GRACE_SECONDS)
    await runner.setup()
    try:
        tls = access.tls.context() if access.tls else None
        site = web.SockSite(runner, listener, ssl_context=tls, backlog=1024)
        await site.start()
        yield site.name.rstrip("/")
    finally:
        await runner.cleanup()


def reply(body: Any, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    """Encode a reply. NaN becomes null."""
    content = msgspec.json.encode(body)
    return web.Response(
        body=content, status=status, content_type="application/json", headers=headers
    )


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    for key, value in HEADERS.items():
        response.headers.setdefault(key, value)


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except InputError as error:
        return reply({"error": str(error)}, 400)
    except web.HTTPError as error:
        kept = {key: value for key, value in error.headers.items() if key != "Content-Type"}
        return reply({"error": error.text}, error.status, kept)
