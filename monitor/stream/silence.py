"""Staleness: no data for too long, by the wall clock."""

import msgspec

from monitor.stream.durations import MINUTE, SECOND
from monitor.stream.log import Tick

_PAUSES_REMEMBERED = 16


class Silence(msgspec.Struct):
    """Times the silence since the last arrival, and learns what pauses are usual."""

    last_arrival: int | None = None
    # The later of the last arrival and the last moment at which nobody was listening.
    since: int | None = None
    now: int = 0
    pauses: list[int] = []

    def heard(self, arrival: int, expected: bool = False) -> None:
        """Note an arrival. A silence that was `expected` says nothing of the sender's habits."""
        if not expected and self.last_arrival is not None and arrival - self.last_arrival > SECOND:
            self.pauses = [*self.pauses[1 - _PAUSES_REMEMBERED :], arrival - self.last_arrival]
        self.last_arrival = self.since = self.now = arrival

    def tick(self, tick: Tick) -> None:
        self.now = tick.now
        if self.since is None or not tick.listening:
            self.since = tick.now

    @property
    def length(self) -> int:
        """How long there has been no data."""
        start = self.since if self.last_arrival is None else self.last_arrival
        return 0 if start is None else self.now - start

    @property
    def listened(self) -> int:
        """How much of that silence cannot be blamed on the source."""
        return 0 if self.since is None else self.now - self.since

    def limit(self, interval: int | None) -> int:
        """Return the default for `stale_after`. A pause that was seen three times is a habit."""
        habit = sorted(self.pauses)[-3] if len(self.pauses) >= 3 else 0
        return max(5 * MINUTE, 5 * (interval or 0), 3 * habit)
