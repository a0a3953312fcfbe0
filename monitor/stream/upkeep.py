"""Later versions of a reference: rows that are added to it, and rows that replace it."""

from itertools import pairwise

import msgspec
import numpy as np
from msgspec.structs import replace

from monitor.engine.archive import Normal
from monitor.stream.align import Aligner
from monitor.stream.block import Block, Pile, join
from monitor.stream.durations import parse_duration
from monitor.stream.lesson import Lesson
from monitor.stream.outputs import Verdicts
from monitor.stream.reference import align_all, most_rows
from monitor.stream.rows import Rows
from monitor.stream.settings import StreamSettings

# How many rows were in alarm is known only once they are scored, so it is asked this often.
_ROWS_BETWEEN_LOOKS = 256


class Relearning(msgspec.Struct):
    """The next reference, while the old model watches. Fields may be added, with defaults."""

    rows: int
    scheduled: bool = False
    pile: Pile = msgspec.field(default_factory=Pile)

    def room(self, row: int, width: int) -> int:
        """Return how many rows may be scored before it could be complete."""
        self.rows = min(self.rows, most_rows(width))
        if self.scheduled:
            return _ROWS_BETWEEN_LOOKS - row % _ROWS_BETWEEN_LOOKS
        return max(1, self.rows - len(self.pile))

    def add(self, block: Block, verdicts: list[Verdicts]) -> bool:
        """Take rows that have just been scored. Return whether that completes it."""
        keep = block.running
        if self.scheduled:
            keep &= ~np.concatenate([part.alarm | (part.score > 1) for part in verdicts])
        self.pile.add_some(block, keep)
        end = verdicts[0].first_row + len(block)
        return len(self.pile) >= self.rows and not (self.scheduled and end % _ROWS_BETWEEN_LOOKS)

    @property
    def reason(self) -> str:
        return f"relearning: {min(len(self.pile), self.rows):,} rows of {self.rows:,}"


def with_rows(normal: Normal, rows: Block, vouched: np.ndarray | None = None) -> Normal:
    """Return a reference like `normal`, of these rows, with a break at each of their joins."""
    normal = replace(
        normal,
        channels=rows.channels,
        values=rows.values,
        times=rows.times,
        held=rows.held,
        breaks=rows.breaks,
        vouched=vouched,
    )
    return normal if rows.joins is None else replace(normal, breaks=_breaks(normal) | rows.joins)


def extended(normal: Normal, rows: Block) -> Normal:
    """Add rows that the user has declared normal."""
    old, new = replace(Block.of(normal), breaks=_breaks(normal)), rows.onto(normal.channels)
    both = join([old, replace(new, joins=None)])
    joins = np.r_[np.zeros(len(old), bool), new.marks("joins")]
    joins[len(old)] = True
    times = None if old.times is None or new.times is None else both.times
    before = np.zeros(len(old), bool) if normal.vouched is None else normal.vouched
    vouched = np.r_[before, np.ones(len(new), bool)]
    return with_rows(normal, replace(both, times=times, joins=joins), vouched)


def accepted(normal: Normal) -> Block | None:
    """Return the rows that the user has declared normal, if there are any."""
    if normal.vouched is None or not normal.vouched.any():
        return None
    return Block.of(normal)[normal.vouched]


def regridded(normal: Normal, settings: StreamSettings) -> Normal | None:
    """Put a reference on the grid of another `interval`. It cannot be taken off a grid."""
    interval = settings.interval
    if normal.interval == interval:
        return normal
    moved = replace(normal, interval=interval, step=parse_duration(interval) if interval else None)
    if normal.times is None:
        return moved
    if not interval:
        return None
    vouched = np.zeros(len(normal.values), bool) if normal.vouched is None else normal.vouched
    cuts = np.flatnonzero(np.diff(vouched) | _breaks(normal)[1:]) + 1
    parts, marks = [], []
    for start, end in pairwise([0, *cuts, len(vouched)]):
        rows = Rows(normal.channels, normal.values[start:end], normal.times[start:end])
        part = align_all([rows], Aligner.new(interval, None, settings.aggregate))
        parts.append(replace(part, joins=np.arange(len(part)) == (0 if start else -1)))
        marks.append(np.full(len(part), vouched[start]))
    rows_now = join([part.onto(normal.channels) for part in parts])
    return with_rows(moved, rows_now, np.concatenate(marks) if vouched.any() else None)


def _breaks(normal: Normal) -> np.ndarray:
    if not len(normal.values):
        return np.zeros(0, bool)
    lesson = Lesson.of(normal)
    return lesson.pace.breaks(lesson.rows, None)
