"""Wide records pass through one for one, with their own times."""

import math

import msgspec
import numpy as np

from monitor.stream.block import Block, join
from monitor.stream.durations import HOUR
from monitor.stream.timing import Counters, mend


class Wide(msgspec.Struct):
    """Mends wild times, sorts within `lateness`, and merges the parts of a row.

    Each of those three steps may keep the last rows back until it has seen what follows.
    """

    lateness: int
    previous: int | None = None
    # Until a second time has been seen, more channels may be on their way for the first.
    warm: bool = False
    doubtful: Block | None = None
    unsorted: Block | None = None
    partial: Block | None = None

    @property
    def waiting(self) -> int:
        return sum(len(kept) for kept in (self.doubtful, self.unsorted, self.partial) if kept)

    def add(self, block: Block, counters: Counters) -> Block:
        block = self._mend(block, counters)
        return self._merge(self._sort(block) if self.lateness else block)

    def flush(self) -> list[Block]:
        """Give up waiting."""
        ready = []
        if self.doubtful:
            self.previous = int(_times(self.doubtful)[-1])
        if kept := [block for block in (self.unsorted, self.doubtful) if block]:
            block = join(kept)
            ready.append(self._merge(block[np.argsort(_times(block), kind="stable")]))
        if self.partial:
            ready.append(self.partial)
        self.doubtful = self.unsorted = self.partial = None
        return ready

    def _mend(self, block: Block, counters: Counters) -> Block:
        block = join([self.doubtful, block]) if self.doubtful else block
        times = _times(block)
        previous = int(times[0]) if self.previous is None else self.previous
        self.doubtful = None
        if len(times) == 1 and 0 <= int(times[0]) - previous <= HOUR:
            self.previous = int(times[0])
            return block
        times, settled = mend(
            times, previous, max(HOUR, self.lateness), counters, forward_only=False
        )
        if settled < len(block):
            self.doubtful = block[np.arange(settled, len(block))]
        times = np.concatenate(([previous], times[:settled]))
        counters.out_of_order += int(np.count_nonzero(times[1:] < times[:-1]))
        self.previous = int(times[-1])
        return Block(block.channels, block.values[:settled], times[1:])

    def _sort(self, block: Block) -> Block:
        block = join([self.unsorted, block]) if self.unsorted else block
        times, rows = _times(block), np.arange(len(block))
        # A row leaves as soon as one that is `lateness` newer has come.
        newest = np.maximum.accumulate(times)
        leaves = np.maximum(rows, np.searchsorted(newest - self.lateness, times, side="right"))
        stays = leaves == len(block)
        self.unsorted = block[stays]
        return block[np.lexsort((times, leaves))[: len(block) - stays.sum()]]

    def _merge(self, block: Block) -> Block:
        if not block:
            return block
        block = join([self.partial, block]) if self.partial else block
        times = _times(block)
        if len(block) > 1 and (same := times[1:] == times[:-1]).any():
            block = _merge_parts(block, same)
        self.warm = self.warm or len(block) > 1
        if self.warm and all(map(math.isfinite, block.values[-1].tolist())):
            self.partial = None
            return block
        self.partial = block[np.array([-1])]
        return block[:-1]


def _merge_parts(block: Block, same_time: np.ndarray) -> Block:
    """Merge neighbours that share a time and fill different channels."""
    filled = np.isfinite(block.values)
    apart = filled[1:].any(axis=1) & ~(filled[1:] & filled[:-1]).any(axis=1)
    parts = np.flatnonzero(same_time & apart) + 1
    if not len(parts):
        return block
    values, keep, head = block.values.copy(), np.ones(len(block), dtype=bool), 0
    for row in parts.tolist():
        head = row - 1 if keep[row - 1] else head
        if not np.isfinite(values[head, filled[row]]).any():
            values[head, filled[row]] = values[row, filled[row]]
            keep[row] = False
    return Block(block.channels, values, block.times)[keep]


def _times(block: Block) -> np.ndarray:
    assert block.times is not None
    return block.times
