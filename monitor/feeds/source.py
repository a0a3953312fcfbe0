"""What a source is, and the list of source types.

A source is its own settings: a frozen struct whose fields are the keys under `source:`, checked
in `__post_init__` by raising InputError. A field of type `Path` is resolved against the
configuration's folder. `check` imports the module, so heavy imports belong inside `run`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol

import msgspec

if TYPE_CHECKING:
    from monitor.feeds.reading import ReadSettings
    from monitor.stream.rows import Readings, Rows

# For each `type`, its module in this package and its class.
SOURCES = {
    "http": "http:HttpSource",
    "file": "file:FileSource",
    "stdin": "stdin:StdinSource",
    "mqtt": "mqtt:MqttSource",
    "prometheus": "prometheus:PrometheusSource",
    "kafka": "kafka:KafkaSource",
}


@dataclass(frozen=True, slots=True)
class Batch:
    """Data for one stream. `key` says which, where the source is split, and is otherwise None."""

    data: Rows | Readings
    key: str | None = None


class Intake(Protocol):
    """The daemon, as a source sees it. Call it from the event loop only."""

    # The name of its block in the configuration.
    name: str
    # How to read values, times and channel names.
    options: ReadSettings
    # The `position` of the latest accepted `put`, or None at first.
    position: Any

    async def put(self, batches: Sequence[Batch], position: Any = None) -> None:
        """Wait until the batches are in the log. Only then may they be acknowledged.

        This waits for as long as the streams are behind. `position` is plain JSON data that says
        where to resume after these batches.
        """

    def up(self) -> None:
        """Report that the source is connected."""

    def down(self, reason: str) -> None:
        """Report that it is not. The reason is shown to users, so it holds no secret."""

    def malformed(self, reason: str, count: int = 1) -> None:
        """Count messages or rows that could not be read. They are logged at a bounded rate."""

    def left_out(self, name: str, reason: str) -> None:
        """Report a topic or field that is no channel. Each name is listed once."""


class Source(msgspec.Struct, frozen=True, kw_only=True):
    """The base of every source type."""

    @property
    def split_label(self) -> str | None:
        """The label that the keys of its batches become, if it feeds many streams."""
        return None

    @property
    def recorded(self) -> bool:
        """Whether it replays a record: nothing is sent twice, and arrival says nothing of time."""
        return False

    def check(self) -> None:
        """Raise InputError if a file or a package that it needs is missing. Connect to nothing."""

    async def run(self, intake: Intake) -> None:
        """Feed the intake until cancelled, or return at the end of the data.

        If this raises, the source is reported down and run again after a pause.
        """
        raise NotImplementedError

    def for_preview(self) -> Source:
        """Return a source that sees the same data, but takes none of it from the real daemon."""
        return self

    async def history(self, intake: Intake, seconds: float) -> list[Batch]:
        """Return the latest `seconds` of the past, oldest first, if the source keeps any."""
        return []


def source_type(name: str) -> type[Source]:
    module, _, attribute = SOURCES[name].partition(":")
    return getattr(import_module(f"monitor.feeds.{module}"), attribute)
