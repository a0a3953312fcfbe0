"""Starting, reloading and stopping the whole."""

import asyncio
import logging
import signal
import sys
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from monitor.errors import InputError
from monitor.feeds.stdin import StdinSource
from monitor.service.api import Views
from monitor.service.config import Config, load
from monitor.service.feed import Feed
from monitor.service.fleet import Fleet
from monitor.service.ingest import Ingest
from monitor.service.page import Page
from monitor.service.references import References, read_references
from monitor.service.server import bind, serve
from monitor.service.store import Store
from monitor.service.upkeep import Upkeep
from monitor.service.workers import Workers
from monitor.stream.durations import SECOND

log = logging.getLogger(__name__)
TICK_SECONDS, HOUSEKEEPING_SECONDS = 1, 60
# How long accepted rows may take to be scored at shutdown. The rest waits for the next start.
DRAIN_SECONDS = 20


class Daemon:
    def __init__(self, config: Config, store: Store, workers: Workers | None) -> None:
        self.url, self.config, self.fleet = "", config, Fleet(store, workers)
        self.feeds: dict[str, Feed] = {}
        # Set by SIGTERM and Ctrl-C, and by SIGHUP.
        self.stopping, self.hangup = asyncio.Event(), asyncio.Event()

    def configure(self, config: Config, references: dict[str, References]) -> None:
        """Start the blocks that are not running."""
        self.config, fleet = config, self.fleet
        fleet.blocks = set(config.streams)
        fleet.delivery.configure(config)
        for name, block in config.streams.items():
            if name not in self.feeds or self.feeds[name].closed:
                for line in references[name].summary:
                    log.info("%s: reference: %s", name, line)
                self.feeds[name] = Feed(block, references[name], fleet)
        for name in self.feeds.keys() - config.streams.keys():
            del self.feeds[name]
        fleet.retire_others(
            (stream.journal.id for stream in fleet.streams.values()), time.time_ns()
        )

    async def keep_time(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            for feed in self.feeds.values():
                feed.tick(time.time_ns())

    async def keep_house(self) -> None:
        while True:
            if not self.fleet.store.problem:
                kept = int(self.config.keep_history.total_seconds()) * SECOND
                self.fleet.forget(time.time_ns() - kept)
            await asyncio.sleep(HOUSEKEEPING_SECONDS)

    async def follow_hangups(self) -> None:
        while await self.hangup.wait() and self.config.path:
            self.hangup.clear()
            try:
                await self._reload(self.config.path)
            except Exception as error:
                self.fleet.reloaded = False
                unforeseen = not isinstance(error, InputError | OSError)
                log.error("not reloaded: %s", error, exc_info=unforeseen)

    async def drain(self) -> None:
        """Score what was acknowledged, so that an alert in it goes out now, until a signal."""
        self.stopping.clear()
        await asyncio.gather(*(feed.hush() for feed in self.feeds.values()))
        deadline = time.monotonic() + DRAIN_SECONDS
        while any(stream.busy for stream in self.fleet.streams.values()):
            if self.stopping.is_set() or time.monotonic() > deadline:
                break
            await asyncio.sleep(0.02)
        await asyncio.gather(*(feed.close() for feed in self.feeds.values()))

    async def _reload(self, path: Path) -> None:
        config = await asyncio.to_thread(load, path)
        references = await asyncio.to_thread(_references, config)
        fixed = {"listen": "listen", "state_dir": "state_dir", "access": "who may connect"}
        for key, words in fixed.items():
            if getattr(config, key) != getattr(self.config, key):
                raise InputError(f"a change of {words} needs a restart")
        changed = [f for f in self.feeds.values() if not _is_current(f, config, references)]
        for feed in changed:
            if isinstance(feed.block.source, StdinSource):
                raise InputError(f"{feed.name} reads standard input, so a change needs a restart")
        await self.fleet.store.commit()
        await asyncio.gather(*(feed.close() for feed in changed))
        await self.fleet.store.settle()
        with self.fleet.store.reading():
            self.configure(config, references)
        self.fleet.reloaded = True
        log.info("reloaded %s", path)


@asynccontextmanager
async def serving(config: Config, workers: Workers | None = None) -> AsyncIterator[Daemon]:
    """Run the daemon for the length of the block."""
    # The loop gives up the interpreter at every system call, and must get it back from the scorer.
    sys.setswitchinterval(0.0005)
    references = _references(config)
    async with AsyncExitStack() as stack:
        store = Store(config.state_dir or Path(stack.enter_context(TemporaryDirectory())))
        stack.callback(store.close)
        listener = stack.enter_context(bind(*config.listen))
        if not store.read("SELECT 1 FROM stream LIMIT 1"):
            log.info("%s holds no streams yet, so all start afresh", store.path)
        # Nothing is written until the first `await`, so damage is found before any change.
        with store.reading():
            daemon = Daemon(config, store, workers)
            daemon.configure(config, references)
        feeds, fleet, loop = daemon.feeds, daemon.fleet, asyncio.get_running_loop()
        stack.push_async_callback(store.save)
        stack.callback(fleet.workers.close)
        stack.push_async_callback(fleet.delivery.close)
        stack.push_async_callback(daemon.drain)
        loop.add_signal_handler(signal.SIGHUP, daemon.hangup.set)
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, daemon.stopping.set)
        # A counter that was served before the replay had ended would seem to go back.
        for stream in list(fleet.streams.values()):
            await stream.recovered.wait()
        for chore in (daemon.keep_time(), daemon.keep_house(), daemon.follow_hangups()):
            stack.callback(asyncio.create_task(chore).cancel)
        routes = Ingest(feeds).routes() + Views(feeds, fleet).routes()
        routes += Upkeep(fleet).routes() + Page(feeds, fleet).routes()
        daemon.url = await stack.enter_async_context(serve(listener, routes, config.access))
        log.info("listening on %s", daemon.url)
        yield daemon
    log.info("stopped")


def _references(config: Config) -> dict[str, References]:
    return {name: read_references(block) for name, block in config.streams.items()}


def _is_current(feed: Feed, config: Config, references: dict[str, References]) -> bool:
    block = config.streams.get(feed.name)
    if block is None or feed.closed or replace(block, place=feed.block.place) != feed.block:
        return False
    return references[feed.name].digests == feed.references.digests
