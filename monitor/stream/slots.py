"""The readings of complete slots become rows: aggregated, held, and broken at outages."""

import msgspec
import numpy as np

from monitor.stream.block import Block
from monitor.stream.timing import OUTAGE_INTERVALS, Counters

# Readings travel as one int64 table with these columns, so that keeping some back is one slice.
CHANNEL, VALUE, TIME, SLOT = range(4)

# So that no timestamps can flood a stream: the most slots filled in one gap, and the most
# values filled in for one batch.
MOST_FILLED = 3600
MOST_CELLS_FILLED = 10_000_000
_GAPS_REMEMBERED = 64
_NO_TIME = np.iinfo(np.int64).min


def pack(index: np.ndarray, values: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return readings as a table, oldest first."""
    table = np.zeros((len(index), 4), dtype=np.int64)
    table[:, CHANNEL], table[:, TIME] = index, times
    table[:, VALUE] = np.asarray(values, dtype=np.float64).view(np.int64)
    return table if len(table) == 1 else table[np.argsort(times, kind="stable")]


class Slots(msgspec.Struct):
    """Remembers each channel's last value and its time, and the recent gaps between readings."""

    mean: bool
    last_values: np.ndarray = msgspec.field(default_factory=lambda: np.empty(0))
    last_times: np.ndarray = msgspec.field(default_factory=lambda: np.empty(0, dtype=np.int64))
    last_slot: int | None = None
    gaps: list[int] = []

    def restart(self) -> None:
        self.last_times = np.full_like(self.last_times, _NO_TIME)

    def rows(
        self,
        readings: np.ndarray,
        channels: tuple[str, ...],
        interval: int,
        early: int,
        counters: Counters,
    ) -> Block:
        """Return a row for each slot up to the last of these readings, outages apart."""
        slots, at = np.unique(readings[:, SLOT], return_inverse=True)
        values, times = self._aggregate(
            readings, at + 1, (len(slots) + 1, len(channels)), interval, early, counters
        )
        # Row 0 is the past. A late reading counts only if its channel has nothing newer.
        values[0, : len(self.last_values)] = self.last_values
        times[0, : len(self.last_times)] = self.last_times
        newest = np.maximum.accumulate(times, axis=0)
        fresh = times[1:] > newest[:-1]
        source = np.maximum.accumulate(fresh * np.arange(1, len(values))[:, None], axis=0)
        values[1:] = np.take_along_axis(values, source, axis=0)
        self.last_values, self.last_times = values[-1].copy(), newest[-1].copy()

        counts, outages = self._spacing(slots, len(channels))
        ends = np.cumsum(counts) - 1
        owner = np.repeat(np.arange(len(slots)), counts)
        before = ends[owner] - np.arange(len(owner))
        filled = values[owner + (before == 0)]
        held, breaks = np.isfinite(filled), np.zeros(len(filled), dtype=bool)
        held[ends] &= ~fresh
        breaks[ends] = outages
        return Block(channels, filled, (slots[owner] - before) * interval, held, breaks)

    def _aggregate(
        self,
        readings: np.ndarray,
        rows: np.ndarray,
        shape: tuple[int, int],
        interval: int,
        early: int,
        counters: Counters,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each cell's value, and the time of its last reading."""
        cells = rows * shape[1] + readings[:, CHANNEL]
        order = np.lexsort((readings[:, TIME], cells))
        cells, readings = cells[order], readings[order]
        stamps, numbers = readings[:, TIME], readings[:, VALUE].view(np.float64)
        last = np.append(cells[1:] != cells[:-1], True)
        counters.repeated += int(np.count_nonzero(~last[:-1] & (stamps[1:] == stamps[:-1])))
        values, times = np.full(shape, np.nan), np.full(shape, _NO_TIME)
        values.flat[cells[last]], times.flat[cells[last]] = numbers[last], stamps[last]
        if self.mean:
            used = np.isfinite(numbers) & (stamps + early >= readings[:, SLOT] * interval)
            count = np.bincount(cells[used], minlength=values.size).reshape(shape)
            total = np.bincount(cells[used], numbers[used], values.size).reshape(shape)
            np.divide(total, count, out=values, where=count > 0)
        return values, times

    def _spacing(self, slots: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Return how many rows end at each slot, and whether an outage comes before it."""
        gaps = np.diff(slots, prepend=slots[0] - 1 if self.last_slot is None else self.last_slot)
        history = np.concatenate([np.array(self.gaps, dtype=np.int64), gaps])
        outages = gaps < 1
        for at in np.flatnonzero(gaps > OUTAGE_INTERVALS):
            # A feed that reports on change has long gaps again and again; an outage is rare.
            recent = history[: len(self.gaps) + at][-_GAPS_REMEMBERED:]
            usual = np.sort(recent)[-4] if len(recent) > 4 else MOST_FILLED
            outages[at] = gaps[at] > min(10 * usual, MOST_FILLED)
        filled = np.cumsum(np.where(outages, 0, gaps - 1))
        outages |= (gaps > 1) & (filled * width > MOST_CELLS_FILLED)
        self.last_slot, self.gaps = int(slots[-1]), history[-_GAPS_REMEMBERED:].tolist()
        return np.where(outages, 1, gaps), outages
