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

log = logging.getLogger(__name__)
MAX_BODY = 16 * 2**20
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
async def serve(listener: socket.socket, routes: Iterable[web.RouteDef]) -> AsyncIterator[str]:
    """Answer requests for the length of the block, which is given the server's URL."""
    app = web.Application(middlewares=[_errors_as_json], client_max_size=MAX_BODY)
    app.add_routes(routes)
    runner = web.AppRunner(app, logger=log, access_log=None, shutdown_timeout=GRACE_SECONDS)
    await runner.setup()
    try:
        site = web.SockSite(runner, listener, backlog=1024)
        await site.start()
        yield site.name.rstrip("/")
    finally:
        await runner.cleanup()


def reply(body: Any, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    """Encode a reply. NaN becomes null."""
    return web.Response(
        body=msgspec.json.encode(body),
        status=status,
        content_type="application/json",
        headers={"X-Content-Type-Options": "nosniff"} | (headers or {}),
    )


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except InputError as error:
        return reply({"error": str(error)}, 400)
    except web.HTTPError as error:
        kept = {key: error.headers[key] for key in ("Allow", "Retry-After") if key in error.headers}
        return reply({"error": error.text}, error.status, kept)
