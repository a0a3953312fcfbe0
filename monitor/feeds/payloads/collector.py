"""Gathers the rows and readings of many messages into few batches, in order for each stream."""

from dataclasses import dataclass, field

import numpy as np

from monitor.feeds.payloads.decoded import Decoded
from monitor.feeds.source import Batch
from monitor.stream.blank import BLANK
from monitor.stream.rows import Readings, Rows

# A row is padded to at most this many times its own width.
_MOST_PADDING = 8


@dataclass(slots=True)
class _Run:
    """Consecutive rows with these channels or fewer, or readings, which have `channels` None."""

    channels: tuple[str, ...] | None
    timed: bool
    names: list[str] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    times: list[int | None] = field(default_factory=list)
    records: list[int] = field(default_factory=list)

    def data(self) -> Rows | Readings:
        values = np.array(self.values, np.float64)
        times = np.array(self.times, np.int64) if self.timed else None
        if self.channels is not None:
            return Rows(self.channels, values.reshape(-1, len(self.channels)), times)
        columns = {name: at for at, name in enumerate(dict.fromkeys(self.names))}
        index = np.array([columns[name] for name in self.names])
        return Readings(tuple(columns), index, values, times)


class Collector:
    def __init__(self) -> None:
        self.decoded = Decoded()
        self._runs: dict[str | None, _Run] = {}

    def row(self, key: str | None, cells: dict[str, float], time: int | None, record: int) -> None:
        channels, run = tuple(cells), self._runs.get(key)
        # Senders leave out fields at will, and a batch for each such row would be slow.
        wider = run.channels if run and run.channels else ()
        if wider != channels and len(wider) <= _MOST_PADDING * len(cells):
            padded = dict.fromkeys(wider, BLANK) | cells
            if len(padded) == len(wider):
                channels, cells = wider, padded
        self._run(key, channels, time, record).values.extend(cells.values())

    def reading(
        self, key: str | None, channel: str, value: float, time: int | None, record: int
    ) -> None:
        run = self._run(key, None, time, record)
        run.names.append(channel)
        run.values.append(value)

    def batch(self, batch: Batch, records: np.ndarray) -> None:
        self._close(batch.key)
        self.decoded.batches.append(batch)
        self.decoded.records.append(records)

    def finish(self) -> Decoded:
        for key in list(self._runs):
            self._close(key)
        return self.decoded

    def _run(
        self, key: str | None, channels: tuple[str, ...] | None, time: int | None, record: int
    ) -> _Run:
        run, timed = self._runs.get(key), time is not None
        if run is None or run.channels != channels or run.timed != timed:
            self._close(key)
            run = self._runs[key] = _Run(channels, timed)
        run.times.append(time)
        run.records.append(record)
        return run

    def _close(self, key: str | None) -> None:
        if run := self._runs.pop(key, None):
            self.batch(Batch(run.data(), key), np.array(run.records))
