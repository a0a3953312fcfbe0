"""`omega-monitor run CONFIG`: the daemon."""

import argparse
import logging
import os
import signal
import sys
import time
from pathlib import Path

from monitor.cli.text import plain
from monitor.errors import InputError

MOST_WORKERS = 1000


class _Formatter(logging.Formatter):
    converter = staticmethod(time.gmtime)

    def formatMessage(self, record: logging.LogRecord) -> str:
        # A name from a feed must not be able to forge a line of the log.
        return plain(super().formatMessage(record)).replace("\n", "\\n")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG", help="a YAML file")
    parser.add_argument("--ray", metavar="HOST:PORT", help="fit and score on this Ray cluster")
    parser.add_argument("--workers", type=int, metavar="N", help="with --ray (default: one a CPU)")


def run(args: argparse.Namespace) -> None:
    if args.workers is not None and (args.ray is None or not 1 <= args.workers <= MOST_WORKERS):
        raise InputError(f"--workers goes with --ray, and is a number from 1 to {MOST_WORKERS:,}")
    # Until the daemon takes over the signals, there is nothing to put away.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit(0))
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    # Bodies are small, and scoring has one thread: sharing out their parsing only costs time.
    os.environ.setdefault("POLARS_MAX_THREADS", "1")
    import asyncio

    from monitor.service.config import load

    config = load(args.config)
    from monitor.service.daemon import serving

    async def serve() -> None:
        workers = None
        if args.ray is not None:
            from monitor.cluster.attach import attach

            attach(args.ray)
            from monitor.cluster.pool import Pool

            workers = await Pool(args.workers).ready()
        async with serving(config, workers) as daemon:
            await daemon.stopping.wait()

    start_logging(logging.INFO)
    asyncio.run(serve())


def start_logging(level: int) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("monitor").setLevel(level)
