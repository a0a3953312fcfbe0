"""The rows that a stream has lately scored, kept on disk so that they can be accepted as normal."""

from collections import deque
from collections.abc import Callable, Iterable
from itertools import groupby

import msgspec
import numpy as np
from msgspec.structs import replace

from monitor.engine.packing import pack, unpack
from monitor.stream.block import Block, join
from monitor.stream.outputs import Verdicts

# The values kept of each stream, and of each of a split source. As many again are kept of alarms.
KEPT_VALUES, KEPT_VALUES_IF_SPLIT = 500_000, 100_000


class Reading(msgspec.Struct, frozen=True):
    """What rows were read under, with the meanings that a reference's fields have."""

    units: dict[str, str]
    rename: dict[str, str]
    interval: str | None


class Stretch(msgspec.Struct, frozen=True):
    """Scored rows and their numbers, as stored. Fields may be added, with defaults."""

    rows: Block
    numbers: np.ndarray
    reading: Reading | None = None


class Recent:
    """Gathers the rows scored since the last checkpoint."""

    def __init__(self) -> None:
        # Runs of rows, each with the number of its first.
        self._runs: deque[tuple[int, Block]] = deque()
        self._size, self._alarm = 0, False

    def add(self, verdicts: Iterable[Verdicts]) -> None:
        for part in verdicts:
            if not part.rows:
                continue
            self._runs.append((part.first_row, part.rows))
            self._size += part.rows.values.size
            self._alarm |= bool(part.alarm.any())
            while self._size - self._runs[0][1].values.size >= KEPT_VALUES:
                self._size -= self._runs.popleft()[1].values.size

    def take(self, reading: Reading) -> tuple[int, bool, int, bytes] | None:
        """Remove the rows, and return them as `Checkpoint.stretch`."""
        if not self._runs:
            return None
        rows = join([run for _, run in self._runs])
        numbers = np.concatenate([np.arange(first, first + len(run)) for first, run in self._runs])
        alarm, self._runs, self._size, self._alarm = self._alarm, deque(), 0, False
        return int(numbers[0]), alarm, rows.values.size, pack(Stretch(rows, numbers, reading))


def pick(
    bodies: Iterable[bytes],
    wanted: Callable[[Stretch], np.ndarray],
    current: Callable[[Block, Reading | None], Block | None],
) -> Block | None:
    """Return the wanted rows of stored stretches, made `current`, with joins marked."""
    stretches = (unpack(body, Stretch) for body in bodies)
    found = [(each, keep) for each in stretches if (keep := wanted(each)).any()]
    parts: list[Block] = []
    for (reading, _), run in groupby(found, lambda pair: (pair[0].reading, pair[0].rows.channels)):
        blocks, numbers = zip(*((each.rows[at], each.numbers[at]) for each, at in run), strict=True)
        joins = np.r_[False, np.diff(np.concatenate(numbers)) > 1]
        if rows := current(replace(join(blocks), joins=joins), reading):
            parts.append(replace(rows, joins=np.r_[bool(parts), rows.marks("joins")[1:]]))
    return join(parts) if parts else None
