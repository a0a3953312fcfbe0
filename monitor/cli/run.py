"""`omega-monitor run CONFIG`: the daemon."""

import argparse
import logging
import signal
import sys
import time
from pathlib import Path

from monitor.cli.text import plain


class _Formatter(logging.Formatter):
    converter = staticmethod(time.gmtime)

    def formatMessage(self, record: logging.LogRecord) -> str:
        # A name from a feed must not be able to forge a line of the log.
        return plain(super().formatMessage(record)).replace("\n", "\\n")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG", help="a YAML file")


def run(args: argparse.Namespace) -> None:
    # Until the daemon takes over the signals, there is nothing to put away.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit(0))
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    import asyncio

    from monitor.service.config import load

    config = load(args.config)
    from monitor.service.daemon import serving

    async def serve() -> None:
        async with serving(config) as daemon:
            await daemon.stopping.wait()

    start_logging(logging.INFO)
    asyncio.run(serve())


def start_logging(level: int) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("monitor").setLevel(level)
