"""A real daemon under measurement."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import psutil

from benchmarks.feeds import REFERENCE
from tests.servers import Daemon, command, daemon, request


@contextmanager
def running(
    data: pl.DataFrame, block: dict, flags: Sequence[str] = (), **config: object
) -> Iterator[Daemon]:
    """Run one block, `plant`, whose streams start from a model of the first rows of `data`."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        data.head(REFERENCE).write_csv(folder / "normal.csv")
        grid = ["--interval", block["interval"]] if "interval" in block else []
        command("fit", "normal.csv", "-o", "normal.model", *grid, cwd=folder).check_returncode()
        streams = {"plant": block | {"reference": {"model": "normal.model"}}}
        server = daemon(folder, config | {"streams": streams})
        server.argv += flags
        with server:
            ready(server)
            yield server


def ready(server: Daemon) -> None:
    server.wait_for(lambda: request(f"{server.url}/-/ready").status == 200)


def post(server: Daemon, body: bytes, kind: str = "application/json") -> None:
    while (reply := server.post("plant", body, {"Content-Type": kind})).status == 429:
        time.sleep(0.1)
    assert reply.status == 200 and not reply.body["rejected"], reply


def spent(server: Daemon) -> float:
    """Return the CPU seconds of all the daemon's threads so far."""
    return sum(psutil.Process(server.process.pid).cpu_times()[:2])


def settled(server: Daemon) -> float:
    """Wait until all is scored, and return `spent`. Asking about a fleet costs CPU: ask rarely."""
    while True:
        time.sleep(0.5)
        seconds, streams = spent(server), server.streams().values()
        if not any(stream["backlog"] for stream in streams):
            assert all(stream["state"] == "watching" for stream in streams), server.log
            return seconds
