"""The body of a request, in any of its formats, as batches."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web

from monitor.feeds.payloads.decoded import Decoded
from monitor.feeds.payloads.decoder import MAX_MESSAGE, Decoder
from monitor.feeds.source import Intake

# Any other type is taken for JSON: `curl -d` calls whatever it sends a form.
FORMATS = {
    "text/csv": "csv",
    "text/tab-separated-values": "csv",
    "application/csv": "csv",
    "application/jsonl": "jsonl",
    "application/x-ndjson": "jsonl",
    "application/ndjson": "jsonl",
    "application/x-jsonlines": "jsonl",
}
# Decoding a body smaller than this takes less time than handing it to a thread.
SMALL_BODY = 4096
# The bytes of one block's requests that may be held at once, those half received too.
MAX_WAITING = 4 * MAX_MESSAGE
READ_SECONDS = 60
LONGEST_REST_SECONDS = 0.25


class Overloaded(web.HTTPTooManyRequests):
    def __init__(self) -> None:
        text = "the monitor is behind and took none of these rows; send them again"
        super().__init__(text=text, headers={"Retry-After": "1"})


class Threads:
    """Two threads that decode. The one that was used last has warm caches, and so comes first."""

    def __init__(self) -> None:
        self._idle: asyncio.LifoQueue[ThreadPoolExecutor] = asyncio.LifoQueue()
        for _ in range(2):
            self._idle.put_nowait(ThreadPoolExecutor(1, "decoder"))

    async def run(self, decode: Callable[[], Decoded]) -> Decoded:
        thread = await self._idle.get()
        try:
            return await asyncio.wrap_future(thread.submit(decode))
        finally:
            self._idle.put_nowait(thread)


class Bodies:
    """Reads one block's requests, and decodes them one at a time, in order of arrival."""

    def __init__(self, intake: Intake, split: str | None, threads: Threads) -> None:
        self._decoder, self._threads = Decoder(intake.options, split), threads
        self._turn = asyncio.Lock()
        self._waiting = 0
        self._rest_until = 0.0

    @asynccontextmanager
    async def decoded(
        self, request: web.Request, format: str, precision: str | None
    ) -> AsyncIterator[Decoded]:
        """Give a request's batches. The next request waits until the block ends."""
        chunks: list[bytes] = []
        try:
            await self._read(request, chunks)
            async with self._turn:
                body, start = b"".join(chunks), time.monotonic()
                decode = partial(self._decoder.decode, body, format, precision)
                if len(body) < SMALL_BODY and format != "csv":
                    yield decode()
                    return
                if start < self._rest_until:
                    raise Overloaded
                try:
                    yield await self._threads.run(decode)
                except Overloaded:
                    # Decoding only to refuse takes time from the scoring that would make room.
                    now = time.monotonic()
                    self._rest_until = now + min(4 * (now - start), LONGEST_REST_SECONDS)
                    raise
        finally:
            self._waiting -= sum(map(len, chunks))

    async def _read(self, request: web.Request, chunks: list[bytes]) -> None:
        """Read a body into `chunks`. The server undoes any compression as it goes."""
        size = 0
        try:
            async with asyncio.timeout(READ_SECONDS):
                async for chunk in request.content.iter_any():
                    size += len(chunk)
                    if size > MAX_MESSAGE:
                        text = f"a body is at most {MAX_MESSAGE >> 20} MiB, uncompressed"
                        raise web.HTTPRequestEntityTooLarge(MAX_MESSAGE, size, text=text)
                    if self._waiting + len(chunk) > MAX_WAITING:
                        raise Overloaded
                    self._waiting += len(chunk)
                    chunks.append(chunk)
        except TimeoutError:
            raise web.HTTPRequestTimeout(text=f"a body must arrive in {READ_SECONDS} s") from None
        except (web.RequestPayloadError, ConnectionError):
            raise web.HTTPBadRequest(text="the body is cut short or wrongly compressed") from None
