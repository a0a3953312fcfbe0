"""A thousand machines, whose gateways each post one row of each of their machines a second."""

import time
from collections.abc import Iterator
from datetime import datetime

import numpy as np
import polars as pl
import psutil

from benchmarks.feeds import REFERENCE, table
from benchmarks.live import post, ready, running, settled, spent
from benchmarks.measure import Row, duration
from tests.servers import Daemon
from tests.sinks.receivers import webhook

STREAMS, CHANNELS, GATEWAYS = 1000, 16, 10
# Rows of each stream: in bulk, to fill its buffers; singly, until the logs that a restart must
# replay are about as long as they get; and then in real time.
BULK, SINGLY, HEALTHY, FAULTY = 600, 600, 20, 30
# In each of the first 20 faulty seconds, this many more machines break.
BREAKING = 10


class Plant:
    """Each machine plays the same long recording, from a place of its own."""

    def __init__(self, server: Daemon, data: pl.DataFrame) -> None:
        self.server, self.data, self.row = server, data, 0
        self.broken = 0
        # When each row of each machine was sent.
        self.sent: dict[tuple[int, int], float] = {}

    def send(self, machines: np.ndarray, rows: int = 1) -> None:
        machine, row = np.repeat(machines, rows), np.tile(self.row + np.arange(rows), len(machines))
        frame = self.data[REFERENCE + 50 * machine + row].with_columns(
            pl.col("flow0") + pl.Series(3 * (machine < self.broken)),
            time=self.data["time"][REFERENCE + row],
            machine=pl.Series(machine).cast(pl.String),
        )
        body = frame.write_json().encode()
        self.sent |= dict.fromkeys(((m, self.row) for m in machines.tolist()), time.time())
        post(self.server, body)

    def advance(self, rows: int = 1, seconds: float = 0) -> None:
        """Send the next rows of all machines, spread over so many seconds."""
        start = time.monotonic()
        for gateway in range(GATEWAYS):
            self.send(np.arange(gateway, STREAMS, GATEWAYS), rows)
            time.sleep(max(0, start + seconds * (gateway + 1) / GATEWAYS - time.monotonic()))
        self.row += rows


def rows() -> Iterator[Row]:
    data = table(REFERENCE + 52 * STREAMS, CHANNELS)
    name = f"Fleet, {STREAMS:,} streams of {CHANNELS} channels at 1 Hz"
    with webhook() as receiver:
        block = {"source": {"type": "http", "split": "machine"}}
        destinations = {"hook": {"type": "webhook", "url": receiver.url}}
        with running(data, block, destinations=destinations) as server:
            plant = Plant(server, data)
            for _ in range(BULK // 100):
                plant.advance(100)
            settled(server)
            server.stop()
            yield _restart("a clean stop", server)
            for _ in range(SINGLY):
                plant.advance()
            settled(server)
            yield _load(name, plant)
            yield _scrape(server)
            yield _latency(plant, receiver.bodies)
            yield _memory("after that work", server)
            yield _restart("SIGKILL", server)
            yield _memory("after that restart", server)
            server.process.kill()


def _load(name: str, plant: Plant) -> Row:
    start, began = spent(plant.server), time.monotonic()
    for _ in range(HEALTHY):
        plant.advance(seconds=1)
    share = (spent(plant.server) - start) / min(HEALTHY, time.monotonic() - began)
    return Row(name, f"{share:.2f} of a core", "", "under 0.5", share < 0.5)


def _scrape(server: Daemon) -> Row:
    start = time.monotonic()
    series = server.get("/metrics").count("\nomega_")
    seconds = time.monotonic() - start
    path = f"Fleet, a scrape of {series:,} series"
    return Row(path, duration(seconds), "", "under 1 s", seconds < 1)


def _latency(plant: Plant, alerts: list[dict]) -> Row:
    first = plant.row
    for second in range(FAULTY):
        plant.broken = BREAKING * min(second + 1, 20)
        plant.advance(seconds=1)
    delays = [
        datetime.fromisoformat(alert["changed_at"]).timestamp()
        - plant.sent[int(alert["stream"]), alert["row"]]
        for alert in alerts
        if alert["state"] == "firing" and alert["row"] >= first
    ]
    median, tail = map(duration, np.percentile(delays, [50, 99]))
    measured = f"99th percentile {tail}, median {median}"
    return Row(f"Fleet, from a row's arrival to its alert ({len(delays)} alerts)", measured)


def _memory(when: str, server: Daemon) -> Row:
    megabytes = psutil.Process(server.process.pid).memory_info().rss / 1e6
    return Row(f"Fleet, memory {when}", f"{megabytes:,.0f} MB", "", "under 2 GB", megabytes < 2000)


def _restart(after: str, server: Daemon) -> Row:
    ready(server.kill_and_start())
    seconds = spent(server) / (STREAMS / 100)
    path = f"Fleet, restart after {after}, per 100 streams"
    return Row(path, duration(seconds), "", "under 1 s", seconds < 1)
