"""An intake that records what a source gives it, and certificates for the servers."""

import asyncio
import math
import threading
from contextlib import suppress

import trustme

from monitor.feeds.reading import ReadSettings
from monitor.stream.rows import Rows
from tests.servers import wait_for


def cells(batches):
    """Return (key, time, channel, value) for each cell, with None for a missing value."""
    found = []
    for batch in batches:
        data = batch.data
        times = [None] * len(data) if data.times is None else data.times.tolist()
        for at, (time, value) in enumerate(zip(times, data.values.tolist(), strict=True)):
            if isinstance(data, Rows):
                pairs = zip(data.channels, value, strict=True)
            else:
                pairs = [(data.channels[data.index[at]], value)]
            found += [(batch.key, time, name, None if math.isnan(v) else v) for name, v in pairs]
    return found


class Recorder:
    """Runs a source on a thread within a `with` block. If `stuck`, no `put` ever returns."""

    name = "test"

    def __init__(self, source, position=None, stuck=False, **options):
        self.source, self.position, self.stuck = source, position, stuck
        self.options = ReadSettings(**options)
        self.batches, self.rejected, self.unused, self.problem = [], [], {}, ""

    async def put(self, batches, position=None):
        self.batches += batches
        if self.stuck:
            await asyncio.Event().wait()
        self.position = position

    def up(self):
        self.problem = None

    def down(self, reason):
        self.problem = reason

    def malformed(self, reason, count=1):
        self.rejected += [reason] * count

    def left_out(self, name, reason):
        self.unused[name] = reason

    def wait(self, probe):
        return wait_for(probe, 40, lambda: f"{self.problem} {self.rejected} {cells(self.batches)}")

    def values(self, count):
        self.wait(lambda: len(cells(self.batches)) >= count)
        return [cell[3] for cell in cells(self.batches)]

    def connected(self):
        self.wait(lambda: self.problem is None)

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self.source.run(self))
        self._thread = threading.Thread(target=self._run)
        self._thread.start()
        return self

    def _run(self):
        with suppress(asyncio.CancelledError):
            self._loop.run_until_complete(self._task)

    def __exit__(self, *error):
        self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join()
        self._loop.close()


def certificates(folder):
    """Write ca.pem, and server.pem and client.pem, each with its key."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    for name, identity in [("server", "127.0.0.1"), ("client", "monitor.test")]:
        issued = authority.issue_cert(identity)
        issued.private_key_and_cert_chain_pem.write_to_path(folder / f"{name}.pem")
