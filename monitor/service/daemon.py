"""Starting and stopping the whole."""

import asyncio
import logging
import signal
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from monitor.service.api import Views
from monitor.service.config import Config
from monitor.service.feed import Feed
from monitor.service.fleet import Fleet
from monitor.service.ingest import Ingest
from monitor.service.references import read_references
from monitor.service.server import bind, serve

log = logging.getLogger(__name__)
TICK_SECONDS = 1
# How long accepted rows may take to be scored at shutdown.
DRAIN_SECONDS = 20


@dataclass(frozen=True, slots=True)
class Daemon:
    url: str
    fleet: Fleet
    # Set by SIGTERM and Ctrl-C.
    stopping: asyncio.Event


@asynccontextmanager
async def serving(config: Config) -> AsyncIterator[Daemon]:
    """Run the daemon for the length of the block."""
    # The loop gives up the interpreter at every system call, and must get it back from the scorer.
    sys.setswitchinterval(0.0005)
    with bind(*config.listen) as listener:
        references = {name: read_references(block) for name, block in config.streams.items()}
        for name, reference in references.items():
            for line in reference.summary:
                log.info("%s: reference: %s", name, line)
        fleet, stopping = Fleet(config.streams), _on_signals()
        feeds = {name: Feed(b, references[name], fleet) for name, b in config.streams.items()}
        tasks = [asyncio.create_task(feed.run()) for feed in feeds.values()]
        tasks.append(asyncio.create_task(_tick(feeds)))
        try:
            async with serve(
                listener, Ingest(feeds).routes() + Views(feeds, fleet).routes()
            ) as url:
                log.info("listening on %s", url)
                yield Daemon(url, fleet, stopping)
        finally:
            stopping.clear()
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=DRAIN_SECONDS)
            await _drain(fleet, stopping)
            fleet.close()
            log.info("stopped")


def _on_signals() -> asyncio.Event:
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    return stopping


async def _tick(feeds: dict[str, Feed]) -> None:
    while True:
        await asyncio.sleep(TICK_SECONDS)
        for feed in feeds.values():
            feed.tick(time.time_ns())


async def _drain(fleet: Fleet, hurry: asyncio.Event) -> None:
    """Score what was acknowledged, so that an alert in it is still logged, until a signal."""
    deadline = time.monotonic() + DRAIN_SECONDS
    while any(stream.busy for stream in fleet.streams.values()):
        if hurry.is_set() or time.monotonic() > deadline:
            break
        await asyncio.sleep(0.02)
    for stream in fleet.streams.values():
        if unscored := stream.queued_rows + stream.status.waiting:
            log.warning("%s: stopping with %d rows not scored", stream.name, unscored)
