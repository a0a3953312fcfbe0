"""All the daemon's streams, by name, and what they share."""

import logging
import re
from collections.abc import Iterable
from dataclasses import replace

from monitor.service import journal
from monitor.service.alerts import Alerts
from monitor.service.config import Block
from monitor.service.delivery import Delivery
from monitor.service.log import Log
from monitor.service.scorer import Recipe
from monitor.service.store import Store
from monitor.service.stream import Stream
from monitor.service.workers import Workers

log = logging.getLogger(__name__)
# The labels that the metrics already use.
_TAKEN = {"kind", "state", "reason", "detector", "channel", "channel_a", "channel_b", "source"}


class Fleet:
    def __init__(self, store: Store, workers: Workers | None = None) -> None:
        self.streams: dict[str, Stream] = {}
        self.store, self.alerts, self.workers = store, Alerts(store), workers or Workers()
        self.delivery, self._log = Delivery(self.alerts), Log(store)
        # The names of the configuration's blocks, and whether its latest reload worked.
        self.blocks: set[str] = set()
        self.reloaded = True

    def open(self, block: Block, key: str, recipe: Recipe) -> Stream:
        """Start a block's only stream, or that of one key of its split source."""
        name, labels = key or block.name, {}
        if key:
            while name in self.streams or name in self.blocks:
                name = f"{block.name}/{name}"
            labels[_label(block.split or "")] = key
        labels["stream"] = name
        own = journal.Journal(self._log, block.name, key)
        self.streams[name] = Stream(
            replace(recipe, name=name), labels, block.labels, own, self.workers, self.alerts
        )
        return self.streams[name]

    def retire(self, source: str, key: str, stream: Stream, now: int) -> None:
        log.info("%s: retired, after a long silence", stream.name)
        self.streams.pop(stream.name).abandon()
        journal.retire(self.store, source, key, now)
        for alert in stream.status.firing:
            self.alerts.resolve(alert, now)

    def retire_others(self, running: Iterable[tuple[str, str]], now: int) -> None:
        """Set aside the stored streams that the configuration has no place for."""
        stored = self.store.read("SELECT source, key FROM stream WHERE retired_at IS NULL")
        for source, key in set(stored).difference(running):
            log.info("%s: no longer configured; its state is kept for now", key or source)
            journal.retire(self.store, source, key, now)
        for notice in self.alerts.firing():
            if notice.alert.stream not in (self.blocks if notice.alert.of_source else self.streams):
                self.alerts.resolve(notice.alert, now)

    def forget(self, before: int) -> None:
        """Drop the alerts that resolved, and the streams that retired, before this time."""
        self.alerts.forget(before)
        query = "SELECT source, key FROM stream WHERE retired_at < ?"
        for source, key in self.store.read(query, before):
            if not any(stream.journal.id == (source, key) for stream in self.streams.values()):
                log.info("%s: gone for longer than keep_history; deleting its state", key or source)
                journal.forget(self._log, source, key)


def _label(split: str) -> str:
    """Make a Prometheus label name from a key such as `device.id`."""
    name = re.sub(r"\W", "_", split, flags=re.ASCII).strip("_")
    return name if name[:1].isalpha() and name not in _TAKEN else f"split_{name}"
