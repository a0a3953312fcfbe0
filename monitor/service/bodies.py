"""The body of a request, in any of its formats, as batches."""

import asyncio

from aiohttp import web

from monitor.feeds.payloads.decoded import Decoded
from monitor.feeds.payloads.decoder import Decoder
from monitor.service.config import Block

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


class Bodies:
    """Decodes one block's requests, one at a time and in order of arrival."""

    def __init__(self, block: Block) -> None:
        self._decoder = Decoder(block.read, block.source.split_label)
        self.turn = asyncio.Lock()

    async def decode(self, body: bytes, format: str, precision: str | None) -> Decoded:
        if len(body) < SMALL_BODY and format != "csv":
            return self._decoder.decode(body, format, precision)
        return await asyncio.to_thread(self._decoder.decode, body, format, precision)


async def read_body(request: web.Request) -> bytes:
    """Read a body. The server has undone any compression, and stops at the size limit."""
    try:
        return await request.read()
    except web.HTTPRequestEntityTooLarge as error:
        error.text = f"a body is at most {request.client_max_size >> 20} MiB, uncompressed"
        raise
    except (web.RequestPayloadError, ConnectionError):
        raise web.HTTPBadRequest(text="the body is cut short or wrongly compressed") from None
