"""Readings that are sent again count once.

This gate stands before the log, so that a sender is answered at once however far scoring lags.
"""

from collections.abc import Iterable
from functools import lru_cache
from hashlib import blake2b
from itertools import groupby
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from monitor.stream.durations import MINUTE, SECOND
from monitor.stream.rows import Readings, Rows
from monitor.stream.timing import EARLIEST_SET_CLOCK, span

REMEMBERED = 8192
# Hashing one row costs as much as hashing many, so up to this many wait for it together.
_UNHASHED_ROWS = 32
# Batches of this many rows wait as well, since most are forgotten before any row comes again.
_BULK_ROWS = 1000
TOO_OLD = f"its time is before the last {REMEMBERED:,} rows, so it may have been counted already"


class Admitted(msgspec.Struct, frozen=True):
    """What is new in a batch, how much of it was known, and the rows too old to tell."""

    batch: Rows | Readings
    duplicate: int
    too_old: list[int]


class Repeats(msgspec.Struct):
    """Knows recent rows by time and values. Equal rows within one batch are all kept."""

    # Times above fingerprints; the first `count` columns are in use.
    memory: np.ndarray = msgspec.field(default_factory=lambda: np.empty((2, 0), dtype=np.int64))
    count: int = 0
    # Rows before this time have been forgotten.
    horizon: int = EARLIEST_SET_CLOCK
    # While only old rows come: the arrival of the first, and how far behind it was.
    behind: tuple[int, int] | None = None
    # Neither is stored: the latest time of all, once it is known, and batches not yet in `memory`.
    newest: int | None = None
    unhashed: list[Any] = []

    def admit(self, batch: Rows | Readings, arrival: int) -> Admitted:
        times = batch.times
        if times is None or not len(batch):
            return Admitted(batch, 0, [])
        earliest, latest = span(times)
        if self.newest is not None and earliest > self.newest and earliest >= self.horizon:
            self.behind, self.newest = None, latest
            self._put_off(batch)
            return Admitted(batch, 0, [])
        self._hash()
        admitted = self._compare(batch, times, arrival)
        self.newest = int(self.memory[0, : self.count].max(initial=0))
        return admitted

    def recall(self, admitted: Iterable[Rows | Readings]) -> None:
        """Know batches again after a restart."""
        self.unhashed += [batch for batch in admitted if batch.times is not None]
        self._hash()

    def trimmed(self) -> "Repeats":
        """Return what is worth storing. Every later version must be able to read it."""
        self._hash()
        return Repeats(self.memory[:, : self.count], self.count, self.horizon, self.behind)

    def _compare(self, batch: Rows | Readings, times: np.ndarray, arrival: int) -> Admitted:
        prints, earliest = _fingerprints(batch, times), times.min()
        known_times, known = self.memory[:, : self.count]
        suspects = known[known_times >= earliest]
        if not len(suspects) and earliest >= self.horizon:
            self.behind = None
            self._remember(times, prints)
            return Admitted(batch, 0, [])
        duplicate = np.isin(prints, suspects)
        # The grid has its own rule for old readings.
        old = self._too_old(times, arrival) & ~duplicate & isinstance(batch, Rows)
        new = ~(duplicate | old)
        self._remember(times[new], prints[new])
        if isinstance(batch, Rows):
            batch = Rows(batch.channels, batch.values[new], times[new])
        else:
            batch = Readings(batch.channels, batch.index[new], batch.values[new], times[new])
        return Admitted(batch, int(duplicate.sum()), np.flatnonzero(old).tolist())

    def _put_off(self, batch: Rows | Readings) -> None:
        """Take a batch that is newer than all else, and so needs no fingerprints yet."""
        (waiting := self.unhashed).append(batch)
        if len(batch) >= _BULK_ROWS:
            while sum(map(len, waiting[1:])) >= REMEMBERED:
                del waiting[0]
                self.count, self.horizon = 0, int(waiting[0].times.min())
        elif len(waiting) * len(batch) >= _UNHASHED_ROWS:
            self._hash()

    def _hash(self) -> None:
        waiting, self.unhashed = self.unhashed, []
        for (kind, channels), run in groupby(waiting, lambda batch: (type(batch), batch.channels)):
            joined, *more = run
            if more:
                columns = map(attrgetter(*kind.__match_args__[1:]), (joined, *more))
                joined = kind(channels, *map(np.concatenate, zip(*columns, strict=True)))
            self._remember(joined.times, _fingerprints(joined, joined.times))

    def _too_old(self, times: np.ndarray, arrival: int) -> np.ndarray:
        old = (times < self.horizon) & (times >= EARLIEST_SET_CLOCK)
        lag = arrival - int(times[-1])
        if not old.all():
            self.behind = None
        elif self.behind is None or abs(lag - self.behind[1]) > 20 * SECOND:
            self.behind = arrival, lag
        elif arrival - self.behind[0] >= MINUTE:
            # These times keep step with the wall clock: it is no resend, but a clock set back.
            self.horizon, self.count, self.behind = EARLIEST_SET_CLOCK, 0, None
            return ~old
        return old

    def _remember(self, times: np.ndarray, prints: np.ndarray) -> None:
        if self.count + len(times) > self.memory.shape[1]:
            kept = self.memory[:, max(0, self.count - REMEMBERED) : self.count]
            if self.count > REMEMBERED:
                self.horizon = max(self.horizon, int(kept[0].min()))
            self.count = kept.shape[1]
            self.memory = np.empty((2, self.count + len(times) + 512), dtype=np.int64)
            self.memory[:, : self.count] = kept
        self.memory[:, self.count : self.count + len(times)] = times, prints
        self.count += len(times)


def _fingerprints(batch: Rows | Readings, times: np.ndarray) -> np.ndarray:
    """Hash each row or reading. The order of columns and empty cells make no difference."""
    names = _name_hashes(batch.channels)
    bits = np.asarray(batch.values, dtype=np.float64).view(np.uint64)
    if isinstance(batch, Rows):
        cells = _mix(bits ^ names)
        if not (finite := np.isfinite(batch.values)).all():
            cells *= finite
        cells = np.einsum("ij->i", cells)  # Much quicker than `sum` along short rows.
    else:
        cells = _mix(bits ^ names[batch.index])
    return cells.view(np.int64) + times


def _mix(bits: np.ndarray) -> np.ndarray:
    """Spread each bit over the whole word, in place, with the multipliers of SplitMix64."""
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> shift
        bits *= multiplier
    bits ^= bits >> 31
    return bits


@lru_cache(maxsize=4096)
def _name_hashes(channels: tuple[str, ...]) -> np.ndarray:
    digests = (blake2b(ascii(name).encode(), digest_size=8).digest() for name in channels)
    return np.frombuffer(b"".join(digests), dtype="<u8")
