"""The Prometheus source: PromQL queries as channels. Past and present are read the same way."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import TYPE_CHECKING, Literal

import msgspec

from monitor.credentials import Secret, Tls, check_login, parse_url
from monitor.errors import InputError
from monitor.feeds.reading import ReadSettings
from monitor.feeds.source import Batch, Intake, Source
from monitor.feeds.subscription import report

if TYPE_CHECKING:
    from monitor.feeds.payloads.decoded import Decoded

MILLISECOND = timedelta(milliseconds=1)
_DISKS = '{device!~"(loop|ram|dm-|md).*"}'
_LINKS = '{device!~"lo|veth.*|docker.*|br-.*"}'
# WINDOW becomes four steps, so that a rate survives a failed scrape.
NODE_EXPORTER = {
    "cpu_busy": '1 - avg by (instance) (rate(node_cpu_seconds_total{mode="idle"}[WINDOW]))',
    "cpu_iowait": 'avg by (instance) (rate(node_cpu_seconds_total{mode="iowait"}[WINDOW]))',
    "load": "node_load1",
    "memory_used": "1 - node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes",
    "context_switches": "rate(node_context_switches_total[WINDOW])",
} | {
    name: f"sum by (instance) (rate(node_{counter}_bytes_total{devices}[WINDOW]))"
    for name, counter, devices in [
        ("disk_read", "disk_read", _DISKS),
        ("disk_written", "disk_written", _DISKS),
        ("network_in", "network_receive", _LINKS),
        ("network_out", "network_transmit", _LINKS),
    ]
}


class PrometheusSource(Source, frozen=True, kw_only=True):
    """docs/sources.md explains each setting."""

    url: str
    queries: dict[str, str] = msgspec.field(default_factory=dict)
    preset: Literal["node-exporter"] | None = None
    split: str | None = None
    step: timedelta = timedelta(seconds=15)
    delay: timedelta = timedelta(seconds=10)
    username: str | None = None
    password: Secret | None = None
    token: Secret | None = None
    headers: dict[str, Secret] = msgspec.field(default_factory=dict)
    tls: Tls | None = None

    def __post_init__(self) -> None:
        parse_url(self.url, "http", "https", self.tls)
        if not (self.queries or self.preset):
            raise InputError("give queries, as `name: PromQL`, or `preset: node-exporter`")
        if self.preset and self.split not in (None, "instance"):
            raise InputError("split cannot be changed: the preset makes a stream of each instance")
        if self.step < MILLISECOND:
            raise InputError("step must be at least 1ms")
        if self.token and self.username:
            raise InputError("give either token or username, not both")
        if not all(re.fullmatch(r"[\w-]+", name, re.ASCII) for name in self.headers):
            raise InputError("the names under headers are made of letters, digits and '-'")

    @property
    def split_label(self) -> str | None:
        return "instance" if self.preset else self.split

    @property
    def all_queries(self) -> dict[str, str]:
        window = f"{4 * self.step // MILLISECOND}ms"
        preset = NODE_EXPORTER if self.preset else {}
        return {name: q.replace("WINDOW", window) for name, q in preset.items()} | self.queries

    def check(self) -> None:
        check_login(self.username, self.password, self.tls)
        for secret in filter(None, [self.token, *self.headers.values()]):
            secret.reveal()

    def past(self, options: ReadSettings, start: int, end: int) -> Iterator[list[Batch]]:
        """Yield what lies between two times (in ns), a page at a time and oldest first."""
        for page, _ in self._pages(options, start // 10**6 - 1, end // 10**6):
            if page.rejected:
                raise InputError(page.rejected[0][1])
            yield page.batches

    async def history(self, intake: Intake, seconds: float) -> list[Batch]:
        if intake.position is not None:
            return []
        end, batches = self._settled(), []
        # Two more steps complete the reference without waiting for the feed.
        start = end - int(1000 * seconds) - 2 * self.step // MILLISECOND
        pages = self._pages(intake.options, start, end)
        while found := await asyncio.to_thread(next, pages, None):
            report(found[0], intake)
            batches += found[0].batches
        await intake.put([], position=end)
        return batches

    async def run(self, intake: Intake) -> None:
        step = self.step // MILLISECOND
        done = self._settled() - step if intake.position is None else intake.position
        while True:
            pages = self._pages(intake.options, done, self._settled())
            while found := await asyncio.to_thread(next, pages, None):
                page, done = found
                intake.up()
                report(page, intake)
                await intake.put(page.batches, position=done)
            await asyncio.sleep((step - self._settled() % step) / 1000)

    def _settled(self) -> int:
        """Return the latest time, in ms, whose scrapes have all come in."""
        return time.time_ns() // 10**6 - self.delay // MILLISECOND

    def _pages(self, options: ReadSettings, after: int, end: int) -> Iterator[tuple[Decoded, int]]:
        from monitor.feeds.prometheus_query import pages

        return pages(self, options, after, end)
