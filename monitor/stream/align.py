"""From a feed's batches to rows: gives them times and columns, and picks the wide or grid path."""

import msgspec
import numpy as np

from monitor.stream.blank import BLANK_BITS
from monitor.stream.block import Block
from monitor.stream.durations import SECOND, format_time, parse_duration
from monitor.stream.grid import Grid
from monitor.stream.log import Data, Joined, Tick
from monitor.stream.rows import Readings, Rows
from monitor.stream.slots import Slots, pack
from monitor.stream.timing import EARLIEST_SET_CLOCK, Counters, span
from monitor.stream.wide import Wide

MOST_CHANNELS = 10_000


class Aligner(msgspec.Struct):
    """Turns one stream's data into blocks of rows. Channels are kept in order of appearance."""

    # The user's interval, which puts wide rows on the grid too.
    interval: int | None
    lateness: int | None
    mean: bool
    wide: Wide
    grid: Grid | None = None
    reference_interval: int | None = None
    channels: tuple[str, ...] = ()
    counters: Counters = msgspec.field(default_factory=Counters)
    # Where the times come from: "data", "arrival" or "none". Empty before the first batch.
    clock: str = ""
    arrival: int = 0
    full: bool = False

    @classmethod
    def new(cls, interval: str | None, lateness: str | None, aggregate: str) -> "Aligner":
        step, wait = (parse_duration(text) if text else None for text in (interval, lateness))
        return cls(step, wait, aggregate == "mean", Wide(wait or 0))

    @property
    def grid_interval(self) -> int | None:
        return self.grid.interval if self.grid else self.interval

    def add(self, data: Data, notices: list[str]) -> list[Block]:
        batch, waited, self.arrival = data.batch, data.arrival - self.arrival, data.arrival
        self._register(batch.channels, notices)
        times = self._times(data, notices)
        if isinstance(batch, Rows):
            block = Block(batch.channels, batch.values, times).onto(self.channels)
            if times is None or (self.clock == "arrival" and not (self.grid or self.interval)):
                return [*self.wide.flush(), block]
            if not (self.grid or self.interval):
                return [self.wide.add(block, self.counters)]
            # An empty cell of a wide row is no reading, so the channel's value is held.
            rows, index = np.nonzero(batch.values.view(np.int64) != BLANK_BITS)
            batch, times = Readings(batch.channels, index, batch.values[rows, index]), times[rows]
        assert times is not None
        column = {name: at for at, name in enumerate(self.channels)}
        index = np.array([column.get(name, -1) for name in batch.channels])[batch.index]
        known = index >= 0
        return self._to_grid(pack(index[known], batch.values[known], times[known]), waited)

    def add_joined(self, joined: Joined) -> list[Block]:
        """Add entries that are like the last one. Return nothing if they must go one by one."""
        batch, times = joined.batch, joined.batch.times
        if self.grid or self.interval or self.clock != ("arrival" if times is None else "data"):
            return []
        if times is not None and times.min() < EARLIEST_SET_CLOCK:
            return []
        self.arrival = joined.arrivals[-1]
        stamps = np.repeat(joined.arrivals, joined.lengths) if times is None else times
        block = Block(batch.channels, batch.values, stamps).onto(self.channels)
        return [block if times is None else self.wide.add(block, self.counters)]

    def tick(self, tick: Tick) -> list[Block]:
        """Release the rows that have waited long enough for the rest of their readings."""
        if tick.first:
            self.arrival = tick.now
        patience = self.grid.patience if self.grid else self.wide.lateness
        return self.flush(ended=False) if tick.now - self.arrival > patience + SECOND else []

    def flush(self, ended: bool = True) -> list[Block]:
        if self.grid is None:
            return self.wide.flush()
        self.grid.flush(ended, self.counters)
        return self.grid.close(self.channels, self.counters)

    def _to_grid(self, readings: np.ndarray, waited: int) -> list[Block]:
        if not len(readings):
            return []
        ready = []
        if self.grid is None:
            ready = self.wide.flush()
            # Arrival times are in order by nature.
            lateness = 0 if self.lateness is None and self.clock == "arrival" else self.lateness
            interval = self.interval or self.reference_interval
            self.grid = Grid(Slots(self.mean), interval, lateness, tolerant=not self.interval)
        if self.grid.is_stuck(self.arrival):
            ready = self.flush()
            self.grid.restart()
        self.grid.add(readings, waited, self.arrival, self.counters)
        return ready + self.grid.close(self.channels, self.counters)

    def _register(self, channels: tuple[str, ...], notices: list[str]) -> None:
        if channels == self.channels:
            return
        known = tuple(dict.fromkeys(self.channels + channels))
        self.channels = known[:MOST_CHANNELS]
        if len(known) > MOST_CHANNELS and not self.full:
            self.full = True
            notices.append(
                f"{known[MOST_CHANNELS]!r} and later channels are left out: "
                f"a stream takes at most {MOST_CHANNELS:,}"
            )

    def _times(self, data: Data, notices: list[str]) -> np.ndarray | None:
        times = data.batch.times
        if isinstance(data.batch, Readings):
            self.clock = "" if self.clock == "none" else self.clock
        elif self.clock == "none" or (not self.clock and times is None and data.recorded):
            self.clock = "none"
            return None
        if times is None:
            self.clock = "arrival"
            return np.full(len(data.batch), data.arrival)
        self.clock = "data"
        if data.recorded or span(times)[0] >= EARLIEST_SET_CLOCK:
            return times
        unset = times < EARLIEST_SET_CLOCK
        if not self.counters.unset_clock:
            notices.append(
                f"a reading is dated {format_time(int(times.min()))}, so its device's clock "
                "seems never to have been set: such readings get the time of their arrival"
            )
        self.counters.unset_clock += int(unset.sum())
        # One such row among sound ones is a glitch, and is mended like any other wild time.
        self.clock = "arrival" if self.counters.unset_clock > 1 and unset.all() else "data"
        return np.where(unset, data.arrival, times)
