"""Expected quiet: which rows come from a machine that is stopped, settling or under maintenance."""

import operator
from functools import lru_cache

import msgspec
import numpy as np
from msgspec.structs import replace

from monitor.stream.block import Block
from monitor.stream.condition import SIGNAL, names_read, parse_condition
from monitor.stream.durations import SECOND, format_time
from monitor.stream.settings import StreamSettings

_SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_SIGNS |= {"==": operator.eq, "!=": operator.ne}


class Quiet(msgspec.Struct):
    """This is stored for every later version to read. Fields may be added, with defaults."""

    # The end of a maintenance pause, by the wall clock.
    until: int | None = None
    # The latest value of each name that the condition reads. It holds until the next.
    latest: dict[str, float] = {}
    stopped: bool = False
    settling: bool = False
    # When the machine last started, as `Block.clock` counts.
    started: int | None = None
    rows: int = 0

    def mark(self, block: Block, settings: StreamSettings) -> Block:
        """Return the rows with `paused` set, and without the columns that only say so."""
        if self.until is None and not (settings.pause_when or settings.settle):
            self.stopped = self.settling = False
            self.rows += len(block)
            return block.onto(watched(block.channels))
        stopped = np.full(len(block), self.until is not None)
        if settings.pause_when:
            stopped |= self._holds(block, settings.pause_when)
        paused = stopped | self._settling(block, stopped, settings)
        self.stopped, self.settling = bool(stopped[-1]), bool(paused[-1] and not stopped[-1])
        self.rows += len(block)
        block = block.onto(watched(block.channels))
        return replace(block, paused=paused) if paused.any() else block

    def reason(self, settings: StreamSettings) -> str:
        """Say why no data is expected, if none is."""
        if self.until is not None:
            return f"maintenance until {format_time(self.until // SECOND * SECOND)}"
        nothing_new = Block((), np.empty((1, 0)))
        holds = self.stopped and settings.pause_when
        return f"stopped: {holds}" if holds and self._holds(nothing_new, holds)[0] else ""

    def unread(self, settings: StreamSettings) -> list[str]:
        """List the condition's names that have had no value."""
        return [name for name in names_read(settings.pause_when) if name not in self.latest]

    def _holds(self, block: Block, condition: str) -> np.ndarray:
        values = {name: self._column(block, name) for name in names_read(condition)}
        groups = [
            [_SIGNS[t.sign](values[t.name], t.value) & ~np.isnan(values[t.name]) for t in group]
            for group in parse_condition(condition)
        ]
        return np.any([np.all(group, axis=0) for group in groups], axis=0)

    def _column(self, block: Block, name: str) -> np.ndarray:
        values = np.full(len(block) + 1, self.latest.get(name, np.nan))
        for channel, column in zip(block.channels, block.values.T, strict=True):
            if channel.removesuffix(SIGNAL).casefold() == name:
                values[1:] = column
        known = np.where(np.isfinite(values), np.arange(len(values)), 0)
        values = values[np.maximum.accumulate(known)][1:]
        if np.isfinite(values[-1]):
            self.latest[name] = float(values[-1])
        return values

    def _settling(self, block: Block, stopped: np.ndarray, settings: StreamSettings) -> np.ndarray:
        """Count from the first row of a run, because a stopped machine may send nothing."""
        if not settings.settle:
            return stopped
        clock, length = block.clock(self.rows, settings.settle, settings.interval)
        starts = np.r_[self.stopped, stopped[:-1]] & ~stopped
        latest = np.maximum.accumulate(np.where(starts, np.arange(len(block)), -1))
        started = np.where(latest < 0, self.started or 0, clock[latest])
        settling = (np.abs(clock - started) < length) & ((latest >= 0) | self.settling)
        self.started = int(started[-1])
        return settling


@lru_cache(maxsize=256)
def watched(channels: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in channels if not name.endswith(SIGNAL))
