"""All the daemon's streams, by name, and what they share."""

import logging
import re
from collections.abc import Iterable
from dataclasses import replace

from monitor.service.alerts import Alerts
from monitor.service.config import Block
from monitor.service.stream import Stream
from monitor.service.workers import Workers

log = logging.getLogger(__name__)
# The labels that the metrics already use.
_TAKEN = {"kind", "state", "reason", "detector", "channel", "channel_a", "channel_b", "source"}


class Fleet:
    def __init__(self, blocks: Iterable[str]) -> None:
        self.streams: dict[str, Stream] = {}
        self.alerts, self.workers = Alerts(), Workers()
        self._blocks = set(blocks)

    def open(self, block: Block, key: str) -> Stream:
        """Start a block's only stream, or that of one key of its split source."""
        name, labels = key or block.name, {}
        if key:
            while name in self.streams or name in self._blocks:
                name = f"{block.name}/{name}"
            labels[_label(block.split or "")] = key
            log.info("%s: new stream %r", block.name, name)
        labels["stream"] = name
        self.streams[name] = Stream(name, labels, block.settings, self.workers, self.alerts)
        return self.streams[name]

    def retire(self, stream: Stream, now: int) -> None:
        log.info("%s: retired, after a long silence", stream.name)
        del self.streams[stream.name]
        stream.close()
        for alert in stream.status.firing:
            self.alerts.record(replace(alert, state="resolved", ended_at=now))

    def close(self) -> None:
        for stream in self.streams.values():
            stream.close()
        self.workers.close()


def _label(split: str) -> str:
    """Make a Prometheus label name from a key such as `device.id`."""
    name = re.sub(r"\W", "_", split, flags=re.ASCII).strip("_")
    return name if name[:1].isalpha() and name not in _TAKEN else f"split_{name}"
