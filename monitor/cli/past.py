"""A time range of a Prometheus source, in the shape in which `scan` takes a file."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np

from monitor.errors import InputError
from monitor.feeds.prometheus import PrometheusSource
from monitor.feeds.reading import ReadSettings
from monitor.feeds.table import Summary
from monitor.feeds.times import Clock
from monitor.stream.durations import parse_duration
from monitor.stream.rows import Readings, Rows


class Part(NamedTuple):
    stream: str
    data: Rows | Readings


class Past:
    def __init__(
        self, source: PrometheusSource, read: ReadSettings, start: str | None, end: str | None
    ) -> None:
        if start is None:
            raise InputError("give a FILE to scan, or a time range: --from 7d, or --from T --to T")
        now = time.time_ns()
        self.source, self.summary, self.progress = source, Summary(source.url), 0.0
        self._read, self._start = read, _moment(start, read, now)
        self._end = min(now, _moment(end, read, now)) if end else now
        if self._start >= self._end:
            raise InputError("--from must be in the past, and before --to")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        """No connection is kept between two pages."""

    def __iter__(self) -> Iterator[Part]:
        for page in self.source.past(self._read, self._start, self._end):
            for batch in page:
                stream, times = batch.key or "", batch.data.times
                assert times is not None
                self.progress = int(times[-1] - self._start) / (self._end - self._start)
                self.summary.rows += len(np.unique(times))
                self.summary.saw_times(times)
                for channel in batch.data.channels:
                    self.summary.saw_channel(stream, channel)
                yield Part(stream, batch.data)


def _moment(text: str, read: ReadSettings, now: int) -> int:
    with suppress(InputError):
        return now - parse_duration(text)
    return Clock(read).parse(text)
