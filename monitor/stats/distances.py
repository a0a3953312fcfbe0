"""The squared distances between all rows of a table, and their exact median."""

from collections.abc import Iterator
from math import isqrt

import numpy as np

from monitor.stats.triangle import AT_ONCE, fill_distances, sample_distances, sift

# A strip has up to this many cells, so that two of them stay in a core's cache.
STRIP_CELLS = 1 << 16
# Its first row, the row after its last, and its cells.
Strip = tuple[int, int, np.ndarray]


def cells_before(row: int) -> int:
    return row * (row - 1) // 2


class Distances:
    """Iterates over strips, each of which lasts until the next is asked for.

    Given `room` for all the cells, it computes them once and keeps them there.
    """

    def __init__(self, x: np.ndarray, room: np.ndarray | None = None) -> None:
        self._rows, width = x.shape
        self._columns = np.zeros((width + -width % AT_ONCE, len(x)))
        self._columns[:width] = x.T
        self._held = None if room is None else list(self._strips(room))

    def __iter__(self) -> Iterator[Strip]:
        return iter(self._held or self._strips(None))

    def _strips(self, room: np.ndarray | None) -> Iterator[Strip]:
        step = max(8, STRIP_CELLS // self._rows)
        cells = np.empty(step * self._rows) if room is None else room
        for start in range(0, self._rows, step):
            stop = min(start + step, self._rows)
            at = 0 if room is None else cells_before(start)
            strip = cells[at : at + cells_before(stop) - cells_before(start)]
            fill_distances(self._columns, start, stop, strip)
            yield start, stop, strip

    def middle(self) -> tuple[float, float]:
        """Return the two middle positive ones. A sample brackets them, so few need sorting."""
        sample = sample_distances(self._columns, int(cells_before(self._rows) ** (2 / 3)))
        sample.sort()
        # The reach is three standard errors of a rank.
        half, reach = len(sample) // 2, 1 + isqrt(2 * len(sample))
        while True:
            low = sample[half - reach] if reach < half else 0.0
            high = sample[half + reach] if reach < half else np.inf
            if found := self._middle_within(low, high):
                return found
            reach *= 4

    def _middle_within(self, low: float, high: float) -> tuple[float, float] | None:
        # The ends are only counted, since any number of distances may be tied with them.
        counts = np.zeros(4, np.int64)
        parts = [sift(strip, low, high, counts) for _, _, strip in self]
        zeros, below, to_low, to_high = counts.tolist()
        if not (positive := cells_before(self._rows) - zeros):
            return 0.0, 0.0  # The differences are so small that their squares underflow.
        ranks = zeros + (positive - 1) // 2, zeros + positive // 2
        if ranks[0] < below or ranks[1] >= to_high:
            return None
        values = np.concatenate([(low, high), *parts])
        lower, upper = (min(max(rank - to_low + 1, 0), len(values) - 1) for rank in ranks)
        values.partition(upper)
        return values[:upper].max() if lower < upper else values[upper], values[upper]
