"""The entries of a stream's log. A runner's state is a function of these, in order.

Clock readings are nanoseconds since 1970, UTC.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from monitor.engine.archive import Normal, Saved
from monitor.stream.rows import Readings, Rows, select


@dataclass(frozen=True, slots=True)
class Data:
    """Decoded readings, and the wall clock when they came.

    `recorded` data comes from a file or a history, so `arrival` is never taken for its time.
    """

    batch: Rows | Readings
    arrival: int = 0
    recorded: bool = False


@dataclass(frozen=True, slots=True)
class Joined:
    """Two or more entries of live `Data` in one batch, with the arrival and the length of each."""

    batch: Rows
    arrivals: list[int]
    lengths: list[int]

    def parts(self) -> Iterator[Data]:
        start = 0
        for arrival, length in zip(self.arrivals, self.lengths, strict=True):
            yield Data(select(self.batch, slice(start, start + length)), arrival)
            start += length

    def rest(self) -> "Joined":
        """Return all but the first entry."""
        return Joined(
            select(self.batch, slice(self.lengths[0], None)), self.arrivals[1:], self.lengths[1:]
        )


@dataclass(frozen=True, slots=True)
class Tick:
    """The wall clock. Silence raises no `stale` alert while the source is not `listening`."""

    now: int
    listening: bool = True
    # Whether the daemon has just started: rows then wait afresh for the rest of their readings.
    first: bool = False


@dataclass(frozen=True, slots=True)
class End:
    """The feed has ended: rows that wait for stragglers need wait no longer."""


@dataclass(frozen=True, slots=True)
class Reference:
    """Normal data from outside the feed, such as the whole of a reference file."""

    batches: tuple[Rows | Readings, ...]


@dataclass(frozen=True, slots=True)
class Swap:
    """Watch with this model, a `Monitor.state()`, fitted on that version of the reference."""

    version: int
    model: dict[str, np.ndarray]


@dataclass(frozen=True, slots=True)
class FitFailed:
    """That version of the reference could not be learned."""

    version: int
    reason: str


@dataclass(frozen=True, slots=True)
class Adopt:
    """Make this the reference that follows `version`."""

    normal: Normal
    version: int
    why: str
    # The id of an incident that it declares normal.
    incident: str = ""
    ends_relearning: bool = False


@dataclass(frozen=True, slots=True)
class Relearn:
    """Learn a new reference from the next rows: so many, or as many as the present one has."""

    length: int | str | None = None


@dataclass(frozen=True, slots=True)
class Pause:
    """Expect nothing of the machine from `now` until that time."""

    now: int
    until: int


@dataclass(frozen=True, slots=True)
class Save:
    """Changes nothing, but like every command it is answered after a checkpoint."""


Command = Adopt | Relearn | Pause | Save
Entry = Data | Joined | Tick | End | Reference | Saved | Swap | FitFailed | Command
