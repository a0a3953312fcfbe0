"""Per-channel readings become rows on a regular grid, by their own times."""

from typing import TypeVar

import msgspec
import numpy as np

from monitor.stream.block import Block
from monitor.stream.durations import HOUR, MINUTE, SECOND
from monitor.stream.slots import CHANNEL, SLOT, TIME, Slots
from monitor.stream.timing import Counters, interval_of_readings, mend

T = TypeVar("T", int, np.ndarray)

_NEVER = -(2**62)
# Start with whatever has come by now: readings that all share one time never give an interval.
_MOST_EARLY_READINGS = 200_000
# Waiting delays every alert, so a longer lag than this is not waited for unless the user says so.
_LONGEST_LAG_LEARNED = 5 * MINUTE


class Grid(msgspec.Struct):
    """Decides in which slot each reading belongs, and when a slot is complete.

    A slot closes once a reading `lateness` past its end has come. That depends on the readings
    alone, so a live feed and a file of the same readings give the same rows.
    """

    slots: Slots
    interval: int | None
    lateness: int | None
    # An interval that the user did not set is the devices' own, and they may be a little early.
    tolerant: bool
    latest: int | None = None
    first_open: int = _NEVER
    next_try: int = 0
    # For recent batches that lagged: the data's clock then, and by how much.
    lags: list[tuple[int, int]] = []
    # The arrival since which readings have come, but none has moved the data's clock on.
    stuck_since: int | None = None
    # Readings as they came, not yet placed: before the start, or behind a time that is in doubt.
    unplaced: np.ndarray = msgspec.field(default_factory=lambda: np.empty((0, 4), dtype=np.int64))
    # Readings in open slots, and the earliest of those slots.
    placed: list[np.ndarray] = []
    earliest: int = -_NEVER

    @property
    def patience(self) -> int:
        """How long after its first reading a slot's last one may come."""
        return (self.interval or 0) + self._lateness(self.interval or 0)

    def add(self, readings: np.ndarray, waited: int, arrival: int, counters: Counters) -> None:
        """Take packed readings, which came `waited` nanoseconds after the ones before."""
        if len(self.unplaced):
            readings, waited = np.concatenate([self.unplaced, readings]), 0
        self.unplaced = readings
        if self.latest is not None:
            before = self.latest
            self._place(waited, counters)
            moved = self.latest != before
        elif self._start(ended=len(readings) > _MOST_EARLY_READINGS):
            self._place(0, counters)
            moved = True
        else:
            moved = readings[-1, TIME] != readings[0, TIME]
        if moved:
            self.stuck_since = None
        elif self.stuck_since is None:
            self.stuck_since = arrival

    def close(self, channels: tuple[str, ...], counters: Counters) -> list[Block]:
        """Return the rows of the slots that are complete."""
        if self.earliest >= self.first_open:
            return []
        assert self.interval is not None
        readings = np.concatenate(self.placed)
        due = readings[:, SLOT] < self.first_open
        self.placed, self.earliest = [], -_NEVER
        self._keep(readings[~due])
        return [self.slots.rows(readings[due], channels, self.interval, self._early, counters)]

    def flush(self, ended: bool, counters: Counters) -> None:
        """Wait no longer for the open slots; if the feed has `ended`, for nothing else either."""
        if ended and len(self.unplaced):
            if self.latest is None:
                self._start(ended=True)
            self._place(0, counters)
            if len(self.unplaced):
                self._place(-_NEVER, counters)
        if self.latest is not None:
            self.first_open = max(self.first_open, self._slot(self.latest) + 1)

    def is_stuck(self, arrival: int) -> bool:
        """Whether the data's clock has stopped or gone back for so long that it will not return."""
        limit = max(MINUTE, 5 * self.patience)
        return self.stuck_since is not None and arrival - self.stuck_since > limit

    def restart(self) -> None:
        """Follow the data's clock from wherever it is next."""
        self.latest, self.stuck_since, self.first_open = None, None, _NEVER
        self.slots.restart()

    def _start(self, ended: bool) -> bool:
        if len(self.unplaced) < self.next_try and not ended:
            return False
        # Trying after every reading would take quadratic time.
        self.next_try = len(self.unplaced) * 11 // 10
        index, times = self.unplaced[:_MOST_EARLY_READINGS, [CHANNEL, TIME]].T
        # The middle of the first three times cannot be the one wild time.
        first = np.sort(times[np.sort(np.unique(times, return_index=True)[1])[:3]])
        if len(first) < 3 and not ended:
            return False
        if self.interval is None:
            found = interval_of_readings(index, times, ended)
            if not found or not (ended or int(times[-1]) > found[1] + self._lateness(found[0])):
                return False
            self.interval = found[0]
        middle = int(first[(len(first) - 1) // 2])
        self.latest, self.next_try = min(int(times[0]), middle), 0
        return True

    def _place(self, waited: int, counters: Counters) -> None:
        assert self.interval is not None and self.latest is not None
        readings, lateness = self.unplaced, self._lateness(self.interval)
        leap = max(5 * self.interval, lateness)
        times, settled = mend(readings[:, TIME], self.latest, leap, counters, forward_only=True)
        # A leap is no surprise if as much time has really passed.
        if settled < len(times) and int(times[-1]) - self.latest <= leap + waited:
            settled = len(times)
        self.unplaced, readings, times = (
            readings[settled:].copy(),
            readings[:settled],
            times[:settled],
        )
        if not settled:
            return
        newest = np.maximum(np.maximum.accumulate(times), self.latest)
        slots = self._slot(times)
        first_open = np.maximum(self._slot(newest - lateness), self.first_open)
        counters.late += int(np.count_nonzero(slots < first_open))
        counters.out_of_order += int(np.count_nonzero((times < newest) & (slots >= first_open)))
        readings[:, TIME], readings[:, SLOT] = times, np.maximum(slots, first_open)
        self.latest, self.first_open = int(newest[-1]), int(first_open[-1])
        self._keep(readings)
        self._note_lag(self.latest, newest - times)

    def _note_lag(self, now: int, lags: np.ndarray) -> None:
        lag = int(lags.max(initial=0, where=lags <= _LONGEST_LAG_LEARNED))
        if lag > 2 * SECOND:
            # Keep the longest, so that a run of small lags does not push them out.
            self.lags = sorted([*self.lags, (now, lag)], key=lambda noted: noted[::-1])[-16:]
        if self.lags:
            self.lags = [(then, lag) for then, lag in self.lags if abs(now - then) < HOUR]

    def _keep(self, readings: np.ndarray) -> None:
        if len(readings):
            self.placed.append(readings)
            self.earliest = min(self.earliest, int(readings[:, SLOT].min()))

    @property
    def _early(self) -> int:
        return (self.interval or 0) // 10 if self.tolerant else 0

    def _slot(self, time: T) -> T:
        assert self.interval is not None
        return (time + self._early) // self.interval

    def _lateness(self, interval: int) -> int:
        if self.lateness is not None:
            return self.lateness
        # A lag seen three times is the feed's habit, as when two gateways send in turn.
        habit = self.lags[-3][1] * 5 // 4 if len(self.lags) >= 3 else 0
        return max(min(2 * interval, MINUTE), 5 * SECOND, habit)
