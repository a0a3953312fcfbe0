"""The daemon on three Ray nodes of this machine: what a second worker adds, and what it costs."""

import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import polars as pl
import psutil

from benchmarks.feeds import REFERENCE, table
from benchmarks.live import post, running, settled, spent
from benchmarks.measure import Row, duration
from tests.cluster.nodes import cluster, kill_node
from tests.servers import Daemon

WIDE_STREAMS, WIDE_CHANNELS, WIDE_ROWS, BATCH = 4, 128, 24_000, 1000
STREAMS, CHANNELS, BULK, SECONDS = 400, 16, 200, 20


def rows() -> Iterator[Row]:
    with cluster() as nodes:
        yield from _wide(nodes)
        yield from _fleet(nodes)


def _front(data: pl.DataFrame, nodes: Any, workers: int) -> AbstractContextManager[Daemon]:
    flags = ["--ray", nodes.address, f"--workers={workers}"] if workers else []
    return running(data, {"source": {"type": "http", "split": "machine"}}, flags)


def _body(data: pl.DataFrame, streams: int, first: int, count: int) -> bytes:
    """The same rows for each machine."""
    machines = pl.DataFrame({"machine": np.arange(streams).astype(str)})
    return machines.join(data.slice(REFERENCE + first, count), how="cross").write_csv().encode()


def _cost(front: Daemon, bodies: list[bytes], pace: float = 0) -> tuple[float, float, np.ndarray]:
    """Return the seconds that all but the first body take: by the clock, the front, each worker."""
    post(front, bodies[0], "text/csv")
    settled(front)
    workers = [psutil.Process(worker["pid"]) for worker in front.get("/api/v1/workers")]

    def gauges() -> np.ndarray:
        return np.array(
            [time.monotonic(), spent(front), *(sum(w.cpu_times()[:2]) for w in workers)]
        )

    before = gauges()
    for number, body in enumerate(bodies[1:], 1):
        post(front, body, "text/csv")
        time.sleep(max(0, before[0] + number * pace - time.monotonic()))
        # A body that met a full queue would be decoded twice.
        while not pace and any(s["backlog"] > 4 * BATCH for s in front.streams().values()):
            time.sleep(0.1)
    settled(front)
    used = gauges() - before
    return used[0], used[1], used[2:]


def _wide(nodes: Any) -> Iterator[Row]:
    data = table(REFERENCE + BATCH + WIDE_ROWS, WIDE_CHANNELS)
    bodies = [_body(data, WIDE_STREAMS, at, BATCH) for at in range(0, BATCH + WIDE_ROWS, BATCH)]
    total, clock, busiest = WIDE_STREAMS * WIDE_ROWS, {}, {}
    for size, name in enumerate(["no Ray", "one worker", "two workers"]):
        with _front(data, nodes, size) as front:
            clock[size], own, theirs = _cost(front, bodies)
        busiest[size] = max([own, *theirs])
        path = f"Cluster, {WIDE_STREAMS} streams of {WIDE_CHANNELS} channels, {name}"
        costs = f"CPU a row: front {duration(own / total)}, workers {duration(sum(theirs) / total)}"
        yield Row(path, f"{total / clock[size]:,.0f} rows/s", costs)
    gain, bound = clock[1] / clock[2], busiest[1] / busiest[2]
    against = f"on {os.cpu_count()} cores; {bound:.2f}× by the CPU time of the busiest process"
    yield Row(
        "Cluster, two workers against one", f"{gain:.2f}×", against, "1.6×", bool(gain >= 1.6)
    )


def _fleet(nodes: Any) -> Iterator[Row]:
    data = table(REFERENCE + BULK + SECONDS, CHANNELS)
    bodies = [_body(data, STREAMS, 0, BULK)]
    bodies += [_body(data, STREAMS, BULK + second, 1) for second in range(SECONDS)]
    for size, name in ((0, "no Ray"), (2, "two workers")):
        with _front(data, nodes, size) as front:
            _, own, theirs = _cost(front, bodies, pace=1)
            each = [duration(seconds / STREAMS / SECONDS) for seconds in (own, sum(theirs))]
            path = f"Cluster, {STREAMS} streams of {CHANNELS} channels at 1 Hz, {name}"
            megabytes = psutil.Process(front.process.pid).memory_info().rss / 1e6
            costs = "CPU a stream and second: front {}, workers {}".format(*each)
            yield Row(path, costs, f"the front holds {megabytes:.0f} MB")
            if size:
                yield _failover(front, nodes)


def _failover(front: Daemon, nodes: Any) -> Row:
    victim, start = front.get("/api/v1/workers")[0], time.monotonic()
    kill_node(nodes, victim)
    front.wait_for(lambda: any(s["state"] == "failed" for s in front.streams().values()))
    noticed = time.monotonic() - start
    front.wait_for(lambda: all(s["state"] == "watching" for s in front.streams().values()))
    path = f"Cluster, from a node's death until its {victim['streams']} streams are watched again"
    return Row(path, duration(time.monotonic() - start), f"noticed after {duration(noticed)}")
