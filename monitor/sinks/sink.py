"""What every destination has in common. Light to import, so that `check` starts quickly.

A destination is a `Sink` whose fields are its keys in the YAML, with a line in `SINKS`.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import quote

import msgspec

from monitor.errors import InputError
from monitor.stream.durations import format_time

if TYPE_CHECKING:
    from monitor.stream.outputs import Notice

SINKS = {
    "alertmanager": "AlertmanagerSink",
    "webhook": "WebhookSink",
    "file": "FileSink",
    "apprise": "AppriseSink",
}
TIMEOUT_SECONDS = 15

Message = dict[str, Any]
Memory = dict[str, Any]


class Undelivered(Exception):
    """A send failed. The reason is shown to users, so it holds no secret."""


class Sink(msgspec.Struct, frozen=True, kw_only=True):
    # The most notifications in one send.
    batch: ClassVar[int] = 1

    @property
    def resend_seconds(self) -> float | None:
        """How often it wants to send even without news."""
        return None

    def check(self) -> None:
        """Raise InputError if a secret or a folder that it needs is missing. Send nothing."""

    def peers(self, name: str) -> dict[str, Sink]:
        """Name the parts that each need a queue of their own."""
        return {name: self}

    def compose(
        self, news: list[Notice], firing: list[Notice], memory: Memory, link: str | None
    ) -> list[Message]:
        """Say what to send. Keys set in `memory` last if it is sent. `link` is the external_url."""
        return [describe(notice, link) for notice in news]

    async def send(self, messages: list[Message]) -> None:
        """Deliver, or raise Undelivered."""
        raise NotImplementedError


def sink_type(name: str) -> type[Sink]:
    return getattr(import_module(f"monitor.sinks.{name}"), SINKS[name])


def all_peers(destinations: dict[str, Sink]) -> dict[str, Sink]:
    return {k: peer for name, sink in destinations.items() for k, peer in sink.peers(name).items()}


def check_labels(labels: dict[str, str]) -> None:
    for name in labels:
        if name in ("alertname", "stream", "kind"):
            raise InputError(f"the label {name!r} is set by the monitor; choose another name")
        if not re.fullmatch(r"(?!__)[A-Za-z_][A-Za-z0-9_]*", name):
            raise InputError(f"a label's name is like `site` or `line_2`, which {name!r} is not")


def describe(notice: Notice, link: str | None) -> Message:
    """Give an alert as the API does, with its labels, its link and the time by the wall clock."""
    alert = notice.alert
    severity = "critical" if alert.kind == "anomaly" else "warning"
    identity = {"alertname": f"Omega{alert.kind.title()}", "kind": alert.kind}
    return alert.to_json() | {
        "labels": {"severity": severity} | notice.labels | identity,
        "url": link and f"{link.rstrip('/')}/#/incident/{quote(alert.id, safe='')}",
        "changed_at": format_time(notice.at),
    }


async def attempt(sink: Sink, messages: list[Message]) -> str | None:
    """Send, and return why that failed, if it did."""
    try:
        await sink.send(messages)
    except (Undelivered, InputError) as error:
        return str(error)
    except Exception as error:
        # A library's own message may quote a secret.
        return f"internal error: {type(error).__name__}"
    return None


async def in_own_thread(work: Callable[[], None]) -> None:
    """Block outside the loop's shared pool, which dead destinations could otherwise fill."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(1)
    try:
        await asyncio.wrap_future(pool.submit(work))
    finally:
        pool.shutdown(wait=False)
