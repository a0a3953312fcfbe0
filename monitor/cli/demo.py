"""`omega-monitor demo`: the real daemon, on a simulated pump."""

from __future__ import annotations

import argparse
import logging
import math
import time
from pathlib import Path
from typing import TYPE_CHECKING

from monitor.cli.run import start_logging
from monitor.stream.durations import SECOND, parse_duration

if TYPE_CHECKING:
    from monitor.service.config import Config
    from monitor.service.daemon import Daemon


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--listen", metavar="HOST:PORT", help="default: 127.0.0.1:19731")
    parser.add_argument(
        "--token-file", type=Path, metavar="FILE", help="needed to listen beyond loopback"
    )
    parser.add_argument("--duration", help="stop after this long, such as 40s (default: at Ctrl-C)")


def run(args: argparse.Namespace) -> None:
    import asyncio

    seconds = parse_duration(args.duration) / SECOND if args.duration else math.inf
    start_logging(logging.ERROR)
    asyncio.run(_show(_config(args.listen, args.token_file), seconds))


def _config(listen: str | None, token_file: Path | None) -> Config:
    from monitor.cli.plant import REFERENCE_ROWS, PlantSource
    from monitor.credentials import Secret
    from monitor.feeds.reading import ReadSettings
    from monitor.service.access import Access
    from monitor.service.config import DEFAULT_LISTEN, Block, Config, parse_address
    from monitor.stream.settings import ReferenceSettings, StreamSettings

    settings = StreamSettings(reference=ReferenceSettings(rows=REFERENCE_ROWS))
    block = Block("pump", PlantSource(), settings, ReadSettings(), ReadSettings())
    address = parse_address(listen or DEFAULT_LISTEN)
    access = Access(token=Secret(token_file) if token_file else None)
    access.check(address[0], "give --token-file")
    return Config(address, {block.name: block}, access=access)


async def _show(config: Config, seconds: float) -> None:
    import asyncio

    from monitor.service.daemon import serving

    async with serving(config) as daemon:
        story = Story(daemon)
        while story.elapsed < seconds and not daemon.stopping.is_set():
            story.update()
            await asyncio.sleep(0.1)
    story.update()
    story.summarise()


class Story:
    """Tells what the plant does, and what the daemon makes of it."""

    def __init__(self, daemon: Daemon) -> None:
        from monitor.cli import plant

        self._plant, self._daemon, self._stream = plant, daemon, daemon.fleet.streams["pump"]
        self._start = time.monotonic()
        self._told: set[object] = set()
        print(
            f"A simulated pump reports {', '.join(plant.CHANNELS)}.\n"
            f"Once a minute its flow will stop following its speed, while staying in its usual\n"
            f"range, so that no limit on a single sensor could tell.\n\n"
            f"Live: {daemon.url}/metrics and {daemon.url}/api/v1/alerts. Ctrl-C stops.\n"
        )

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._start

    def update(self) -> None:
        plant, status = self._plant, self._stream.status
        if status.state == "learning":
            self._tell("learning", f"Learning what is normal from {plant.REFERENCE_ROWS:,} rows.")
        elif status.state == "watching":
            self._tell("watching", f"Learned. Watching {len(status.channels)} sensors.")
        else:
            self._tell(status.state, f"The stream is {status.state}: {status.reason}")
        cycle, row = divmod(max(0, status.rows - plant.REFERENCE_ROWS), plant.CYCLE_ROWS)
        if row >= plant.FAULT.start:
            self._tell(("fault", cycle), "(In the plant, the fault begins.)")
        if row >= plant.FAULT.stop:
            self._tell(("repair", cycle), "(In the plant, the fault is repaired.)")
        for alert in self._daemon.fleet.alerts.all():
            self._tell(alert.id, f"ALERT firing, {alert.kind}: {alert.summary}")
            if alert.state == "resolved":
                self._tell((alert.id, alert.state), f"Alert resolved, {alert.kind}.")

    def summarise(self) -> None:
        plant, alerts = self._plant, self._daemon.fleet.alerts.all()
        count = f"{len(alerts)} alert{'' if len(alerts) == 1 else 's'}"
        print(f"\nSummary: {self._stream.status.rows:,} rows in {self.elapsed:.0f} s, {count}.")
        for alert in alerts:
            row = alert.row % plant.CYCLE_ROWS
            delay = f"{row - plant.FAULT.start + 1} rows into the fault"
            when = delay if row in plant.FAULT else "with no fault present"
            print(f"  {alert.kind}, {when}; sensors: {', '.join(alert.channels)}; {alert.state}")

    def _tell(self, event: object, text: str) -> None:
        if event not in self._told:
            self._told.add(event)
            print(f"{self.elapsed:5.1f} s  {text}", flush=True)
