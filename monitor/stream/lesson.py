"""A complete reference on its way to a fit."""

import re
from collections import defaultdict
from typing import Any

import msgspec
import numpy as np

from monitor.engine.archive import Normal
from monitor.errors import InputError
from monitor.stream.block import Block, Pile, join
from monitor.stream.durations import MINUTE, SECOND
from monitor.stream.outputs import FitRequest
from monitor.stream.reference import Pace, hold_limits, measure_pace
from monitor.stream.settings import StreamSettings

_ROWS_FOR_INTERVAL = 32


class Lesson(msgspec.Struct):
    """It is `ready` to be fitted once the settings' durations can be turned into rows."""

    rows: Block
    pace: Pace
    # Arrival times that span a moment show how fast a script sent the rows, and no more.
    burst: bool
    # The engine's settings that came with a saved model.
    saved: dict[str, Any] | None
    ready: bool = False
    vouched: np.ndarray | None = None

    @classmethod
    def of(cls, normal: Normal) -> "Lesson":
        rows, interval, by_arrival = Block.of(normal), normal.step, normal.by_arrival
        rows = rows.onto(_current(rows))
        pace = measure_pace(rows, interval, by_arrival, hold_limits(rows))
        span = 0 if rows.times is None or not rows else rows.times[-1] - rows.times[0]
        burst = by_arrival and not interval and bool(span < MINUTE)
        return cls(rows, pace, burst, normal.settings, vouched=normal.vouched)

    def prepare(self, settings: StreamSettings, feed: Pile, notices: list[str]) -> None:
        """Become ready. A reference without times may need the feed's first rows for that."""
        breaks, wanted = self.rows.breaks, settings.reference
        if not self.rows and (wanted.ranges or wanted.exclude or settings.pause_when):
            raise InputError("every row is outside its time ranges, excluded or paused")
        if settings.interval and breaks is not None and 2 * breaks.sum() > len(breaks):
            raise InputError(f"an `interval` of {settings.interval} is far too short for this data")
        if settings.needs_interval and self.pace.interval is None:
            if len(feed) < _ROWS_FOR_INTERVAL:
                return
            self.pace = self._pace_from(join(feed.blocks)[:_ROWS_FOR_INTERVAL], notices)
        settings.for_engine(self.pace.interval, self.saved)
        self.ready = True

    def request(self, version: int, settings: StreamSettings) -> FitRequest | None:
        if not self.ready:
            return None
        rows = self.rows
        interval = None if self.burst and not settings.needs_interval else self.pace.interval
        engine, breaks = settings.for_engine(interval, self.saved), self.pace.breaks(rows, None)
        return FitRequest(
            version, engine, rows.channels, rows.values, rows.held, breaks, self.vouched
        )

    def _pace_from(self, feed: Block, notices: list[str]) -> Pace:
        if feed.times is None:
            raise InputError(
                "the rows have no times, so a duration cannot be turned into rows: "
                "set `interval`, or give `false_alarm_every` and `for` in rows"
            )
        pace = measure_pace(feed, None, True, self.pace.hold)
        if pace.interval is None:
            notices.append("the rows show no interval, so 1s is assumed: set `interval` if not")
        return Pace(pace.interval or SECOND, pace.outage, pace.hold)


def _current(rows: Block) -> tuple[str, ...]:
    """Return the channels that have values, but no `flow` that became `P1.flow` and `P2.flow`.

    That happens to a feed's first rows, which cannot yet show that it holds several machines.
    """
    fresh, names = rows.fresh, rows.reporting()
    heirs: dict[str, list[int]] = defaultdict(list)
    for column, name in enumerate(rows.channels):
        for dot in re.finditer(r"\.", name):
            heirs[name[dot.end() :]].append(column)

    def superseded(name: str) -> bool:
        first = int(fresh[:, heirs[name]].any(axis=1).argmax())
        return not fresh[first + 1 :, rows.channels.index(name)].any()

    return tuple(name for name in names if not (len(heirs[name]) > 1 and superseded(name)))
