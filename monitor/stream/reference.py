"""The reference: collecting it from the feed or a file, and the pace that is frozen with it."""

from collections.abc import Iterable

import msgspec
import numpy as np

from monitor.engine.settings import MIN_REFERENCE_ROWS
from monitor.errors import InputError
from monitor.stream.align import Aligner
from monitor.stream.block import Block, Pile, join
from monitor.stream.durations import MINUTE, parse_duration, parse_ranges
from monitor.stream.log import Data
from monitor.stream.rows import Readings, Rows
from monitor.stream.settings import ReferenceSettings, StreamSettings, check_duration
from monitor.stream.timing import pace_of_rows

# Learning from the feed ends here, whatever was asked for: 400 MB of values.
MOST_REFERENCE_CELLS = 50_000_000


def align(
    batches: Iterable[Rows | Readings], interval: str | None = None, aggregate: str = "last"
) -> Rows:
    """Return recorded batches as the rows that a stream would make of them."""
    check_duration("interval", interval)
    block = align_all(batches, Aligner.new(interval, None, aggregate))
    return Rows(block.channels, block.values, block.times)


def align_all(batches: Iterable[Rows | Readings], aligner: Aligner) -> Block:
    entries = (Data(batch, recorded=True) for batch in batches if len(batch))
    blocks = [block for data in entries for block in aligner.add(data, [])] + aligner.flush()
    return join(blocks) if blocks else Block((), np.empty((0, 0)))


def most_rows(width: int) -> int:
    return max(MIN_REFERENCE_ROWS, MOST_REFERENCE_CELLS // max(1, width))


def usable(block: Block, settings: StreamSettings) -> np.ndarray:
    """Mark the rows to learn from: not paused, within the ranges, and not excluded."""
    keep, wanted = block.running, settings.reference
    for spans, inside in ((wanted.ranges, True), (wanted.exclude, False)):
        if not spans:
            continue
        if block.times is None:
            raise InputError("the rows have no times, so the reference cannot have time ranges")
        bounds = parse_ranges(spans, settings.timezone)
        within = [(start <= block.times) & (block.times < end) for start, end in bounds]
        keep &= np.any(within, axis=0) == inside
    return keep


class Collector(msgspec.Struct):
    """Gathers the feed's first rows as the reference."""

    pile: Pile = msgspec.field(default_factory=Pile)
    elapsed: int = 0
    last_time: int | None = None

    def add(self, block: Block, settings: StreamSettings, interval: int | None) -> Block | None:
        """Take rows. Once the reference is complete, return those that are left over."""
        wanted, have, keep = settings.reference, len(self.pile), usable(block, settings)
        # For each row, how many would be held before it. The last is for the row to come.
        held, never = have + np.r_[0, np.cumsum(keep)], len(block) + 1
        most = most_rows(len(block.channels))
        end = int(np.searchsorted(held, min(wanted.rows or most, most)))
        if wanted.duration and keep.any():
            covered = self._cover(block[keep], parse_duration(wanted.duration), interval)
            first_beyond = np.r_[np.flatnonzero(keep), never, never][covered]
            end = min(end, max(first_beyond, int(np.searchsorted(held, MIN_REFERENCE_ROWS))))
        if wanted.ranges and block.times is not None:
            last = max(end for _, end in parse_ranges(wanted.ranges, settings.timezone))
            end = min(end, np.r_[np.flatnonzero(block.times >= last), never][0])
        self.pile.add_some(block[:end], keep[:end])
        return block[end:] if end < never else None

    def progress(self, wanted: ReferenceSettings) -> float:
        if wanted.duration:
            share = self.elapsed / parse_duration(wanted.duration)
            return min(share, len(self.pile) / MIN_REFERENCE_ROWS, 1.0)
        return len(self.pile) / wanted.rows if wanted.rows else 0.0

    def _cover(self, block: Block, duration: int, interval: int | None) -> int:
        """Return how many rows fall within the duration: more than there are, if it goes on."""
        if block.times is None:
            assert interval is not None
            times = (len(self.pile) + np.arange(len(block))) * interval
        else:
            times = block.times
        steps = np.diff(times, prepend=times[0] if self.last_time is None else self.last_time)
        # An outage or a wrong clock must not use up the time that was meant for learning.
        elapsed = self.elapsed + np.cumsum(steps.clip(0, max(1, duration // 20)))
        self.elapsed, self.last_time = int(elapsed[-1]), int(times[-1])
        within = int(np.searchsorted(elapsed, duration))
        return within if within < len(block) else len(block) + 1


class Pace(msgspec.Struct, frozen=True):
    """How the reference's rows and readings were spaced. What it does not show is None."""

    interval: int | None
    # The longest gap between wide rows that is no outage.
    outage: int | None
    # For each channel, the most rows for which a value is held before it counts as missing.
    hold: np.ndarray

    def breaks(self, block: Block, previous: int | None) -> np.ndarray:
        """Mark the rows that do not follow on from the one before."""
        if block.breaks is not None:
            return block.breaks
        if block.times is None or self.outage is None:
            return np.zeros(len(block), dtype=bool)
        if len(block) == 1 and previous is not None:
            return np.array([abs(block.times.item() - previous) > self.outage])
        first = block.times[0] if previous is None else previous
        return np.abs(block.times - np.concatenate(([first], block.times[:-1]))) > self.outage


def measure_pace(block: Block, interval: int | None, by_arrival: bool, hold: np.ndarray) -> Pace:
    """Measure rows' pace; `interval` is their grid's, if they have one."""
    found = None if block.times is None else pace_of_rows(block.times)
    if found is None:
        return Pace(interval, None, hold)
    # A sender's pause between two requests says little about the data.
    return Pace(interval or found[0], max(found[1], 5 * MINUTE if by_arrival else 0), hold)


def hold_limits(block: Block) -> np.ndarray:
    """Return for how many rows each channel may be silent: much longer than it ever was.

    Wide rows do not show when a channel reported, so there its changes stand in for that.
    """
    if block.held is None:
        reported = np.diff(block.values, axis=0, prepend=np.nan) != 0
    else:
        reported = ~block.held
    reported &= np.isfinite(block.values)
    limits = np.empty(len(block.channels), dtype=np.int64)
    for channel, column in enumerate(reported.T):
        gaps = np.diff(np.flatnonzero(column), append=len(column))
        # A few irregular reports say little about how long the next silence may be.
        known = len(gaps) >= 20 or (len(gaps) > 3 and gaps.max() <= 1.5 * np.median(gaps))
        limits[channel] = max(10, (5 if known else 1000) * gaps.max(initial=1))
    return limits
